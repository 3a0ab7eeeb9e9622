#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""The benchmark against MPI: that it runs, checks and reckons. Not its times."""

import importlib
import os
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

sys.path.append(str(Path(__file__).resolve().parents[2] / "harness"))

from harness import BESIDE_MPI, BUILD, CORRUPT, Skip, main, need, run

TOOLS = Path(__file__).resolve().parents[3] / "tools/bench"
sys.path.append(str(TOOLS))
model, peers, tables = map(importlib.import_module, ("pairings", "peers", "tables"))

FOLDER = tempfile.TemporaryDirectory()
RESULTS = Path(FOLDER.name, "results.json")
BRIEF = ["--seconds=0", "--warm-up=0", f"--save={RESULTS}"]
ONE_CELL = ["--op=allreduce", "--data=fresh", "--no-loops"]


def drive(peer, *options, **settings):
    need(peers.PEERS[peer].launcher)
    if len(os.sched_getaffinity(0)) < 2:
        raise Skip("needs two cores")
    command = [sys.executable, TOOLS / "compare.py", "--build", BUILD, *BRIEF, peer]
    return run(*command, *options, **settings)


def runs(peer, *options):
    drive(peer, *options)
    return model.load(RESULTS)


def test_each_kind_of_peer_on_each_memory():
    for name in ("openmpi", "openmpi5-ucc", "mpich5"):
        if not (BUILD / f"bench/versus-{peers.PEERS[name].build}").exists():
            print(f"# {name} is not installed")
            continue
        drive(name, *ONE_CELL, "--sizes=256K", env={"ZCOLL_PATHS": "map"})
        found = model.load(RESULTS)[0].pairings
        paths = {p.side: p.paths for p in found}
        assert paths == {"zcoll_alloc": ["map"], "malloc": ["shm"], "control": []}
        assert all(0 < p.ratio_low <= p.ratio <= p.ratio_high for p in found)


def test_more_ranks_than_cores():
    (found,) = runs("openmpi", "--crowded", "--ranks=4", "--sizes=8")
    assert (found.ranks, found.pairings[0].paths) == (4, ["shm"])
    assert "| allreduce of 8 B |" in "".join(tables.summary(found))


def test_open_mpi_starts_a_job_on_two_nodes():
    if subprocess.call(["unshare", "--map-root-user", "--net", "true"]):
        raise Skip("network namespaces are not allowed")
    two, four = runs("openmpi", "--tcp", "--sizes=256K")
    assert {p.side: p.paths for p in two.pairings} == {"malloc": ["tcp"], "control": []}
    assert four.ranks == 4 and {"tcp"} < set(four.pairings[0].paths)


def test_bad_input_is_named():
    for options, status, message in (
        (["--ranks=1"], 2, "'1' is not a number from 2 up"),
        (["--op=allreduce,sum"], 2, "'sum' is not one of allreduce"),
        (["--ranks=99999"], 1, "99999 ranks need a core each"),
        (["--hosts=a,b,c", "--ranks=2"], 1, "2 ranks are too few"),
        (["--hosts=a:4"], 1, "'a:4' is not a host's name"),
        (["--hosts=/dev/null"], 1, "names no host"),
        (["--sizes=9999G"], 1, "too little memory for 9999 GiB"),
    ):
        _, err = drive("mpich", *options, status=status)
        assert message in err, err


def test_a_peer_that_cannot_run_is_skipped():
    need("mpirun.mpich")
    with tempfile.TemporaryDirectory() as build:
        Path(build, "bench").mkdir()
        Path(build, "lib").symlink_to(BUILD / "lib")
        Path(build, "bench/versus-mpich").symlink_to(BUILD / "bench/versus-mpich")
        Path(build, "bench/versus-openmpi").symlink_to("/bin/false")
        command = [sys.executable, TOOLS / "compare.py", "--build", build]
        out, _ = run(*command, *BRIEF, *ONE_CELL, "--sizes=8")
    assert "Peers: MPICH 4 (" in out and "Skipped Open MPI 4: " in out, out
    assert "Skipped Intel MPI: it is not installed" in out, out


def test_all_operations_in_tables_and_plot():
    drive("mpich", "--sizes=20K")
    plot = Path(FOLDER.name, "plot.svg")
    out, _ = run(sys.executable, TOOLS / "report.py", RESULTS, "--plot", plot)
    assert len(ElementTree.parse(plot).findall(".//{*}polyline")) == 5 * 4
    # The main and the other operations, and the bare loops, on each data.
    full = [row for row in out.splitlines() if row.startswith("| 20 KiB")]
    assert [row.count(" / ") for row in full] == [5] * 6 + [0], out
    assert out.count("| 0 B |") == 2, out


def test_bare_loops_give_right_results():
    options = ["--op=broadcast,alltoall,reduce_scatter", "--data=fresh"]
    (found,) = runs("mpich", *options, "--memory=malloc", "--sizes=8,1M")
    assert {(p.size, p.side) for p in found.pairings} >= {
        (8, "staged"),
        (1 << 20, "staged"),
        (1 << 20, "mapped"),
    }


def test_wrong_results_stop_it():
    for how, data, message in (
        ("stale", "fresh", "wrong sum"),
        ("flip", "fresh", "wrong element"),
        ("stale", "unchanged", "wrong element"),
    ):
        options = ["--op=allreduce", "--memory=malloc", "--no-loops", f"--data={data}"]
        env = CORRUPT | {"CORRUPT": how}
        out, err = drive("mpich", *options, "--sizes=16K", env=env, status=1)
        assert not out and f"malloc: {message}" in err, err


def test_calls_that_pass_through_stop_it():
    _, err = drive("mpich", *ONE_CELL, env={"ZCOLL_MPI": "0"}, status=1)
    assert "the adapter has not taken" in err, err


def test_whole_programs():
    (found,) = runs("mpich", "--apps")
    assert [p.name for p in found.programs] == model.PROGRAMS
    assert all(0 < p.share < 1 and 0 < p.peer_share < 1 for p in found.programs)
    env = CORRUPT | {"CORRUPT": "stale"}
    _, err = drive("mpich", "--apps", "--program=decode", env=env, status=1)
    assert "decode: wrong answer with zcoll" in err, err


def test_the_summary_counts_the_fastest_peer_in_each_cell():
    found = model.Run("here", "bound", 2, 1, ["A", "B"], {})
    lows = {"zcoll_alloc": (1.0, 4.0), "malloc": (0.9, 1.6)}
    for (index, size), peer in product(enumerate(model.TARGET_SIZES), "AB"):
        fastest = peer == "AB"[index % 2]
        ratios = {side: lows[side][index % 2] if fastest else 9.0 for side in lows}
        if peer == "B":
            ratios |= {"staged": ratios["malloc"] * 1.5, "mapped": 99, "control": 1.3}
        found.pairings += [
            model.Pairing(
                peer, 1, 1, ratio, 1, 1, 10, "allreduce", size, "fresh", side, []
            )
            for side, ratio in ratios.items()
        ]
    text = "\n".join(tables.summary(found))
    assert "| 2.00× (bare loops " in text and "too noisy" in text, text
    assert "| 1.20× (bare loops 1.80×), MISSES 1.45× |" in text, text
    assert "| 0.90× (allreduce, 8 B, A), MISSES 1.0× in 3 of 6 |" in text, text


if __name__ == "__main__":
    os.environ.update(BESIDE_MPI)
    main(globals())
