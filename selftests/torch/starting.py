# SPDX-License-Identifier: MIT
"""Ways to start a job, and what else may be in its processes."""

import ctypes
import os
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from jobs import Rank, harness, job, moved, raises
from torch.utils.data import DataLoader, IterableDataset

PROGRAM = Path(__file__).with_name("program.py")


def add_up(me, group=None):
    dist.all_reduce(total := torch.tensor(me.rank + 1), group=group)
    assert total.item() == me.size * (me.size + 1) // 2


def test_importing_torch_registers_the_backend_without_loading_it():
    assert dist.Backend.backend_capability["zcoll"] == ["cpu"]
    assert dist.Backend.default_device_backend_map["cpu"] == "gloo"
    assert "zcoll" not in sys.modules


def test_torchrun_twice_over_and_an_exit_with_work_pending():
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    torchrun += ["--local-addr", "127.0.0.1", "--nproc-per-node", 2]
    out, err = harness.run(*torchrun, PROGRAM, env={"ZCOLL_STATS": "1"})
    wanted = ["at exit 2"] * 2 + ["given up"] * 2 + ["sum 3"] * 4
    assert sorted(out.splitlines()) == wanted, out + err
    assert err.count("calls=1 shm=8 ") == 2, err


def spawned(rank, folder):
    me = Rank(rank, 2, folder)
    me.init(init_method=f"file://{folder}/store")
    add_up(me)
    assert moved() == {"shm"}


def test_spawned_ranks_meet_at_a_file():
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(spawned, (folder,), 2)


@job(3, init=False)
def test_a_store_with_the_keys_of_earlier_jobs(me):
    if me.rank == 2:
        me.hear("failed 0")
        me.hear("failed 1")
    else:
        with raises(dist.DistBackendError, "timed out"):
            me.init(timeout=timedelta(milliseconds=100))
        me.tell(f"failed {me.rank}")
        me.hear(f"failed {1 - me.rank}")
        # torch has counted the group that failed; a new process would not have.
        dist.distributed_c10d._world.group_count = 0
    for _ in range(4):
        me.init()
        add_up(me)
        dist.destroy_process_group()


@job(2, init=False)
def test_beside_other_backends(me):
    me.init("cpu:zcoll,cuda:gloo")
    add_up(me)
    assert moved() == {"shm"}
    group = dist.new_group(backend="cpu:zcoll")
    model = torch.nn.parallel.DistributedDataParallel(
        torch.nn.Linear(1, 1), process_group=group
    )
    model(torch.tensor([2.0 * me.rank])).backward()
    assert model.module.weight.grad.item() == 1 and moved(group) == {"shm"}
    # Importing torch._dynamo may have registered this one.
    dist.Backend._plugins.pop("FAKE", None)
    for name in "gloo", "cpu:gloo":
        group = dist.new_group(backend=name)
        add_up(me, group)
        assert group.name() == "gloo", group.name()
        with raises(ValueError, "backend is gloo"):
            moved(group)


@job(2, init=False)
def test_under_torchs_debugging_wrapper(me):
    dist.set_debug_level(dist.DebugLevel.DETAIL)
    me.init("cpu:zcoll")
    dist.distributed_c10d._set_pg_timeout(timedelta(seconds=99))
    add_up(me)
    assert moved() == {"shm"} and dist.group.WORLD.name() == "zcoll"


@job(2, init=False)
def test_beside_the_systems_library(me):
    system = ctypes.CDLL(harness.BUILD / "lib/libzcoll.so", os.RTLD_GLOBAL)
    root = me.folder / "root"
    os.environ.update(ZCOLL_RANK=str(me.rank), ZCOLL_SIZE="2", ZCOLL_ROOT=str(root))
    comm = ctypes.c_void_p()
    assert system.zcoll_init(ctypes.byref(comm), None) == 0
    me.init()
    import zcoll

    tensor = zcoll.empty(1 << 18).fill_(1)
    assert system.zcoll_free(ctypes.c_void_p(tensor.data_ptr())) < 0
    work = dist.all_reduce(tensor, async_op=True)
    assert system.zcoll_barrier(comm, None) == 0
    assert system.zcoll_destroy(comm) == 0
    assert work.wait() and tensor.eq(2).all() and "map" in moved()
    with zcoll.init(zcoll.create_id(), 0, 1) as ours:
        ours.allreduce(view := zcoll.alloc(64))
    address = ctypes.addressof(ctypes.c_char.from_buffer(view))
    assert system.zcoll_free(ctypes.c_void_p(address)) < 0


@job(2)
def test_the_python_api_shares_tensors_and_library_memory(me):
    import zcoll

    dist.broadcast_object_list(root := [zcoll.create_id()])
    comm = zcoll.init(root[0], me.rank, 2)
    comm.allreduce(ours := zcoll.empty(1 << 18).fill_(1))
    assert ours.eq(2).all() and comm.stats()["map"] == 1 << 20
    theirs = torch.frombuffer(zcoll.alloc(1 << 20), dtype=torch.float).fill_(1)
    dist.all_reduce(theirs)
    assert theirs.eq(2).all() and zcoll.stats()["map"] == 1 << 20
    for dtype in torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2, torch.cfloat:
        comm.allreduce(total := torch.tensor([0.5, 3]).to(dtype)[1:])
        assert total.item() == 6, total
    z = torch.ones(1, dtype=torch.cfloat)
    for tensor, words in [
        (z.conj(), "conjugate"),
        (z.conj().imag, "negated"),
        (torch.ones(1, requires_grad=True), "require gradient"),
        (torch.ones(1).expand(2), "not contiguous"),
        (torch.ones(1).to_sparse(), "layout"),
        (torch.ones(1, device="meta"), "meta"),
    ]:
        with raises(ValueError, words):
            comm.allreduce(tensor)
    with raises(TypeError, "not reduced"):
        comm.allreduce(torch.ones(1).to(torch.float8_e4m3fnuz))
    comm.barrier()


class Identities(IterableDataset):
    def __iter__(self):
        import zcoll

        worker = zcoll.worker_rank(), zcoll.worker_size()
        yield *worker, zcoll.global_rank(), zcoll.global_size(), *zcoll.shard(8)


@job(2)
def test_data_loader_workers_know_their_share(me):
    import zcoll

    def readers():
        return [list(one) for one in DataLoader(Identities(), None, num_workers=2)]

    assert (zcoll.job_rank(), zcoll.job_size()) == (me.rank, 2)
    assert (zcoll.global_rank(), zcoll.global_size()) == (me.rank, 2)
    places = [(worker, 2 * me.rank + worker) for worker in range(2)]
    assert readers() == [[w, 2, n, 4, 2 * n, 2 * n + 1] for w, n in places]
    zcoll.set_job(0, 1)
    assert readers() == [[0, 2, 0, 2, 0, 1, 2, 3], [1, 2, 1, 2, 4, 5, 6, 7]]
    assert os.environ["ZCOLL_JOB_ORIGIN"].startswith("0/1 "), "for a copied environ"
    with raises(ValueError, "rank"):
        zcoll.set_worker(2, 2)
    with raises(ValueError, "-1 items"):
        zcoll.shard(-1)
