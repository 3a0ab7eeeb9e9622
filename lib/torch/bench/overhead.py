# SPDX-License-Identifier: MIT
"""What communication adds to a call and to a step, in turns within one process.

The baseline is PyTorch's "fake" backend, which is C++ and does nothing. A sample is
several calls in a row, in place, so that each has fresh data.
"""

import functools
from collections.abc import Callable
from typing import Any

import decoding
import models
import torch
import torch.distributed as dist
import torch.testing._internal.distributed.fake_pg  # registers that backend
from timing import Pairing, heading, pair, say, timed

CALL_TARGET, DECODE_TARGET = 1.5, 1.15
CALLS, TOKENS = 200, 4
Call = Callable[[], object]


def repeated(call: Call, times: int) -> float:
    def calls() -> None:
        for _ in range(times):
            call()

    return timed(calls) / times


def compare(name: str, ours: Call, theirs: Call, times: int, seconds: float) -> Pairing:
    first, second = (functools.partial(repeated, c, times) for c in (ours, theirs))
    result = pair(first, second, seconds / times)
    say(result.row(name))
    return result


def report_limit(name: str, result: Pairing, limit: float) -> None:
    cost = 1 / result.ratio
    verdict = "met" if cost <= limit else "MISSED"
    say(f"{name}: {cost:.2f}x the time; the limit of {limit}x is {verdict}")


def small_sum(add_up: decoding.Sum, compiles: bool = False) -> Call:
    function = torch.compile(add_up) if compiles else add_up
    return functools.partial(function, torch.zeros(256))


def token(add_up: decoding.Sum, compiles: bool = False) -> Call:
    step: Any = decoding.decoder(add_up, dist.get_world_size())
    stream = torch.linspace(-1, 1, decoding.WIDTH).unsqueeze(0)
    return functools.partial(torch.compile(step) if compiles else step, stream)


def run(gloo: dist.ProcessGroup, seconds: float, compiles: bool) -> None:
    groups = [dist.group.WORLD, dist.new_group(backend="fake")]
    heading("training step", "nothing")
    for name in "FSDP2 perceptron", "tensor-parallel decoder":
        ours, theirs = map(models.STEPS[name], groups)
        compare(name, ours, theirs, 1, 5 * seconds)
    with torch.no_grad():
        inference(groups, gloo, seconds, compiles)


def inference(
    groups: list[dist.ProcessGroup],
    gloo: dist.ProcessGroup,
    seconds: float,
    compiles: bool,
) -> None:
    forms = [("eager", decoding.eager_sum, False)]
    forms += [("functional", decoding.functional_sum, False)]
    forms += [("compiled", decoding.functional_sum, True)] * compiles
    for title, make, times, limit in (
        ("fp32 allreduce, 1 KiB", small_sum, CALLS, CALL_TARGET),
        ("decode step", token, TOKENS, DECODE_TARGET),
    ):
        heading(title, "nothing")
        results = []
        for name, form, compiled in forms:
            ours, theirs = (make(form(group), compiled) for group in groups)
            results.append(compare(name, ours, theirs, times, 3 * seconds))
        report_limit("eager", results[0], limit)
    heading("decode step", "Gloo")
    ours, theirs = (token(decoding.eager_sum(group)) for group in (groups[0], gloo))
    compare("eager", ours, theirs, TOKENS, 3 * seconds)
