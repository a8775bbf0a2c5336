#include "handles.inc"
! Reductions and copies between sections whose layouts are the same or differ, against plain MPI or array assignment.
program reductions
  use, intrinsic :: iso_c_binding
  use checks
  use gpuferry
  use MPI_MODULE
  implicit none

  ! The steps of the two sections. A step of 0 stands for MPI_IN_PLACE.
  integer, parameter :: STEPS(2, 7) = reshape([1, 1, 3, 3, 2, 1, 1, -2, -3, 2, 0, 1, 0, -3], [2, 7])
  HANDLE(MPI_Comm) :: comm
  HANDLE(MPI_Datatype) :: double
  type(array) :: source, destination
  real(dp), pointer :: u(:), v(:)
  real(dp), allocatable :: sent(:), received(:)
  type(gpuferry_request) :: request
  integer :: memory, pairing, form, n
  logical :: blocks

  call begin_tests()
  comm = MPI_COMM_WORLD
  double = MPI_DOUBLE_PRECISION
  n = 2*ranks
  do memory = 1, size(MEMORIES)
    do pairing = 1, size(STEPS, 2)
      do form = 1, 2
        write (context, '(3(a, i0))') 'memory ', memory, ', pairing ', pairing, ', form ', form
        blocks = form == 1
        if (STEPS(1, pairing) == 0) then
          call in_place()
        else
          call elementwise()
          call scattered()
          if (blocks) call copies()
        end if
      end do
    end do
  end do
  call result_is_there_once_reported()
  call element_types()
  call given_types()
#ifdef __flang__
  call half_kinds()
#endif
  call end_tests()

contains

  function cut(whole, step) result(section)
    real(dp), intent(in), target :: whole(:)
    integer, intent(in) :: step
    real(dp), pointer :: section(:)
    if (step >= 0) section => whole(1:max(step, 1)*n:max(step, 1))
    if (step < 0) section => whole(-step*n:1:step)
  end function

  subroutine prepare()
    real(dp), target :: values(3*n)
    values = numbered(3*n, rank)
    call source%create(MEMORIES(memory), values)
    u => cut(source%all, STEPS(1, pairing))
    sent = [cut(values, STEPS(1, pairing))]
    values = -values
    call destination%create(MEMORIES(memory), values)
    v => cut(destination%all, STEPS(2, pairing))
    received = [cut(values, STEPS(2, pairing))]
  end subroutine

  ! Only the first `defined` elements of the section count.
  subroutine compare(what, defined)
    character(len=*), intent(in) :: what
    integer, intent(in), optional :: defined
    real(dp), target :: expected(3*n), actual(3*n)
    real(dp), pointer :: section(:)
    call gpuferry_wait(request)
    actual = destination%get()
    section => cut(actual, STEPS(2, pairing))
    if (present(defined)) received(defined + 1:) = section(defined + 1:)
    expected = -numbered(3*n, rank)
    section => cut(expected, STEPS(2, pairing))
    section = received
    call check(all(actual == expected) .and. source%holds(numbered(3*n, rank)), what)
    call source%release()
    call destination%release()
  end subroutine

  subroutine elementwise()
    call prepare()
    call MPI_Allreduce(sent, received, n, double, MPI_SUM, comm, mpi_ierr)
    if (blocks) call gpuferry_allreduce(u, v, MPI_SUM, comm)
    if (.not. blocks) call gpuferry_iallreduce(u, v, MPI_SUM, comm, request)
    call compare('allreduce')

    call prepare()
    call MPI_Reduce(sent, received, n, double, MPI_MAX, 0, comm, mpi_ierr)
    if (blocks) call gpuferry_reduce(u, v(:merge(n, 1, rank == 0)), MPI_MAX, 0, comm)
    if (.not. blocks) call gpuferry_ireduce(u, v, MPI_MAX, 0, comm, request)
    call compare('reduce')

    call prepare()
    call MPI_Scan(sent, received, n, double, MPI_SUM, comm, mpi_ierr)
    if (blocks) call gpuferry_scan(u, v, MPI_SUM, comm)
    if (.not. blocks) call gpuferry_iscan(u, v, MPI_SUM, comm, request)
    call compare('scan')

    call prepare()
    call MPI_Exscan(sent, received, n, double, MPI_SUM, comm, mpi_ierr)
    if (blocks) call gpuferry_exscan(u, v, MPI_SUM, comm)
    if (.not. blocks) call gpuferry_iexscan(u, v, MPI_SUM, comm, request)
    call compare('exscan', merge(0, n, rank == 0))
  end subroutine

  subroutine scattered()
    integer :: counts(ranks), i
    call prepare()
    call MPI_Reduce_scatter_block(sent, received, 2, double, MPI_SUM, comm, mpi_ierr)
    if (blocks) call gpuferry_reduce_scatter_block(u, v(:2), MPI_SUM, comm)
    if (.not. blocks) call gpuferry_ireduce_scatter_block(u, v(:2), MPI_SUM, comm, request)
    call compare('reduce_scatter_block')

    counts = [(modulo(i + 1, 3), i=1, ranks)]
    call prepare()
    call MPI_Reduce_scatter(sent, received, counts, double, MPI_SUM, comm, mpi_ierr)
    if (blocks) call gpuferry_reduce_scatter(u, v, counts, MPI_SUM, comm)
    if (.not. blocks) call gpuferry_ireduce_scatter(u, v, int(counts, c_int64_t), MPI_SUM, comm, request)
    call compare('reduce_scatter')
  end subroutine

  subroutine in_place()
    call prepare()
    sent = received
    call MPI_Allreduce(sent, received, n, double, MPI_SUM, comm, mpi_ierr)
    if (blocks) call gpuferry_allreduce(MPI_IN_PLACE, v, MPI_SUM, comm)
    if (.not. blocks) call gpuferry_iallreduce(MPI_IN_PLACE, v, MPI_SUM, comm, request)
    call compare('allreduce in place')

    call prepare()
    sent = received
    call MPI_Reduce_scatter_block(sent, received, 2, double, MPI_SUM, comm, mpi_ierr)
    if (blocks) call gpuferry_reduce_scatter_block(MPI_IN_PLACE, v, MPI_SUM, comm)
    if (.not. blocks) call gpuferry_ireduce_scatter_block(MPI_IN_PLACE, v, MPI_SUM, comm, request)
    call compare('reduce_scatter_block in place', 2)
  end subroutine

  subroutine copies()
    call prepare()
    call gpuferry_copy(u(:n - 1), v, MPI_REPLACE)
    received(:n - 1) = sent(:n - 1)
    call compare('a copy from a shorter section')

    call prepare()
    call gpuferry_copy(u, v, MPI_SUM, GPUFERRY_STREAM_NONE)
    received = received + sent
    call compare('a copy that adds')
  end subroutine

  ! With differing layouts the result comes from a copy, whichever call reports completion.
  subroutine result_is_there_once_reported()
    integer, asynchronous :: mine(2), sums(3)
    type(gpuferry_request) :: requests(2)
    logical :: flag
    integer :: index
    context = ''
    mine = [1, 2]
    sums = -1
    call gpuferry_iallreduce(mine, sums(::2), MPI_SUM, comm, request)
    flag = .false.
    do while (.not. flag)
      call gpuferry_request_get_status(request, flag)
    end do
    call check(all(sums == [ranks, -1, 2*ranks]), 'the result after request_get_status')
    sums = -1
    call gpuferry_wait(request)
    call check(all(sums == -1), 'the result is delivered once')
    call gpuferry_iallreduce(mine, sums(::2), MPI_SUM, comm, requests(2))
    call gpuferry_waitany(requests, index)
    call check(all(sums == [ranks, -1, 2*ranks]), 'the result after waitany')
  end subroutine

  ! The values carry from one byte or half into the next, which a wrong datatype would get wrong.
  subroutine element_types()
    integer(c_int8_t) :: i1(3)
    integer(c_int16_t) :: i2(3)
    integer(c_int64_t) :: i8(3)
    real :: r4(3)
    complex :: c4(3)
    complex(dp) :: c8(3)
    logical :: l4(3)
    logical(c_bool) :: l1(3)
    i1 = int(rank - 1, c_int8_t)
    i2 = 255
    i8 = 2_c_int64_t**32 - 1
    r4 = 1.5
    c4 = (0, 1)
    c8 = (0, 1)
    l4 = rank == 0
    l1 = rank == 0
    call gpuferry_allreduce(MPI_IN_PLACE, i1(::2), MPI_MIN, comm)
    call gpuferry_allreduce(MPI_IN_PLACE, i2(::2), MPI_SUM, comm)
    call gpuferry_allreduce(MPI_IN_PLACE, i8(::2), MPI_SUM, comm)
    call gpuferry_allreduce(MPI_IN_PLACE, r4(::2), MPI_SUM, comm)
    call gpuferry_allreduce(MPI_IN_PLACE, c4(::2), MPI_PROD, comm)
    call gpuferry_allreduce(MPI_IN_PLACE, c8(::2), MPI_PROD, comm)
    call gpuferry_allreduce(MPI_IN_PLACE, l4(::2), MPI_LOR, comm)
    call gpuferry_allreduce(MPI_IN_PLACE, l1(::2), MPI_LOR, comm)
    call check(i1(3) == -1 .and. i2(3) == 255*ranks .and. i8(3) == i8(2)*ranks, 'integers')
    call check(r4(3) == 1.5*ranks .and. c4(3) == c4(2)**ranks .and. c8(3) == c8(2)**ranks, 'reals and complex numbers')
    call check(l4(3) .and. logical(l1(3)), 'logicals')
  end subroutine

  ! Powers of two from 1 on, whose bits step by the lowest bit of the exponent. As integers they would add up otherwise.
  subroutine given_types()
    integer, parameter :: ONE(2) = [int(z'3C00'), int(z'3F80')], DOUBLING(2) = [int(z'0400'), int(z'0080')]
    HANDLE(MPI_Datatype) :: halves(2)
    type(array) :: data
    integer(c_int16_t), pointer :: on_device(:)
    integer(c_int16_t), target :: bits(4)
    integer :: pairs(2, 2), i
    call gpuferry_type_float16(halves(1))
    call gpuferry_type_bfloat16(halves(2))
    call data%create(GPUFERRY_MEMORY_DEVICE, [UNTOUCHED])
    call c_f_pointer(data%address, on_device, [4])
    do i = 1, 2
      ! 1 + 1 + 2 + 4 and so on
      bits = int(ONE(i) + max(rank - 1, 0)*DOUBLING(i), c_int16_t)
      bits(2::2) = 7
      call gpuferry_copy(bits, on_device, MPI_REPLACE)
      call gpuferry_allreduce(MPI_IN_PLACE, on_device(::2), MPI_SUM, comm, type=halves(i))
      call gpuferry_copy(on_device, bits, MPI_REPLACE)
      call check(all(bits(::2) == ONE(i) + (ranks - 1)*DOUBLING(i)) .and. all(bits(2::2) == 7), 'a sum of halves')
    end do
    call data%release()

    pairs = reshape([rank, rank, -rank, rank], [2, 2])
    call gpuferry_allreduce(MPI_IN_PLACE, pairs, MPI_MAXLOC, comm, type=MPI_2INTEGER)
    call check(all([pairs] == [ranks - 1, ranks - 1, 0, 0]), 'MPI_MAXLOC with a type')
  end subroutine

#ifdef __flang__
  ! The results are compared as bits, so that no arithmetic is needed of the compiler's runtime.
  subroutine half_kinds()
    real(2), parameter :: BINARY16(3) = [1.5_2, 3.0_2, 4.5_2]
    real(3), parameter :: BRAIN(3) = [1.5_3, 3.0_3, 4.5_3]
    real(2) :: r2(3)
    real(3) :: r3(3)
    r2 = BINARY16
    r3 = BRAIN
    call gpuferry_allreduce(MPI_IN_PLACE, r2(::2), MPI_SUM, comm)
    call gpuferry_allreduce(MPI_IN_PLACE, r3(::2), MPI_SUM, comm)
    call check(transfer(r2(1), 0_c_int16_t) == transfer(BINARY16(ranks), 0_c_int16_t), 'real(2)')
    call check(transfer(r3(1), 0_c_int16_t) == transfer(BRAIN(ranks), 0_c_int16_t), 'real(3)')
  end subroutine
#endif

end program
