# SPDX-License-Identifier: MIT
"""The torch.distributed backend "zcoll", for CPU tensors."""

from collections.abc import Sequence

import torch

import _zcoll_autoload

from . import _compatible as _compatible  # before the extension is loaded

# isort: split
from . import _C
from ._backend import Options, stats
from ._loader import (
    global_rank,
    global_size,
    job_rank,
    job_size,
    set_job,
    set_worker,
    shard,
    worker_rank,
    worker_size,
)

__all__ = [
    "Options",
    "empty",
    "global_rank",
    "global_size",
    "job_rank",
    "job_size",
    "set_job",
    "set_worker",
    "shard",
    "stats",
    "worker_rank",
    "worker_size",
]
__version__ = _C.version()


def empty(
    *size: int | Sequence[int],
    dtype: torch.dtype | None = None,
    requires_grad: bool = False,
) -> torch.Tensor:
    """Like torch.empty(), in memory that the node's other ranks read in place.

    A forked child shares that memory with its parent, instead of getting a copy.
    """
    model = torch.empty(*size, dtype=dtype, device="meta")
    return _C.empty(model).requires_grad_(requires_grad)


_zcoll_autoload.register()
