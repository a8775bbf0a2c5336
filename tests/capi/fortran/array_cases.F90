#include "handles.inc"
! Runs the table of array cases that is given as the argument: in both memories, on both kinds of communicator, and in
! every form of each call.
program array_cases
  use, intrinsic :: iso_c_binding
  use checks
  use gpuferry
  use MPI_MODULE
  implicit none

  type :: cut
    integer :: shape(3) = 0
    integer :: at(3, 3) = 1 ! first, last and step in each dimension
  end type

  integer, parameter :: ROOT = 1
  HANDLE(MPI_Comm) :: comm, comms(2)
  character(len=200) :: path, line, name, results, error
  type(cut) :: sent, received
  integer :: counts(2), displs(2), table, outcome, number, first_line, cases

  call begin_tests()
  call MPI_Comm_dup(MPI_COMM_WORLD, comms(1), mpi_ierr)
  call MPI_Comm_set_errhandler(comms(1), MPI_ERRORS_RETURN, mpi_ierr)
  call gpuferry_comm_dup(comms(1), MPI_INFO_NULL, comms(2))
  call get_command_argument(1, path)
  open (newunit=table, file=path, status='old', action='read')
  cases = 0
  name = ''
  do number = 1, huge(number) - 1
    read (table, '(a)', iostat=outcome) line
    if (name /= '' .and. (outcome /= 0 .or. line(:5) == 'call ')) call run_case()
    if (outcome /= 0) exit
    call read_line()
  end do
  call check(cases > 50, 'the table has its cases')
  call end_tests()

contains

  subroutine read_line()
    integer :: i
    do i = 1, len_trim(line)
      if (line(i:i) == ':') line(i:i) = ' '
    end do
    select case (line(:index(line, ' ') - 1))
    case ('call')
      name = adjustl(line(5:))
      first_line = number
      sent = cut()
      error = ''
    case ('send')
      read (line(5:), *) sent
    case ('recv')
      read (line(5:), *) received
    case ('counts')
      read (line(7:), *) counts, displs
    case ('rank0', 'rank1')
      if (line(5:5) == achar(iachar('0') + rank)) results = line(6:)
    case ('error')
      error = adjustl(line(6:))
    case default
      call check(line == '' .or. line(1:1) == '#', 'a known keyword in '//trim(line))
    end select
  end subroutine

  function section_of(whole, part) result(section)
    real(dp), pointer, contiguous, intent(in) :: whole(:)
    type(cut), intent(in) :: part
    real(dp), pointer :: section(:, :, :), box(:, :, :)
    box(1:part%shape(1), 1:part%shape(2), 1:part%shape(3)) => whole
    associate (c => part%at)
      section => box(c(1, 1):c(2, 1):c(3, 1), c(1, 2):c(2, 2):c(3, 2), c(1, 3):c(2, 3):c(3, 3))
    end associate
  end function

  function filled(part) result(values)
    type(cut), intent(in) :: part
    real(dp) :: values(product(part%shape))
    integer :: k
    values = [(100*(rank + 1) + k, k=0, size(values) - 1)]
  end function

  subroutine run_case()
    integer :: memory, kind_of_comm, form
    cases = cases + 1
    do kind_of_comm = 1, 2
      comm = comms(kind_of_comm)
      do memory = 1, size(MEMORIES)
        do form = BLOCKING, merge(BLOCKING, PERSISTENT, name == 'sendrecv' .or. name == 'copy')
          write (context, '(4(a, i0))') 'in line ', first_line, ', comm ', kind_of_comm, ', memory ', memory, &
            ', form ', form
          call run_once(MEMORIES(memory), form)
        end do
      end do
    end do
  end subroutine

  subroutine run_once(memory, form)
    integer, intent(in) :: memory, form
    type(array) :: source, destination
    real(dp), target :: expected(product(received%shape)), actual(product(received%shape))
    real(dp), pointer :: u(:, :, :), v(:, :, :)
    real(dp), allocatable :: values(:)
    integer :: ierr, class
    expected = merge(filled(received), UNTOUCHED, all(sent%shape == 0))
    call destination%create(memory, expected)
    v => section_of(destination%all, received)
    if (all(sent%shape == 0)) then
      call make_call(MPI_IN_PLACE, v, form, ierr)
    else
      call source%create(memory, filled(sent))
      u => section_of(source%all, sent)
      call make_call(u, v, form, ierr)
      call check(source%holds(filled(sent)), 'what was sent stays')
      call source%release()
    end if
    actual = destination%get()
    call destination%release()

    call gpuferry_error_class(ierr, class)
    if (error == '') then
      call check(ierr == GPUFERRY_SUCCESS, 'success, but '//gpuferry_last_error())
      v => section_of(expected, received)
      allocate (values(size(v)))
      if (size(v) > 0) read (results, *) values
      v = merge(section_of(actual, received), reshape(values, shape(v)), reshape(values == 0, shape(v)))
    else
      call check(error == 'COUNT' .and. class == MPI_ERR_COUNT, 'the error '//trim(error))
    end if
    call check(all(actual == expected), name(:len_trim(name)))
  end subroutine

  ! Its dummies are those of a code's own wrapper for arrays of any type and rank.
  subroutine make_call(u, v, form, ierr)
    type(*), dimension(..), target, asynchronous :: u, v
    integer, intent(in) :: form
    integer, intent(out) :: ierr
    type(gpuferry_request) :: r
    ierr = -1
    select case (name)
    case ('sendrecv')
      call gpuferry_sendrecv(u, next, 0, v, next, 0, comm, ierr=ierr)
    case ('copy')
      call gpuferry_copy(u, v, MPI_REPLACE, ierr)
    case ('bcast')
      if (form == BLOCKING) call gpuferry_bcast(v, ROOT, comm, ierr)
      if (form == NONBLOCKING) call gpuferry_ibcast(v, ROOT, comm, r, ierr)
      if (form == PERSISTENT) call gpuferry_bcast_init(v, ROOT, comm, MPI_INFO_NULL, r, ierr)
    case ('gather')
      if (form == BLOCKING) call gpuferry_gather(u, v, ROOT, comm, ierr)
      if (form == NONBLOCKING) call gpuferry_igather(u, v, ROOT, comm, r, ierr)
      if (form == PERSISTENT) call gpuferry_gather_init(u, v, ROOT, comm, MPI_INFO_NULL, r, ierr)
    case ('gatherv')
      if (form == BLOCKING) call gpuferry_gatherv(u, v, counts, displs, ROOT, comm, ierr)
      if (form == NONBLOCKING) call gpuferry_igatherv(u, v, counts, displs, ROOT, comm, r, ierr)
      if (form == PERSISTENT) call gpuferry_gatherv_init(u, v, counts, displs, ROOT, comm, MPI_INFO_NULL, r, ierr)
    case ('scatter')
      if (form == BLOCKING) call gpuferry_scatter(u, v, ROOT, comm, ierr)
      if (form == NONBLOCKING) call gpuferry_iscatter(u, v, ROOT, comm, r, ierr)
      if (form == PERSISTENT) call gpuferry_scatter_init(u, v, ROOT, comm, MPI_INFO_NULL, r, ierr)
    case ('scatterv')
      if (form == BLOCKING) call gpuferry_scatterv(u, counts, displs, v, ROOT, comm, ierr)
      if (form == NONBLOCKING) call gpuferry_iscatterv(u, counts, displs, v, ROOT, comm, r, ierr)
      if (form == PERSISTENT) call gpuferry_scatterv_init(u, counts, displs, v, ROOT, comm, MPI_INFO_NULL, r, ierr)
    case ('allgather')
      if (form == BLOCKING) call gpuferry_allgather(u, v, comm, ierr)
      if (form == NONBLOCKING) call gpuferry_iallgather(u, v, comm, r, ierr)
      if (form == PERSISTENT) call gpuferry_allgather_init(u, v, comm, MPI_INFO_NULL, r, ierr)
    case ('allgatherv')
      if (form == BLOCKING) call gpuferry_allgatherv(u, v, counts, displs, comm, ierr)
      if (form == NONBLOCKING) call gpuferry_iallgatherv(u, v, counts, displs, comm, r, ierr)
      if (form == PERSISTENT) call gpuferry_allgatherv_init(u, v, counts, displs, comm, MPI_INFO_NULL, r, ierr)
    case ('alltoall')
      if (form == BLOCKING) call gpuferry_alltoall(u, v, comm, ierr)
      if (form == NONBLOCKING) call gpuferry_ialltoall(u, v, comm, r, ierr)
      if (form == PERSISTENT) call gpuferry_alltoall_init(u, v, comm, MPI_INFO_NULL, r, ierr)
    case ('alltoallv')
      if (form == BLOCKING) call gpuferry_alltoallv(u, counts, displs, v, counts, displs, comm, ierr)
      if (form == NONBLOCKING) call gpuferry_ialltoallv(u, counts, displs, v, counts, displs, comm, r, ierr)
      if (form == PERSISTENT) &
        call gpuferry_alltoallv_init(u, counts, displs, v, counts, displs, comm, MPI_INFO_NULL, r, ierr)
    case ('reduce')
      if (form == BLOCKING) call gpuferry_reduce(u, v, MPI_SUM, ROOT, comm, ierr)
      if (form == NONBLOCKING) call gpuferry_ireduce(u, v, MPI_SUM, ROOT, comm, r, ierr)
      if (form == PERSISTENT) call gpuferry_reduce_init(u, v, MPI_SUM, ROOT, comm, MPI_INFO_NULL, r, ierr)
    case ('allreduce')
      if (form == BLOCKING) call gpuferry_allreduce(u, v, MPI_SUM, comm, ierr)
      if (form == NONBLOCKING) call gpuferry_iallreduce(u, v, MPI_SUM, comm, r, ierr)
      if (form == PERSISTENT) call gpuferry_allreduce_init(u, v, MPI_SUM, comm, MPI_INFO_NULL, r, ierr)
    case ('scan')
      if (form == BLOCKING) call gpuferry_scan(u, v, MPI_SUM, comm, ierr)
      if (form == NONBLOCKING) call gpuferry_iscan(u, v, MPI_SUM, comm, r, ierr)
      if (form == PERSISTENT) call gpuferry_scan_init(u, v, MPI_SUM, comm, MPI_INFO_NULL, r, ierr)
    case ('exscan')
      if (form == BLOCKING) call gpuferry_exscan(u, v, MPI_SUM, comm, ierr)
      if (form == NONBLOCKING) call gpuferry_iexscan(u, v, MPI_SUM, comm, r, ierr)
      if (form == PERSISTENT) call gpuferry_exscan_init(u, v, MPI_SUM, comm, MPI_INFO_NULL, r, ierr)
    case ('reduce_scatter')
      if (form == BLOCKING) call gpuferry_reduce_scatter(u, v, counts, MPI_SUM, comm, ierr)
      if (form == NONBLOCKING) call gpuferry_ireduce_scatter(u, v, counts, MPI_SUM, comm, r, ierr)
      if (form == PERSISTENT) call gpuferry_reduce_scatter_init(u, v, counts, MPI_SUM, comm, MPI_INFO_NULL, r, ierr)
    case ('reduce_scatter_block')
      if (form == BLOCKING) call gpuferry_reduce_scatter_block(u, v, MPI_SUM, comm, ierr)
      if (form == NONBLOCKING) call gpuferry_ireduce_scatter_block(u, v, MPI_SUM, comm, r, ierr)
      if (form == PERSISTENT) call gpuferry_reduce_scatter_block_init(u, v, MPI_SUM, comm, MPI_INFO_NULL, r, ierr)
    end select
    if (ierr == GPUFERRY_SUCCESS) call complete(r, form)
  end subroutine

end program
