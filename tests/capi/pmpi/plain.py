"""A plain mpi4py program on CuPy's memory; given the path of libgpuferry.so, on gpuferry_malloc's; or on "host"."""

import ctypes
import sys

import numpy as np
from mpi4py import MPI

if sys.argv[-1] == "host":
    to_device = to_host = np.array

elif len(sys.argv) > 1:
    library = ctypes.CDLL(sys.argv[1])

    def to_device(values):
        address, size = ctypes.c_void_p(), ctypes.c_size_t(values.nbytes)
        assert library.gpuferry_malloc(size, 1, ctypes.byref(address)) == 0
        assert library.gpuferry_memcpy(address, ctypes.c_void_p(values.ctypes.data), size) == 0
        return [MPI.buffer.fromaddress(address.value, values.nbytes), MPI.DOUBLE]

    def to_host(message):
        values = np.empty(len(message[0]) // 8)
        to, source = ctypes.c_void_p(values.ctypes.data), ctypes.c_void_p(message[0].address)
        assert library.gpuferry_memcpy(to, source, ctypes.c_size_t(values.nbytes)) == 0
        return values

else:
    import cupy

    def to_device(values):
        array = cupy.asarray(values)
        cupy.cuda.get_current_stream().synchronize()
        return array

    to_host = cupy.asnumpy

comm = MPI.COMM_WORLD
other = 1 - comm.rank
base = np.arange(300_000.0)
out, into, total = to_device(base + comm.rank), to_device(0 * base), to_device(0 * base)
MPI.Request.Waitall([comm.Irecv(into, other), comm.Ibarrier(), comm.Isend(out, other)])
assert np.array_equal(to_host(into), base + other)
comm.Iallreduce(out, total).Wait()
assert np.array_equal(to_host(total), 2 * base + 1)
comm.Bcast(out, root=1)
assert np.array_equal(to_host(out), base + 1)

# Pickled objects and buffers share a tag, on a communicator of the program's own.
reverse = comm.Split(key=other)
out, status = to_device(base * (1 + comm.rank)), MPI.Status()
sends = [reverse.isend(other, comm.rank), reverse.Isend(out, comm.rank)]
assert reverse.recv() == comm.rank
reverse.Mprobe(status=status).Recv(into)
MPI.Request.Waitall(sends)
assert status.Get_count(MPI.DOUBLE) == len(base)
assert np.array_equal(to_host(into), base * (1 + other))
reverse.Allreduce(out, total)
assert np.array_equal(to_host(total), 3 * base)
reverse.Alltoall(out, into)
assert np.array_equal(to_host(into), np.outer([2, 1], base.reshape(2, -1)[other]).ravel())
reverse.Free()

assert comm.allgather(comm.rank) == [0, 1]
if comm.rank == 0:
    print("right")
