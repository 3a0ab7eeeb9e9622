# SPDX-License-Identifier: MIT
"""ZCOLL_REPLACE_GLOO: groups that say "gloo" everywhere, and whose bytes are ours."""

import os
import re
import warnings
from datetime import timedelta

import torch
import torch.distributed as dist
from jobs import job, moved, raises
from starting import add_up
from torch.distributed import distributed_c10d as c10d

SETTING = "ZCOLL_REPLACE_GLOO"
CPU, CUDA = torch.device("cpu"), torch.device("cuda")


def is_stand_in(me, group=None):
    add_up(me, group)
    group = group or dist.group.WORLD
    return type(group._get_backend(CPU)) is not dist.ProcessGroupGloo and moved(group)


@job(2, init=False)
def test_each_way_to_ask_for_gloo_gets_a_stand_in(me):
    os.environ[SETTING] = "1"
    me.init(None)
    options = dist.ProcessGroupGloo._Options()
    groups = [
        dist.group.WORLD,
        dist.new_group(),
        dist.new_group(backend="GLOO", pg_options=options),
        dist.new_group(backend="cpu:gloo"),
        dist.new_group([0, 1], backend="gloo", use_local_synchronization=True),
        dist.init_device_mesh("cpu", (1, 2)).get_group(1),
    ]
    for group in groups:
        assert is_stand_in(me, group) == {"shm"}
        assert group._get_backend(CPU).name() == "gloo"
    alone = dist.new_group([1], backend="gloo")
    assert (alone == dist.GroupMember.NON_GROUP_MEMBER) == (me.rank == 0)
    assert dist.new_group(backend="zcoll").name() == "zcoll"


@job(2, init=False)
def test_a_stand_in_answers_as_gloo_does(me):
    import zcoll

    def answers():
        group = dist.new_group(backend="gloo", group_desc="ours")
        backend = group._get_backend(CPU)
        model = torch.nn.parallel.DistributedDataParallel(
            torch.nn.Linear(1, 1), process_group=group
        )
        before = group._get_sequence_number_for_group()
        with torch.autograd.profiler.profile() as profile:
            model(torch.tensor([2.0 * me.rank])).backward()
        assert model.module.weight.grad.item() == 1
        logged = model._get_ddp_logging_data()
        c10d._set_pg_timeout(timedelta(seconds=99), group)
        return group, {
            "names": (dist.get_backend(group), group.name(), backend.name()),
            "config": (dist.get_backend_config(group), group._get_backend_name()),
            "devices": sorted(map(str, group._device_types)),
            "identity": (group.group_desc, backend.options.global_ranks_in_group),
            "named": group.group_name == backend.options.group_name != "",
            "timeout": backend.options._timeout,
            "calls": group._get_sequence_number_for_group() - before,
            "logged": (logged["backend_name"], logged["gloo_num_threads"]),
            "events": [e.name for e in profile.function_events if "gloo" in e.name],
        }

    me.init("gloo")
    real, theirs = answers()
    zcoll.replace_gloo()
    stand_in, ours = answers()
    assert ours == theirs and ours["events"] == ["gloo:all_reduce"], (ours, theirs)
    assert is_stand_in(me, stand_in) and not is_stand_in(me, real)


@job(2, init=False)
def test_other_devices_keep_their_backend(me):
    def plugin(store, rank, size, timeout):
        return dist.ProcessGroupGloo(store, rank, size, timeout)

    os.environ[SETTING] = "1"
    dist.Backend.register_backend("accelerated", plugin, devices=["cuda"])
    me.init("gloo")
    mixed = dist.new_group(backend="cpu:gloo,cuda:accelerated")
    for group in dist.group.WORLD, mixed:
        assert is_stand_in(me, group)
        # Without a GPU, only a CPU tensor can show that this one is connected.
        other = group._get_backend(CUDA)
        other.allreduce([total := torch.ones(1)]).wait()
        assert type(other) is dist.ProcessGroupGloo and total.item() == 2
    assert dist.new_group(backend="cuda:gloo")._device_types == [CUDA]


@job(1, init=False)
def test_the_settings_spellings(me):
    os.environ[SETTING] = "maybe"
    with raises(ValueError, f"{SETTING}=maybe: expected 1 or 0"):
        me.init("gloo")
    for on, texts in (False, ["", "0", " Off", "'no'"]), (True, ["TRUE ", '" y "']):
        for text in texts:
            os.environ[SETTING] = text
            me.init("gloo")
            backend = dist.group.WORLD._get_backend(CPU)
            assert (type(backend) is not dist.ProcessGroupGloo) == on, text
            dist.destroy_process_group()


@job(1, init=False)
def test_the_library_knows_the_setting(me):
    os.environ.update({SETTING: "1", "ZCOLL_REPLACE_GLOOO": "1"})
    stderr, log = os.dup(2), me.folder / "log"
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT), 2)
    try:
        me.init("gloo")
    finally:
        os.dup2(stderr, 2)
    (notice,) = (line for line in log.read_text().splitlines() if "ZCOLL_" in line)
    assert re.search(f"{SETTING}O.*{SETTING}", notice), notice


@job(3, init=False)
def test_a_group_stays_on_gloo_unless_all_its_ranks_have_the_setting(me):
    os.environ[SETTING] = "0" if me.rank == 1 else "1"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        me.init("gloo")
    told = [one for one in caught if "stays on Gloo: rank 1 must" in str(one.message)]
    assert len(told) == (me.rank != 1) and not is_stand_in(me)
    agreed = dist.new_group([0, 2])
    if me.rank != 1:
        dist.all_reduce(torch.ones(1), group=agreed)
        assert moved(agreed) == {"shm"}


@job(2, init=False)
def test_a_stand_in_that_cannot_start_leaves_no_group(me):
    os.environ.update({SETTING: "1", "ZCOLL_PATHS": "pigeon"})
    with raises(ValueError, "pigeon"):
        me.init("gloo")
    assert not dist.is_initialized() and not c10d._world.pg_map
    del os.environ["ZCOLL_PATHS"]
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    me.init("gloo")
    assert is_stand_in(me)
    with raises(RuntimeError, "mismatch"):
        dist.all_reduce(torch.ones(1 + me.rank))


@job(2, init=False)
def test_a_stand_in_beside_a_gloo_that_connects_lazily(me):
    os.environ.update({SETTING: "1", "TORCH_GLOO_LAZY_INIT": "1"})
    if me.rank:
        me.hear("starting")
    me.tell("starting")
    me.init("gloo")
    assert is_stand_in(me)
