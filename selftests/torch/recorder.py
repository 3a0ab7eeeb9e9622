# SPDX-License-Identifier: MIT
"""Entries in torch's flight recorder."""

import contextlib
import io
import json
import logging
import math
import os
import pickle
import time

import torch
import torch.distributed as dist
from jobs import job, raises
from torch._C._distributed_c10d import _dump_fr_trace, _dump_fr_trace_json


def entries(**options):
    return pickle.loads(_dump_fr_trace(**options))["entries"]


def summary(entry):
    """Gloo gives the output of all_gather_single another shape than it has."""
    keys = "profiling_name", "collective_seq_id", "input_sizes", "input_dtypes"
    return [entry[key] for key in keys], list(map(math.prod, entry["output_sizes"]))


def each_collective(group):
    def one():
        return torch.ones(3, 4)

    def two():
        return [one(), one()]

    root = group.rank() == 0
    dist.all_reduce(one().double(), group=group)
    dist.broadcast(one(), 0, group)
    dist.reduce(one(), 0, group=group)
    dist.all_gather(two(), one(), group)
    dist.all_gather_single(torch.ones(6, 4), one(), group)
    dist.gather(one(), two() if root else None, 0, group)
    dist.scatter(one(), two() if root else None, 0, group)
    dist.all_to_all_single(torch.ones(4), torch.ones(4), group=group)
    dist.barrier(group)


@job(2)
def test_the_recorder_has_what_it_has_for_gloo(me):
    gloo = dist.new_group(backend="gloo")
    ours = dist.new_group([0, 1], group_desc="tensor parallel")
    each_collective(gloo)
    each_collective(ours)
    dist.barrier(gloo)
    trace = pickle.loads(_dump_fr_trace())
    all_of = trace["entries"]
    assert [entry["record_id"] for entry in all_of] == list(range(19))
    for theirs, entry in zip(all_of[:9], all_of[9:18], strict=True):
        assert entry.keys() >= theirs.keys() and entry["pg_id"] != theirs["pg_id"]
        assert summary(entry) == summary(theirs), (summary(entry), summary(theirs))
        assert entry["process_group"] == (ours.group_name, "tensor parallel")
        assert entry["state"] == "completed" and entry["retired"]
    assert trace["pg_config"][ours.group_name]["ranks"] == "[0, 1]"
    assert trace["pg_status"][str(entry["pg_id"])]["last_completed_collective"] == 9

    dist.destroy_process_group(ours)
    del ours
    as_json = json.loads(_dump_fr_trace_json())["entries"][17]
    assert as_json["process_group"][1] == "tensor parallel" and "frames" not in as_json
    assert "entries" not in pickle.loads(_dump_fr_trace(includeCollectives=False))


@job(2)
def test_the_recorder_tells_running_completed_and_failed_calls_apart(me):
    def active():
        return [
            (e["collective_seq_id"], e["retired"]) for e in entries(onlyActive=True)
        ]

    group = dist.new_group()
    dist.barrier(group)
    if me.rank:
        me.hear("started")
        dist.all_reduce(torch.ones(1), group=group)
        me.hear("failed")
        return
    before = time.time_ns()
    work = dist.all_reduce(torch.ones(1), group=group, async_op=True)
    assert active() == [(2, False)]
    between = time.time_ns()
    me.tell("started")
    work.wait()
    last = entries()[-1]
    assert before < last["time_created_ns"] < between
    assert between < last["time_discovered_completed_ns"] and not active()
    work = dist.all_reduce(torch.ones(1), group=group, async_op=True)
    group.abort()
    for call in work.wait, lambda: dist.barrier(group):
        with raises(dist.DistBackendError):
            call()
    assert active() == [(3, True), (4, True)]
    me.tell("failed")


@job(2, init=False)
def test_the_recorder_follows_its_size_setting(me):
    os.environ["TORCH_FR_BUFFER_SIZE"] = "0" if me.rank else "3"
    me.init()
    slow = dist.new_group()
    # It outlasts its entry, and must not complete the one that has its slot.
    work = dist.barrier(slow, async_op=True) if me.rank == 0 else None
    for _ in range(2):
        dist.barrier()
    if me.rank:
        me.hear("overwritten")
        dist.barrier(slow)
        me.hear("checked")
        dist.barrier()
        assert not entries()
        return
    last = dist.barrier(async_op=True)
    me.tell("overwritten")
    work.wait()
    found = [(entry["record_id"], entry["state"]) for entry in entries()]
    assert found == [(1, "completed"), (2, "completed"), (3, "started")]
    names = [frame["name"] for frame in entries()[0]["frames"]]
    assert names[0] == "barrier" and "run_rank" in names
    me.tell("checked")
    last.wait()


def torchfrtrace(folder):
    from torch.distributed.flight_recorder import fr_trace
    from torch.distributed.flight_recorder.components import fr_logger

    log = io.StringIO()
    fr_logger.FlightRecorderLogger().logger.handlers = [logging.StreamHandler(log)]
    with contextlib.redirect_stdout(log):
        fr_trace.main([str(folder), "--prefix", "trace_"])
    return log.getvalue()


@job(2)
def test_torchfrtrace_finds_the_missing_rank_and_nothing_else(me):
    def dump(name):
        (folder := me.folder / name).mkdir(exist_ok=True)
        (folder / f"trace_{me.rank}").write_bytes(_dump_fr_trace())
        me.tell(f"{name} {me.rank}")
        me.hear(f"{name} {1 - me.rank}")
        return folder

    def two():
        return [torch.ones(3), torch.ones(3)]

    world = dist.group.WORLD
    each_collective(world)
    dist.reduce_scatter(torch.ones(3), two())
    dist.reduce_scatter_single(torch.ones(3), torch.ones(6))
    dist.all_to_all(two(), two())
    dist.all_reduce(torch.eye(2).to_sparse())
    world.allreduce_coalesced(two()).wait()
    world.allgather_into_tensor_coalesced([torch.ones(6)], [torch.ones(3)]).wait()
    world.reduce_scatter_tensor_coalesced([torch.ones(3)], [torch.ones(6)]).wait()
    healthy = dump("healthy")
    work = dist.broadcast(torch.ones(5), 1, async_op=True) if me.rank == 0 else None
    stuck = dump("stuck")
    if me.rank:
        dist.broadcast(torch.ones(5), 1)
        return
    work.wait()
    assert "collective:" not in (report := torchfrtrace(healthy)), report
    report = torchfrtrace(stuck)
    assert "gloo:broadcast" in report and "missing ranks: {1}" in report, report
