# SPDX-License-Identifier: MIT
"""PyTorch's own distributed tests, from the installed package: all, or those named.

Each one that passes on Gloo must pass on a stand-in, where Gloo must then be idle.
Gloo's results are kept in the build folder. Ranks are forked, where PyTorch would
spawn them, so torch is imported once.
"""

import functools
import json
import multiprocessing
import os
import sys
import tempfile
import unittest
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace

sys.path.append(str(Path(__file__).resolve().parents[1] / "harness"))

import cluster  # noqa: E402

RANKS, MORE_RANKS = 4, 8  # more for the tests that would skip

cluster.enter()
os.environ.update(
    BACKEND="gloo",
    WORLD_SIZE=str(RANKS),
    INIT_METHOD="file://",
    OMP_NUM_THREADS="1",
    GLOO_SOCKET_IFNAME="lo",
    TP_SOCKET_IFNAME="lo",
)
# Debian has no expecttest. These tests need only its base class, and call none of it.
sys.modules["expecttest"] = SimpleNamespace(TestCase=unittest.TestCase, ACCEPT=False)

import tally  # noqa: E402
import torch  # noqa: E402
import torch._dynamo  # noqa: E402
from torch.testing._internal.distributed import (  # noqa: E402
    ddp_under_dist_autograd_test,
    distributed_test,
)
from torch.testing._internal.distributed.rpc import (  # noqa: E402
    tensorpipe_rpc_agent_test_fixture as tensorpipe,
)

FORK = multiprocessing.get_context("fork")
AT_ONCE = 4  # they mostly sleep
FEWEST = 120  # that pass on Gloo; fewer means that this script is at fault
# Its one call must fail. Gloo counts such a call, and zcoll does not.
UNCOUNTED = "monitored_barrier_gloo_rank_0_timeout"
ON_GLOO = cluster.harness.BUILD / f"torch/on-gloo-{torch.__version__}.json"


class Forked:
    """Each rank leaves its tally in the folder @scratch."""

    scratch = Path()

    def setUp(self):
        super().setUp()
        distributed_test.INIT_METHOD = os.environ["INIT_METHOD"]
        self._start_processes(FORK.Process)

    @classmethod
    def _run(cls, rank, *arguments, **named):
        total = tally.start()
        try:
            super()._run(rank, *arguments, **named)
        finally:
            (Forked.scratch / f"{rank}.json").write_text(json.dumps(total()))


class Collectives(
    Forked,
    distributed_test.TestDistBackend,
    distributed_test.DistributedTest._DistTestBase,
):
    pass


class OverRpc(
    Forked,
    tensorpipe.TensorPipeRpcAgentTestFixture,
    distributed_test.MultiProcessTestCase,
):
    pass


class DdpComparison(ddp_under_dist_autograd_test.DdpComparisonTest, OverRpc):
    pass


class DdpUnderAutograd(ddp_under_dist_autograd_test.DdpUnderDistAutogradTest, OverRpc):
    pass


CASES = {
    name.removeprefix("test_"): (suite, name)
    for suite in (Collectives, DdpComparison, DdpUnderAutograd)
    for name in unittest.defaultTestLoader.getTestCaseNames(suite)
}


def run_case(case, ranks, setting):
    """Runs in a worker. Returns "passed", a skip or what failed, and the tally."""
    os.environ.update(ZCOLL_REPLACE_GLOO=setting, WORLD_SIZE=str(ranks))
    suite, name = CASES[case]
    result, counts = unittest.TestResult(), Counter()
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/log", "w+") as log:
        Forked.scratch = Path(folder)
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
        unittest.TestSuite([suite(name)]).run(result)
        for rank in multiprocessing.active_children():
            rank.kill()
            rank.join()
        for file in Forked.scratch.glob("*.json"):
            counts.update(json.loads(file.read_text() or "{}"))
        log.seek(0)
        if faults := result.errors + result.failures:
            return log.read()[-2000:] + faults[0][1], counts
    return f"skipped: {result.skipped[0][1]}" if result.skipped else "passed", counts


def try_on_gloo(case):
    """Returns the verdict, the number of ranks that it took, and Gloo's calls."""
    ranks = RANKS
    verdict, counts = run_case(case, ranks, "0")
    if verdict == "skipped: Skipped due to small world size.":
        ranks = MORE_RANKS
    if ranks != RANKS or not verdict.startswith(("passed", "skipped")):
        verdict, counts = run_case(case, ranks, "0")
    return verdict, ranks, counts["gloo calls"]


def passing_on_gloo(pool):
    """Returns the ranks and Gloo's calls of each such case."""
    if ON_GLOO.exists():
        outcomes = json.loads(ON_GLOO.read_text())
    else:
        outcomes = dict(zip(CASES, pool.map(try_on_gloo, CASES), strict=True))
    passed = {}
    for case, (verdict, *facts) in outcomes.items():
        if verdict == "passed":
            passed[case] = facts
        elif not verdict.startswith("skipped"):
            print(f"# fails on Gloo: {case}: {verdict[-300:]!r}")
    assert len(passed) >= FEWEST, f"only {len(passed)} pass on Gloo"
    ON_GLOO.write_text(json.dumps(outcomes, indent=0))
    return passed


def check(future, has_calls, total):
    verdict, counts = future.result()
    assert verdict == "passed", verdict
    assert not counts["gloo calls"], counts
    assert counts["zcoll calls"] or not has_calls, counts
    total.update(counts)


def tests():
    pool = ProcessPoolExecutor(AT_ONCE, FORK)
    found, total = {}, Counter()
    for case, (ranks, calls) in passing_on_gloo(pool).items():
        if case in sys.argv[1:] or not sys.argv[1:]:
            future = pool.submit(run_case, case, ranks, "1")
            has_calls = calls and case != UNCOUNTED
            found[f"test_{case}"] = functools.partial(check, future, has_calls, total)

    def moved():
        print(f"# {dict(total)}")
        assert total["zcoll bytes"]

    return found | {"test_zcoll_moved_the_bytes": moved}


cluster.harness.WATCHDOG = 400
cluster.harness.main(tests())
