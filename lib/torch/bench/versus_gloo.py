# SPDX-License-Identifier: MIT
"""zcoll against Gloo, in turns within one process: allreduce, and training steps.

Each call's input is rewritten before it, and its output is read inside the timed
part.
"""

import argparse
import functools
import os
import statistics
from collections.abc import Callable

import models
import overhead
import torch
import torch.distributed as dist
from timing import Side, heading, pair, say, timed

import zcoll

MEAN_TARGET, FLOOR_TARGET = 10, 2
PARTS = "sizes", "training", "overhead", "compiled"
KIB, MIB = 1 << 10, 1 << 20
FP32_SIZES = [KIB << shift for shift in range(0, 17, 2)]
BF16_SIZES = [8 * KIB << shift for shift in range(0, 13, 3)]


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


def sizes(gloo: dist.ProcessGroup, seconds: float) -> None:
    ratios = sweep(gloo, torch.float32, FP32_SIZES, "reused tensors", seconds)
    report_target("geometric mean", statistics.geometric_mean(ratios), MEAN_TARGET)
    report_target("worst size", min(ratios), FLOOR_TARGET)
    for memory in "reused tensors", "fresh tensors", "zcoll.empty":
        sweep(gloo, torch.bfloat16, BF16_SIZES, memory, seconds)


def training(gloo: dist.ProcessGroup, seconds: float) -> None:
    heading("training step")
    for name, build in models.STEPS.items():
        ours, theirs = build(dist.group.WORLD), build(gloo)
        sides = [functools.partial(timed, step) for step in (ours, theirs)]
        say(pair(sides[0], sides[1], 5 * seconds).row(name))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.6, help="timed, for a row")
    parser.add_argument("--skip", action="append", choices=PARTS, default=[])
    parser.add_argument("store", help="the absolute path of a new file, to meet at")
    arguments = parser.parse_args()
    seconds, parts = arguments.seconds, set(PARTS) - set(arguments.skip)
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

    if "sizes" in parts:
        sizes(gloo, seconds)
    if "training" in parts:
        training(gloo, seconds)
    if "overhead" in parts:
        overhead.run(gloo, seconds, "compiled" in parts)
    stats = zcoll.stats()
    paths = [key for key, n in stats.items() if n and key not in ("calls", "remote")]
    say(f"\ndata paths: {', '.join(paths)}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
