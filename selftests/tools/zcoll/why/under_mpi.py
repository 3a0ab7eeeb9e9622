#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""zcoll why, ps and report on a job of each MPI, with the adapter preloaded."""

import json
import sys
import tempfile
from pathlib import Path

from actors import HERE, PROGRAMS, SECONDS, harness, report, says

sys.path.append(str(HERE.parents[2] / "mpi"))

import hosts


@hosts.for_each(globals())
def one_job_with_world_ranks_and_names(mpi: str) -> None:
    temporary = tempfile.TemporaryDirectory()
    folder = Path(temporary.name)
    trace = folder / "trace.json"
    process = harness.start(
        *[harness.ZCOLL, "trace", "-o", trace, "--", *hosts.launcher(mpi), "-n", 3],
        *["env", f"LD_PRELOAD={hosts.adapter(mpi)}", PROGRAMS / f"job-{mpi}", folder],
    )
    head = r"\Ajob \w{16} \(\S+, 3 of 3 ranks seen\)"
    outside = f"been outside zcoll for {SECONDS} or more.*\n"
    says(
        process.pid,
        rf"{head} has ranks outside.*\n  ranks 0-2 have {outside}\Z",
        status=0,
    )

    (folder / "1").touch()
    says(
        process.pid,
        rf"{head} is stuck\n  .* on 'copy': ranks 0-1 have waited {SECONDS}\n"
        rf"  rank 2 has {outside}\Z",
    )

    (folder / "2").touch()
    says(
        process.pid,
        rf"{head} is stuck\n  allreduce #\d on 'pair': rank 1 has waited {SECONDS}; "
        r"rank 2 \(pid \d+\) has not entered",
    )
    (job,) = report(process.pid)["jobs"]
    pids = [(it["rank"], it["pid"]) for it in job["processes"]]
    rows = json.loads(harness.run(harness.ZCOLL, "ps", "--json")[0])["processes"]
    assert [(it["rank"], it["pid"]) for it in rows if it["job"] == job["job"]] == pids

    (folder / "3").touch()
    _, err = process.communicate()
    assert process.returncode == 0, err
    found = json.loads(harness.run(harness.ZCOLL, "report", "--json", trace)[0])
    assert [(it["rank"], it["pid"]) for it in found["ranks"]] == pids, found
    comms = {
        (it["comm_name"], it["size"], it["lowest_rank"])
        for it in found["communicators"]
        if it["comm_name"] != "MPI set-up"
    }
    assert comms == {("MPI_COMM_WORLD", 3, 0), ("copy", 3, 0), ("pair", 2, 1)}, comms


if __name__ == "__main__":
    harness.main(globals())
