# SPDX-License-Identifier: MIT
"""Every operation's result, against NumPy's, and the paths that the data took."""

import ctypes
import mmap
import sys
from array import array

import numpy as np
import zcoll
from ranks import Exported, harness, job, moved, raises, same

RECORD = np.dtype([("Odd", "i2"), ("x", "f8")])
NUMBERS = "bBhHiIlLqQefdFD"
REDUCTIONS = {
    "sum": np.add,
    "prod": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


class Started:
    """Makes each call non-blocking, and waits for it."""

    def __init__(self, comm):
        self.start = comm.start

    def __getattr__(self, name):
        return lambda *args, **named: getattr(self.start, name)(*args, **named).wait()


def data(rank, count, dtype):
    values = (np.arange(count) * (rank + 2) + rank) % 5
    if np.dtype(dtype).kind == "c":
        values = values + 1j * values[::-1]
    return values.astype(dtype)


def forms(comm, dtypes):
    for calls in comm, Started(comm):
        for dtype in dtypes:
            yield calls, dtype


@job(3)
def test_every_reduction_of_every_type(comm):
    for dtype in NUMBERS + "?":
        every = np.stack([data(rank, 11, dtype) for rank in range(3)])
        names = {"f": 4, "c": 1}.get(every.dtype.kind, 7)
        for name in list(REDUCTIONS)[:names]:
            for wrap in np.asarray, Exported:
                mine = every[comm.rank].copy()
                comm.allreduce(wrap(mine), op=name)
                wanted = REDUCTIONS[name].reduce(every, dtype=dtype)
                assert mine.tobytes() == wanted.tobytes(), (dtype, name, mine, wanted)
    comm.allreduce(mean := np.array(comm.rank * (2 + 4j)), op="avg")
    assert mean == 2 + 4j and moved(comm) == {"shm"}


@job(3)
def test_reducing_collectives(comm):
    me = comm.rank
    for calls, dtype in forms(comm, "hdF"):
        every = np.stack([data(rank, 6, dtype) for rank in range(3)])
        mine, total = every[me], every.sum(0)
        calls.allreduce(mine.reshape(2, 3), out := np.zeros_like(mine))
        same(out, total)
        calls.reduce(mine, out := np.zeros_like(mine), root=1)
        same(out, total * (me == 1))
        calls.reduce(out := mine.copy(), root=2)
        same(out, total if me == 2 else mine)
        calls.scan(mine, out)
        same(out, every[: me + 1].sum(0))
        calls.exscan(out := mine.copy())
        same(out, every[:me].sum(0) if me else mine)
        calls.reduce_scatter(mine, out[:2])
        same(out[:2], total[2 * me : 2 * me + 2])
        calls.reduce_scatter(out := mine.copy(), out[:2])
        same(out[:2], total[2 * me : 2 * me + 2])
        counts = [2, 0, 4]
        calls.reduce_scatterv(mine, out[: counts[me]], counts)
        same(out[: counts[me]], np.split(total, [2, 2])[me])
    assert moved(comm) == {"shm"}


@job(3)
def test_moving_collectives(comm):
    me = comm.rank
    for calls, dtype in forms(comm, ["f", "D", "U3", "g", RECORD]):
        every = np.stack([data(rank, 6, dtype) for rank in range(3)])
        mine = every[me]
        calls.barrier()
        calls.broadcast(out := mine.copy(), root=1)
        same(out, every[1])
        calls.allgather(mine, out := np.zeros_like(every))
        same(out, every)
        (out := np.zeros_like(every))[me] = mine
        calls.allgather(out[me], out)
        same(out, every)
        calls.gather(mine, out := np.zeros_like(every) if me == 2 else None, root=2)
        assert me != 2 or np.array_equal(out, every)
        calls.scatter(every if me == 1 else None, out := np.zeros_like(mine), root=1)
        same(out, mine)
        calls.alltoall(mine, out)
        same(out, every[:, 2 * me : 2 * me + 2].ravel())
        calls.alltoall(out)
        same(out, mine)
    assert moved(comm) == {"shm"}


@job(3)
def test_uneven_collectives(comm):
    me, counts, offsets = comm.rank, np.array([2, 0, 3]), (4, 6, 0)
    for calls, dtype in forms(comm, ["i", "D", RECORD]):
        blocks = [data(rank + 1, counts[rank], dtype) for rank in range(3)]
        spread = np.concatenate([blocks[2], np.zeros(1, dtype), blocks[0]])
        calls.allgatherv(blocks[me], out := np.zeros(5, dtype), counts)
        same(out, np.concatenate(blocks))
        if me == 2:
            calls.gatherv(blocks[me], out := np.zeros(6, dtype), counts, offsets, 2)
            same(out, spread)
            calls.scatterv(spread, out := np.zeros(3, dtype), counts, offsets, 2)
        else:
            calls.gatherv(blocks[me], None, None, root=2)
            calls.scatterv(None, out := np.zeros_like(blocks[me]), None, root=2)
        same(out, blocks[me])
        out = np.zeros(3 * counts[me], dtype)
        calls.alltoallv(spread, out, counts, [counts[me]] * 3, send_offsets=offsets)
        same(out, np.tile(blocks[me], 3))
    assert moved(comm) == {"shm"}


@job(2)
def test_messages(comm):
    me, other = comm.rank, 1 - comm.rank
    for calls, dtype in forms(comm, ["f", "D", RECORD]):
        room = np.zeros(9, dtype)
        if me:
            assert calls.recv(room) == zcoll.Envelope(rank=0, tag=7, count=4)
            same(room[:4], data(0, 4, dtype))
        else:
            assert calls.send(data(0, 4, dtype), 1, tag=7) is None
        got = calls.sendrecv(
            data(me, 9, dtype), other, room, send_tag=me, recv_tag=other
        )
        assert got == (other, other, 9)
        same(room, data(other, 9, dtype))
    assert moved(comm) == {"shm"}


@job(3)
def test_objects(comm):
    me, values = comm.rank, [{"a": 1}, None, "x" * 100_000]
    assert comm.broadcast_object(values[me], root=2) == values[2]
    assert comm.allgather_object(values[me]) == values
    assert comm.gather_object(values[me], root=1) == (values if me == 1 else None)
    assert comm.scatter_object(values if me == 2 else None, root=2) == values[me]
    taken = comm.alltoall_object([(me, value) for value in values])
    assert taken == [(rank, values[me]) for rank in range(3)]
    with raises(ValueError, "each of 3 ranks"):
        comm.alltoall_object([1])
    if me:
        comm.send_object((me, values[me]), 0, tag=me)
    else:
        assert dict(comm.recv_object() for _ in range(2)) == {1: None, 2: values[2]}
    comm.barrier()


@job(2)
def test_the_standard_librarys_buffers(comm):
    comm.allreduce(floats := array("d", [1, comm.rank]))
    comm.allreduce(ints := (ctypes.c_int32 * 2)(1, comm.rank))
    assert list(floats) == list(ints) == [2, 1]
    comm.allgather(b"ab" if comm.rank else b"cd", mapped := mmap.mmap(-1, 4))
    assert mapped[:] == b"cdab"
    comm.broadcast(text := bytearray(2) if comm.rank else b"hi")
    assert text == b"hi"
    comm.allreduce(bytearray())


@job(2)
def test_library_memory_is_read_in_place(comm):
    values = np.frombuffer(zcoll.alloc(1 << 20), "f")
    values[:] = comm.rank + 1
    comm.allreduce(values)
    assert (values == 3).all() and moved(comm) == {"map"}
    assert comm.stats()["calls"] == 1 and comm.stats()["map"] == 1 << 20
    assert len(zcoll.alloc(0)) == 0
    with raises(ValueError, "-1 bytes"):
        zcoll.alloc(-1)
    with raises(MemoryError, "zcoll"):
        zcoll.alloc(1 << 62)


@job(2, paths="shm")
def test_the_paths_can_be_chosen(comm):
    (values := np.frombuffer(zcoll.alloc(1 << 20)))[:] = 1
    comm.allreduce(values)
    assert (values == 2).all() and moved(comm) == {"shm"}


@job(3)
def test_dup_and_split(comm):
    with comm.dup(name="copy") as copy:
        assert copy.allgather_object(copy.rank) == [0, 1, 2]
    part = comm.split(None if comm.rank == 1 else 4, key=-comm.rank)
    assert (
        part is None if comm.rank == 1 else part.allgather_object(comm.rank) == [2, 0]
    )
    comm.shutdown()
    with raises(zcoll.Error, "shut down"):
        comm.barrier()


LAUNCHED = """
import atexit, os, sys, zcoll
from array import array
def last_words():
    comm.allreduce(total := array("i", [comm.rank + 1]))
    line = f"{comm.rank} {total[0]} {zcoll.job_size()} {zcoll.shard(5)}\\n"
    os.write(1, line.encode())
atexit.register(last_words)
comm = zcoll.init()
spare = comm.dup()
spare.start.recv(bytearray(1))
assert not {"numpy", "torch"} & set(sys.modules)
"""


def test_under_a_launcher_without_numpy_or_torch():
    out, err = harness.run(*harness.ranks(2), sys.executable, "-c", LAUNCHED)
    assert sorted(out.splitlines()) == ["0 3 2 range(0, 3)", "1 3 2 range(3, 5)"], err
    assert not err, err
