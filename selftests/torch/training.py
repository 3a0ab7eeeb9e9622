# SPDX-License-Identifier: MIT
"""Models learn as they do on Gloo, with only the backend's name changed."""

import functools

import torch
import torch._dynamo  # the optimizers would import it in every rank
import torch.distributed as dist
from jobs import fork, job, moved, status_of
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import parallel
from torch.utils.data import DataLoader, TensorDataset

STEPS = 4


def losses(group, spread, seed, workers):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(16, 2048), nn.Tanh(), nn.Linear(2048, 16))
    model = spread(model, group)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    torch.manual_seed(seed)
    inputs = torch.randn(8, 16).repeat(STEPS, 1)
    seen = []
    for (batch,) in DataLoader(TensorDataset(inputs), 8, num_workers=workers):
        optimizer.zero_grad()
        loss = (model(batch).float() - batch).square().mean()
        loss.backward()
        optimizer.step()
        seen.append(loss.item())
    return torch.tensor(seen)


def compare(spread, seed, workers=0, tolerance=1e-5):
    ours = losses(dist.group.WORLD, spread, seed, workers)
    theirs = losses(dist.new_group(backend="gloo"), spread, seed, workers)
    torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=0)
    assert ours[-1] < ours[0] and moved()


def mesh_of(group):
    return dist.DeviceMesh.from_group(group, "cpu")


@job(2)
def test_ddp_with_data_loader_workers(me):
    def spread(model, group):
        return nn.parallel.DistributedDataParallel(
            model, process_group=group, bucket_cap_mb=0.1
        )

    compare(spread, me.rank, workers=2)
    assert "map" in moved(), "DDP's buckets are read in place"


@job(2)
def test_forked_children_leave_ddps_buckets_alone(me):
    import zcoll

    def step(views):
        model = nn.Linear(256, 256)
        ddp = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=views)
        for _ in range(2):
            ddp(torch.ones(256)).sum().backward()
        return ddp, model.weight.grad

    def child(gradient):
        assert gradient.eq(2).all()
        gradient.zero_()

    for views in True, False, True:
        before = zcoll.stats()["map"]
        _ddp, gradient = step(views)
        assert (zcoll.stats()["map"] == before) == views
        assert not status_of(fork(functools.partial(child, gradient)))
        assert gradient.eq(2).all()

    scratch = zcoll._C.scratch(torch.empty(1 << 16)).fill_(1)

    def overwrite():
        assert not scratch.any()
        scratch.fill_(2).set_()

    assert not status_of(fork(overwrite)) and scratch.eq(1).all()
    address = scratch.data_ptr()
    scratch.set_()
    assert zcoll._C.scratch(torch.empty(1 << 16)).data_ptr() == address


@job(2)
def test_ddp_with_a_hook_whose_callbacks_wait(me):
    def spread(model, group):
        model = nn.parallel.DistributedDataParallel(model, process_group=group)
        state = powerSGD_hook.PowerSGDState(group, 2, start_powerSGD_iter=2)
        model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
        return model

    compare(spread, me.rank)


@job(2)
def test_fsdp2(me):
    for dtype, tolerance in (None, 1e-5), (torch.bfloat16, 2e-2):

        def spread(model, group, dtype=dtype):
            options = {"mesh": mesh_of(group), "mp_policy": MixedPrecisionPolicy(dtype)}
            fully_shard(model[0], **options)
            return fully_shard(model, **options)

        compare(spread, me.rank, workers=1, tolerance=tolerance)
    assert "map" in moved(), "FSDP2's buffers are read in place"


@job(2)
def test_tensor_parallel(me):
    def spread(model, group):
        plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
        return parallel.parallelize_module(model, mesh_of(group), plan)

    compare(spread, 0, workers=1)
