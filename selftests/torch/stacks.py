# SPDX-License-Identifier: MIT
"""Short runs of stacks that ask for Gloo themselves, with and without the setting.

No program here names zcoll. All run in namespaces that have no route out, since Ray
would look for one.
"""

import json
import os
import sys
import sysconfig
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "harness"))

import cluster  # noqa: E402

cluster.enter()
os.environ.update(
    HF_HOME=tempfile.mkdtemp(),
    HF_HUB_OFFLINE="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    RAY_USAGE_STATS_ENABLED="0",
    # Despite its name, this keeps Ray on loopback on Linux too.
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    PYTHONDONTWRITEBYTECODE="1",
    PYTHONPATH=f"{os.environ['PYTHONPATH']}:{Path(__file__).resolve().parent}",
)

import jobs  # noqa: E402  (before torch is imported)

# isort: split
import stack_programs as programs  # noqa: E402
import tally  # noqa: E402
import torch  # noqa: E402

RANKS = 2
PORTS = iter(range(29500, 30000))


def as_under_torchrun(program):
    """Returns each rank's results and tally."""
    port = next(PORTS)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("a+") as log:

        @jobs.job(RANKS, init=False)
        def run(me):
            os.environ.update(
                dict.fromkeys(("RANK", "LOCAL_RANK"), str(me.rank)),
                **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(RANKS)),
                GROUP_RANK="0",
                MASTER_ADDR="127.0.0.1",
                MASTER_PORT=str(port),
                TORCHELASTIC_RUN_ID="test",
            )
            for fd in 1, 2:
                os.dup2(log.fileno(), fd)
            os.chdir(folder)
            total = tally.start(keep=True)
            results = program(me.rank)
            Path(f"{me.rank}.json").write_text(json.dumps([results, total()]))

        try:
            run()
        except AssertionError as error:
            log.seek(0)
            raise AssertionError(log.read()) from error
        return [json.loads(Path(folder, f"{n}.json").read_text()) for n in range(RANKS)]


def compare(run, fewest_bytes):
    os.environ["ZCOLL_REPLACE_GLOO"] = "0"
    on_gloo = run()
    os.environ["ZCOLL_REPLACE_GLOO"] = "1"
    for (wanted, theirs), (got, ours) in zip(on_gloo, run(), strict=True):
        print(f"# {got}: {ours}, in place of {theirs}")
        assert set(theirs) == {"gloo calls"} and "gloo calls" not in ours
        assert ours["zcoll bytes"] >= fewest_bytes
        assert len(got) >= programs.STEPS
        torch.testing.assert_close(got, wanted, rtol=1e-6, atol=0)


def compare_training(program):
    gradients = 4 * sum(one.numel() for one in programs.language_model().parameters())
    compare(lambda: as_under_torchrun(program), programs.STEPS * gradients // RANKS)


def test_hugging_face_trainer():
    compare_training(programs.with_trainer)


def test_accelerate():
    compare_training(programs.with_accelerate)


def test_lightning():
    compare_training(programs.with_lightning)


def test_fsdp2_resumes_from_an_asynchronous_checkpoint():
    compare_training(programs.with_checkpoints)


def test_rays_collectives():
    """Ray is in an environment of its own. Its workers inherit the setting."""
    prefix = Path(sys.prefix).parents[1] / "ray/env"
    packages = sysconfig.get_path("platlib", vars={"platbase": prefix})
    env = {"PYTHONPATH": f"{os.environ['PYTHONPATH']}:{packages}"}
    program = Path(__file__).with_name("ray_program.py")

    def run():
        out, _ = cluster.harness.run(sys.executable, program, env=env)
        return json.loads(out.splitlines()[-1])

    compare(run, 64 << 10)


cluster.harness.WATCHDOG = 400
cluster.harness.main(globals())
