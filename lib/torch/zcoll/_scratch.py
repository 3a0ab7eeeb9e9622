# SPDX-License-Identifier: MIT
"""Put the buffers of DDP and FSDP2 in memory that the node's ranks read in place.

Only those that carry a call's data and nothing else: a forked child finds zeros in
them. Gradients that are views of DDP's buckets therefore stay in ordinary memory.
"""

import contextlib
import functools
import importlib.abc
import importlib.machinery
import os
import sys
import weakref
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

import torch
import torch.distributed as dist

from . import _C, _groups

FSDP = "torch.distributed.fsdp._fully_shard._fsdp_collectives"
# With any value but 1, DDP has the backend allocate its buckets, whenever it makes
# them. Ours tells a child process that the user has not asked for it.
DDP_SETTING, OUR_VALUE = "DDP_DISABLE_COMM_MEM", "zcoll"
Type = dist.ProcessGroup.BackendType

# Of each reducer whose buckets are scratch, until it has rebuilt them.
_groups_of_reducers: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def _buckets_from(group: Any) -> Iterator[None]:
    """DDP asks a group's default backend, which in a stand-in is Gloo."""
    stands_in = group is not None and group.name() == "gloo"
    before = _C.set_policy(_C.Policy.ORDINARY if group is None else _C.Policy.SCRATCH)
    if stands_in:
        group._set_default_backend(Type.CUSTOM)
    try:
        yield
    finally:
        if stands_in:
            group._set_default_backend(Type.GLOO)
        _C.set_policy(before)


def _scratch_group(arguments: Sequence[Any]) -> dist.ProcessGroup | None:
    """From the arguments that DDP gives a reducer."""
    if len(arguments) < 8:
        return None
    parameters, _, _, group, _, _, _, gradients_are_views = arguments[:8]
    on_cpu = all(parameter.is_cpu for parameter in parameters)
    ours = type(group) is dist.ProcessGroup and _groups.is_ours(group)
    return group if on_cpu and ours and not gradients_are_views else None


def _adapt_ddp() -> None:
    construct, rebuild = dist.Reducer.__init__, dist.Reducer._rebuild_buckets

    def construct_reducer(reducer: Any, *arguments: Any, **named: Any) -> None:
        group = _scratch_group(arguments)
        # The setting would reach an accelerator's backend too.
        if group is not None and not torch.accelerator.device_count():
            os.environ.setdefault(DDP_SETTING, OUR_VALUE)
        if os.environ.get(DDP_SETTING) != OUR_VALUE:
            construct(reducer, *arguments, **named)
            return
        with _buckets_from(group):
            construct(reducer, *arguments, **named)
        if group is not None:
            _groups_of_reducers[reducer] = group

    def rebuild_buckets(reducer: Any) -> Any:
        if os.environ.get(DDP_SETTING) != OUR_VALUE:
            return rebuild(reducer)
        with _buckets_from(_groups_of_reducers.get(reducer)):
            if rebuilt := rebuild(reducer):
                _groups_of_reducers.pop(reducer, None)
                _C.trim_scratch()
        return rebuilt

    dist.Reducer.__init__ = construct_reducer
    dist.Reducer._rebuild_buckets = rebuild_buckets


def _move(tensor: torch.Tensor) -> torch.Tensor:
    """Gives scratch memory to a new flat tensor, unless that is only being traced."""
    if (
        not torch.compiler.is_compiling()
        and type(tensor) is torch.Tensor
        and tensor.is_cpu
    ):
        tensor.set_(_C.scratch(tensor))
    return tensor


def _adapt_fsdp(module: Any) -> None:
    """Peers read the gather's output and the scatter's input. Its output is kept."""
    allocate = module.DefaultAllGather.allocate
    copy_in = module.foreach_reduce_scatter_copy_in

    @functools.wraps(allocate)
    def allocate_output(*args: Any, **named: Any) -> torch.Tensor:
        return _move(allocate(*args, **named))

    @functools.wraps(copy_in)
    def fill_input(gradients: Any, buffer: torch.Tensor, *args: Any) -> Any:
        # The user may have given FSDP2 an allocator.
        return copy_in(
            gradients, _move(buffer) if _C.is_ordinary(buffer) else buffer, *args
        )

    module.DefaultAllGather.allocate = allocate_output
    module.foreach_reduce_scatter_copy_in = fill_input


class _FsdpFinder(importlib.abc.MetaPathFinder):
    """Adapts FSDP2 as it is imported, which takes too long to do in case."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != FSDP:
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path, target)
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_adapt(module: ModuleType) -> None:
            execute(module)
            _adapt_fsdp(module)

        spec.loader.exec_module = execute_and_adapt
        return spec  # type: ignore[no-any-return]


@functools.cache
def adapt() -> None:
    _adapt_ddp()
    if FSDP in sys.modules:
        _adapt_fsdp(sys.modules[FSDP])
    else:
        sys.meta_path.insert(0, _FsdpFinder())
