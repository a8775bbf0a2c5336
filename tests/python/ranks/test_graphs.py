"""Calls in a framework's capture are in every replay, or are an error."""

import sys
import types

import gpuferry
import kinds
import numpy as np
import pytest
from kinds import EMULATED, blank, values, with_view
from mpi4py import MPI
from numpy.testing import assert_array_equal

SHAPE = (64, 96)
emulated_only = pytest.mark.skipif(not EMULATED, reason="it drives the emulated device itself")


def columns(array):
    return array[:, ::3]


def check_replays(graph, comm, source, target, expected):
    """`expected` gets each rank's source."""
    assert_array_equal(target.read(), blank(SHAPE))
    for replay in 1, 2, 3:
        source.write(values(SHAPE, comm.rank) * replay)
        graph.replay()
        assert_array_equal(target.read(), expected([values(SHAPE, rank) * replay for rank in range(comm.size)]))


def columns_from(owner):
    return lambda sources: with_view(blank(SHAPE), columns, columns(sources[owner]))


def pair(kind):
    return kind(blank(SHAPE)), kind(blank(SHAPE))


@pytest.mark.parametrize("way", ["Sendrecv", "Send and Recv", "Waitall", "Wait", "persistent"])
def test_messages(fast, gpu_kind, left, right, way):
    source, target = pair(gpu_kind)
    out, ghost = source.view(columns), target.view(columns)
    persistent = [fast.Recv_init(ghost, left), fast.Send_init(out, right)]
    with gpu_kind.capture() as graph:
        if way == "Sendrecv":
            fast.Sendrecv(out, right, 0, ghost, left)
        elif way == "Send and Recv":
            steps = [lambda: fast.Send(out, right), lambda: fast.Recv(ghost, left)]
            for step in steps if fast.rank == 0 else reversed(steps):
                step()
        elif way == "Waitall":
            gpuferry.Request.Waitall([fast.Irecv(ghost, left), fast.Isend(out, right)])
        elif way == "Wait":
            for request in [fast.Irecv(ghost, left), fast.Isend(out, right)]:
                request.Wait()
        else:
            gpuferry.Prequest.Startall(persistent)
            gpuferry.Request.Waitall(persistent)
    check_replays(graph, fast, source, target, columns_from(left))

    # They go on working outside the graph.
    source.write(values(SHAPE, fast.rank))
    gpuferry.Prequest.Startall(persistent)
    gpuferry.Request.Waitall(persistent)
    assert_array_equal(columns(target.read()), columns(values(SHAPE, left)))
    for request in persistent:
        request.Free()


@pytest.mark.parametrize("form", ["blocking", "immediate", "persistent"])
@pytest.mark.parametrize("name", ["Allreduce", "Allgather"])
def test_collectives(fast, gpu_kind, name, form):
    source, target = pair(gpu_kind)
    rows = SHAPE[0] if name == "Allreduce" else 2
    arrays = source.view(lambda a: a[:rows]), target.view(lambda a: a[: rows * fast.size])
    persistent = getattr(fast, name + "_init")(*arrays)
    with gpu_kind.capture() as graph:
        if form == "blocking":
            getattr(fast, name)(*arrays)
        elif form == "immediate":
            getattr(fast, "I" + name.lower())(*arrays).Wait()
        else:
            persistent.Start()
            persistent.Wait()

    def gathered(sources):
        return with_view(blank(SHAPE), lambda a: a[: rows * fast.size], [each[:rows] for each in sources])

    check_replays(graph, fast, source, target, sum if name == "Allreduce" else gathered)
    del graph
    persistent.Free()


def test_a_strided_reduction(fast, gpu_kind):
    source, target = pair(gpu_kind)
    with gpu_kind.capture() as graph:
        fast.Allreduce(source.view(columns), target.view(columns))
    check_replays(graph, fast, source, target, lambda sources: columns_from(0)([sum(sources)]))


def test_the_edge_of_a_domain(fast, device):
    source, target = pair(device)
    below = fast.rank - 1 if fast.rank > 0 else MPI.PROC_NULL
    above = fast.rank + 1 if fast.rank + 1 < fast.size else MPI.PROC_NULL
    requests = [fast.Recv_init(target.view(columns), below), fast.Send_init(source.view(columns), above)]
    with device.capture() as graph:
        gpuferry.Prequest.Startall(requests)
        gpuferry.Request.Waitall(requests)
        gpuferry.Request.Waitall([fast.Irecv(target.view(columns), below), fast.Isend(source.view(columns), above)])
    check_replays(graph, fast, source, target, columns_from(below) if fast.rank > 0 else lambda _: blank(SHAPE))
    for request in requests:
        request.Free()


@emulated_only
def test_streams_that_are_given(fast, device, left, right):
    source, target = pair(device)
    with device.capture() as graph:
        stream = device.stream
        requests = [
            fast.Recv_init(target.view(columns), left, stream=stream),
            fast.Send_init(source.view(columns), right, stream=stream),
        ]
        gpuferry.Prequest.Startall(requests)
        gpuferry.Request.Waitall(requests, stream=stream)
    check_replays(graph, fast, source, target, columns_from(left))
    for request in requests:
        request.Free()


@emulated_only
def test_arrays_of_one_framework_in_the_capture_of_the_other(fast, left, right, monkeypatch):
    source, target = pair(kinds.make("interface"))
    capturing = kinds.make("exchange")
    with capturing.capture() as graph:
        torch = types.SimpleNamespace(
            is_initialized=lambda: True,
            is_current_stream_capturing=lambda: True,
            current_stream=lambda: types.SimpleNamespace(cuda_stream=capturing.stream),
        )
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, "torch.cuda", torch)
            fast.Sendrecv(source.view(columns), right, 0, target.view(columns), left)
    check_replays(graph, fast, source, target, columns_from(left))


def all_raise(calls, match="captur"):
    for each in calls:
        with pytest.raises(gpuferry.Error, match=match):
            each()


@pytest.mark.parametrize("stream", [None, 0, gpuferry.STREAM_NONE])
def test_an_ordinary_communicator_and_another_stream_are_refused(world, fast, kind, device, stream):
    comm = world if stream is None else fast
    source, target = (each.view() for each in pair(kind))
    exchange = [comm.Recv_init(target, comm.rank, stream=stream), comm.Send_init(source, comm.rank, stream=stream)]
    total = comm.Allreduce_init(source, target, stream=stream)
    calls = [
        lambda: gpuferry.Prequest.Startall(exchange),
        total.Start,
        lambda: comm.Irecv(target, comm.rank, stream=stream),
        lambda: comm.Sendrecv(source, comm.rank, 0, target, comm.rank, stream=stream),
        lambda: comm.Allreduce(source, target, stream=stream),
        lambda: comm.Barrier(stream=stream),
    ]
    if stream is not None:
        calls.append(lambda: gpuferry.copy(source, target, stream=stream))
    with (device if isinstance(kind, kinds.Numpy) else kind).capture():
        all_raise(calls)
    for request in *exchange, total:
        request.Free()


def test_calls_that_pickle_and_requests_of_mpi4py_are_refused(comm, device, left, right):
    sent = comm.isend("early", right)
    message, native = comm.mprobe(left), MPI.COMM_SELF.Recv_init(bytearray(1))
    own = comm.Recv_init(device(blank(4)).view(), left)
    calls = [
        lambda: comm.send(1, right),
        lambda: comm.isend(1, right),
        lambda: comm.recv(source=left),
        lambda: comm.irecv(source=left),
        lambda: comm.sendrecv(1, right),
        lambda: comm.bcast(1),
        lambda: comm.allreduce(1),
        message.recv,
        message.irecv,
    ]
    with device.capture():
        all_raise(calls, "capturing a graph, which cannot hold a call that pickles")
        all_raise([lambda: gpuferry.Prequest.Startall([own, native])], "cannot hold a request of mpi4py")
    assert message.recv() == "early" and comm.allreduce(1) == comm.size
    sent.wait()
    own.Free()
    native.Free()


@emulated_only
@pytest.mark.parametrize("fault", ["pageable", "Test", "copied"])
def test_a_transfer_that_fails_in_a_capture(fast, device, left, right, fault):
    source, target = pair(device)
    with device.capture(may_fail=True), pytest.raises(gpuferry.Error, match="captur"):
        if fault == "pageable":
            fast.Sendrecv(np.zeros(4096), right, 0, np.zeros(4096), left)
        elif fault == "copied":
            fast.Alltoall(*(each.view(lambda a: a[: fast.size + 1, : fast.size]) for each in (source, target)))
        else:
            requests = [fast.Irecv(target.view(), left), fast.Isend(source.view(), right)]
            while not gpuferry.Request.Testall(requests):
                pass
    assert fast.sendrecv(fast.rank, right, source=left) == left


@emulated_only
def test_a_dropped_request_fails_the_capture(fast, device, left, right, capsys, monkeypatch):
    source, target = pair(device)
    late = []
    monkeypatch.setattr(sys, "unraisablehook", lambda report: late.append(str(report.exc_value)))
    with device.capture(may_fail=True) as graph:
        receive = fast.Irecv(target.view(), left)
        fast.Isend(source.view(), right)
    assert not graph.handle and "a request was dropped" in capsys.readouterr().err
    del receive
    while len(late) < 2:
        gpuferry.trim()
    assert all("captur" in each for each in late)
    assert fast.sendrecv(fast.rank, right, source=left) == left
