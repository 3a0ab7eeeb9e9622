# SPDX-License-Identifier: MIT
"""Data-parallel training in which a new process takes the place of a dead rank."""

import gc
import io
import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta
from typing import Any, Protocol, TypeVar

import torch
import torch.distributed as dist
from torch.distributed.distributed_c10d import _world

from ._backend import Options
from ._roll_call import RollCall

__all__ = ["Finished", "Progress", "Stateful", "run"]

_Result = TypeVar("_Result")
_log = logging.getLogger(__name__)


class Stateful(Protocol):
    """Such as a module, an optimizer or a scheduler."""

    def state_dict(self) -> Any: ...

    def load_state_dict(self, state_dict: Any, /) -> Any: ...


class Finished(RuntimeError):  # noqa: N818
    """The run had ended before this process could join it."""


class Progress:
    """step: how many steps the state has been through."""

    def __init__(self, step: int) -> None:
        self.step = step

    def steps(self, stop: int) -> Iterator[int]:
        """The steps that remain. One counts as done when the next is asked for."""
        while self.step < stop:
            yield self.step
            self.step += 1


def _broadcast_state(state: Mapping[str, Stateful], source: int) -> bytearray:
    data = bytearray()
    if dist.get_rank() == source:
        file = io.BytesIO()
        torch.save({name: part.state_dict() for name, part in state.items()}, file)
        data = bytearray(file.getbuffer())
    size = torch.tensor(len(data), device="cpu")
    dist.broadcast(size, source)
    data = data or bytearray(int(size))
    dist.broadcast(torch.frombuffer(data, dtype=torch.uint8), source)
    return data


def _catch_up(state: Mapping[str, Stateful], progress: Progress, new: bool) -> None:
    """A failure may have come before a step's end on some ranks, and after on others.

    At the same step, a rank that has been in the run is ahead of a @new one.
    """
    mine = 2 * progress.step + (not new)
    gathered = torch.zeros(dist.get_world_size(), dtype=torch.int64, device="cpu")
    gathered[dist.get_rank()] = mine
    dist.all_reduce(gathered)
    marks = gathered.tolist()
    if min(marks) == (best := max(marks)):
        return
    data = _broadcast_state(state, marks.index(best))
    if mine == best:
        return
    # Ranks trust each other, as in torch's own object collectives.
    theirs = torch.load(io.BytesIO(data), weights_only=False)
    if theirs.keys() != state.keys():
        raise ValueError(
            f"zcoll: this rank's state has {sorted(state)}, the run's {sorted(theirs)}"
        )
    for name, part in state.items():
        part.load_state_dict(theirs[name])
    progress.step = best // 2


def _leave() -> None:
    """Aborts first, or ranks could wait for each other's unfinished calls."""
    if dist.is_initialized():
        for group in list(_world.pg_map):
            group.abort()
        dist.destroy_process_group()
    # This names the groups, and torch has counted one that it failed to make.
    _world.group_count = 0


def _forget_step(state: Mapping[str, Stateful]) -> None:
    # A DDP wrapper takes its hooks off the parameters when it is freed.
    gc.collect()
    for part in state.values():
        if isinstance(part, torch.nn.Module | torch.optim.Optimizer):
            part.zero_grad()


def _is_group_failure(error: RuntimeError) -> bool:
    """A future, and so DDP's backward pass, keeps only the text."""
    return isinstance(error, dist.DistBackendError) or (
        type(error) is RuntimeError and "zcoll: " in str(error)
    )


def run(  # noqa: PLR0913
    train: Callable[[Progress], _Result],
    state: Mapping[str, Stateful],
    *,
    store: dist.Store,
    rank: int,
    world_size: int,
    first_step: int = 0,
    timeout: timedelta = timedelta(minutes=10),
    wait: timedelta = timedelta(minutes=30),
    retries: int = 3,
    options: Options | None = None,
) -> _Result:
    """Make the default process group, call train(), and do both again after a failure.

    train: wraps the model in DDP, and loops over progress.steps().
    state: all that a replacement needs, and is the same on all ranks after a step.
    store: one that outlives any rank, and that no other run has used.
    first_step: the step that @state is at, as after loading a checkpoint.
    timeout: the process group's.
    wait: for all ranks, at the start and after each failure.
    retries: how often to go on after failures that have no finished step between them.
    options: the process group's.

    Returns what train() does, once that has returned on all ranks.
    """
    if not 0 <= rank < world_size:
        raise ValueError(f"zcoll: rank {rank} is not from 0 to {world_size - 1}")
    if dist.is_initialized():
        raise ValueError("zcoll: an elastic run makes the default process group itself")
    roll_call = RollCall(store, rank, world_size)
    progress = Progress(first_step)
    results: list[_Result] = []
    excepthook = sys.excepthook
    new, failures, failed_at = True, 0, first_step

    while (group_store := roll_call.gather(wait)) is not None:
        try:
            # Each init wraps it once more.
            sys.excepthook = excepthook
            dist.init_process_group(
                "zcoll",
                store=group_store,
                rank=rank,
                world_size=world_size,
                timeout=timeout,
                pg_options=options,
            )
            _catch_up(state, progress, new)
            new = False
            results[:] = [train(progress)]
            dist.barrier()
            # A rank on which the barrier fails finds this, and so waits for nobody.
            roll_call.finish()
            dist.destroy_process_group()
            break
        except RuntimeError as error:
            failures = failures + 1 if progress.step == failed_at else 1
            failed_at = progress.step
            if not _is_group_failure(error) or failures > retries:
                raise
            # The text only: a handler might keep the traceback, and so the old DDP.
            _log.warning("rank %d, step %d: %s", rank, progress.step, str(error))
        finally:
            _leave()
        roll_call.end_generation()
        _forget_step(state)
    if not results:
        raise Finished("zcoll: the run that uses this store has finished")
    return results[0]
