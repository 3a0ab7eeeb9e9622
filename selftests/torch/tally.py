# SPDX-License-Identifier: MIT
"""Counts what Gloo and zcoll each did for the CPU tensors of a process's groups."""

from collections import Counter

import torch
import torch.distributed as dist

CPU, CUDA = torch.device("cpu"), torch.device("cuda")

kept = []


def backend_of(group, device):
    backend = group._get_backend(device) if device in group._device_types else None
    return getattr(backend, "wrapped_pg", backend)


def count(group):
    """A stand-in's real Gloo is that of the other devices."""
    counts = Counter()
    cpu, other = backend_of(group, CPU), backend_of(group, CUDA)
    for backend in cpu, other:
        if isinstance(backend, dist.ProcessGroupGloo):
            counts["gloo calls"] = backend._get_sequence_number_for_group()
    if hasattr(cpu, "stats"):
        stats = cpu.stats()
        counts["zcoll calls"] = stats.pop("calls")
        counts["zcoll bytes"] = sum(stats.values()) - stats["remote"]
    return counts


def start(keep=False):
    """Returns a function that gives the sum over all groups, destroyed or not.

    With @keep no group is freed, since a Gloo that has just been used can hang then.
    """
    ended = Counter()
    shutdown = dist.ProcessGroup.shutdown

    def count_and_shut_down(group):
        ended.update(count(group))
        if keep:
            kept.append(group)
        shutdown(group)

    dist.ProcessGroup.shutdown = count_and_shut_down
    return lambda: sum(map(count, dist.distributed_c10d._world.pg_map), +ended)
