#include "handles.inc"
! Completion on a stream, and transfers in graphs.
program enqueue
  use, intrinsic :: iso_c_binding
  use checks
  use gpuferry
  use MPI_MODULE
  implicit none

  ! See runtime.cpp.
  interface
    type(c_ptr) function create_stream() bind(c)
      import
    end function
    type(c_ptr) function end_capture(stream) bind(c)
      import
      type(c_ptr), value :: stream
    end function
    subroutine synchronize(stream) bind(c)
      import
      type(c_ptr), value :: stream
    end subroutine
    subroutine queue_gate(stream, gate) bind(c)
      import
      type(c_ptr), value :: stream, gate
    end subroutine
    subroutine launch_graph(graph, stream) bind(c)
      import
      type(c_ptr), value :: graph, stream
    end subroutine
  end interface
  procedure(synchronize), bind(c) :: begin_capture, destroy_stream, destroy_graph

  integer, parameter :: N = 6000
  HANDLE(MPI_Comm) :: comm
  type(c_ptr) :: stream
  type(array) :: source, destination, result

  call begin_tests()
  stream = create_stream()
  call source%create(GPUFERRY_MEMORY_DEVICE, numbered(N, rank))
  call destination%create(GPUFERRY_MEMORY_DEVICE, numbered(N, rank))
  call result%create(GPUFERRY_MEMORY_DEVICE, numbered(N, rank))
  comm = MPI_COMM_WORLD
  call forms_of_arguments()
  context = 'on a fast communicator'
  call gpuferry_comm_dup(MPI_COMM_WORLD, MPI_INFO_NULL, comm)
  call forms_of_arguments()
  call data_that_arrives_later()
  call replays()
  call MPI_Comm_free(comm, mpi_ierr)
  call destroy_stream(stream)
  call end_tests()

contains

  subroutine load(into, values)
    type(array), intent(in) :: into
    real(dp), intent(in), target, contiguous :: values(:)
    call gpuferry_memcpy(into%address, c_loc(values), 8*size(values))
  end subroutine

  subroutine reset(owner)
    integer, intent(in) :: owner
    call load(source, numbered(N, owner))
    call load(destination, spread(UNTOUCHED, 1, N))
    call load(result, spread(UNTOUCHED, 1, N))
  end subroutine

  subroutine post(requests)
    type(gpuferry_request), intent(out) :: requests(:)
    call gpuferry_irecv(destination%all(N:1:-2), previous, 7, comm, requests(1), stream)
    call gpuferry_isend(source%all(::2), next, 7, comm, requests(2), stream)
  end subroutine

  ! What post leaves in the destination.
  function exchanged(owner) result(values)
    integer, intent(in) :: owner
    real(dp) :: values(N), theirs(N)
    theirs = numbered(N, owner)
    values = UNTOUCHED
    values(N:1:-2) = theirs(::2)
  end function

  ! The library keeps the datatypes of recent shapes. Those of pending transfers must not depend on that.
  subroutine displace_the_shapes()
    real(dp) :: values(1500), ends(2)
    integer :: step
    values = 0
    do step = 2, 1400
      call gpuferry_copy(values(1:1 + step:step), ends, MPI_REPLACE, GPUFERRY_STREAM_NONE)
    end do
  end subroutine

  subroutine forms_of_arguments()
    type(gpuferry_request) :: requests(3)
    DECLARE_STATUS(status)
    DECLARE_STATUSES(statuses, 2)
    integer :: form, ierr, count
    do form = 1, 5
      call reset(rank)
      call post(requests(::2))
      ierr = -1
      select case (form)
      case (1)
        call gpuferry_waitall_enqueue(requests(::2), stream, statuses, ierr)
        call check(FIELD_AT(statuses, 1, MPI_SOURCE) == previous, 'the source in statuses')
      case (2)
        call gpuferry_waitall_enqueue(requests, transfer(stream, 0_c_intptr_t), ierr)
      case (3)
        call gpuferry_waitall_enqueue(requests, ierr=ierr, statuses=MPI_STATUSES_IGNORE, stream=stream)
      case (4)
        call gpuferry_wait_enqueue(requests(3), stream)
        call gpuferry_wait_enqueue(requests(1), transfer(stream, 0_c_intptr_t), status, ierr)
        call MPI_Get_count(status, MPI_DOUBLE_PRECISION, count, mpi_ierr)
        call check(count == N/2 .and. FIELD(status, MPI_TAG) == 7, 'the count and the tag in a status')
      case (5)
        call gpuferry_waitall_enqueue(requests, GPUFERRY_STREAM_NONE, ierr)
      end select
      call check(ierr == GPUFERRY_SUCCESS .and. all(requests == GPUFERRY_REQUEST_NULL), 'the requests are null')
      call gpuferry_copy(destination%all, result%all, MPI_REPLACE, stream)
      call synchronize(stream)
      call check(result%holds(exchanged(previous)), 'later work on the stream sees the data')
    end do
  end subroutine

  subroutine data_that_arrives_later()
    type(gpuferry_request) :: requests(2)
    DECLARE_STATUSES(statuses, 2)
    type(c_ptr) :: address
    integer(c_int), pointer, volatile :: gate
    call reset(rank)
    call gpuferry_malloc(4, GPUFERRY_MEMORY_PINNED, address)
    call c_f_pointer(address, gate)
    gate = 0
    call queue_gate(stream, address)
    call post(requests)
    call gpuferry_waitall_enqueue(requests, stream, statuses)
    call check(FIELD_AT(statuses, 1, MPI_SOURCE) == previous, 'the status comes before the data')
    call displace_the_shapes()
    call check(gate == 0, 'the host did not wait for the stream')
    gate = 1
    call synchronize(stream)
    call check(destination%holds(exchanged(previous)), 'the data comes with the stream')
    call gpuferry_free(address)
  end subroutine

  subroutine replays()
    type(gpuferry_request) :: requests(2)
    type(c_ptr) :: graph
    real(dp) :: expected(N), theirs(N)
    integer :: replay, each
    call begin_capture(stream)
    call post(requests)
    call gpuferry_waitall_enqueue(requests, stream)
    call gpuferry_allreduce(source%all(:4), result%all(:4), MPI_SUM, comm, stream)
    call gpuferry_sendrecv(source%all(:30:3), next, 0, result%all(11:30:2), previous, 0, comm, stream=stream)
    graph = end_capture(stream)
    call displace_the_shapes()
    do replay = 1, 3
      call reset(rank + replay)
      call launch_graph(graph, stream)
      call synchronize(stream)
      call check(destination%holds(exchanged(previous + replay)), 'a replay of non-blocking calls')
      theirs = numbered(N, previous + replay)
      expected = UNTOUCHED
      expected(:4) = 0
      do each = 0, ranks - 1
        expected(:4) = expected(:4) + numbered(4, each + replay)
      end do
      expected(11:30:2) = theirs(:30:3)
      call check(result%holds(expected), 'a replay of blocking calls')
    end do
    call destroy_graph(graph)
  end subroutine

end program
