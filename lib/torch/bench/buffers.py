# SPDX-License-Identifier: MIT
"""What a call costs from Python, in microseconds: the median of batches of calls.

With mpi4py installed and under mpirun, it times that too.
"""

import importlib
import statistics
import time
from collections.abc import Callable
from typing import Any

import zcoll

BATCHES, CALLS = 21, 2000


def cost(call: Callable[[], object]) -> float:
    times = []
    for _ in range(BATCHES):
        start = time.perf_counter()
        for _ in range(CALLS):
            call()
        times.append((time.perf_counter() - start) / CALLS * 1e6)
    return statistics.median(times)


def mpi_world(size: int) -> Any:
    try:
        world = importlib.import_module("mpi4py.MPI").COMM_WORLD
    except ImportError:
        return None
    return world if world.size == size else None


def main() -> None:
    numpy = importlib.import_module("numpy")
    comm = zcoll.init()
    mpi = mpi_world(comm.size)
    send, recv = numpy.ones(256, "f"), numpy.empty(256, "f")
    rows: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {
        "barrier": (comm.barrier, mpi and mpi.Barrier),
        "allreduce, 1 KiB": (
            lambda: comm.allreduce(send, recv),
            lambda: mpi.Allreduce(send, recv),
        ),
        "allreduce, 1 KiB, started and waited for": (
            lambda: comm.start.allreduce(send, recv).wait(),
            lambda: mpi.Iallreduce(send, recv).Wait(),
        ),
        "allgather of an int object": (
            lambda: comm.allgather_object(1),
            lambda: mpi.allgather(1),
        ),
    }
    for name, (ours, theirs) in rows.items():
        line = f"{name:42} zcoll {cost(ours):6.2f}"
        line += f"  mpi4py {cost(theirs):6.2f}" if mpi else ""
        if comm.rank == 0:
            print(line)


if __name__ == "__main__":
    main()
