# SPDX-License-Identifier: MIT
"""Which share of a data set this process reads, from what torch and launchers know."""

import contextlib
import operator
import os
import sys

from . import _core

_worker_set_in = 0  # a pid


def adopt_job(rank: int, size: int) -> None:
    """Follow the default group, unless the user has chosen.

    os.environ does not see the library's setenv(), so it holds only that choice.
    """
    if os.environ.get("ZCOLL_JOB_RANK") or os.environ.get("ZCOLL_JOB_SIZE"):
        return
    with contextlib.suppress(ValueError, RuntimeError):
        if (_core.job_rank(), _core.job_size()) == (rank, size):
            return
    _core.set_job(rank, size)


def _refresh() -> None:
    """A process that has not imported torch has no process group or DataLoader."""
    dist = sys.modules.get("torch.distributed")
    if dist and dist.is_available() and dist.is_initialized():
        adopt_job(dist.get_rank(), dist.get_world_size())
    data = sys.modules.get("torch.utils.data")
    if data and (worker := data.get_worker_info()) and _worker_set_in != os.getpid():
        set_worker(worker.id, worker.num_workers)


def set_job(rank: int, size: int) -> None:
    """Override the job's part, here and in workers that start later."""
    _core.set_job(rank, size)
    os.environ.update(ZCOLL_JOB_RANK=f"{rank:d}", ZCOLL_JOB_SIZE=f"{size:d}")
    os.environ["ZCOLL_JOB_ORIGIN"] = _core.job_origin()


def set_worker(rank: int, size: int) -> None:
    """Say which worker this process is. A DataLoader's workers need not."""
    global _worker_set_in  # noqa: PLW0603
    _core.set_worker(rank, size)
    _worker_set_in = os.getpid()


def job_rank() -> int:
    """The rank that this process is, or works for."""
    _refresh()
    return _core.job_rank()


def job_size() -> int:
    """The number of ranks."""
    _refresh()
    return _core.job_size()


def worker_rank() -> int:
    """Which of its rank's workers this process is; 0 outside of any."""
    _refresh()
    return _core.worker_rank()


def worker_size() -> int:
    """The number of its rank's workers; 1 outside of any."""
    _refresh()
    return _core.worker_size()


def global_rank() -> int:
    """job_rank() * worker_size() + worker_rank()"""
    _refresh()
    return _core.global_rank()


def global_size() -> int:
    """job_size() * worker_size()"""
    _refresh()
    return _core.global_size()


def shard(items: int) -> range:
    """The indices that this process reads, of so many. Each has exactly one reader."""
    if operator.index(items) < 0:
        raise ValueError(f"zcoll: cannot shard {items} items")
    _refresh()
    first, count = _core.shard(items)
    return range(first, first + count)
