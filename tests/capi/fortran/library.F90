#include "handles.inc"
! Settings, queries and texts; and what the library is given, as spy.c sees it.
module spied
  use, intrinsic :: iso_c_binding, only: c_int64_t
  implicit none
  integer(c_int64_t), bind(c), volatile :: spied_stream, spied_count
end module

program library
  use, intrinsic :: iso_c_binding
  use checks
  use gpuferry
  use MPI_MODULE
  use spied
  implicit none

  character(len=:), allocatable :: text, origin
  type(array) :: data

  call before_mpi()
  call begin_tests()
  call data%create(GPUFERRY_MEMORY_DEVICE, numbered(3000, 0))
  call settings()
  call queries()
  call streams_and_counts()
  call many_shapes()
  call one_shape_in_two_types()
  call end_tests()

contains

  subroutine before_mpi()
    integer :: major, minor, patch
    call gpuferry_version(major, minor, patch)
    call check(all([major, minor, patch] == [GPUFERRY_VERSION_MAJOR, GPUFERRY_VERSION_MINOR, GPUFERRY_VERSION_PATCH]), &
               'version')
    call gpuferry_build_info(text)
    call check(index(text, ' = ') > 0 .and. index(text, c_null_char) == 0, 'build_info')
    call check(len(gpuferry_last_error()) == 0, 'no error yet')
  end subroutine

  subroutine settings()
    character(len=20) :: padded = 'staged'
    character(len=:), allocatable :: help
    HANDLE(MPI_Info) :: info
    HANDLE(MPI_Comm) :: fast
    logical :: is_fast
    integer :: i
    call gpuferry_set('Backend  ', padded)
    call gpuferry_get('backend', text, origin)
    call check(text//origin == 'stagedgpuferry_set', 'a value with trailing blanks')
    call gpuferry_set('backend')
    call gpuferry_get('backend', source=origin)
    call check(origin == 'default', 'a value taken back')
    call gpuferry_comm_set(MPI_COMM_SELF, 'backend', 'packed')
    call gpuferry_comm_get(NUMBER_OF(MPI_COMM_SELF), 'backend', text, origin)
    call check(text//origin == 'packedcommunicator', 'a value of a communicator')

    call MPI_Info_create(info, mpi_ierr)
    call MPI_Info_set(info, 'protocol', 'pipelined', mpi_ierr)
    call gpuferry_comm_dup(MPI_COMM_WORLD, info, fast)
    call gpuferry_comm_is_fast(fast, is_fast)
    call check(is_fast, 'comm_is_fast')
    call gpuferry_comm_get(fast, 'protocol', text)
    call check(text == 'pipelined', 'the settings of comm_dup')
    call MPI_Comm_free(fast, mpi_ierr)
    call MPI_Info_free(info, mpi_ierr)

    call gpuferry_setting_info(1, text, help=help)
    call check(text == 'backend' .and. len(help) > 0, 'settings count from 1')
    i = 1
    do while (text /= '' .and. i < 1000)
      i = i + 1
      call gpuferry_setting_info(i, text)
    end do
    call check(i > 10 .and. i < 1000, 'the list of settings ends')
  end subroutine

  subroutine queries()
    integer :: kind, vendor, device, verdict, backend, status
    integer(c_int64_t) :: before, after
    call gpuferry_pointer_info(data%address, kind, vendor, device)
    call check(kind == GPUFERRY_MEMORY_DEVICE .and. vendor == GPUFERRY_VENDOR_EMULATED .and. device == 0, &
               'pointer_info')
    call gpuferry_query_support(vendor, GPUFERRY_OPERATION_POINT_TO_POINT, kind, verdict, text)
    call check(verdict == GPUFERRY_VERDICT_NO .and. len(text) > 0, 'query_support')
    call gpuferry_explain(data%all(::2), GPUFERRY_OPERATION_COLLECTIVE, MPI_COMM_WORLD, backend, text)
    call check(backend == GPUFERRY_BACKEND_STAGED .and. index(text, 'staged') > 0, 'explain')
    call gpuferry_explain_ptr(c_null_ptr, 0, MPI_REAL, GPUFERRY_OPERATION_COLLECTIVE, MPI_COMM_WORLD, backend)
    call check(backend == GPUFERRY_BACKEND_HOST, 'explain_ptr')
    call gpuferry_describe('mpi', text)
    call check(index(text, ' = ') > 0, 'describe')

    call gpuferry_counter_name(1, text)
    call gpuferry_counter(text, before, status)
    call check(status == GPUFERRY_SUCCESS, 'counter_name')
    call gpuferry_counter('bytes.staged', before)
    call gpuferry_sendrecv(data%all(1:9:2), 0, 0, data%all(11:15), 0, 0, MPI_COMM_WORLD)
    call gpuferry_counter('bytes.staged', after)
    call check(after - before == 80, 'counter')
    call gpuferry_trim()
    call gpuferry_counter('pool.pinned_bytes', after)
    call check(after == 0, 'trim')
  end subroutine

  subroutine streams_and_counts()
    integer(c_int64_t), parameter :: LARGE = 5000000000_c_int64_t
    real, pointer :: huge_array(:, :)
    call gpuferry_ssend(rank, MPI_PROC_NULL, 0, MPI_COMM_WORLD, transfer(LARGE, c_null_ptr))
    call check(spied_stream == LARGE, 'a stream as a c_ptr')
    call gpuferry_ssend(rank, MPI_PROC_NULL, 0, MPI_COMM_WORLD, GPUFERRY_STREAM_DEVICE)
    call check(spied_stream == -2, 'a stream as an integer')
    call gpuferry_ssend(rank, MPI_PROC_NULL, 0, MPI_COMM_WORLD, GPUFERRY_STREAM_NONE_PTR)
    call check(spied_stream == -1, 'a constant as a c_ptr')
    call gpuferry_ssend_ptr(data%address, LARGE, MPI_REAL, MPI_PROC_NULL, 0, MPI_COMM_WORLD)
    call check(spied_stream == 0 .and. spied_count == LARGE, 'no stream, and a 64-bit count')
    call gpuferry_ssend_ptr(data%address, -3, MPI_REAL, MPI_PROC_NULL, 0, MPI_COMM_WORLD)
    call check(spied_count == -3, 'a 32-bit count keeps its sign')
    call c_f_pointer(data%address, huge_array, [100000, 50000])
    call gpuferry_ssend(huge_array, MPI_PROC_NULL, 0, MPI_COMM_WORLD)
    call check(spied_count == LARGE, 'an array of more than 2**32 elements')
  end subroutine

  ! More than the library keeps.
  subroutine many_shapes()
    real(dp) :: values(3000), flat(2)
    type(gpuferry_request) :: early
    integer :: step
    values = numbered(3000, 0)
    call gpuferry_recv_init(data%all(1:8:7), 0, 0, MPI_COMM_WORLD, early)
    do step = 2, 2999
      call gpuferry_copy(values(1:1 + step:step), flat, MPI_REPLACE)
      call check(flat(2) == 1 + step, 'each shape is right')
    end do
    call gpuferry_start(early)
    call MPI_Send(flat, 2, MPI_DOUBLE_PRECISION, 0, 0, MPI_COMM_WORLD, mpi_ierr)
    call gpuferry_wait(early)
    call gpuferry_request_free(early)
    values = data%get()
    call check(values(8) == 3000, 'a request outlives the shapes that are kept')
  end subroutine

  ! What is kept for one must not serve the other.
  subroutine one_shape_in_two_types()
    integer :: integers(3, 2)
    real :: reals(3, 2)
    integers = 3
    reals = 1.5
    call gpuferry_copy(integers(::2, 1), integers(::2, 2), MPI_SUM)
    call gpuferry_copy(reals(::2, 1), reals(::2, 2), MPI_SUM)
    call check(all(integers(:, 2) == [6, 3, 6]) .and. all(reals(:, 2) == [3.0, 1.5, 3.0]), 'one shape in two types')
  end subroutine

end program
