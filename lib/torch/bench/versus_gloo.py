# SPDX-License-Identifier: MIT
"""zcoll against Gloo, in turns within one process: allreduce, and training steps.

Each call's input is rewritten before it, and its output is read inside the timed
part. A ratio is the median over pairs of calls, each timed on its slowest rank.
"""

import argparse
import functools
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import models
import torch
import torch.distributed as dist

import zcoll

MIN_PAIRS, MAX_PAIRS = 10, 2000
MEAN_TARGET, FLOOR_TARGET = 10, 2
KIB, MIB = 1 << 10, 1 << 20
FP32_SIZES = [KIB << shift for shift in range(0, 17, 2)]
BF16_SIZES = [8 * KIB << shift for shift in range(0, 13, 3)]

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


def heading(title: str) -> None:
    columns = ["zcoll us", "p99", "Gloo us", "p99"]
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


def allreduce(group: dist.ProcessGroup, make: Callable[[], torch.Tensor]) -> Side:
    ranks = dist.get_world_size()
    turn = 0

    def side() -> float:
        nonlocal turn
        turn = turn % 3 + 1
        tensor = make().fill_(turn)
        # One element of each cache line.
        lines = tensor[:: 64 // tensor.element_size()]

        def call() -> None:
            dist.all_reduce(tensor, group=group)
            lines.max()

        seconds = timed(call)
        if [float(end) for end in tensor.aminmax()] != [turn * ranks] * 2:
            raise SystemExit(f"{group.name()} gave a wrong sum")
        return seconds

    return side


def sweep(
    gloo: dist.ProcessGroup,
    dtype: torch.dtype,
    sizes: list[int],
    memory: str,
    seconds: float,
) -> list[float]:
    heading(f"{str(dtype).removeprefix('torch.')}, {memory}")
    ratios = []
    for size in sizes:
        sides = []
        for group in dist.group.WORLD, gloo:
            shared = memory == "zcoll.empty" and group is not gloo
            kept = (zcoll.empty if shared else torch.empty)(
                size // dtype.itemsize, dtype=dtype
            )
            fresh = memory == "fresh tensors"
            sides.append(allreduce(group, kept.clone if fresh else kept.detach))
        result = pair(sides[0], sides[1], seconds)
        say(result.row(f"{size // MIB} MiB" if size >= MIB else f"{size // KIB} KiB"))
        ratios.append(result.ratio)
    return ratios


def report_target(name: str, ratio: float, target: int) -> None:
    result = "met" if ratio >= target else "MISSED"
    say(f"{name}: {ratio:.1f}x; the target of {target}x is {result}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.6, help="timed, for a row")
    parser.add_argument("store", help="the absolute path of a new file, to meet at")
    arguments = parser.parse_args()
    seconds = arguments.seconds
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    torch.set_num_threads(1)
    dist.init_process_group(
        "zcoll",
        init_method=f"file://{arguments.store}",
        rank=zcoll.job_rank(),
        world_size=zcoll.job_size(),
    )
    gloo = dist.new_group(backend="gloo")
    say(f"PyTorch {torch.__version__}, {dist.get_world_size()} ranks, one thread each")

    ratios = sweep(gloo, torch.float32, FP32_SIZES, "reused tensors", seconds)
    report_target("geometric mean", statistics.geometric_mean(ratios), MEAN_TARGET)
    report_target("worst size", min(ratios), FLOOR_TARGET)
    for memory in "reused tensors", "fresh tensors", "zcoll.empty":
        sweep(gloo, torch.bfloat16, BF16_SIZES, memory, seconds)

    heading("training step")
    for name, build in models.STEPS.items():
        ours, theirs = build(dist.group.WORLD), build(gloo)
        sides = [functools.partial(timed, step) for step in (ours, theirs)]
        say(pair(sides[0], sides[1], 5 * seconds).row(name))
    stats = zcoll.stats()
    paths = [key for key, n in stats.items() if n and key not in ("calls", "remote")]
    say(f"\ndata paths: {', '.join(paths)}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
