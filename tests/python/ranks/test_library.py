"""copy, the communicator itself, settings, counters and queries."""

import copy
import pickle

import gpuferry
import numpy as np
import pytest
from kinds import EMULATED, blank, values
from mpi4py import MPI
from numpy.testing import assert_array_equal


def test_copy_transposes_and_combines(kind, memory):
    source, target = kind(values((5, 7))), memory(blank((7, 5)))
    gpuferry.copy(source.view(lambda a: a.T), target.view())
    gpuferry.copy(source.view(lambda a: a[0]), target.view(lambda a: a[:, 4]), MPI.SUM)
    expected = values((5, 7)).T
    expected[:, 4] += values(7)
    assert_array_equal(target.read(), expected)


def test_copy_neither_converts_nor_overflows():
    with pytest.raises(TypeError, match="does not convert"):
        gpuferry.copy(np.zeros(2, "f4"), np.zeros(2, "i4"))
    with pytest.raises(gpuferry.Error) as caught:
        gpuferry.copy(np.zeros(3), np.zeros(2))
    assert caught.value.code == gpuferry.ErrorCode.TRUNCATED
    assert str(pickle.loads(pickle.dumps(caught.value))) == "the source has 24 bytes, but the destination only 16"


def test_copy_tells_opaque_items_apart():
    for source, target in ("M8[s]", "M8[ms]"), ("f2", "S2"):
        with pytest.raises(TypeError, match="does not convert"):
            gpuferry.copy(np.zeros(2, source), np.zeros(2, target))
    for foreign in ">M8[s]", [("x", ">f8")]:
        with pytest.raises(TypeError, match="byte order"):
            gpuferry.copy(np.zeros(2, foreign), np.zeros(2, foreign))


def test_records_are_written_only_whole():
    padded = np.dtype([("x", "u1"), ("y", "f8"), ("z", "u1")], align=True)
    for dtype in padded, np.dtype([("x", "u1"), ("y", "f8"), ("z", "u1")]):
        source, target = np.ones(2, dtype), np.zeros(2, dtype)
        with pytest.raises(BufferError, match="only some of the fields"):
            gpuferry.copy(source[["x", "z"]], target[["x", "z"]])
        gpuferry.copy(source, target)
        assert_array_equal(target, source)


def test_gaps_in_records_are_written_only_if_they_are_padding():
    # Without y, it is laid out like a padded record of x and z.
    record = np.dtype([("x", "i4"), ("y", "i4"), ("z", "f8")], align=True)
    nested = np.zeros(2, [("id", "i8"), ("inner", record)])
    hiding = (
        np.zeros(32, "u1").view(record)[["x", "z"]],
        np.frombuffer(bytearray(32), record)[["z", "x"]],
        np.zeros(2, record)[["x", "z"]].view(np.recarray),
        nested["inner"][["x", "z"]],
    )
    for target in hiding:
        with pytest.raises(BufferError, match="only some of the fields"):
            gpuferry.copy(np.ones(2, target.dtype), target)

    padded = np.dtype([("x", "i4"), ("z", "f8")], align=True)
    whole = (
        np.zeros(32, "u1").view(record),
        np.frombuffer(bytearray(64), padded)[::2],
        np.zeros(2, padded).view(np.recarray),
        np.zeros(1, [("id", "i8"), ("inner", padded, 2)])["inner"][0],
    )
    for target in whole:
        gpuferry.copy(np.ones(2, target.dtype), target)
        assert target["z"].tolist() == [1, 1]


def test_the_rest_of_mpi4py_is_passed_on(world):
    assert (world.rank, world.Get_size(), world.allreduce(1)) == (MPI.COMM_WORLD.rank, *[MPI.COMM_WORLD.size] * 2)
    assert world.mpi is MPI.COMM_WORLD and world == gpuferry.Comm(world) == MPI.COMM_WORLD
    with world.Create_cart([world.size]) as line, line.fast() as fast:
        assert type(line) is type(fast) is gpuferry.Comm and fast.coords == [world.rank]
    assert not fast and not world.Split(MPI.UNDEFINED)
    for name in ("Allreduce_init", "Isendrecv", "Idup", "Sned"):
        with pytest.raises(AttributeError, match=name):
            getattr(world, name)
    with pytest.raises(TypeError, match="comm must be an mpi4py.MPI.Comm"):
        gpuferry.Comm(0)


def test_settings(world):
    assert "staged" in gpuferry.settings()["backend"].values
    gpuferry.set("Strict", True)
    with world.fast(backend=gpuferry.Backend.STAGED) as fast:
        fast.set("pack_host", "yes")
        assert (fast.get("backend"), fast.get("pack_host")) == (("staged", "communicator"), ("1", "communicator"))
        assert fast.get("strict") == gpuferry.get("strict") == ("1", "gpuferry_set")
    gpuferry.set("strict", None)
    assert gpuferry.get("strict") == (gpuferry.settings()["strict"].default, "default")
    with pytest.raises(gpuferry.Error, match=r"auto\|direct"):
        gpuferry.set("backend", "quick")
    with pytest.raises(gpuferry.Error, match="no setting 'bakend'"):
        world.fast(bakend="staged")


def test_explain_tells_the_way_that_the_counters_see(world, memory, right, left):
    source = memory(values((64, 64))).view(lambda a: a[:, ::2])
    way = world.explain(source, "point_to_point")
    assert (way.backend == gpuferry.Backend.HOST) == isinstance(source, np.ndarray) and way.text
    name = f"messages.{way.backend.name.lower()}"
    before = gpuferry.counters()[name]
    request = world.Isend(source, right)
    world.mpi.Recv(blank(64 * 32), left)
    request.Wait()
    assert gpuferry.counters()[name] == before + 1


def test_support_and_descriptions(world):
    support = gpuferry.query_support("emulated", gpuferry.Operation.REDUCTION, "Device")
    assert support.verdict == gpuferry.Verdict.NO and support.evidence and not support
    with pytest.raises(ValueError, match="vendor must be .* cuda, hip"):
        gpuferry.query_support("nvidia")
    assert gpuferry.build_info()["version"] == gpuferry.__version__
    assert gpuferry.describe("mpi")
    with pytest.raises(gpuferry.Error, match="topic"):
        gpuferry.describe("weather")


@pytest.mark.parametrize("name", ["device", "pinned", "managed"])
def test_allocations(name):
    memory, target = gpuferry.malloc(5, name), bytearray(5)
    info = gpuferry.pointer_info(memory)
    assert info.memory.name.lower() == name and (info.vendor == gpuferry.Vendor.EMULATED) == EMULATED
    assert gpuferry.pointer_info(target) == (gpuferry.Memory.HOST, gpuferry.Vendor.NONE, -1)
    gpuferry.copy(b"bytes", memory)
    gpuferry.copy(memory, target)
    assert target == b"bytes"
    with pytest.raises(TypeError):
        copy.copy(memory)
