#include "handles.inc"
! Each collective that moves data, on sections, against plain MPI on contiguous host copies of them.
program collectives
  use, intrinsic :: iso_c_binding
  use checks
  use gpuferry
  use MPI_MODULE
  implicit none

  ! A layout has two rows of an array, and a block has two of their columns.
  integer, parameter :: BLOCK = 4, ROWS = 5, LAYOUTS = 4
  HANDLE(MPI_Datatype) :: double
  HANDLE(MPI_Info) :: info
  HANDLE(MPI_Comm) :: comm, line, fast
  type(array) :: source, destination
  real(dp), pointer :: u(:, :), v(:, :)
  real(dp), allocatable :: sent(:), received(:)
  type(gpuferry_request) :: request
  integer :: memory, layout, root, columns, form
  logical :: blocks

  call begin_tests()
  double = MPI_DOUBLE_PRECISION
  info = MPI_INFO_NULL
  root = ranks - 1
  columns = 2*max(ranks, 2)
  call MPI_Cart_create(MPI_COMM_WORLD, 1, [ranks], [.false.], .false., line, mpi_ierr)
  call gpuferry_comm_dup(line, MPI_INFO_NULL, fast)
  do memory = 1, size(MEMORIES)
    do layout = 1, LAYOUTS
      do form = BLOCKING, PERSISTENT
        write (context, '(3(a, i0))') 'memory ', memory, ', layout ', layout, ', form ', form
        blocks = form == BLOCKING
        comm = merge(fast, line, layout == 2 .and. memory == 2 .and. blocks)
        call equal_blocks()
        call varying_blocks()
        call in_place()
        if (layout == 1) call typed_blocks()
      end do
    end do
  end do
  call gpuferry_barrier_init(line, info, request)
  call complete(request, PERSISTENT)
  call large_gather_with_a_plain_peer()
  call allgatherv_into_an_interior()
  call neighbors_on_one_side()
  if (ranks > 2) call between_groups()
  call MPI_Comm_free(fast, mpi_ierr)
  call end_tests()

contains

  function cut(whole, which) result(section)
    real(dp), pointer, contiguous, intent(in) :: whole(:)
    integer, intent(in) :: which
    real(dp), pointer :: section(:, :), matrix(:, :)
    matrix(1:ROWS, 1:columns) => whole
    select case (which)
    case (1)
      section(1:2, 1:columns) => whole
    case (2)
      section => matrix(2:3, :)
    case (3)
      section => matrix(5:1:-3, :)
    case default ! one stride throughout, backwards
      section(1:2, 1:columns) => whole(4*columns:1:-2)
    end select
  end function

  ! Makes the sections u and v, in different layouts, and their copies `sent` and `received`.
  subroutine prepare()
    call source%create(MEMORIES(memory), numbered(ROWS*columns, rank))
    call destination%create(MEMORIES(memory), -numbered(ROWS*columns, rank))
    u => cut(source%all, merge(1, modulo(layout - 1, 3) + 2, layout == 1))
    v => cut(destination%all, layout)
    sent = host_copy(numbered(ROWS*columns, rank), merge(1, modulo(layout - 1, 3) + 2, layout == 1))
    received = host_copy(-numbered(ROWS*columns, rank), layout)
  end subroutine

  function host_copy(values, which)
    real(dp), intent(in), target, contiguous :: values(:)
    integer, intent(in) :: which
    real(dp) :: host_copy(2*columns)
    host_copy = [cut(values, which)]
  end function

  subroutine compare(what)
    character(len=*), intent(in) :: what
    real(dp), target :: expected(ROWS*columns)
    real(dp), pointer :: section(:, :)
    call check(blocks .eqv. request == GPUFERRY_REQUEST_NULL, 'the request of '//what)
    call complete(request, form)
    expected = -numbered(ROWS*columns, rank)
    section => cut(expected, layout)
    section = reshape(received, shape(section))
    call check(destination%holds(expected), what)
    call source%release()
    call destination%release()
  end subroutine

  subroutine equal_blocks()
    real(dp), allocatable, save :: never_allocated(:)
    call prepare()
    call MPI_Bcast(received, size(received), double, root, line, mpi_ierr)
    if (blocks) call gpuferry_bcast(v, root, comm)
    if (form == NONBLOCKING) call gpuferry_ibcast(v, root, comm, request)
    if (form == PERSISTENT) call gpuferry_bcast_init(v, root, comm, info, request)
    call compare('bcast')

    call prepare()
    call MPI_Gather(sent, BLOCK, double, received, BLOCK, double, root, line, mpi_ierr)
    if (blocks .and. rank == root) call gpuferry_gather(u(:, :2), v(:, :2*ranks), root, comm)
    if (blocks .and. rank /= root) call gpuferry_gather(u(:, :2), never_allocated, root, comm)
    if (form == NONBLOCKING) call gpuferry_igather(u(:, :2), v(:, :2*ranks), root, comm, request)
    if (form == PERSISTENT) call gpuferry_gather_init(u(:, :2), v(:, :2*ranks), root, comm, info, request)
    call compare('gather')

    call prepare()
    call MPI_Scatter(sent, BLOCK, double, received, BLOCK, double, root, line, mpi_ierr)
    if (blocks) call gpuferry_scatter(u(:, :2*ranks), v(:, :2), root, comm)
    if (form == NONBLOCKING) call gpuferry_iscatter(u(:, :2*ranks), v(:, :2), root, comm, request)
    if (form == PERSISTENT) call gpuferry_scatter_init(u(:, :2*ranks), v(:, :2), root, comm, info, request)
    call compare('scatter')

    call prepare()
    call MPI_Allgather(sent, BLOCK, double, received, BLOCK, double, line, mpi_ierr)
    if (blocks) call gpuferry_allgather(u(:, :2), v(:, :2*ranks), comm)
    if (form == NONBLOCKING) call gpuferry_iallgather(u(:, :2), v(:, :2*ranks), comm, request)
    if (form == PERSISTENT) call gpuferry_allgather_init(u(:, :2), v(:, :2*ranks), comm, info, request)
    call compare('allgather')

    call prepare()
    call MPI_Alltoall(sent, BLOCK, double, received, BLOCK, double, line, mpi_ierr)
    if (blocks) call gpuferry_alltoall(u(:, :2*ranks), v(:, :2*ranks), comm)
    if (form == NONBLOCKING) call gpuferry_ialltoall(u(:, :2*ranks), v(:, :2*ranks), comm, request)
    if (form == PERSISTENT) call gpuferry_alltoall_init(u(:, :2*ranks), v(:, :2*ranks), comm, info, request)
    call compare('alltoall')

    call prepare()
    call MPI_Neighbor_allgather(sent, BLOCK, double, received, BLOCK, double, line, mpi_ierr)
    if (blocks) call gpuferry_neighbor_allgather(u(:, :2), v(:, :4), comm)
    if (form == NONBLOCKING) call gpuferry_ineighbor_allgather(u(:, :2), v(:, :4), comm, request)
    if (form == PERSISTENT) call gpuferry_neighbor_allgather_init(u(:, :2), v(:, :4), comm, info, request)
    call compare('neighbor_allgather')

    call prepare()
    call MPI_Neighbor_alltoall(sent, BLOCK, double, received, BLOCK, double, line, mpi_ierr)
    if (blocks) call gpuferry_neighbor_alltoall(u(:, :4), v(:, :4), comm)
    if (form == NONBLOCKING) call gpuferry_ineighbor_alltoall(u(:, :4), v(:, :4), comm, request)
    if (form == PERSISTENT) call gpuferry_neighbor_alltoall_init(u(:, :4), v(:, :4), comm, info, request)
    call compare('neighbor_alltoall')
  end subroutine

  ! Blocks of one or two columns, in reverse order. The non-blocking calls get 64-bit arrays.
  subroutine varying_blocks()
    integer :: counts(ranks), pairs(ranks), displs(ranks), i, own
    integer(c_int64_t) :: counts64(ranks), pairs64(ranks), displs64(ranks)
    integer(c_int64_t), parameter :: TWOS(2) = 2, APART(2) = [4, 0]
    counts = [(2 + 2*modulo(i, 2), i=1, ranks)]
    pairs = [(2 + 2*modulo(i + rank, 2), i=1, ranks)]
    displs = [(BLOCK*(ranks - i), i=1, ranks)]
    counts64 = counts
    pairs64 = pairs
    displs64 = displs
    own = counts(rank + 1)/2

    call prepare()
    call MPI_Gatherv(sent, 2*own, double, received, counts, displs, double, root, line, mpi_ierr)
    i = merge(ranks, 0, rank == root)
    if (blocks) call gpuferry_gatherv(u(:, :own), v, counts(:i), displs(:i), root, comm)
    if (form == NONBLOCKING) call gpuferry_igatherv(u(:, :own), v, counts64, displs64, root, comm, request)
    if (form == PERSISTENT) call gpuferry_gatherv_init(u(:, :own), v, counts64, displs64, root, comm, info, request)
    call compare('gatherv')

    call prepare()
    call MPI_Scatterv(sent, counts, displs, double, received, 2*own, double, root, line, mpi_ierr)
    if (blocks) call gpuferry_scatterv(u, counts, displs, v(:, :own), root, comm)
    if (form == NONBLOCKING) call gpuferry_iscatterv(u, counts64, displs64, v(:, :own), root, comm, request)
    if (form == PERSISTENT) call gpuferry_scatterv_init(u, counts64, displs64, v(:, :own), root, comm, info, request)
    call compare('scatterv')

    call prepare()
    call MPI_Allgatherv(sent, 2*own, double, received, counts, displs, double, line, mpi_ierr)
    if (blocks) call gpuferry_allgatherv(u(:, :own), v, counts, displs, comm)
    if (form == NONBLOCKING) call gpuferry_iallgatherv(u(:, :own), v, counts64, displs64, comm, request)
    if (form == PERSISTENT) call gpuferry_allgatherv_init(u(:, :own), v, counts64, displs64, comm, info, request)
    call compare('allgatherv')

    call prepare()
    call MPI_Alltoallv(sent, pairs, displs, double, received, pairs, displs(ranks:1:-1), double, line, mpi_ierr)
    if (blocks) call gpuferry_alltoallv(u, pairs, displs, v, pairs, displs(ranks:1:-1), comm)
    if (form == NONBLOCKING) &
      call gpuferry_ialltoallv(u, pairs64, displs64, v, pairs64, displs64(ranks:1:-1), comm, request)
    if (form == PERSISTENT) &
      call gpuferry_alltoallv_init(u, pairs64, displs64, v, pairs64, displs64(ranks:1:-1), comm, info, request)
    call compare('alltoallv')

    call prepare()
    call MPI_Neighbor_allgatherv(sent, 2, double, received, [2, 2], [4, 0], double, line, mpi_ierr)
    if (blocks) call gpuferry_neighbor_allgatherv(u(:, 1), v, [2, 2], [4, 0], comm)
    if (form == NONBLOCKING) call gpuferry_ineighbor_allgatherv(u(:, 1), v, TWOS, APART, comm, request)
    if (form == PERSISTENT) call gpuferry_neighbor_allgatherv_init(u(:, 1), v, TWOS, APART, comm, info, request)
    call compare('neighbor_allgatherv')

    call prepare()
    call MPI_Neighbor_alltoallv(sent, [2, 2], [4, 0], double, received, [2, 2], [4, 0], double, line, mpi_ierr)
    if (blocks) call gpuferry_neighbor_alltoallv(u, [2, 2], [4, 0], v, [2, 2], [4, 0], comm)
    if (form == NONBLOCKING) call gpuferry_ineighbor_alltoallv(u, TWOS, APART, v, TWOS, APART, comm, request)
    if (form == PERSISTENT) call gpuferry_neighbor_alltoallv_init(u, TWOS, APART, v, TWOS, APART, comm, info, request)
    call compare('neighbor_alltoallv')
  end subroutine

  subroutine typed_blocks()
    integer :: counts(max(ranks, 2)), bytes(max(ranks, 2)), i
    integer(MPI_ADDRESS_KIND) :: offsets(max(ranks, 2))
    HANDLE(MPI_Datatype) :: types(max(ranks, 2))
    counts = 3
    bytes = [(8*BLOCK*i, i=0, size(bytes) - 1)]
    offsets = bytes
    types = double

    call prepare()
    call MPI_Alltoallv(sent, counts, bytes/8, double, received, counts, bytes/8, double, line, mpi_ierr)
    if (blocks) call gpuferry_alltoallw(u, counts, bytes, types, v, counts, bytes, types, comm)
    if (form == NONBLOCKING) call gpuferry_ialltoallw(u, counts, bytes, types, v, counts, bytes, types, comm, request)
    if (form == PERSISTENT) &
      call gpuferry_alltoallw_init(u, counts, bytes, types, v, counts, bytes, types, comm, info, request)
    call compare('alltoallw')

    call prepare()
    call MPI_Neighbor_alltoallv(sent, counts, bytes/8, double, received, counts, bytes/8, double, line, mpi_ierr)
    if (blocks) call gpuferry_neighbor_alltoallw(u, counts, offsets, types, v, counts, offsets, types, comm)
    if (form == NONBLOCKING) &
      call gpuferry_ineighbor_alltoallw(u, counts, offsets, types, v, counts, offsets, types, comm, request)
    if (form == PERSISTENT) &
      call gpuferry_neighbor_alltoallw_init(u, counts, offsets, types, v, counts, offsets, types, comm, info, request)
    call compare('neighbor_alltoallw')
  end subroutine

  subroutine in_place()
    integer :: counts(ranks), displs(ranks), none(0), i
    counts = BLOCK
    displs = [(BLOCK*i, i=0, ranks - 1)]
    call prepare()
    sent = received
    call MPI_Allgather(sent(BLOCK*rank + 1:), BLOCK, double, received, BLOCK, double, line, mpi_ierr)
    if (blocks) call gpuferry_allgather(MPI_IN_PLACE, v(:, :2*ranks), comm)
    if (form == NONBLOCKING) call gpuferry_iallgather(MPI_IN_PLACE, v(:, :2*ranks), comm, request)
    if (form == PERSISTENT) call gpuferry_allgather_init(MPI_IN_PLACE, v(:, :2*ranks), comm, info, request)
    call compare('allgather in place')

    call prepare()
    sent = received
    call MPI_Alltoall(sent, BLOCK, double, received, BLOCK, double, line, mpi_ierr)
    if (blocks) call gpuferry_alltoallv(MPI_IN_PLACE, none, none, v, counts, displs, comm)
    if (form == NONBLOCKING) call gpuferry_ialltoall(MPI_IN_PLACE, v(:, :2*ranks), comm, request)
    if (form == PERSISTENT) call gpuferry_alltoall_init(MPI_IN_PLACE, v(:, :2*ranks), comm, info, request)
    call compare('alltoall in place')

    if (.not. blocks) return
    call prepare()
    call MPI_Scatter(sent, BLOCK, double, received, BLOCK, double, root, line, mpi_ierr)
    if (rank == root) received = host_copy(-numbered(ROWS*columns, rank), layout)
    if (rank == root) call gpuferry_scatter(u(:, :2*ranks), MPI_IN_PLACE, root, comm)
    if (rank /= root) call gpuferry_scatter(u, v(:, :2), root, comm)
    call compare('scatter in place')
  end subroutine

  ! Large enough that Open MPI cuts each block by its count, which must then be the same on all ranks.
  subroutine large_gather_with_a_plain_peer()
    integer, parameter :: LONG = 20000
    real(dp), allocatable :: wide(:, :, :)
    integer :: i
    context = ''
    allocate (wide(5, LONG, ranks), source=UNTOUCHED)
    sent = numbered(3*LONG, rank)
    if (rank == root) then
      call gpuferry_gather(sent, wide(2:4, :, :), root, line)
      call check(all([wide(2:4, :, :)] == [(numbered(3*LONG, i), i=0, ranks - 1)]), 'a large gather')
      call check(all(wide(1:5:4, :, :) == UNTOUCHED), 'the gaps of a large gather')
    else
      call MPI_Gather(sent, size(sent), double, wide, 0, double, root, line, mpi_ierr)
    end if
  end subroutine

  ! MPICH sizes a temporary by the datatype, so a badly chosen one asks for many GiB.
  subroutine allgatherv_into_an_interior()
    integer, parameter :: N = 256
    integer(c_int8_t), allocatable :: u(:, :, :), own(:)
    integer :: counts(ranks), displs(ranks), planes, i
    planes = N/ranks
    counts = N*N*planes
    displs = [(counts(1)*i, i=0, ranks - 1)]
    allocate (u(0:N + 1, 0:N + 1, 0:N + 1), source=0_c_int8_t)
    allocate (own(counts(1)), source=int(rank + 1, c_int8_t))
    call gpuferry_allgatherv(own, u(1:N, 1:N, 1:N), counts, displs, line)
    do i = 1, ranks
      call check(all(u(1:N, 1:N, (i - 1)*planes + 1:i*planes) == i), 'allgatherv into an interior')
    end do
    call check(all(u(::N + 1, :, :) == 0) .and. all(u(:, ::N + 1, :) == 0) .and. all(u(:, :, ::N + 1) == 0), 'its halo')
  end subroutine

  ! Each rank sends to the next, so the first has no sources and the last no destinations.
  subroutine neighbors_on_one_side()
    HANDLE(MPI_Comm) :: chain
    real(dp), allocatable, save :: never_allocated(:)
    real(dp) :: mine(6), theirs(5)
    integer :: sources, destinations
    sources = merge(0, 1, rank == 0)
    destinations = merge(0, 1, rank == ranks - 1)
    call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, sources, [previous], [1], destinations, [next], [1], &
                                        MPI_INFO_NULL, .false., chain, mpi_ierr)
    mine = numbered(6, rank)
    theirs = UNTOUCHED
    call gpuferry_neighbor_alltoall(mine(:6*destinations:2), theirs(:5*sources:2), chain)
    if (rank > 0) call check(all(theirs(::2) == 1000000*previous + [1, 3, 5]), 'neighbor_alltoall along a chain')
    if (rank == 0) call gpuferry_neighbor_allgather(mine(4:5), never_allocated, chain)
    if (rank > 0) call gpuferry_neighbor_allgather(mine(4:5), theirs(2::2), chain)
    if (rank > 0) call check(all(theirs(2::2) == 1000000*previous + [4, 5]), 'neighbor_allgather along a chain')
    call MPI_Comm_free(chain, mpi_ierr)
  end subroutine

  ! Rank 0 against all the others.
  subroutine between_groups()
    HANDLE(MPI_Comm) :: group, inter
    integer :: gathered(2, ranks - 1), total, i
    call MPI_Comm_split(MPI_COMM_WORLD, min(rank, 1), 0, group, mpi_ierr)
    call MPI_Intercomm_create(group, 0, MPI_COMM_WORLD, 1 - min(rank, 1), 0, inter, mpi_ierr)
    gathered = -1
    total = -1
    call gpuferry_gather(rank, gathered(2, :), merge(MPI_ROOT, 0, rank == 0), inter)
    if (rank == 0) call check(all([gathered] == [(-1, i, i=1, ranks - 1)]), 'gather between groups')
    i = merge(MPI_ROOT, MPI_PROC_NULL, rank == 1)
    call gpuferry_reduce(42, total, MPI_SUM, merge(0, i, rank == 0), inter)
    call check(total == merge(42, -1, rank == 1), 'reduce between groups')
    call MPI_Comm_free(inter, mpi_ierr)
    call MPI_Comm_free(group, mpi_ierr)
  end subroutine

end program
