# SPDX-License-Identifier: MIT
"""Make a ProcessGroup that has this backend behave as one that has Gloo.

A ProcessGroup knows its backends by a fixed list of types, in which all plugins are
"custom". Groups without this backend are left as they are.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.distributed import ProcessGroup

from . import _C

CPU = torch.device("cpu")

_default_type = ProcessGroup.name
_torch_register = ProcessGroup._register_backend


def cpu_backend(group: ProcessGroup) -> Any:
    backend = group._get_backend(CPU)
    return getattr(backend, "wrapped_pg", backend)


def is_ours(group: ProcessGroup) -> bool:
    return CPU in group._device_types and isinstance(cpu_backend(group), _C.Backend)


def _register(
    group: ProcessGroup, device: torch.device, backend_type: Any, backend: Any = None
) -> None:
    """For "cpu:zcoll", torch picks a default backend that the group does not have."""
    _torch_register(group, device, backend_type, backend)
    ours = isinstance(getattr(backend, "wrapped_pg", backend), _C.Backend)
    if ours and _default_type(group) in ("undefined", "gloo"):
        group._set_default_backend(backend_type)


def add_for_cpu(group: ProcessGroup, backend_type: Any, backend: Any) -> None:
    """Send CPU tensors to @backend. The group's default backend stays."""
    _torch_register(group, CPU, backend_type, backend)


def _override(
    method: str, answer: Callable[[ProcessGroup], Any], *default_types: str
) -> None:
    """Has @answer replace a method, in our groups that have such a default backend."""
    original = getattr(ProcessGroup, method)

    @functools.wraps(original)
    def query(group: ProcessGroup) -> Any:
        ours = type(group) is ProcessGroup and _default_type(group) in default_types
        return answer(group) if ours and is_ours(group) else original(group)

    setattr(ProcessGroup, method, query)


@functools.cache
def adapt() -> None:
    ProcessGroup._register_backend = _register
    _override("name", lambda _: "zcoll", "custom")
    # By this, torch decides whether a group's tensors are on the CPU or on CUDA.
    _override("_get_backend_name", lambda _: "gloo", "custom")
    _override(
        "_get_sequence_number_for_group",
        lambda group: cpu_backend(group)._get_sequence_number_for_group(),
        "custom",
        "gloo",
    )
