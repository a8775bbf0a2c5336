#include "handles.inc"
! Errors reach the handler and ierr, with their cause. With an argument, makes one error that must end the program.
module counting_handler
  use gpuferry
  use MPI_MODULE
  implicit none
  integer :: handled = 0
  character(len=MPI_MAX_ERROR_STRING) :: told = ''
contains
  subroutine count_error(comm, code)
    HANDLE(MPI_Comm) :: comm
    integer :: code, length, mpi_ierr
    if (comm /= MPI_COMM_NULL) handled = handled + 1
    call MPI_Error_string(code, told, length, mpi_ierr)
  end subroutine
end module

program errors
  use, intrinsic :: iso_c_binding
  use checks
  use counting_handler
  implicit none

  HANDLE(MPI_Comm) :: comm, own
  HANDLE(MPI_Errhandler) :: handler
  type(gpuferry_request) :: requests(2)
  real(dp), asynchronous :: a(4, 6), b(4, 6)
  character(len=20) :: ending
  integer :: ierr

  a = 1
  b = UNTOUCHED
  call get_command_argument(1, ending)
  if (ending /= '') call end_by_error()

  call gpuferry_send(a, 0, 0, MPI_COMM_WORLD, ierr)
  call check(ierr == GPUFERRY_ERROR_STATE, 'a call before MPI_Init')
  call begin_tests()
  call MPI_Comm_create_errhandler(count_error, handler, mpi_ierr)
  call MPI_Comm_dup(MPI_COMM_WORLD, comm, mpi_ierr)
  call MPI_Comm_set_errhandler(comm, handler, mpi_ierr)
  call MPI_Comm_split(comm, rank, 0, own, mpi_ierr)
  call bad_sections(a)
  call bad_blocks()
  call two_types()
  call bad_reductions()
  call error_classes()
  call errors_without_a_handler()
  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler, mpi_ierr)
  call bad_completions()
  call check(all(b == UNTOUCHED), 'a refused call writes nothing')
  call truncation()
  call MPI_Finalize(mpi_ierr)
  call gpuferry_waitall(requests, ierr)
  call check(ierr == GPUFERRY_ERROR_STATE, 'a call after MPI_Finalize')
  call end_tests()

contains

  subroutine end_by_error()
    if (ending == 'setting') call gpuferry_set('backend', 'sideways')
    call MPI_Init(mpi_ierr)
    if (ending /= 'fatal') call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN, mpi_ierr)
    if (ending == 'fatal') call gpuferry_allreduce(a(:, 1), b, MPI_SUM, MPI_COMM_WORLD, ierr)
    if (ending == 'list') call gpuferry_gatherv(a, b, [integer ::], [0], 0, MPI_COMM_WORLD)
    if (ending == 'library') call gpuferry_send_ptr(c_null_ptr, -1, MPI_REAL, 0, 0, MPI_COMM_WORLD)
    call MPI_Finalize(mpi_ierr)
    stop
  end subroutine

  subroutine was_returned(cause)
    character(len=*), intent(in) :: cause
    context = gpuferry_last_error()
    call check(index(gpuferry_last_error(), cause) > 0 .and. ierr == GPUFERRY_ERROR_ARGUMENT, cause//', but')
  end subroutine

  subroutine was_refused(cause)
    character(len=*), intent(in) :: cause
    call was_returned(cause)
    call check(handled == 1 .and. index(told, cause) > 0, 'the handler is told once of '//cause)
    handled = 0
  end subroutine

  subroutine bad_sections(assumed)
    real(dp) :: assumed(4, *)
    real(dp), pointer :: nowhere(:)
    call gpuferry_isend(assumed, next, 0, comm, requests(1), ierr)
    call was_refused('gpuferry_isend: buf is an assumed-size array')
    call check(requests(1) == GPUFERRY_REQUEST_NULL, 'a refused call makes no request')
    call c_f_pointer(c_null_ptr, nowhere, [5])
    call gpuferry_recv(nowhere, previous, 0, comm, ierr=ierr)
    call was_refused('buf is not allocated')
    call gpuferry_send_ptr(c_null_ptr, -1, MPI_REAL, next, 0, comm, ierr)
    call was_refused('count is negative')
    call gpuferry_send(MPI_BOTTOM, next, 0, comm, ierr)
    call was_refused('buf has no shape, so it needs a count and a datatype')
  end subroutine

  subroutine bad_blocks()
    HANDLE(MPI_Datatype) :: types(2)
    types = MPI_BYTE
    call gpuferry_allgather(a(1, 1), b(:3, 1), comm, ierr)
    call was_refused('recvbuf has 3 items, which 2 ranks cannot share equally')
    call gpuferry_allgather(a(1, 1), b(:, 1), comm, ierr)
    call was_refused('a block of sendbuf has 8 bytes, but a block of recvbuf 16')
    call gpuferry_allgatherv(a(:, 1), b, [4], [0, 4], comm, ierr)
    call was_refused('recvcounts has 1 entries, but needs 2')
    call gpuferry_allgatherv(a(:, 1), b, [4, 4], [0, 21], comm, ierr)
    call was_refused('recvbuf has 24 items, and a count of 4 from displacement 21')
    call gpuferry_alltoallw(a(1, :), [1, 1], [0, 8], types, b, [1, 1], [0, 8], types, comm, ierr)
    call was_refused('sendbuf must be contiguous')
    call gpuferry_neighbor_alltoall(a, b, comm, ierr)
    call was_refused('comm has no topology')
  end subroutine

  ! Their sizes fit, so only the type can tell.
  subroutine two_types()
    character(len=*), parameter :: CAUSE = 'sendbuf and recvbuf must have the same type'
    type :: record
      integer :: fields(2) = 0
    end type
    integer(c_int64_t) :: integers(24)
    complex(dp) :: numbers(6)
    real :: single(48)
    type(record) :: records(24)
    integers = 1
    numbers = 1
    single = 1
    call gpuferry_alltoall(integers, b, comm, ierr)
    call was_refused(CAUSE)
    call gpuferry_iallgather(numbers, b, comm, requests(1), ierr)
    call was_refused(CAUSE)
    call gpuferry_alltoall_init(single, b, comm, MPI_INFO_NULL, requests(1), ierr)
    call was_refused(CAUSE)
    call gpuferry_alltoallv(records, [1, 1], [0, 1], b, [1, 1], [0, 1], comm, ierr)
    call was_refused(CAUSE)
    call gpuferry_gather(integers, b, 0, own, ierr)
    call was_refused(CAUSE)
    call gpuferry_scatterv(integers, [24], [0], b, 0, own, ierr)
    call was_refused(CAUSE)
  end subroutine

  subroutine bad_reductions()
    type :: pair
      integer :: first = 0, second = 0
    end type
    type(pair) :: pairs(2)
    real :: single(24)
    call gpuferry_allreduce(a(:, 1), b, MPI_SUM, comm, ierr)
    call was_refused('sendbuf gives a result of 4 items, but recvbuf has 24')
    call gpuferry_allreduce(a, single, MPI_SUM, comm, ierr)
    call was_refused('sendbuf and recvbuf must have the same type')
    call gpuferry_allreduce(MPI_IN_PLACE, pairs, MPI_SUM, comm, ierr)
    call was_refused('recvbuf has items that MPI cannot reduce')
    call gpuferry_allreduce(a, MPI_IN_PLACE, MPI_SUM, comm, ierr)
    call was_refused('recvbuf is MPI_IN_PLACE')
    call gpuferry_reduce_scatter_block(a, b, MPI_SUM, comm, ierr)
    call was_refused('sendbuf gives a result of 12 items, but recvbuf has 24')
    call gpuferry_reduce_scatter(a, b, [20, 5], MPI_SUM, comm, ierr)
    call was_refused('recvcounts needs more than the 24 items of sendbuf')
    call gpuferry_reduce_scatter(a, b(:, 1), [5, 5], MPI_SUM, comm, ierr)
    call was_refused('recvcounts needs more than the 4 items of recvbuf')
    call gpuferry_copy(a, single, MPI_REPLACE, ierr)
    call was_returned('from and to must have the same type')
  end subroutine

  subroutine error_classes()
    HANDLE(MPI_Comm) :: fast
    integer :: class
    call gpuferry_comm_dup(comm, MPI_INFO_NULL, fast)
    call gpuferry_send(a, ranks, 0, fast, ierr)
    call gpuferry_error_class(ierr, class)
    call check(class == MPI_ERR_RANK, 'the class of a bad rank on a fast communicator')
    call MPI_Comm_free(fast, ierr)
    call gpuferry_send(a, ranks, 0, comm, ierr)
    call gpuferry_error_class(ierr, class)
    call check(class == MPI_ERR_RANK, 'the class of a bad rank')
    call gpuferry_error_class(GPUFERRY_ERROR_TRUNCATED, class)
    call check(class == MPI_ERR_TRUNCATE, 'the class of another code than the last')
    call gpuferry_error_class(GPUFERRY_SUCCESS, class)
    call check(class == MPI_SUCCESS, 'the class of success')
    call gpuferry_allgatherv(a(:, 1), b, [4], [0, 4], comm, ierr)
    call gpuferry_error_class(ierr, class)
    call check(class == MPI_ERR_ARG, 'the class of an error that the binding finds')
    call gpuferry_error_class(77, class, ierr)
    call was_returned('77 is not an error code')
    handled = 0
  end subroutine

  ! The handler of MPI_COMM_WORLD is still fatal.
  subroutine errors_without_a_handler()
    type(c_ptr) :: address
    call gpuferry_malloc(-8, GPUFERRY_MEMORY_DEVICE, address, ierr)
    call was_returned('bytes is negative: -8')
    call gpuferry_set('backend', 'sideways', ierr)
    call was_returned('sideways')
    call gpuferry_counter_name(0, ierr=ierr)
    call was_returned('index is 0, but counts from 1')
  end subroutine

  subroutine bad_completions()
    DECLARE_STATUSES(statuses, 1)
    integer :: columns(2, 2), outcount, indices(1)
    call gpuferry_waitall(requests, statuses, ierr)
    call was_refused('statuses has room for 1, but there are 2 requests')
    call gpuferry_waitall(requests, columns, ierr)
    call was_refused('columns of MPI_STATUS_SIZE')
    call gpuferry_waitall(requests, a, ierr)
    call was_refused('statuses must be of type(MPI_Status)')
    call gpuferry_wait(requests(1), statuses, ierr)
    call was_refused('status is an array of statuses')
    call gpuferry_waitsome(requests, outcount, indices, ierr)
    call was_refused('indices has room for 1')
    call gpuferry_alltoall(a, b, MPI_COMM_NULL, ierr)
    call was_refused('comm is MPI_COMM_NULL')
  end subroutine

  subroutine truncation()
    DECLARE_STATUSES(statuses, 2)
    integer :: class
    call gpuferry_isend(a(:, 1), next, 0, comm, requests(1))
    call gpuferry_irecv(b(1, :2), previous, 0, comm, requests(2))
    call gpuferry_waitall(requests, statuses, ierr)
    call MPI_Error_class(FIELD_AT(statuses, 2, MPI_ERROR), class, mpi_ierr)
    call check(ierr == GPUFERRY_ERROR_IN_STATUS .and. FIELD_AT(statuses, 1, MPI_ERROR) == MPI_SUCCESS, &
               'an error in a status')
    call check(class == MPI_ERR_TRUNCATE .and. all(requests == GPUFERRY_REQUEST_NULL), 'a truncated message')
  end subroutine

end program
