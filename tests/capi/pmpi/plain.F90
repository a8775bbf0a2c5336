! A plain MPI program on device memory, built once for each of the three Fortran bindings. gpuferry only stands in for
! cudaMalloc and cudaMemcpy. With any argument, the rank has host memory instead.
program plain
  use, intrinsic :: iso_c_binding
#if defined(BINDING_mpi_f08)
  use mpi_f08
#elif defined(BINDING_mpi)
  use mpi
#endif
  implicit none
#if defined(BINDING_mpif)
  include 'mpif.h'
#endif
  interface
    integer(c_int) function gpuferry_malloc(bytes, kind, memory) bind(c)
      import :: c_int, c_size_t, c_ptr
      integer(c_size_t), value :: bytes
      integer(c_int), value :: kind
      type(c_ptr) :: memory
    end function
    integer(c_int) function gpuferry_memcpy(to, from, bytes) bind(c)
      import :: c_int, c_size_t, c_ptr
      type(c_ptr), value :: to, from
      integer(c_size_t), value :: bytes
    end function
  end interface
  integer, parameter :: n = 12000, device_memory = 1
#if defined(BINDING_mpi_f08)
  type(MPI_Request) :: requests(3)
  type(MPI_Datatype) :: evens
  type(MPI_Errhandler) :: handler
  type(MPI_Comm) :: ring
  type(MPI_Message) :: message
  type(MPI_Status) :: status
  procedure(MPI_Comm_errhandler_function) :: copy_first_element
#else
  integer :: requests(3), evens, handler, ring, message, status(MPI_STATUS_SIZE)
  external :: copy_first_element
#endif
  integer, target :: host(n)
  integer, pointer, contiguous :: array(:)
  type(c_ptr) :: memory
  common /device_array/ memory
  integer :: rank, other, i, elements, ierr

  call MPI_Init(ierr)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  other = 1 - rank
  if (command_argument_count() > 0) then
    allocate (array(n))
    memory = c_loc(array)
  else if (gpuferry_malloc(c_sizeof(host), device_memory, memory) /= 0) then
    stop 77
  end if
  call c_f_pointer(memory, array, [n])
  host = [(2 * i + rank, i = 1, n)]
  ierr = gpuferry_memcpy(memory, c_loc(host), c_sizeof(host))

  ! The odd elements go to the other rank's even ones, and then the ranks sum up.
  call MPI_Type_vector(n / 2, 1, 2, MPI_INTEGER, evens, ierr)
  call MPI_Type_commit(evens, ierr)
  call MPI_Irecv(array(2), 1, evens, other, 0, MPI_COMM_WORLD, requests(1), ierr)
  call MPI_Ibarrier(MPI_COMM_WORLD, requests(2), ierr)
  call MPI_Isend(array(1), 1, evens, other, 0, MPI_COMM_WORLD, requests(3), ierr)
  call MPI_Waitall(3, requests, MPI_STATUSES_IGNORE, ierr)
  if (requests(1) /= MPI_REQUEST_NULL .or. requests(3) /= MPI_REQUEST_NULL) error stop 'a request is left'
  call sum_in_place(array)

  ierr = gpuferry_memcpy(c_loc(host), memory, c_sizeof(host))
  if (any(host /= [(4 * (i - mod(i + 1, 2)) + 1, i = 1, n)])) error stop 'wrong data'

  ! On a communicator of the program's own: a matched receive, a blocking sum and a broadcast.
  call MPI_Cart_create(MPI_COMM_WORLD, 1, [2], [.true.], .false., ring, ierr)
  host = [(2 * i + rank, i = 1, n)]
  ierr = gpuferry_memcpy(memory, c_loc(host), c_sizeof(host))
  call MPI_Isend(array(1), 1, evens, other, 5, ring, requests(1), ierr)
  call MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, ring, message, status, ierr)
  call MPI_Get_count(status, MPI_INTEGER, elements, ierr)
  if (elements /= n / 2) error stop 'the probe gives a wrong count'
  call MPI_Mrecv(array(2), 1, evens, message, status, ierr)
  call MPI_Get_elements(status, evens, elements, ierr)
  if (elements /= n / 2) error stop 'the receive gives a wrong count'
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE, ierr)
  call MPI_Allreduce(MPI_IN_PLACE, array(1), n / 2, MPI_INTEGER, MPI_MAX, ring, ierr)
  call MPI_Bcast(array(n / 2 + 1), n / 2, MPI_INTEGER, 1, ring, ierr)
  call MPI_Comm_free(ring, ierr)
  ierr = gpuferry_memcpy(c_loc(host), memory, c_sizeof(host))
  if (any(host /= [(2 * (i - mod(i + 1, 2)) + merge(1, mod(i, 2), i <= n / 2), i = 1, n)])) error stop 'wrong data'

  ! A handler that passes device memory to MPI, after a call with device memory has failed.
  call MPI_Comm_create_errhandler(copy_first_element, handler, ierr)
  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler, ierr)
  call MPI_Errhandler_free(handler, ierr)
  call MPI_Isend(array(1), 1, evens, 77, 0, MPI_COMM_WORLD, requests(3), ierr)
  ierr = gpuferry_memcpy(c_loc(host), memory, c_sizeof(host))
  if (host(3) /= host(1)) error stop 'the handler has not copied'
  call MPI_Type_free(evens, ierr)
  call MPI_Finalize(ierr)
  if (rank == 0) print '(a)', 'right'

contains

  subroutine sum_in_place(values)
    integer :: values(n)
    call MPI_Iallreduce(MPI_IN_PLACE, values, n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(1), ierr)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE, ierr)
  end subroutine

end program

subroutine copy_first_element(comm, code)
  use, intrinsic :: iso_c_binding
#if defined(BINDING_mpi_f08)
  use mpi_f08
  implicit none
  type(MPI_Comm) :: comm
#elif defined(BINDING_mpi)
  use mpi
  implicit none
  integer :: comm
#else
  implicit none
  include 'mpif.h'
  integer :: comm
#endif
  integer :: code, ierr
  integer, pointer, contiguous :: array(:)
  type(c_ptr) :: memory
  common /device_array/ memory

  if (comm /= MPI_COMM_WORLD .or. code == MPI_SUCCESS) error stop 'the handler got wrong arguments'
  call c_f_pointer(memory, array, [3])
  call MPI_Sendrecv(array(1), 1, MPI_INTEGER, 0, 0, array(3), 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE, ierr)
end subroutine
