#include "handles.inc"
! Sections travel in array element order, with no temporary, and nothing outside them is written.
! The oracle is Fortran's own array assignment.
program sections
  use, intrinsic :: iso_c_binding
  use checks
  use gpuferry
  use MPI_MODULE
  implicit none

  type :: particle
    real(dp) :: mass
    integer :: id
    real(dp) :: velocity(3)
  end type

  integer, parameter :: N(3) = [6, 5, 4], TOTAL = product(N)
  ! First, last and step in each dimension. Each has 12 elements.
  integer, parameter :: CUTS(3, 3, 7) = reshape([ &
                                                1, 6, 1, 2, 3, 1, 2, 2, 1, & ! contiguous
                                                5, 6, 1, 1, 5, 2, 1, 4, 3, &
                                                3, 3, 1, 2, 4, 1, 1, 4, 1, &
                                                6, 1, -1, 5, 4, -1, 4, 4, 1, & ! one reversed run
                                                6, 1, -2, 1, 2, 1, 4, 1, -3, &
                                                1, 5, 2, 1, 4, 1, 3, 3, 1, & ! two dimensions with one stride
                                                2, 3, 1, 5, 1, -2, 2, 3, 1], [3, 3, 7])
  HANDLE(MPI_Comm) :: comm, comms(2)
  integer :: memory, kind_of_comm

  call begin_tests()
  comms(1) = MPI_COMM_WORLD
  call gpuferry_comm_dup(MPI_COMM_WORLD, MPI_INFO_NULL, comms(2))
  do kind_of_comm = 1, 2
    comm = comms(kind_of_comm)
    do memory = 1, size(MEMORIES)
      call every_pairing()
      call short_and_empty()
      call components()
    end do
    call scalar_outlives_the_call()
  end do
  call MPI_Comm_free(comms(2), mpi_ierr)
  call element_types()
  call end_tests()

contains

  subroutine post_receive(section, request)
    real(dp), asynchronous :: section(:, :, :)
    type(gpuferry_request), intent(out) :: request
    call gpuferry_irecv(section, previous, 0, comm, request)
  end subroutine

  subroutine every_pairing()
    type(array) :: source, destination
    real(dp), pointer :: u(:, :, :), v(:, :, :)
    real(dp) :: theirs(N(1), N(2), N(3)), expected(N(1), N(2), N(3))
    type(gpuferry_request) :: requests(2)
    integer :: from, to, s(3, 3), r(3, 3)
    theirs = reshape(numbered(TOTAL, previous), N)
    call source%create(MEMORIES(memory), numbered(TOTAL, rank))
    call c_f_pointer(source%address, u, N)
    do from = 1, size(CUTS, 3)
      do to = 1, size(CUTS, 3)
        write (context, '(4(a, i0))') 'cut ', from, ' to ', to, ', memory ', memory, ', comm ', kind_of_comm
        s = CUTS(:, :, from)
        r = CUTS(:, :, to)
        call destination%create(MEMORIES(memory), spread(UNTOUCHED, 1, TOTAL))
        call c_f_pointer(destination%address, v, N)
        call post_receive(v(r(1, 1):r(2, 1):r(3, 1), r(1, 2):r(2, 2):r(3, 2), r(1, 3):r(2, 3):r(3, 3)), requests(1))
        ! The message comes only once the wrapper has returned, so a copy back from a temporary would be too early.
        call gpuferry_barrier(comm)
        call gpuferry_isend(u(s(1, 1):s(2, 1):s(3, 1), s(1, 2):s(2, 2):s(3, 2), s(1, 3):s(2, 3):s(3, 3)), next, 0, &
                            comm, requests(2))
        call gpuferry_waitall(requests)
        expected = UNTOUCHED
        associate (part => expected(r(1, 1):r(2, 1):r(3, 1), r(1, 2):r(2, 2):r(3, 2), r(1, 3):r(2, 3):r(3, 3)))
          part = reshape(theirs(s(1, 1):s(2, 1):s(3, 1), s(1, 2):s(2, 2):s(3, 2), s(1, 3):s(2, 3):s(3, 3)), shape(part))
        end associate
        call check(destination%holds(expected), 'a section through a wrapper')
        call destination%release()
      end do
    end do
    call source%release()
  end subroutine

  subroutine short_and_empty()
    type(array) :: data
    real(dp) :: expected(20), theirs(20)
    real(dp), pointer :: nothing(:, :)
    DECLARE_STATUS(status)
    integer :: count
    call data%create(MEMORIES(memory), numbered(20, rank))
    expected = numbered(20, rank)
    theirs = numbered(20, previous)
    call gpuferry_sendrecv(data%all(1:5:2), next, 0, data%all(20:10:-2), previous, 0, comm, status)
    expected(20:16:-2) = theirs(1:5:2)
    call MPI_Get_count(status, MPI_DOUBLE_PRECISION, count, mpi_ierr)
    call check(all([count == 3, data%holds(expected)]), 'a short message into a reversed section')

    call c_f_pointer(c_null_ptr, nothing, [3, 0])
    call gpuferry_sendrecv(data%all(9:count:2), next, 0, nothing, previous, 0, comm, status)
    call MPI_Get_count(status, MPI_DOUBLE_PRECISION, count, mpi_ierr)
    call check(all([count == 0, data%holds(expected)]), 'empty sections')

    call gpuferry_sendrecv(data%all(2), next, 0, data%all(7:7:5), previous, 0, comm)
    expected(7) = theirs(2)
    call check(data%holds(expected), 'a scalar into a section of one element')
    call data%release()
  end subroutine

  ! Without the (:), gfortran 12 moves the pointer itself to the component.
  subroutine components()
    type(array) :: data
    type(particle), pointer :: particles(:)
    complex(dp), pointer :: z(:)
    real(dp) :: expected(5, 8), theirs(5, 8)
    call data%create(MEMORIES(memory), numbered(40, rank))
    expected = reshape(numbered(40, rank), [5, 8])
    theirs = reshape(numbered(40, previous), [5, 8])
    call c_f_pointer(data%address, particles, [8])
    call c_f_pointer(data%address, z, [20])

    call gpuferry_sendrecv(particles(:)%mass, next, 0, particles(:)%velocity(2), previous, 0, comm)
    expected(4, :) = theirs(1, :)
    call check(data%holds(expected), 'a component of each element')

    theirs(4, :) = expected(1, :) ! with two ranks
    call gpuferry_sendrecv(particles(1:3:2), next, 0, particles(8:5:-3), previous, 0, comm)
    expected(:, 8:5:-3) = theirs(:, 1:3:2)
    call check(data%holds(expected), 'whole elements of a derived type')

    call gpuferry_sendrecv(z(1:2)%im, next, 0, z(4:5)%re, previous, 0, comm)
    expected(2:4:2, 2) = theirs(2:4:2, 1)
    call check(data%holds(expected), 'parts of complex numbers')
    call data%release()
  end subroutine

  ! The optimizer must not take the wait for a call that cannot change the variable.
  subroutine scalar_outlives_the_call()
    integer, asynchronous :: received
    type(gpuferry_request) :: request
    received = -1
    call gpuferry_irecv(received, previous, 0, comm, request)
    call gpuferry_barrier(MPI_COMM_WORLD)
    call gpuferry_send(rank + 40, next, 0, comm)
    call gpuferry_wait(request)
    call check(received == previous + 40, 'a scalar received without blocking')
  end subroutine

  ! The peer is plain MPI, with the matching datatype.
  subroutine element_types()
    integer(c_int8_t) :: i1(3) = [1_c_int8_t, 2_c_int8_t, 3_c_int8_t], j1(2)
    integer(c_int16_t) :: i2(3) = [1_c_int16_t, 2_c_int16_t, 3_c_int16_t], j2(2)
    integer(c_int64_t) :: i8(3) = [1, 2, 3], j8(2)
    real :: r4(3) = [1, 2, 3], s4(2)
    complex :: c4(3) = [(1, 2), (3, 4), (5, 6)], d4(2)
    complex(dp) :: c8(3) = [(1, 2), (3, 4), (5, 6)], d8(2)
    logical :: l4(3) = [.true., .true., .false.], m4(2)
    character(len=5) :: words(3) = ['first', 'other', 'third']
    character(len=4) :: letters
    integer :: deep(2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 2, 1, 3), flat(256), i
    type(gpuferry_request) :: requests(9)
    context = ''
    deep = reshape([(i, i=1, size(deep))], shape(deep))
    call gpuferry_isend(i1(::2), next, 1, MPI_COMM_WORLD, requests(1))
    call gpuferry_isend(i2(::2), next, 2, MPI_COMM_WORLD, requests(2))
    call gpuferry_isend(i8(::2), next, 3, MPI_COMM_WORLD, requests(3))
    call gpuferry_isend(r4(::2), next, 4, MPI_COMM_WORLD, requests(4))
    call gpuferry_isend(c4(::2), next, 5, MPI_COMM_WORLD, requests(5))
    call gpuferry_isend(c8(::2), next, 6, MPI_COMM_WORLD, requests(6))
    call gpuferry_isend(l4(::2), next, 7, MPI_COMM_WORLD, requests(7))
    call gpuferry_isend(words(::2) (2:3), next, 8, MPI_COMM_WORLD, requests(8))
    call gpuferry_isend(deep(2:1:-1, :, :, :, 2:1:-1, :, :, :, 2:1:-1, :, :, :, 2:1:-1, :, ::2), next, 9, &
                        MPI_COMM_WORLD, requests(9))
    call MPI_Recv(j1, 2, MPI_INTEGER1, previous, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE, mpi_ierr)
    call MPI_Recv(j2, 2, MPI_INTEGER2, previous, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE, mpi_ierr)
    call MPI_Recv(j8, 2, MPI_INTEGER8, previous, 3, MPI_COMM_WORLD, MPI_STATUS_IGNORE, mpi_ierr)
    call MPI_Recv(s4, 2, MPI_REAL, previous, 4, MPI_COMM_WORLD, MPI_STATUS_IGNORE, mpi_ierr)
    call MPI_Recv(d4, 2, MPI_COMPLEX, previous, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE, mpi_ierr)
    call MPI_Recv(d8, 2, MPI_DOUBLE_COMPLEX, previous, 6, MPI_COMM_WORLD, MPI_STATUS_IGNORE, mpi_ierr)
    call MPI_Recv(m4, 2, MPI_LOGICAL, previous, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE, mpi_ierr)
    call MPI_Recv(letters, 4, MPI_CHARACTER, previous, 8, MPI_COMM_WORLD, MPI_STATUS_IGNORE, mpi_ierr)
    call MPI_Recv(flat, 256, MPI_INTEGER, previous, 9, MPI_COMM_WORLD, MPI_STATUS_IGNORE, mpi_ierr)
    call gpuferry_waitall(requests)
    call check(all(j1 == i1(::2)) .and. all(j2 == i2(::2)) .and. all(j8 == i8(::2)), 'integers')
    call check(all(s4 == r4(::2)) .and. all(d4 == c4(::2)) .and. all(d8 == c8(::2)), 'reals and complex numbers')
    call check(all(m4 .eqv. l4(::2)), 'logicals')
    call check(letters == 'irhi', 'substrings')
    call check(all(flat == [deep(2:1:-1, :, :, :, 2:1:-1, :, :, :, 2:1:-1, :, :, :, 2:1:-1, :, ::2)]), 'rank 15')
  end subroutine

end program
