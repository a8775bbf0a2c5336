#include "handles.inc"
! A program that has an MPI session, and never calls MPI_Init.
program with_a_session
  use checks
  use gpuferry
  use MPI_MODULE
  implicit none

  HANDLE(MPI_Session) :: session
  HANDLE(MPI_Group) :: group
  HANDLE(MPI_Comm) :: comm
  type(gpuferry_request) :: request
  type(array) :: data
  integer :: ierr

  call MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session, mpi_ierr)
  call MPI_Group_from_session_pset(session, 'mpi://WORLD', group, mpi_ierr)
  call MPI_Comm_create_from_group(group, 'gpuferry', MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, comm, mpi_ierr)
  call MPI_Comm_rank(comm, rank, mpi_ierr)
  call data%create(GPUFERRY_MEMORY_DEVICE, numbered(4, rank))

  call gpuferry_ibcast(data%all(::2), 1, comm, request)
  call gpuferry_wait(request)
  call check(data%holds(merge(numbered(4, 1), numbered(4, rank), [.true., .false., .true., .false.])), 'a broadcast')
  call gpuferry_barrier(MPI_COMM_WORLD, ierr)
  call check(ierr == GPUFERRY_ERROR_STATE, 'there is no MPI_COMM_WORLD')

  call data%release()
  call MPI_Comm_free(comm, mpi_ierr)
  call MPI_Group_free(group, mpi_ierr)
  call MPI_Session_finalize(session, mpi_ierr)
  call stop_if_failed()
end program
