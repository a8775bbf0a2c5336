#include "handles.inc"
! A code's own wrappers forward their optional arguments, present or not, and keep streams as type(c_ptr).
program wrappers
  use, intrinsic :: iso_c_binding
  use checks
  use gpuferry
  use MPI_MODULE
  implicit none

  type(array) :: data
  type(gpuferry_request) :: requests(2)

  call begin_tests()
  call data%create(GPUFERRY_MEMORY_DEVICE, numbered(6, 0))
  call streams()
  call statuses()
  call texts()
  call data%release()
  call end_tests()

contains

  ! Moves the first element to the others, which shows that each call was made.
  subroutine with_pointer(stream, ierr)
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: ierr
    call gpuferry_bcast_ptr(data%address, 6, MPI_DOUBLE_PRECISION, 0, MPI_COMM_SELF, stream, ierr)
    call gpuferry_sendrecv(data%all(1), 0, 0, data%all(2), 0, 0, MPI_COMM_SELF, stream=stream, ierr=ierr)
  end subroutine

  subroutine with_integer(stream, ierr)
    integer(c_intptr_t), intent(in), optional :: stream
    integer, intent(out), optional :: ierr
    call gpuferry_allreduce(data%all(1), data%all(3), MPI_SUM, MPI_COMM_SELF, stream, ierr)
    call gpuferry_copy(data%all(1), data%all(4), MPI_REPLACE, stream)
  end subroutine

  subroutine with_ierr(ierr)
    integer, intent(out), optional :: ierr
    call gpuferry_irecv(data%all(5), 0, 0, MPI_COMM_SELF, requests(1), ierr)
    call gpuferry_send(data%all(1), 0, 0, MPI_COMM_SELF, ierr)
    call gpuferry_wait(requests(1), ierr)
    call gpuferry_waitall(requests, ierr)
  end subroutine

  subroutine streams()
    type(c_ptr) :: stream
    integer :: ierr(3)
    call with_pointer()
    call with_integer()
    call with_ierr()
    call check(data%holds([1, 1, 1, 1, 1, 6]*1.0_dp), 'absent streams and ierr')
    ierr = -1
    call with_pointer(GPUFERRY_STREAM_NONE_PTR, ierr(1))
    call with_integer(GPUFERRY_STREAM_DEVICE, ierr(2))
    call with_ierr(ierr(3))
    call check(all(ierr == GPUFERRY_SUCCESS), 'present streams and ierr')

    stream = GPUFERRY_STREAM_DEVICE
    call check(transfer(stream, 0_c_intptr_t) == -2, 'a constant assigned to a type(c_ptr)')
    call check(c_associated(stream, GPUFERRY_STREAM_DEVICE_PTR), 'GPUFERRY_STREAM_DEVICE_PTR')
    stream = GPUFERRY_STREAM_NONE_PTR
    call check(transfer(stream, 0_c_intptr_t) == -1, 'GPUFERRY_STREAM_NONE_PTR')
  end subroutine

  subroutine post(tag)
    integer, intent(in) :: tag
    call gpuferry_irecv(data%all(6), 0, tag, MPI_COMM_SELF, requests(2))
    call gpuferry_send(data%all(1), 0, tag, MPI_COMM_SELF)
  end subroutine

  subroutine complete_one(status, ierr)
    DECLARE_STATUS(status)
    optional :: status
    integer, intent(out), optional :: ierr
    logical :: flag
    integer :: index
    call gpuferry_sendrecv(data%all(1), 0, 1, data%all(6), 0, 1, MPI_COMM_SELF, status, ierr=ierr)
    call gpuferry_iprobe(0, 1, MPI_COMM_SELF, flag, status, ierr)
    call gpuferry_test(requests(1), flag, status, ierr)
    call post(2)
    call gpuferry_waitany(requests, index, status, ierr)
    call post(3)
    call gpuferry_wait(requests(2), status, ierr)
  end subroutine

  subroutine complete_all(all_statuses, ierr)
#ifdef TEST_MPI_F08
    type(MPI_Status), optional :: all_statuses(:)
#else
    integer, optional :: all_statuses(:, :)
#endif
    integer, intent(out), optional :: ierr
    logical :: flag
    integer :: outcount, indices(2)
    call gpuferry_testall(requests, flag, all_statuses, ierr)
    call post(4)
    call gpuferry_waitsome(requests, outcount, indices, all_statuses, ierr)
    call post(5)
    call gpuferry_waitall(requests, all_statuses, ierr)
  end subroutine

  subroutine statuses()
    DECLARE_STATUS(one)
    DECLARE_STATUSES(both, 2)
    integer :: ierr, rows(2, MPI_STATUS_SIZE), tag_index
    logical :: flag
    call complete_one()
    call complete_all()
    call check(all([requests == GPUFERRY_REQUEST_NULL, data%holds(spread(1.0_dp, 1, 6))]), 'absent statuses')
    ierr = -1
    call complete_all(ierr=ierr)
    call check(ierr == GPUFERRY_SUCCESS, 'ierr after absent statuses')
    call complete_one(one)
    call complete_all(both)
    call check(FIELD(one, MPI_TAG) == 3 .and. FIELD_AT(both, 2, MPI_TAG) == 5, 'present statuses')
    ierr = -1
    call gpuferry_test(requests(1), flag, ierr)
    call check(flag .and. ierr == GPUFERRY_SUCCESS, 'ierr in the place of the status')

    rows = -9
    call post(77)
    call gpuferry_wait(requests(2), rows(2, :))
    tag_index = findloc(rows(2, :), 77, 1)
    call check(tag_index > 0 .and. all(rows(1, :) == -9), 'a strided status')
  end subroutine

  subroutine set(value, ierr)
    character(len=*), intent(in), optional :: value
    integer, intent(out), optional :: ierr
    call gpuferry_set('backend', value, ierr)
  end subroutine

  subroutine get(value, source)
    character(len=:), allocatable, intent(out), optional :: value, source
    call gpuferry_get('backend', value, source)
  end subroutine

  subroutine texts()
    character(len=:), allocatable :: text
    call set('staged')
    call get()
    call gpuferry_get('backend', text)
    call check(text == 'staged', 'a present text')
    call set()
    call gpuferry_get('backend', source=text)
    call check(text == 'default', 'an absent text')
  end subroutine

end program
