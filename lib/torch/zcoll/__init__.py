# SPDX-License-Identifier: MIT
"""Zero-copy collectives on buffers, and the torch.distributed backend "zcoll".

Names that need PyTorch are imported on first use.
"""

import importlib
import os
import sys
from typing import TYPE_CHECKING

import _zcoll_autoload

from . import _compatible, _core
from ._comm import Communicator, init
from ._core import Request, alloc, create_id
from ._interop import Envelope, Error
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
from ._operations import ANY_SOURCE, ANY_TAG, Buffer, Op

if TYPE_CHECKING:
    from ._backend import Options as Options
    from ._backend import stats as stats
    from ._stand_in import replace_gloo as replace_gloo
    from ._tensors import empty as empty

# The names that need PyTorch, and their modules.
_TORCH_NAMES = {
    "Options": "_backend",
    "empty": "_tensors",
    "replace_gloo": "_stand_in",
    "stats": "_backend",
}

__version__ = _core.VERSION
__all__ = [
    "ANY_SOURCE",
    "ANY_TAG",
    "Buffer",
    "Communicator",
    "Envelope",
    "Error",
    "Op",
    "Request",
    "alloc",
    "create_id",
    "global_rank",
    "global_size",
    "init",
    "job_rank",
    "job_size",
    "set_job",
    "set_worker",
    "shard",
    "worker_rank",
    "worker_size",
]

if not TYPE_CHECKING:

    def __getattr__(name):
        """`from . import _C` comes here too, so the check precedes any load."""
        if name != "_C" and name not in _TORCH_NAMES:
            raise AttributeError(f"module 'zcoll' has no attribute {name!r}")
        _compatible.require()
        module = importlib.import_module("." + _TORCH_NAMES.get(name, name), __name__)
        globals()[name] = module if name == "_C" else getattr(module, name)
        return globals()[name]


if _compatible.BUILT_FOR and (_torch := _compatible.installed()):
    _compatible.refuse_another(_torch)
    __all__ += [*_TORCH_NAMES]  # noqa: PLE0604
    # Otherwise `import torch` registers the backend, if it ever comes.
    if "torch" in sys.modules or os.getenv("TORCH_DEVICE_BACKEND_AUTOLOAD", "1") != "1":
        _zcoll_autoload.register()
