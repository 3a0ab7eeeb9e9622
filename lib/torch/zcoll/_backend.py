# SPDX-License-Identifier: MIT
"""Make the backend of a process group, and end them all at exit."""

import atexit
import math
import signal
from dataclasses import dataclass
from typing import Any

import torch.distributed as dist

import _zcoll_autoload

from . import _C, _groups, _loader, _membership, _recorder, _scratch, _views

MAX_CHANNELS = 64


@dataclass(kw_only=True)
class Options:
    """For pg_options.

    channels: collectives take this many communicators in turn, so that as many
        asynchronous ones run at once. The same on all ranks.
    paths: the data paths to use, spelt like ZCOLL_PATHS, which is the default.
    """

    channels: int = 1
    paths: str | None = None

    def __post_init__(self) -> None:
        if type(self.channels) is not int or not 1 <= self.channels <= MAX_CHANNELS:
            raise ValueError(
                f"zcoll: channels is {self.channels!r}, not from 1 to {MAX_CHANNELS}"
            )


def create(group: Any, options: object) -> _C.Backend:
    # All backends of a group get the same options, which may be another's.
    if not isinstance(options, Options):
        options = Options()
    rank, size = group.group_rank, group.group_size
    seconds = group.timeout.total_seconds()
    if seconds <= 0:
        raise ValueError(f"zcoll: the timeout is {seconds:g} s, but must be positive")
    backend = _C.join(
        group.store,
        group.group_id,
        options.paths or "",
        rank,
        size,
        options.channels,
        math.ceil(seconds * 1000),
        group.global_ranks_in_group,
        not getattr(group, "enable_reconfigure", False),
    )
    _groups.adapt()
    _membership.adapt()
    _scratch.adapt()
    _zcoll_autoload.EXTENSIONS.update(
        _dump_fr_trace=_recorder.dump,
        _dump_fr_trace_json=_recorder.dump_json,
        monitored_barrier=_membership.monitored_barrier,
        split_group=_membership.split_group,
    )
    _views.let_through()
    if not group.global_ranks_in_group:
        _loader.adopt_job(rank, size)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        _C.watch_for_ctrl_c()
    return backend


def stats(group: dist.ProcessGroup | None = None) -> dict[str, int]:
    """This rank's "calls" in a group, and the bytes that it took by each data path."""
    group = dist.group.WORLD if group is None else group
    if not isinstance(group, dist.ProcessGroup):
        raise ValueError("zcoll: this process is in no such process group")
    backend = _groups.cpu_backend(group)
    if not isinstance(backend, _C.Backend):
        raise ValueError(f"zcoll: the group's backend is {backend.name()}")
    return backend.stats()


class _Closer:
    """atexit drops its arguments after its last handler, which may use a group."""

    def __del__(self) -> None:
        _C.close_all()


atexit.register(id, _Closer())
