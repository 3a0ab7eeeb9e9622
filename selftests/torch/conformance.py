# SPDX-License-Identifier: MIT
"""Every operation, dtype and layout, against results that each rank works out alone."""

import functools
import itertools
import warnings

import torch
import torch.distributed as dist
from jobs import job, moved, raises, same
from torch.distributed import ReduceOp

SHAPE = (2, 3, 2, 2)
INTEGERS = [torch.int8, torch.int16, torch.int32, torch.int64]
INTEGERS += [torch.uint8, torch.uint16, torch.uint32, torch.uint64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
FLOATS += [torch.float8_e4m3fn, torch.float8_e5m2]
FLOATS += [torch.float8_e4m3fnuz, torch.float8_e5m2fnuz]
COMPLEX = [torch.complex32, torch.complex64, torch.complex128]

warnings.filterwarnings("ignore", "ComplexHalf|.*will be deprecated|.*is deprecated")


def values(seed, dtype=torch.float32, shape=SHAPE):
    """Whole numbers up to 3, so that every type holds a sum in its accumulator."""
    generator = torch.Generator().manual_seed(seed)
    real, imaginary = torch.randint(4, (2, *shape), generator=generator)
    return (real + 1j * imaginary if dtype.is_complex else real).to(dtype)


def fold(combine, tensors):
    dtype = tensors[0].dtype
    wide = torch.complex128 if dtype.is_complex else torch.int64
    wide = torch.float64 if dtype.is_floating_point else wide
    return functools.reduce(combine, (tensor.to(wide) for tensor in tensors))


def total(tensors):
    return fold(torch.add, tensors).to(tensors[0].dtype)


def strided(tensor):
    return torch.stack([tensor, tensor], -1)[..., 1]


def transposed(tensor):
    return tensor.transpose(0, -1).contiguous().transpose(0, -1)


def channels_last(tensor):
    return tensor.clone(memory_format=torch.channels_last)


def negated(tensor):
    return torch._neg_view(-tensor)


def conjugated(tensor):
    return tensor.conj().resolve_conj().conj()


def inferred(tensor):
    with torch.inference_mode():
        return strided(tensor)


def learnt(tensor):
    return transposed(tensor).detach().requires_grad_()


def exercise(me, dtype, lay=torch.clone, shape=SHAPE, async_op=False):
    """All collectives, on tensors that @lay has made."""
    ranks, root = range(me.size), me.size - 1
    theirs = [values(rank, dtype, shape) for rank in ranks]
    grid = [[values(9 + 7 * a + b, dtype, shape) for b in ranks] for a in ranks]
    mine, row, column = theirs[me.rank], grid[me.rank], [r[me.rank] for r in grid]
    join = torch.cat if shape else torch.stack

    def check(operation, output, wanted, *arguments, **options):
        work = operation(output, *arguments, async_op=async_op, **options)
        assert work.wait() if async_op else work is None
        if isinstance(wanted, list):
            for got, block in zip(output, wanted, strict=True):
                same(got, block)
        else:
            same(output, wanted)

    def blank(model=mine):
        return lay(values(99, dtype, model.shape))

    def blanks():
        return [blank() for _ in ranks]

    def gather(outputs, async_op):
        return dist.gather(lay(mine), outputs or None, root, async_op=async_op)

    at_root = me.rank == root
    check(dist.all_reduce, lay(mine), total(theirs))
    check(dist.broadcast, lay(mine), theirs[root], root)
    check(dist.reduce, lay(mine), total(theirs) if at_root else mine, root)
    check(dist.all_gather, blanks(), theirs, lay(mine))
    check(dist.all_gather_single, blank(join(theirs)), join(theirs), lay(mine))
    check(gather, blanks() if at_root else [], theirs if at_root else [])
    given = [lay(block) for block in row]
    check(dist.scatter, blank(), column[root], given if at_root else None, root)
    check(dist.reduce_scatter, blank(), total(column), given)
    check(dist.reduce_scatter_single, blank(), total(column), lay(join(row)))
    check(dist.all_to_all, blanks(), column, given)
    check(dist.all_to_all_single, blank(join(row)), join(column), lay(join(row)))
    for got, block in zip(given, row, strict=True):
        same(got, block)
    letter, left = blank(), (me.rank - 1) % me.size
    if me.size > 1:
        sending = dist.isend(lay(mine), (me.rank + 1) % me.size)
        assert dist.recv(letter, left) == left and sending.wait()
        same(letter, theirs[left])


@job(3)
def test_every_collective_on_every_dtype(me):
    for number, dtype in enumerate([torch.bool, *INTEGERS, *FLOATS, *COMPLEX]):
        exercise(me, dtype, async_op=bool(number % 2))
        exercise(me, dtype, transposed, async_op=not number % 2)
    for dtype in torch.float4_e2m1fn_x2, torch.bits16, torch.float8_e8m0fnu:
        bits = values(me.rank, torch.uint8)
        dist.broadcast(bits.view(dtype), 1)
        same(bits, values(1, torch.uint8))
    assert moved() == {"shm"}


@job(3)
def test_ranks_whose_layouts_differ(me):
    layouts = [torch.clone, strided, transposed, channels_last, negated, inferred]
    layouts += [learnt]
    for turn, async_op in itertools.product(range(len(layouts)), (False, True)):
        lay = layouts[(turn + me.rank) % len(layouts)]
        exercise(me, torch.float32, lay, async_op=async_op)
    for shape in (), (0,), (2, 0):
        exercise(me, torch.float32, shape=shape)
        exercise(me, torch.float32, shape=shape, async_op=True)
    with torch.inference_mode():
        exercise(me, torch.float32, strided, async_op=True)
    # torch.distributed's own functions refuse a conjugated view.
    tensor = conjugated(values(me.rank, torch.complex64))
    dist.group.WORLD.allreduce([tensor]).wait()
    same(tensor, total([values(rank, torch.complex64) for rank in range(3)]))
    output = torch.empty(12)
    # Other backends still get such an input resolved.
    gloo = dist.new_group(backend="gloo")
    dist.all_gather_single(output, negated(torch.ones(4)), gloo)
    same(output, torch.ones(12))
    dist.all_gather_single(output, torch.tensor(float(me.rank)).expand(4))
    same(output, torch.arange(3.0).repeat_interleave(4))
    original = torch.ones(4)
    dist.all_reduce(copy := original._lazy_clone())
    assert (original.tolist(), copy.tolist()) == ([1] * 4, [3] * 4)
    assert moved() == {"shm"}


@job(1)
def test_a_group_of_one(me):
    exercise(me, torch.float32, strided)
    exercise(me, torch.int64, async_op=True)
    assert not moved()


@job(3)
def test_every_reduction(me):
    def check(op, dtype, expect):
        theirs = [values(rank, dtype) for rank in range(me.size)]
        tensor = theirs[me.rank].clone()
        dist.all_reduce(tensor, op)
        same(tensor, expect(theirs).to(dtype))

    ordered = {ReduceOp.PRODUCT: torch.mul}
    ordered |= {ReduceOp.MIN: torch.minimum, ReduceOp.MAX: torch.maximum}
    bitwise = {ReduceOp.BAND: torch.bitwise_and, ReduceOp.BOR: torch.bitwise_or}
    bitwise |= {ReduceOp.BXOR: torch.bitwise_xor}
    for dtype in torch.bool, *INTEGERS, *FLOATS:
        for op, combine in (ordered | ({} if dtype in FLOATS else bitwise)).items():
            check(op, dtype, functools.partial(fold, combine))
    for dtype in *INTEGERS, *FLOATS, torch.complex64:
        check(ReduceOp.AVG, dtype, lambda theirs: fold(torch.add, theirs) / 3)
        factor = me.rank + 1.0
        check(
            dist._make_nccl_premul_sum(torch.tensor([factor]) if me.rank else factor),
            dtype,
            lambda theirs: fold(torch.add, [*theirs, *theirs[1:], *theirs[2:]]),
        )
    assert moved() == {"shm"}


@job(3)
def test_uneven_blocks(me):
    ranks = range(me.size)
    grid = [[values(3 * a + b, shape=(a * b, 5)) for b in ranks] for a in ranks]
    row, column = grid[me.rank], [r[me.rank] for r in grid]
    splits = [len(block) for block in row]
    output = torch.empty_like(torch.cat(column))
    dist.all_to_all_single(output, torch.cat(row), splits, splits)
    same(output, torch.cat(column))
    outputs = [torch.empty_like(block) for block in column]
    dist.all_to_all(outputs, row)
    same(torch.cat(outputs), torch.cat(column))
    outputs = [torch.empty_like(block) for block in grid[2]]
    dist.all_gather(outputs, grid[2][me.rank])
    same(torch.cat(outputs), torch.cat(grid[2]))
    dist.reduce_scatter(outputs[me.rank], grid[2])
    same(outputs[me.rank], 3 * grid[2][me.rank])
    output, splits = torch.empty(3), [1, 1, 1] if me.rank else None
    dist.all_to_all_single(output, torch.full((3,), float(me.rank)), splits, splits)
    same(output, torch.arange(3.0))


@job(3)
def test_inputs_that_overlap_outputs(me):
    theirs = [values(rank, shape=(3, 900)) for rank in range(me.size)]
    for blocks in (0, 0, 0), (0, 1, 2), (2, 2, 1):
        tensor, block = theirs[me.rank].clone(), blocks[me.rank]
        dist.all_gather_single(tensor.view(-1), tensor[block])
        same(tensor, torch.stack([t[n] for t, n in zip(theirs, blocks, strict=True)]))
        tensor, wanted = theirs[me.rank].clone(), theirs[me.rank].clone()
        wanted[block] = total(theirs)[me.rank]
        dist.reduce_scatter_single(tensor[block], tensor.view(-1))
        same(tensor, wanted)
    tensor = theirs[me.rank].clone()
    dist.all_to_all_single(tensor, tensor)
    same(tensor, torch.stack([one[me.rank] for one in theirs]))


@job(2)
def test_coalesced_forms_with_mixed_dtypes(me):
    kinds = [(torch.float32, 6), (torch.int64, 2), (torch.float32, 4000)]
    theirs = [[values(r, dtype, (n,)) for dtype, n in kinds] for r in range(2)]
    pairs = list(zip(*theirs, strict=True))
    for device, async_ops in itertools.product(
        (None, torch.device("cpu")), (False, True)
    ):
        sums = [strided(tensor) for tensor in theirs[me.rank]]
        wholes = [torch.zeros_like(torch.cat(pair)) for pair in pairs]
        halves = [torch.zeros_like(pair[0].chunk(2)[0]) for pair in pairs]
        for operation, *lists in (
            (dist.all_reduce, sums),
            (dist.all_gather_single, wholes, theirs[me.rank]),
            (dist.reduce_scatter_single, halves, theirs[me.rank]),
        ):
            with dist._coalescing_manager(None, device, async_ops) as manager:
                for arguments in zip(*lists, strict=True):
                    operation(*arguments)
            manager.wait()
        for i, pair in enumerate(pairs):
            same(sums[i], total(pair))
            same(wholes[i], torch.cat(pair))
            same(halves[i], total(pair).chunk(2)[me.rank])
    outputs = [[torch.zeros_like(tensor) for tensor in theirs[0]] for _ in range(2)]
    dist.group.WORLD.allgather_coalesced(outputs, theirs[me.rank]).wait()
    for got, wanted in zip(sum(outputs, []), sum(theirs, []), strict=True):
        same(got, wanted)
    if hasattr(dist, "gather_single"):
        whole = torch.zeros(12) if me.rank else None
        dist.gather_single(theirs[me.rank][0], whole, dst=1)
        if me.rank:
            same(whole, torch.cat(pairs[0]))


@job(3)
def test_messages_and_objects(me):
    right, left = (me.rank + 1) % 3, (me.rank - 1) % 3
    letter = torch.empty(300_000)
    receive_first = [
        dist.P2POp(dist.irecv, letter, left),
        dist.P2POp(dist.isend, torch.full_like(letter, me.rank), right),
    ]
    for work in dist.batch_isend_irecv(receive_first):
        work.wait()
    assert letter.eq(left).all()
    if me.rank:
        for tag in 5, 4:
            dist.send(torch.tensor([me.rank, tag]), 0, tag=tag)
    else:
        for tag in 4, 5:
            letters = [strided(torch.full((3,), 9)) for _ in range(2)]
            senders = [dist.recv(one, tag=tag) for one in letters]
            assert sorted(senders) == [1, 2]
            assert [one.tolist() for one in letters] == [[s, tag, 9] for s in senders]
    objects, scattered = [None] * 3, [None]
    dist.all_gather_object(objects, "x" * me.rank)
    assert objects == ["", "x", "xx"]
    dist.scatter_object_list(scattered, objects, 1)
    assert scattered == ["x" * me.rank]
    dist.gather_object({me.rank}, objects if me.rank == 2 else None, 2)
    dist.broadcast_object_list(objects, 2)
    assert objects == [{0}, {1}, {2}]


@job(4)
def test_subgroups_meshes_and_functional_collectives(me):
    from torch.distributed import _functional_collectives as functional

    mine = torch.tensor([float(me.rank)] * 2)
    odd = dist.new_group([1, 3])
    if me.rank % 2:
        dist.broadcast(tensor := mine.clone(), 3, odd)
        assert tensor.tolist() == [3, 3] and moved(odd) == (
            {"shm"} if me.rank == 1 else set()
        )
        dist.destroy_process_group(odd)
    mesh = dist.init_device_mesh("cpu", (2, 2), mesh_dim_names=("rows", "columns"))
    first = me.rank // 2 * 2
    across, down = mesh["columns"], mesh["rows"]
    assert functional.all_reduce(mine, "avg", across).tolist() == [first + 0.5] * 2
    gathered = functional.all_gather_tensor(mine, 0, across)
    assert gathered.tolist() == [first, first, first + 1, first + 1]
    scattered = functional.reduce_scatter_tensor(mine, "max", 0, down)
    assert scattered.tolist() == [me.rank % 2 + 2]
    swapped = functional.all_to_all_single(mine, None, None, across)
    assert swapped.tolist() == [first, first + 1]
    both = functional.all_reduce_coalesced([mine, 2 * mine], "sum", dist.group.WORLD)
    assert [tensor.tolist() for tensor in both] == [[6, 6], [12, 12]]
    assert moved(across.get_group()) == moved(down.get_group()) == {"shm"}


@job(2)
def test_empty_gives_tensors_that_peers_read_in_place(me):
    import zcoll

    tensor = zcoll.empty(512, 1024, dtype=torch.bfloat16).fill_(me.rank + 1)
    dist.all_reduce(tensor)
    assert tensor.eq(3).all() and tensor.shape == (512, 1024)
    assert zcoll.stats()["map"] >= tensor.nbytes // 2
    dist.all_reduce(ordinary := torch.ones(1 << 20), async_op=True).wait()
    assert ordinary.eq(2).all() and moved() - {"map"}
    assert tensor.resize_(1 << 20)[: 1 << 19].eq(3).all()
    assert zcoll.empty((0, 2)).shape == (0, 2) and zcoll.empty(()).dim() == 0
    assert zcoll.empty(2, requires_grad=True).requires_grad
    with raises(torch.OutOfMemoryError, "zcoll"):
        zcoll.empty(1 << 50)


@job(2)
def test_bad_input_is_refused_and_does_no_harm(me):
    backend = dist.group.WORLD._get_backend(torch.device("cpu"))
    four, freed = torch.ones(4), torch.ones(4)
    freed.untyped_storage().resize_(0)
    halve = dist._make_nccl_premul_sum(0.5)
    for pattern, call in {
        "only CPU tensors.*meta": lambda: backend.allreduce([four.to("meta")]),
        "only dense.*Sparse": lambda: backend.broadcast([four.to_sparse()]),
        "only be summed": lambda: dist.all_reduce(four.to_sparse(), ReduceOp.MAX),
        "expanded": lambda: dist.all_gather_single(torch.ones(1).expand(8), four),
        "freed": lambda: dist.all_reduce(freed),
        "xor is not defined.*Float": lambda: dist.all_reduce(four, ReduceOp.BXOR),
        "avg is not defined.*Bool": lambda: dist.all_reduce(four > 0, ReduceOp.AVG),
        "whole factor": lambda: dist.all_reduce(four.long(), halve),
        "2 blocks of 4": lambda: dist.all_gather_single(torch.ones(7), four),
        "differ in type": lambda: dist.all_gather_single(torch.ones(8), four.int()),
        "3 tensors": lambda: dist.all_gather([four.clone() for _ in range(3)], four),
        "entry in the list": lambda: dist.all_gather(list(torch.ones(2, 3)), four),
        "splits": lambda: dist.all_to_all_single(four, four, [5, -1], [2, 2]),
        "3 rows": lambda: dist.all_to_all_single(four[:3], four[:3]),
        "rank 2": lambda: dist.broadcast(four, group_src=2),
        "tag": lambda: dist.irecv(four, 1 - me.rank, tag=-1),
        "one tensor": lambda: backend.send([four, four], 1 - me.rank, 0),
        "differ in size": lambda: backend.allreduce([four, torch.ones(3)]),
        "is empty": lambda: backend.allreduce([]),
    }.items():
        with raises(ValueError, f"zcoll: .*{pattern}"):
            call()
    dist.all_reduce(four)
    assert four.tolist() == [2] * 4
