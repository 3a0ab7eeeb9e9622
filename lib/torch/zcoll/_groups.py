# SPDX-License-Identifier: MIT
"""Make a ProcessGroup that has this backend behave as one that has Gloo.

A ProcessGroup knows its backends by a fixed list of types, in which all plugins are
"custom". Groups without this backend are left as they are.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.distributed import ProcessGroup

from . import _C

CPU = torch.device("cpu")
Type = ProcessGroup.BackendType

_default_type = ProcessGroup.name
_torch_register = ProcessGroup._register_backend
_torch_set_default = ProcessGroup._set_default_backend

# The real Gloo of each stand-in's group, to which no device may lead any more.
replaced: weakref.WeakKeyDictionary[ProcessGroup, Any] = weakref.WeakKeyDictionary()


def cpu_backend(group: ProcessGroup) -> Any:
    backend = group._get_backend(CPU)
    return getattr(backend, "wrapped_pg", backend)


def is_ours(group: ProcessGroup) -> bool:
    return CPU in group._device_types and isinstance(cpu_backend(group), _C.Backend)


def _register(
    group: ProcessGroup, device: torch.device, backend_type: Any, backend: Any = None
) -> None:
    """For "cpu:zcoll", torch picks a default backend that the group does not have.

    shrink_group() gives any CPU backend the type GLOO, which DDP would cast to Gloo.
    """
    ours = isinstance(getattr(backend, "wrapped_pg", backend), _C.Backend)
    if ours and backend_type == Type.GLOO:
        backend_type = Type.CUSTOM
    _torch_register(group, device, backend_type, backend)
    if ours and _default_type(group) in ("undefined", "gloo"):
        group._set_default_backend(backend_type)


def _set_default(group: ProcessGroup, backend_type: Any) -> None:
    """shrink_group() goes on to make GLOO the default."""
    if backend_type == Type.GLOO and group not in replaced and is_ours(group):
        backend_type = Type.CUSTOM
    _torch_set_default(group, backend_type)


def adopt_stand_in(child: ProcessGroup) -> None:
    """For a split or a merge, which has a Gloo only if another device leads to one."""
    for device in child._device_types:
        backend = child._get_backend(device)
        backend = getattr(backend, "wrapped_pg", backend)
        if backend.name() == "gloo" and not isinstance(backend, _C.Backend):
            replaced[child] = backend
    if _default_type(child) == "gloo":
        _set_default(child, Type.GLOO)


def add_for_cpu(group: ProcessGroup, backend_type: Any, backend: Any) -> None:
    """Send CPU tensors to @backend. The group's default backend stays."""
    replaced[group] = cpu_backend(group)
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
    ProcessGroup._set_default_backend = _set_default
    _override("name", lambda group: cpu_backend(group).name(), "custom")
    # By this, torch decides whether a group's tensors are on the CPU or on CUDA.
    _override("_get_backend_name", lambda _: "gloo", "custom")
    _override(
        "_get_sequence_number_for_group",
        lambda group: cpu_backend(group)._get_sequence_number_for_group(),
        "custom",
        "gloo",
    )
