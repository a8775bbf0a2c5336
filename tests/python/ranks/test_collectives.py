"""Collectives, in all three forms, on views of each kind."""

import gpuferry
import numpy as np
import pytest
from kinds import blank, values, with_view
from mpi4py import MPI
from numpy.testing import assert_array_equal

BLOCK = 6
SIZE = MPI.COMM_WORLD.size
RANKS = range(SIZE)

# Each makes a view of `length` items, a multiple of BLOCK, in a base of 4 x length.
LAYOUTS = {
    "dense": lambda a: a[1],
    "stepped": lambda a: a.reshape(-1)[1::4],
    "rows": lambda a: a.reshape(-1, 12)[:, 2:5],
    "transposed": lambda a: a[1].reshape(3, -1).T,
    "long rows": lambda a: a[::3, : a.shape[1] // 2],
    "reversed": lambda a: a[2, ::-1],
}
PAIRS = [(name, name) for name in LAYOUTS] + [("dense", "rows"), ("transposed", "dense"), ("reversed", "long rows")]


class Operand:
    def __init__(self, memory, layout, contents):
        self.select, self.before = LAYOUTS[layout], blank((4, np.size(contents)))
        self.mirror = memory(with_view(self.before, self.select, contents))
        self.array = self.mirror.view(self.select)

    def check(self, contents):
        assert_array_equal(self.mirror.read(), with_view(self.before, self.select, contents))


@pytest.fixture
def pairs(memory):
    """Gives a source with these contents and a blank destination of this length, in each pair of layouts.

    The ranks take them in different orders, so that they meet with different layouts.
    """
    own = PAIRS[MPI.COMM_WORLD.rank :] + PAIRS[: MPI.COMM_WORLD.rank]
    return lambda contents, length: (
        (Operand(memory, out, contents), Operand(memory, into, blank(length))) for out, into in own
    )


def gathered():
    return np.concatenate([values(BLOCK, rank) for rank in RANKS])


def test_barrier_and_bcast(comm, call, pairs):
    call(comm, "Barrier")
    for source, target in pairs(values(BLOCK), BLOCK):
        own = source if comm.rank == SIZE - 1 else target
        call(comm, "Bcast", own.array, root=SIZE - 1)
        own.check(values(BLOCK))


@pytest.mark.parametrize("form", ["", "v"])
def test_gather_and_scatter(comm, call, pairs, form):
    root = SIZE - 1
    for source, target in pairs(values(BLOCK, comm.rank), SIZE * BLOCK):
        call(comm, "Gather" + form, source.array, target.array if comm.rank == root else "ignored", root)
        target.check(gathered() if comm.rank == root else blank(SIZE * BLOCK))
        call(comm, "Allgather" + form, source.array, target.array)
        target.check(gathered())
    for source, target in pairs(gathered(), BLOCK):
        call(comm, "Scatter" + form, source.array if comm.rank == root else None, target.array, root)
        target.check(values(BLOCK, comm.rank))


@pytest.mark.parametrize("form", ["", "v"])
def test_alltoall(comm, call, pairs, form):
    expected = [values((SIZE, BLOCK), rank)[comm.rank] for rank in RANKS]
    for source, target in pairs(values((SIZE, BLOCK), comm.rank), SIZE * BLOCK):
        call(comm, "Alltoall" + form, source.array, target.array)
        target.check(expected)
        call(comm, "Alltoall" + form, MPI.IN_PLACE, source.array)
        source.check(expected)


@pytest.mark.parametrize("in_place", [MPI.IN_PLACE, None])
def test_in_place_gather_and_scatter(comm, call, pairs, in_place):
    own = blank((SIZE, BLOCK))
    own[comm.rank] = values(BLOCK, comm.rank)
    for whole, part in pairs(own, BLOCK):
        call(comm, "Allgather", in_place, whole.array)
        whole.check(gathered())
        call(comm, "Scatter", whole.array, in_place if comm.rank == 0 else part.array)
        part.check(blank(BLOCK) if comm.rank == 0 else values(BLOCK, comm.rank))


@pytest.mark.parametrize("layout", ["dense", "stepped", "rows"])
def test_uneven_counts_leave_gaps_untouched(comm, call, memory, layout):
    counts, displacements = [3 * (rank % 2) for rank in RANKS], [BLOCK * (SIZE - rank) - 3 for rank in RANKS]
    expected = blank(SIZE * BLOCK)
    for rank in RANKS:
        expected[displacements[rank] :][: counts[rank]] = values(counts[rank], rank)
    for rest in ([counts, displacements, MPI.DOUBLE], [(np.array(counts), np.array(displacements))]):
        target = Operand(memory, layout, blank(SIZE * BLOCK))
        call(comm, "Allgatherv", memory(values(counts[comm.rank], comm.rank)).view(), [target.array, *rest])
        target.check(expected)


@pytest.mark.parametrize("select", [lambda a: a[::-1, 1::2, ::2], lambda a: a[:, :3, :3].transpose(2, 0, 1)])
def test_counts_that_cut_rows_write_nothing_else(world, select):
    counts, displacements = [17 - 5 * rank for rank in RANKS], [1 + 19 * rank for rank in RANKS]
    base, expected = blank((2 * SIZE + 1, 6, 6)), np.zeros(9 * (2 * SIZE + 1))
    request = world.Iallgatherv(values(counts[world.rank], world.rank), [select(base), counts, displacements])
    for rank in RANKS:
        expected[displacements[rank] :][: counts[rank]] = values(counts[rank], rank)
    select(base)[select(with_view(base, select, expected)) == 0] = 0  # the gaps are the program's meanwhile
    request.Wait()
    assert_array_equal(base, with_view(blank(base.shape), select, expected))


@pytest.mark.parametrize("name", ["Bcast", "Gather", "Allgather", "Allgatherv", "Alltoall", "Allreduce"])
def test_sizes_that_mpi_cuts_into_segments(world, memory, name):
    """MPIs cut by the datatype, which must therefore not depend on a rank's layout."""
    length = BLOCK * SIZE * 6000
    for layout in ("rows", "long rows"):
        layout = layout if world.rank == 0 else "dense"
        source = Operand(memory, layout, values(length, world.rank))
        arguments, expected = [source.array], np.concatenate([values(length, rank) for rank in RANKS])
        if name == "Alltoall":
            expected = expected.reshape(SIZE, SIZE, -1)[:, world.rank]
        expected = {"Bcast": values(length), "Allreduce": total(length)}.get(name, expected)
        target = source if name == "Bcast" else Operand(memory, layout, blank(expected.size))
        if name == "Allgatherv":
            counts = [expected.size] + [0] * (SIZE - 1)
            arguments = [values(counts[world.rank]), [target.array, counts]]
            expected = values(expected.size)
        elif name != "Bcast":
            arguments.append(target.array)
        getattr(world, name)(*arguments)
        target.check(blank(expected.size) if name == "Gather" and world.rank != 0 else expected)


def test_alltoallw_transposes(comm, call, memory):
    source, target = memory(values((2, SIZE), comm.rank)), memory(blank((SIZE, 2)))
    column = MPI.DOUBLE.Create_vector(2, 1, SIZE).Commit()
    out = [source.view(), [1] * SIZE, [8 * rank for rank in RANKS], [column] * SIZE]
    call(comm, "Alltoallw", out, [target.view(), ([2] * SIZE, [16 * rank for rank in RANKS]), [MPI.DOUBLE] * SIZE])
    column.Free()
    assert_array_equal(target.read(), [values((2, SIZE), rank)[:, comm.rank] for rank in RANKS])


def test_neighbors(world, call, memory, pairs):
    with world.Create_cart([SIZE], periods=[False]) as plain, plain.fast() as fast:
        for line in (plain, fast):
            peers = line.Shift(0, 1)
            one = [values(BLOCK, peer) if peer >= 0 else blank(BLOCK) for peer in peers]
            two = [values((2, BLOCK), p)[1 - side] if p >= 0 else blank(BLOCK) for side, p in enumerate(peers)]
            for form in ("", "v"):
                for source, target in pairs(values(BLOCK, line.rank), 2 * BLOCK):
                    call(line, "Neighbor_allgather" + form, source.array, target.array)
                    target.check(one)
                for source, target in pairs(values((2, BLOCK), line.rank), 2 * BLOCK):
                    call(line, "Neighbor_alltoall" + form, source.array, target.array)
                    target.check(two)
            source, target = memory(values((2, BLOCK), line.rank)), memory(blank((2, BLOCK)))
            rest = BLOCK, 8 * BLOCK, [MPI.DOUBLE] * 2
            call(line, "Neighbor_alltoallw", [source.view(), *rest], [target.view(), *rest])
            assert_array_equal(target.read(), two)


def test_a_graph_with_other_numbers_of_sources_and_destinations(world):
    sources, destinations = ([], list(RANKS)[1:]) if world.rank == 0 else ([0], [])
    with world.Create_dist_graph_adjacent(sources, destinations) as star:
        target = blank(2 * len(sources))
        star.Neighbor_alltoall(values((len(destinations), 2)) if destinations else None, target)
    assert_array_equal(target, values((SIZE, 2))[world.rank - 1][: target.size])


def total(shape, ranks=RANKS):
    return sum(values(shape, rank) for rank in ranks)


def test_reductions(comm, call, pairs):
    for source, target in pairs(values(BLOCK, comm.rank), BLOCK):
        call(comm, "Reduce", source.array, target.array if comm.rank == 0 else None, MPI.MAX)
        target.check(values(BLOCK, SIZE - 1) if comm.rank == 0 else blank(BLOCK))
        call(comm, "Scan", source.array, target.array)
        target.check(total(BLOCK, range(comm.rank + 1)))
        call(comm, "Exscan", source.array, target.array, op=MPI.SUM)
        if comm.rank > 0:
            target.check(total(BLOCK, range(comm.rank)))
        call(comm, "Allreduce", source.array, target.array)
        target.check(total(BLOCK))
        source.check(values(BLOCK, comm.rank))
        call(comm, "Allreduce", MPI.IN_PLACE, source.array)
        source.check(total(BLOCK))


def test_reduce_scatter(comm, call, pairs):
    expected = total((SIZE, BLOCK))[comm.rank]
    for name, extra in [("Reduce_scatter_block", ()), ("Reduce_scatter", ([BLOCK] * SIZE,)), ("Reduce_scatter", ())]:
        for source, target in pairs(values((SIZE, BLOCK), comm.rank), BLOCK):
            whole = gpuferry.ByIndex(source.array) if extra else source.array
            call(comm, name, whole, target.array, *extra)
            target.check(expected)
            if extra or name.endswith("block"):
                call(comm, name, MPI.IN_PLACE, whole, *extra)
                assert_array_equal(source.select(source.mirror.read()).ravel()[:BLOCK], expected)


@pytest.mark.parametrize("dtype", "? i1 i2 i4 i8 u1 f4 f8 c8 c16".split())
def test_items_are_reduced_as_what_they_are(world, kind, dtype):
    # The oracle is plain mpi4py, for which MPICH 4.0 compares high unsigned numbers as negative ones.
    step = 3 if dtype == "u1" else -3
    expected = np.array([step * world.rank, 0, 1 + world.rank]).astype(dtype)
    both, op = kind(expected), {"b": MPI.LOR, "c": MPI.PROD}.get(expected.dtype.kind, MPI.MIN)
    world.Allreduce(MPI.IN_PLACE, both.view(), op)
    world.mpi.Allreduce(MPI.IN_PLACE, expected, op)
    assert_array_equal(both.read(), expected)


def test_an_op_written_in_python(world, call, pairs):
    def add(source, target, datatype):
        np.frombuffer(target)[:] += np.frombuffer(source)

    op = MPI.Op.Create(add, commute=True)
    for source, target in pairs(values(BLOCK, world.rank), BLOCK):
        call(world, "Allreduce", source.array, target.array, op)
        target.check(total(BLOCK))
    op.Free()


def test_data_is_in_place_when_get_status_says_so(world, memory):
    target = Operand(memory, "reversed", blank(BLOCK))
    request = world.Iallreduce(values(BLOCK, world.rank), target.array)
    while not request.Get_status():
        pass
    target.check(total(BLOCK))
    request.Wait()


@pytest.mark.skipif(SIZE < 2, reason="it needs two groups")
def test_an_intercommunicator(world, call, pairs):
    alone = world.rank == 0
    with world.Split(int(alone)) as group, group.Create_intercomm(0, world, int(alone)) as bridge:
        for source, target in pairs(values(BLOCK, world.rank), (SIZE - 1) * BLOCK):
            call(bridge, "Gather", *((None, target.array, MPI.ROOT) if alone else (source.array, None, 0)))
            target.check(gathered()[BLOCK:] if alone else blank((SIZE - 1) * BLOCK))
        for source, target in pairs(values(BLOCK, world.rank), BLOCK):
            call(bridge, "Allreduce", source.array, target.array)
            target.check(total(BLOCK, RANKS[1:] if alone else [0]))
        with pytest.raises(gpuferry.Error, match="intercomm"):
            bridge.fast()


@pytest.mark.parametrize(
    ("name", "arguments", "error", "message"),
    [
        ("Allreduce", (np.zeros(3), np.zeros(4)), ValueError, "sendbuf gives a result of 3 items, but recvbuf has 4"),
        ("Allreduce", (np.zeros(3), np.zeros(3, "i8")), TypeError, "same type of items"),
        ("Allreduce", (np.zeros(3), MPI.IN_PLACE), ValueError, "recvbuf is MPI_IN_PLACE"),
        ("Allreduce", (np.zeros(3), np.zeros(3), "sum"), TypeError, "op must be an mpi4py.MPI.Op"),
        ("Bcast", (np.zeros(3), SIZE), ValueError, f"root is {SIZE}"),
        ("Allgather", (np.zeros(3), np.zeros(2 * SIZE)), ValueError, "a block of sendbuf has 24 bytes"),
        ("Allgatherv", (b"", [np.zeros(9), [0] * 9]), ValueError, f"recvbuf needs a count for each of {SIZE} ranks"),
        ("Allgatherv", (np.zeros(9), [np.zeros(8), 9]), ValueError, "recvbuf has 8 items, and a count of 9"),
        ("Alltoallw", (np.zeros(9), np.zeros(9)), TypeError, "sendbuf needs a datatype for each rank"),
        ("Reduce_scatter", (np.zeros(9), np.zeros(9), [10] * SIZE), ValueError, "sendbuf"),
        ("Neighbor_allgather", (np.zeros(1), np.zeros(2)), ValueError, "comm has no topology"),
    ],
)
def test_bad_arguments_are_refused_by_name(world, name, arguments, error, message):
    with pytest.raises(error, match=message):
        getattr(world, name)(*arguments)


@pytest.mark.parametrize(
    "select",
    [lambda a: a[:, 1:-1], lambda a: np.lib.stride_tricks.as_strided(a, (len(a), 93), (40 * 8, 8))],
    ids=["padded", "sliding"],
)
def test_long_blocks_of_contiguous_rows_arrive_whole(world, call, select):
    def source_of(rank):
        return select(values((91 * SIZE, 93), rank))

    mine = slice(91 * world.rank, 91 * (world.rank + 1))
    target = blank(source_of(0).shape)
    call(world, "Alltoall", source_of(world.rank), target)
    assert_array_equal(target, np.concatenate([source_of(rank)[mine] for rank in RANKS]))
    target = blank(source_of(0)[mine].shape)
    call(world, "Scatter", source_of(0), target)
    assert_array_equal(target, source_of(0)[mine])


@pytest.mark.parametrize(("code", "dtype"), [("i", "i4"), ("l", "i8"), ("q", "i8"), ("H", "u2")])
def test_a_named_integer_type_reduces_into_an_array_of_its_width(world, code, dtype):
    target = np.zeros(3, dtype)
    world.Allreduce([np.ones(3, dtype).view("u1"), code], target)
    assert_array_equal(target, [SIZE] * 3)
    with pytest.raises(ValueError, match="recvbuf has 0"):
        world.Allreduce(target, None)
