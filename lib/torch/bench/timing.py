# SPDX-License-Identifier: MIT
"""Timing two sides in turn. A ratio is the median over pairs, on the slowest rank."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.distributed as dist

MIN_PAIRS, MAX_PAIRS = 10, 2000

Side = Callable[[], float]  # does one call, and gives its seconds


@dataclass
class Pairing:
    ours: torch.Tensor
    theirs: torch.Tensor

    @property
    def ratio(self) -> float:
        return float((self.theirs / self.ours).median())

    def row(self, name: str) -> str:
        times = [
            float(side.quantile(fraction)) * 1e6
            for side in (self.ours, self.theirs)
            for fraction in (0.5, 0.99)
        ]
        cells = "".join(f"{micros:11.1f}" for micros in times)
        return f"{name:28}{cells}{self.ratio:8.2f}x{len(self.ours):7}"


def say(text: str) -> None:
    if dist.get_rank() == 0:
        print(text, flush=True)


def heading(title: str, peer: str = "Gloo") -> None:
    columns = ["zcoll us", "p99", f"{peer} us", "p99"]
    cells = "".join(f"{column:>11}" for column in columns)
    say(f"\n{title:28}{cells}{'ratio':>9}{'pairs':>7}")


def slowest(seconds: list[list[float]]) -> torch.Tensor:
    times = torch.tensor(seconds, dtype=torch.float64)
    dist.all_reduce(times, dist.ReduceOp.MAX)
    return times


def pair(ours: Side, theirs: Side, seconds: float) -> Pairing:
    warm_up = slowest([[ours(), theirs()] for _ in range(3)])
    pairs = min(MAX_PAIRS, max(MIN_PAIRS, int(seconds / float(warm_up[1:].sum() / 2))))
    samples = []
    for turn in range(pairs):
        # Neither side always follows the other.
        samples.append([ours(), theirs()] if turn % 2 else [theirs(), ours()][::-1])
    return Pairing(*slowest(samples).unbind(1))


def timed(call: Callable[[], None]) -> float:
    dist.barrier()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start
