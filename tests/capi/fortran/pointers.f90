! The _ptr calls and integer handles, in Fortran 2008. The generator treats all calls of a family alike, so each
! kind of argument list is here once.
program pointers
  use, intrinsic :: iso_c_binding
  use checks
  use gpuferry
  use mpi
  implicit none

  integer, parameter :: DOUBLE = MPI_DOUBLE_PRECISION
  type(array) :: source, destination
  type(gpuferry_request) :: requests(2)
  real(dp) :: expected(12), theirs(12)
  integer :: comm, ierr

  call begin_tests()
  call source%create(GPUFERRY_MEMORY_DEVICE, numbered(12, rank))
  theirs = numbered(12, previous)
  comm = MPI_COMM_WORLD
  call all_cases()
  context = 'on a fast communicator'
  call gpuferry_comm_dup(MPI_COMM_WORLD, MPI_INFO_NULL, comm)
  call all_cases()
  call MPI_Comm_free(comm, ierr)
  call end_tests()

contains

  subroutine all_cases()
    call destination%create(GPUFERRY_MEMORY_DEVICE, spread(UNTOUCHED, 1, 12))
    expected = UNTOUCHED
    call statuses()
    call datatypes()
    call collectives()
    call sentinels()
    call destination%release()
  end subroutine

  subroutine statuses()
    integer :: status(MPI_STATUS_SIZE), both(MPI_STATUS_SIZE, 2), count, message
    call gpuferry_isend_ptr(source%address, 5, DOUBLE, next, 7, comm, requests(1), ierr)
    call gpuferry_irecv_ptr(destination%address, 12_c_int64_t, DOUBLE, previous, 7, comm, requests(2), c_null_ptr, ierr)
    call gpuferry_waitall(requests, both, ierr)
    call MPI_Get_count(both(:, 2), DOUBLE, count, ierr)
    expected(:5) = theirs(:5)
    call check(count == 5 .and. both(MPI_SOURCE, 2) == previous .and. destination%holds(expected), 'a short message')

    call gpuferry_isend_ptr(source%address, 6, DOUBLE, next, 8, comm, requests(1))
    call gpuferry_mprobe(previous, MPI_ANY_TAG, comm, message, MPI_STATUS_IGNORE)
    call gpuferry_mrecv_ptr(destination%address, 6, DOUBLE, message, status, GPUFERRY_STREAM_NONE)
    call gpuferry_wait(requests(1), MPI_STATUS_IGNORE)
    expected(6) = theirs(6)
    call check(status(MPI_TAG) == 8 .and. message == MPI_MESSAGE_NULL .and. destination%holds(expected), 'mrecv')
  end subroutine

  subroutine datatypes()
    integer :: view, absolute
    integer(MPI_ADDRESS_KIND) :: address(1)
    call gpuferry_type_strided(2, [2_c_int64_t, 3_c_int64_t], [8_c_intptr_t, 32_c_intptr_t], DOUBLE, view)
    call gpuferry_sendrecv_ptr(source%address, 1, view, next, 0, destination%address, 6, DOUBLE, previous, 0, comm)
    expected(:6) = theirs([1, 5, 9, 2, 6, 10])
    call check(destination%holds(expected), 'a view, slowest dimension first')

    address = transfer(source%address, address)
    call MPI_Type_create_hindexed(1, [6], address, DOUBLE, absolute, ierr)
    call MPI_Type_commit(absolute, ierr)
    call gpuferry_copy_ptr(c_null_ptr, 1, absolute, destination%address, 1, view, MPI_REPLACE)
    expected([1, 5, 9, 2, 6, 10]) = numbered(6, rank)
    call check(destination%holds(expected), 'a null pointer is MPI_BOTTOM')
    call MPI_Type_free(absolute, ierr)
    call MPI_Type_free(view, ierr)
  end subroutine

  subroutine collectives()
    integer :: counts(ranks), displs(ranks), types(ranks), none(0), i
    counts = 2
    displs = [(3*i, i=0, ranks - 1)]
    types = DOUBLE
    call gpuferry_alltoallv_ptr(source%address, counts, displs, DOUBLE, destination%address, counts, displs, DOUBLE, comm)
    do i = 0, ranks - 1
      expected(3*i + 1:3*i + 2) = numbered(2, i) + 3*rank
    end do
    call check(destination%holds(expected), 'alltoallv')

    call gpuferry_ialltoallw_ptr(gpuferry_in_place_ptr(), none, none, none, destination%address, counts, 8*displs, &
                                 types, comm, requests(1))
    call gpuferry_wait(requests(1), ierr)
    do i = 0, ranks - 1
      expected(3*i + 1:3*i + 2) = numbered(2, rank) + 3*i
    end do
    call check(destination%holds(expected), 'alltoallw in place')

    i = merge(ranks, 0, rank == 1)
    call gpuferry_scatterv_ptr(source%address, int(counts(:i), c_int64_t), int(displs(:i), c_int64_t), DOUBLE, &
                               destination%address, 2_c_int64_t, DOUBLE, 1, comm)
    expected(:2) = numbered(2, 1) + 3*rank
    call check(destination%holds(expected), 'scatterv')

    call gpuferry_reduce_scatter_ptr(source%address, destination%address, counts, DOUBLE, MPI_MAX, comm)
    expected(:2) = numbered(2, ranks - 1) + 2*rank
    call check(destination%holds(expected), 'reduce_scatter')

    call gpuferry_bcast_ptr(destination%address, 2, DOUBLE, 0, comm)
    expected(:2) = numbered(2, ranks - 1)
    call check(destination%holds(expected), 'bcast')
  end subroutine

  ! The mpi module's own, which need not be mpi_f08's.
  subroutine sentinels()
    integer, target :: pair(2)
    integer :: total
    total = 1
    call gpuferry_allreduce(MPI_IN_PLACE, total, MPI_SUM, comm, ierr)
    call check(total == ranks, 'MPI_IN_PLACE')
    pair = [-abs(rank - 1), rank]
    call gpuferry_allreduce_ptr(gpuferry_in_place_ptr(), c_loc(pair), 1, MPI_2INTEGER, MPI_MAXLOC, comm)
    call check(all(pair == [0, 1]), 'gpuferry_in_place_ptr')
    call gpuferry_ibarrier(comm, requests(2))
    call gpuferry_waitall(requests, MPI_STATUSES_IGNORE)
    call gpuferry_sendrecv(rank, next, 32, total, previous, 32, comm, MPI_STATUS_IGNORE, ierr)
    call check(total == previous .and. MPI_STATUS_IGNORE(MPI_TAG) /= 32, 'MPI_STATUS_IGNORE')
  end subroutine

end program
