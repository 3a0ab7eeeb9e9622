# SPDX-License-Identifier: MIT
"""Large calls use torch's threads, if each has a CPU."""

import mmap
import os
from pathlib import Path

import torch
import torch.distributed as dist
from jobs import job

COUNT = 1 << 21
PAGES = COUNT * 4 // mmap.PAGESIZE


def faults_of_other_threads():
    tasks = Path("/proc/self/task").iterdir()
    others = [task for task in tasks if task.name != str(os.getpid())]
    return sum(int((t / "stat").read_text().rsplit(")")[1].split()[7]) for t in others)


def pages_summed_by_threads(me):
    """The first thread to write a page of the result takes its fault."""
    torch.manual_seed(0)
    inputs = torch.randn(me.size, me.size, COUNT)
    memory = mmap.mmap(-1, COUNT * 4, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_NOHUGEPAGE)
    result = torch.frombuffer(memory, dtype=torch.float32)
    before = faults_of_other_threads()
    dist.reduce_scatter_tensor(result, inputs[me.rank].view(-1))
    faults = faults_of_other_threads() - before
    assert torch.equal(result, inputs[0, me.rank] + inputs[1, me.rank])
    return faults


@job(2, init=False)
def test_threads_share_a_sum(me):
    os.environ["ZCOLL_THREADS"] = "2"
    torch.set_num_threads(2)
    me.init()
    assert pages_summed_by_threads(me) >= PAGES // 2


@job(2, init=False)
def test_threads_rest_where_cpus_are_few(me):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    torch.set_num_threads(2)
    me.init()
    assert pages_summed_by_threads(me) < PAGES // 20
