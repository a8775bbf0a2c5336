! Ghost cells that a slow OpenACC or OpenMP region is still computing, with each stream argument, on an NVIDIA GPU.
program offload
  use, intrinsic :: iso_c_binding
  use gpuferry
  use mpi_f08
#ifdef _OPENACC
  use openacc, only: acc_device_nvidia, acc_get_num_devices
#else
  use omp_lib, only: omp_get_num_devices
#endif
  implicit none

  interface
    type(c_ptr) function acc_get_cuda_stream(queue) bind(c)
      import
      integer(c_int), value :: queue
    end function
    type(c_ptr) function dlopen(file, mode) bind(c)
      import
      character(kind=c_char) :: file(*)
      integer(c_int), value :: mode
    end function
    type(c_funptr) function dlsym(library, name) bind(c)
      import
      type(c_ptr), value :: library
      character(kind=c_char) :: name(*)
    end function
  end interface

  abstract interface
    integer(c_int) function state_query(device, flags, active) bind(c)
      import
      integer(c_int), value :: device
      integer(c_int) :: flags, active
    end function
  end interface

  integer, parameter :: N = 256, SKIPPED = 77
  integer, asynchronous, target, save :: u(N, N) = 0
  type(MPI_Comm) :: comms(2)
  integer :: rank, step = 0, wrong = 0, i

  if (device_count() == 0) then
    print '(a)', 'SKIPPED: this test needs an NVIDIA GPU'
    stop SKIPPED
  end if
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  !$acc enter data copyin(u)
  !$omp target enter data map(to: u)
  comms(1) = MPI_COMM_WORLD
  call gpuferry_comm_dup(MPI_COMM_WORLD, MPI_INFO_NULL, comms(2))
  do i = 1, size(comms)
    call exchange('the default stream', comms(i), c_null_ptr)
    call exchange('GPUFERRY_STREAM_DEVICE', comms(i), transfer(GPUFERRY_STREAM_DEVICE, c_null_ptr))
#ifdef _OPENACC
    call exchange('acc_get_cuda_stream', comms(i), acc_get_cuda_stream(1))
#else
    call exchange('GPUFERRY_STREAM_NONE', comms(i), transfer(GPUFERRY_STREAM_NONE, c_null_ptr))
#endif
  end do
  if (has_primary_context()) call fail('a second context was made')
  call MPI_Comm_free(comms(2))
  call MPI_Finalize()
  if (wrong > 0) error stop 1

contains

  integer function device_count()
#ifdef _OPENACC
    device_count = acc_get_num_devices(acc_device_nvidia)
#else
    device_count = omp_get_num_devices()
#endif
  end function

  logical function has_primary_context()
    integer(c_int), parameter :: RTLD_NOW = 2
    procedure(state_query), pointer :: query
    integer(c_int) :: flags, active
    call c_f_procpointer(dlsym(dlopen('libcuda.so.1'//c_null_char, RTLD_NOW), 'cuDevicePrimaryCtxGetState'//c_null_char), query)
    if (query(0, flags, active) /= 0) error stop 'the driver does not tell the state of the primary context'
    has_primary_context = active /= 0
  end function

  subroutine fail(what)
    character(len=*), intent(in) :: what
    print '("[rank ", i0, "] FAILED: ", a)', rank, what
    wrong = wrong + 1
  end subroutine

  ! Takes some milliseconds, and under OpenACC returns at once.
  subroutine compute_last_row(grid, value)
    integer, intent(inout) :: grid(N, N)
    integer, value :: value
    real(c_double) :: total
    integer :: j, k
    !$acc parallel loop gang vector private(total) present(grid) async(1)
    !$omp target teams distribute parallel do private(total) map(alloc: grid)
    do j = 1, N
      total = j
      !$acc loop seq
      do k = 1, 1000000
        total = total*0.999_c_double + 1
      end do
      grid(N, j) = merge(value, -1, total > 0)
    end do
  end subroutine

  subroutine swap_rows(grid, comm, stream)
    integer, intent(inout), asynchronous, target :: grid(N, N)
    type(MPI_Comm), intent(in) :: comm
    type(c_ptr), intent(in) :: stream
    type(gpuferry_request) :: requests(2)
    integer :: backend
    !$acc host_data use_device(grid)
    !$omp target data use_device_addr(grid)
    call gpuferry_irecv(grid(1, :), 1 - rank, 0, comm, requests(1), stream)
    call gpuferry_isend(grid(N, :), 1 - rank, 0, comm, requests(2), stream)
    call gpuferry_explain(grid(1, :), GPUFERRY_OPERATION_POINT_TO_POINT, comm, backend)
    !$omp end target data
    !$acc end host_data
    call gpuferry_waitall(requests)
    if (backend == GPUFERRY_BACKEND_HOST) call fail('the array is not on the GPU')
  end subroutine

  subroutine exchange(name, comm, stream)
    character(len=*), intent(in) :: name
    type(MPI_Comm), intent(in) :: comm
    type(c_ptr), intent(in) :: stream
    integer :: round
    do round = 1, 5
      step = step + 1
      call compute_last_row(u, 2*step + rank)
      call swap_rows(u, comm, stream)
      !$acc wait
      !$acc update self(u)
      !$omp target update from(u)
      if (any(u(1, :) /= 2*step + 1 - rank)) call fail('old data with '//name)
    end do
  end subroutine

end program
