#include "handles.inc"
! What the Fortran tests share. The CPU faults on the emulated device's memory, so a compiler's temporary is a crash.
module checks
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit
  use gpuferry
  use MPI_MODULE
  implicit none
  private
  public :: begin_tests, end_tests, stop_if_failed, check, numbered, complete

  integer, parameter, public :: dp = c_double
  real(dp), parameter, public :: UNTOUCHED = -1
  integer, parameter, public :: MEMORIES(2) = [GPUFERRY_MEMORY_HOST, GPUFERRY_MEMORY_DEVICE]
  integer, parameter, public :: BLOCKING = 1, NONBLOCKING = 2, PERSISTENT = 3

  integer, public :: rank, ranks, next, previous, mpi_ierr
  character(len=60), public :: context = ''
  integer :: failures = 0

  ! An array of doubles in either memory.
  type, public :: array
    type(c_ptr) :: address
    integer :: memory
    real(dp), pointer, contiguous :: all(:)
  contains
    procedure :: create, get, holds, release
  end type

contains

  ! Skips the test where there is no device.
  subroutine begin_tests()
    integer :: provided, ierr
    type(c_ptr) :: address
    call MPI_Init_thread(MPI_THREAD_MULTIPLE, provided, mpi_ierr)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, mpi_ierr)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, mpi_ierr)
    next = modulo(rank + 1, ranks)
    previous = modulo(rank - 1, ranks)
    call gpuferry_malloc(8, GPUFERRY_MEMORY_DEVICE, address, ierr)
    if (ierr /= GPUFERRY_SUCCESS) then
      print '(2a)', 'Skipped: ', gpuferry_last_error()
      call MPI_Finalize(mpi_ierr)
      stop 77
    end if
    call gpuferry_free(address)
  end subroutine

  subroutine end_tests()
    logical :: is_finalized
    call MPI_Finalized(is_finalized, mpi_ierr)
    if (.not. is_finalized) call MPI_Finalize(mpi_ierr)
    call stop_if_failed()
  end subroutine

  subroutine stop_if_failed()
    if (failures > 0) stop 1
  end subroutine

  subroutine check(condition, what)
    logical, intent(in) :: condition
    character(len=*), intent(in) :: what
    if (condition) return
    failures = failures + 1
    write (error_unit, '(a, i0, 4a)') 'FAILED on rank ', rank, ': ', what, ' ', trim(context)
  end subroutine

  ! What is left to do after a call in that form.
  subroutine complete(request, form)
    type(gpuferry_request), intent(inout) :: request
    integer, intent(in) :: form
    if (form == PERSISTENT) call gpuferry_start(request)
    call gpuferry_wait(request)
    if (form == PERSISTENT) call gpuferry_request_free(request)
  end subroutine

  ! Values that tell their owner and their place.
  function numbered(count, owner)
    integer, intent(in) :: count, owner
    real(dp) :: numbered(count)
    integer :: i
    numbered = [(1000000*owner + i, i=1, count)]
  end function

  subroutine create(self, memory, values)
    class(array), intent(out) :: self
    integer, intent(in) :: memory
    real(dp), intent(in), target, contiguous :: values(:)
    self%memory = memory
    if (memory == GPUFERRY_MEMORY_HOST) then
      allocate (self%all(size(values)))
      self%address = c_loc(self%all)
    else
      call gpuferry_malloc(8*size(values), memory, self%address)
      call c_f_pointer(self%address, self%all, shape(values))
    end if
    call gpuferry_memcpy(self%address, c_loc(values), 8*size(values))
  end subroutine

  function get(self) result(values)
    class(array), intent(in) :: self
    real(dp), allocatable, target :: values(:)
    allocate (values(size(self%all)), source=UNTOUCHED)
    call gpuferry_memcpy(c_loc(values), self%address, 8*size(values))
  end function

  logical function holds(self, values)
    class(array), intent(in) :: self
    real(dp), intent(in) :: values(size(self%all))
    holds = all(self%get() == values)
  end function

  subroutine release(self)
    class(array), intent(inout) :: self
    if (self%memory == GPUFERRY_MEMORY_HOST) then
      deallocate (self%all)
    else
      call gpuferry_free(self%address)
    end if
  end subroutine

end module
