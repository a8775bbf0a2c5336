#include "handles.inc"
! Send modes, persistent requests, probes, completion and statuses.
program p2p
  use, intrinsic :: iso_c_binding
  use checks
  use gpuferry
  use MPI_MODULE
  implicit none

  HANDLE(MPI_Comm) :: comm
  type(array) :: source, destination
  real(dp) :: theirs(24)
  integer, target :: attached(10000)

  call begin_tests()
  call MPI_Buffer_attach(attached, 4*size(attached), mpi_ierr)
  call source%create(GPUFERRY_MEMORY_DEVICE, numbered(24, rank))
  theirs = numbered(24, previous)
  comm = MPI_COMM_WORLD
  call all_cases()
  context = 'on a fast communicator'
  call gpuferry_comm_dup(MPI_COMM_WORLD, MPI_INFO_NULL, comm)
  call all_cases()
  call MPI_Comm_free(comm, mpi_ierr)
  call end_tests()

contains

  subroutine all_cases()
    call send_modes()
    call probes()
    call any_and_some()
    call statuses_and_their_sentinels()
    call cancel_and_adopt()
  end subroutine

  ! Message i is a row of a 12 x 2 array.
  subroutine send_modes()
    type(gpuferry_request) :: receives(3, 4), sends(4), persistent(4)
    integer :: i, ierr
    call destination%create(GPUFERRY_MEMORY_DEVICE, spread(UNTOUCHED, 1, 24))
    do i = 1, 12
      associate (request => receives(modulo(i - 1, 3) + 1, (i + 2)/3))
        call gpuferry_recv_init(destination%all(i::12), previous, i, comm, request)
      end associate
    end do
    call gpuferry_startall(receives)
    call gpuferry_barrier(comm)
    call gpuferry_send(source%all(1::12), next, 1, comm, ierr)
    call check(ierr == GPUFERRY_SUCCESS, 'ierr in the place of the stream')
    call gpuferry_ssend(source%all(2::12), next, 2, comm, c_null_ptr)
    call gpuferry_bsend(source%all(3::12), next, 3, comm, GPUFERRY_STREAM_NONE, ierr)
    call gpuferry_rsend(source%all(4::12), next, 4, comm, ierr=ierr, stream=GPUFERRY_STREAM_DEVICE)
    call gpuferry_isend(source%all(5::12), next, 5, comm, sends(1))
    call gpuferry_issend(source%all(6::12), next, 6, comm, sends(2))
    call gpuferry_ibsend(source%all(7::12), next, 7, comm, sends(3))
    call gpuferry_irsend(source%all(8::12), next, 8, comm, sends(4))
    call gpuferry_send_init(source%all(9::12), next, 9, comm, persistent(1))
    call gpuferry_ssend_init(source%all(10::12), next, 10, comm, persistent(2))
    call gpuferry_bsend_init(source%all(11::12), next, 11, comm, persistent(3))
    call gpuferry_rsend_init(source%all(12::12), next, 12, comm, persistent(4))
    call gpuferry_start(persistent(1))
    call gpuferry_startall(persistent(2:))
    call gpuferry_waitall(receives)
    call gpuferry_waitall(persistent, ierr)
    call check(destination%holds(theirs), 'every send mode')

    call gpuferry_waitall(sends(4:1:-2))
    call check(all((sends == GPUFERRY_REQUEST_NULL) .eqv. [.false., .true., .false., .true.]), 'a section of requests')
    call gpuferry_waitall(sends)
    call check(all(persistent /= GPUFERRY_REQUEST_NULL), 'persistent requests stay')
    do i = 1, 4
      call gpuferry_request_free(persistent(i))
      call gpuferry_request_free(receives(1, i))
      call gpuferry_request_free(receives(2, i))
      call gpuferry_request_free(receives(3, i))
    end do
    call check(all(persistent == GPUFERRY_REQUEST_NULL), 'freed requests are null')

    call gpuferry_sendrecv_replace(destination%all(::2), next, 0, previous, 0, comm)
    call check(destination%holds(merge(numbered(24, rank), theirs, modulo(theirs, 2.0_dp) == 1)), 'sendrecv_replace')
    call destination%release()
  end subroutine

  subroutine probes()
    type(gpuferry_request) :: requests(4)
    HANDLE(MPI_Message) :: message
    DECLARE_STATUS(status)
    logical :: flag
    integer :: i, count
    call destination%create(GPUFERRY_MEMORY_DEVICE, spread(UNTOUCHED, 1, 24))
    call gpuferry_iprobe(previous, 77, comm, flag)
    call check(.not. flag, 'iprobe of nothing')
    do i = 1, 3
      call gpuferry_isend(source%all(i::3), next, i, comm, requests(i))
    end do
    call gpuferry_probe(MPI_ANY_SOURCE, MPI_ANY_TAG, comm, status)
    call MPI_Get_count(status, MPI_DOUBLE_PRECISION, count, mpi_ierr)
    call check(FIELD(status, MPI_SOURCE) == previous .and. FIELD(status, MPI_TAG) == 1 .and. count == 8, 'probe')
    call gpuferry_iprobe(previous, 1, comm, flag, MPI_STATUS_IGNORE)
    call check(flag, 'iprobe')
    FIELD(status, MPI_TAG) = 0
    call gpuferry_recv(destination%all(1::3), previous, MPI_ANY_TAG, comm, status)
    call check(FIELD(status, MPI_TAG) == 1, 'the status of recv')

    call gpuferry_mprobe(previous, 2, comm, message)
    call gpuferry_mrecv(destination%all(2::3), message, status)
    call check(message == MPI_MESSAGE_NULL .and. FIELD(status, MPI_TAG) == 2, 'mrecv')
    flag = .false.
    do while (.not. flag)
      call gpuferry_improbe(previous, 3, comm, flag, message, status)
    end do
    call gpuferry_imrecv(destination%all(3::3), message, requests(4))
    call gpuferry_waitall(requests)
    call check(message == MPI_MESSAGE_NULL .and. destination%holds(theirs), 'matched receives')
    call destination%release()
  end subroutine

  ! Each message is sent only once the one before has been reported.
  subroutine any_and_some()
    type(gpuferry_request) :: requests(5)
    DECLARE_STATUS(status)
    DECLARE_STATUSES(statuses, 5)
    integer, asynchronous :: values(5)
    integer :: i, index, outcount, indices(5)
    logical :: flag
    do i = 1, 5
      call gpuferry_irecv(values(i), rank, i, comm, requests(i))
    end do
    call gpuferry_testany(requests, index, flag)
    call check(.not. flag .and. index == MPI_UNDEFINED, 'testany with nothing complete')
    call gpuferry_testall(requests, flag)
    call check(.not. flag, 'testall with nothing complete')
    call gpuferry_test(requests(1), flag)
    call check(.not. flag, 'test of a pending request')

    call gpuferry_send(10, rank, 1, comm)
    call gpuferry_waitany(requests, index, status)
    call check(index == 1 .and. FIELD(status, MPI_TAG) == 1, 'waitany counts from 1')
    call gpuferry_send(50, rank, 5, comm)
    indices = -7
    call gpuferry_waitsome(requests, outcount, indices, statuses)
    call check(outcount == 1 .and. all(indices == [5, -7, -7, -7, -7]) .and. FIELD_AT(statuses, 1, MPI_TAG) == 5, &
               'waitsome')
    call gpuferry_send(30, rank, 3, comm)
    do while (.not. flag)
      call gpuferry_testany(requests, index, flag, status)
    end do
    call check(index == 3, 'testany')
    call gpuferry_send(20, rank, 2, comm)
    outcount = 0
    do while (outcount == 0)
      call gpuferry_testsome(requests, outcount, indices)
    end do
    call check(indices(1) == 2, 'testsome')
    call gpuferry_send(40, rank, 4, comm)
    flag = .false.
    do while (.not. flag)
      call gpuferry_request_get_status(requests(4), flag, status)
    end do
    call check(FIELD(status, MPI_TAG) == 4 .and. requests(4) /= GPUFERRY_REQUEST_NULL, 'request_get_status')
    call gpuferry_testall(requests, flag, statuses)
    call check(flag .and. FIELD_AT(statuses, 4, MPI_TAG) == 4 .and. all(values == [10, 20, 30, 40, 50]), 'testall')

    call gpuferry_waitany(requests, index)
    call gpuferry_waitsome(requests, outcount, indices)
    call check(index == MPI_UNDEFINED .and. outcount == MPI_UNDEFINED, 'nothing active')
    call gpuferry_waitall(requests(1:0))
  end subroutine

  subroutine statuses_and_their_sentinels()
    type(gpuferry_request) :: requests(3)
    DECLARE_STATUSES(statuses, 6)
    integer, asynchronous :: value
    call gpuferry_irecv(value, previous, 31, comm, requests(3))
    call gpuferry_send(rank, next, 31, comm)
    call gpuferry_waitall(requests, MPI_STATUSES_IGNORE)
    call gpuferry_sendrecv(rank, next, 32, value, previous, 32, comm, MPI_STATUS_IGNORE)
    call check(FIELD(MPI_STATUS_IGNORE, MPI_TAG) /= 32, 'MPI_STATUS_IGNORE is not written')

    FIELD_AT(statuses, :, MPI_TAG) = 0
    FIELD_AT(statuses, :, MPI_ERROR) = 99
    call gpuferry_irecv(value, previous, 33, comm, requests(2))
    call gpuferry_send(rank, next, 33, comm)
    call gpuferry_waitall(requests, STATUSES_AT(statuses, ::2))
    call check(all(FIELD_AT(statuses, :, MPI_TAG) == [MPI_ANY_TAG, 0, 33, 0, MPI_ANY_TAG, 0]), 'a section of statuses')
    call check(all(FIELD_AT(statuses, :, MPI_ERROR) == 99), 'MPI_ERROR is left alone on success')
  end subroutine

  subroutine cancel_and_adopt()
    type(gpuferry_request) :: request
    HANDLE(MPI_Request) :: native
    DECLARE_STATUS(status)
    integer, target :: value
    logical :: flag
    call gpuferry_irecv(value, previous, 41, comm, request)
    call gpuferry_cancel(request)
    call gpuferry_wait(request, status)
    call MPI_Test_cancelled(status, flag, mpi_ierr)
    call check(flag, 'a cancelled receive')

    call MPI_Irecv(value, 1, MPI_INTEGER, previous, 42, comm, native, mpi_ierr)
    call gpuferry_request_adopt(native, request)
    call MPI_Send(rank + 5, 1, MPI_INTEGER, next, 42, comm, mpi_ierr)
    call gpuferry_wait(request, status)
    call check(native == MPI_REQUEST_NULL .and. FIELD(status, MPI_TAG) == 42 .and. value == previous + 5, &
               'an adopted request')
  end subroutine

end program
