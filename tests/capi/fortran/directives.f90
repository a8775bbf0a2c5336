! Sections inside OpenACC's host_data and OpenMP's use_device_addr, and from several threads. Where the compiler's
! runtime has no device these arrays stay on the host; the output says which it was.
program directives
  use, intrinsic :: iso_c_binding
  use checks
  use gpuferry
  use mpi_f08
  use omp_lib, only: omp_get_num_devices
  use openacc, only: acc_device_not_host, acc_get_num_devices
  implicit none

  integer, parameter :: N = 32
  real(dp), allocatable, target, asynchronous :: u(:, :, :)
  real(dp) :: expected(N, N, N)
  type(gpuferry_request) :: requests(2)
  integer :: backend

  interface
    type(c_ptr) function acc_get_cuda_stream(queue) bind(c)
      import
      integer(c_int), value :: queue
    end function
  end interface

  call begin_tests()
  allocate (u(N, N, N))
  expected = reshape(numbered(N**3, previous), shape(u))
  u = reshape(numbered(N**3, rank), shape(u))
  expected(1:2, :, :) = expected(N - 1:N, :, :)
  expected(3:, :, :) = u(3:, :, :)
  call with_openacc(u)
  call on_a_queue(u)
  call with_openmp(u)
  call from_threads()
  call end_tests()

contains

  subroutine conclude(model, devices)
    character(len=*), intent(in) :: model
    integer, intent(in) :: devices
    if (rank == 0) print '(a, ": ", i0, " devices")', model, devices
    call check(all(u == expected), model)
    call check((backend /= GPUFERRY_BACKEND_HOST) .or. devices == 0, model//' gave a device address')
  end subroutine

  ! gfortran 12 takes only arrays of explicit shape in use_device.
  subroutine with_openacc(u)
    real(dp), intent(inout), target, asynchronous :: u(N, N, N)
    u(1:2, :, :) = UNTOUCHED
    !$acc data copy(u)
    !$acc host_data use_device(u)
    call gpuferry_irecv(u(1:2, :, :), previous, 0, MPI_COMM_WORLD, requests(1))
    call gpuferry_isend(u(N - 1:N, :, :), next, 0, MPI_COMM_WORLD, requests(2))
    call gpuferry_explain(u(1:2, :, :), GPUFERRY_OPERATION_POINT_TO_POINT, MPI_COMM_WORLD, backend)
    !$acc end host_data
    call gpuferry_waitall(requests)
    !$acc end data
    call conclude('OpenACC', acc_get_num_devices(acc_device_not_host))
  end subroutine

  ! Without a device the queue's stream is null.
  subroutine on_a_queue(u)
    real(dp), intent(inout), target, asynchronous :: u(N, N, N)
    type(MPI_Comm) :: fast
    type(c_ptr) :: stream
    call gpuferry_comm_dup(MPI_COMM_WORLD, MPI_INFO_NULL, fast)
    u(1:2, :, :) = UNTOUCHED
    !$acc data copy(u)
    stream = acc_get_cuda_stream(1)
    !$acc host_data use_device(u)
    call gpuferry_irecv(u(1:2, :, :), previous, 0, fast, requests(1), stream)
    call gpuferry_isend(u(N - 1:N, :, :), next, 0, fast, requests(2), stream)
    !$acc end host_data
    call gpuferry_waitall_enqueue(requests, stream)
    !$acc wait(1)
    !$acc end data
    call conclude('An OpenACC queue', acc_get_num_devices(acc_device_not_host))
    call MPI_Comm_free(fast)
  end subroutine

  subroutine with_openmp(u)
    real(dp), intent(inout), target, asynchronous :: u(N, N, N)
    u(1:2, :, :) = UNTOUCHED
    !$omp target data map(tofrom: u)
    !$omp target data use_device_addr(u)
    call gpuferry_irecv(u(1:2, :, :), previous, 0, MPI_COMM_WORLD, requests(1), GPUFERRY_STREAM_DEVICE)
    call gpuferry_isend(u(N - 1:N, :, :), next, 0, MPI_COMM_WORLD, requests(2), GPUFERRY_STREAM_DEVICE)
    call gpuferry_explain(u(1:2, :, :), GPUFERRY_OPERATION_POINT_TO_POINT, MPI_COMM_WORLD, backend)
    !$omp end target data
    call gpuferry_waitall(requests)
    !$omp end target data
    call conclude('OpenMP', omp_get_num_devices())
  end subroutine

  ! More shapes than are cached, so views are dropped while other threads use them.
  subroutine from_threads()
    real(dp) :: values(1500), ends(2)
    integer :: i, step, wrong
    values = numbered(size(values), 0)
    wrong = 0
    !$omp parallel do num_threads(4) private(step, ends) reduction(+:wrong)
    do i = 1, 4*1400
      step = 2 + modulo(i, 1400)
      call gpuferry_copy(values(1:1 + step:step), ends, MPI_REPLACE, GPUFERRY_STREAM_NONE)
      if (ends(2) /= 1 + step) wrong = wrong + 1
    end do
    call check(wrong == 0, 'sections from several threads')
  end subroutine

end program
