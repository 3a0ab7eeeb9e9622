#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""The benchmark against MPI: that it runs, checks and reckons. Not its times."""

import contextlib
import importlib
import io
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

sys.path.append(str(Path(__file__).resolve().parents[2] / "harness"))

from harness import BESIDE_MPI, BUILD, CORRUPT, Skip, main, need, run

DRIVER = Path(__file__).resolve().parents[3] / "tools/bench/compare.py"
sys.path.append(str(DRIVER.parent))
model, peers, tables = map(importlib.import_module, ("pairings", "peers", "tables"))


def drive(peer, *options, **settings):
    need(peers.PEERS[peer].launcher)
    if len(os.sched_getaffinity(0)) < 2:
        raise Skip("needs two cores")
    command = [sys.executable, DRIVER, "--build", BUILD, "--seconds=0", peer]
    return run(*command, *options, **settings)


def allreduces(peer, *options):
    return json.loads(drive(peer, "--op=allreduce", "--json", *options)[0])


def test_each_peer_on_each_memory():
    for name, peer in peers.PEERS.items():
        if not (BUILD / f"bench/versus-{peer.build}").exists():
            print(f"# {peer.title} is not installed")
            continue
        found = allreduces(name, "--sizes=256K")
        paths = {pairing["side"]: pairing["paths"] for pairing in found}
        assert paths["zcoll_alloc"] == ["map"] and paths["control"] == []
        assert paths["malloc"] and "map" not in paths["malloc"]
        assert all(0 < p["ratio_low"] <= p["ratio"] <= p["ratio_high"] for p in found)


def test_floors_give_right_sums():
    found = allreduces("mpich", "--sizes=8,4M")
    floors = {(p["size"], p["against"]) for p in found}
    assert floors >= {(8, "exchange"), (4 << 20, "loop")}


def test_more_ranks_than_cores():
    (found,) = allreduces("openmpi", "--crowded", "--ranks=4", "--sizes=1K")
    assert (found["ranks"], found["paths"]) == (4, ["shm"])


def test_open_mpi_starts_a_job_on_two_nodes():
    if subprocess.call(["unshare", "--map-root-user", "--net", "true"]):
        raise Skip("network namespaces are not allowed")
    found = allreduces("openmpi", "--tcp", "--sizes=256K")
    paths = {(p["ranks"], p["side"]): p["paths"] for p in found}
    assert paths[2, "malloc"] == ["tcp"] and paths[4, "control"] == []
    assert "tcp" in paths[4, "malloc"] and len(paths[4, "malloc"]) > 1


def test_bad_input_is_named():
    for options, status, message in (
        (["--ranks=1"], 2, "'1' is not a number from 2 up"),
        (["--ranks=99999"], 1, "99999 ranks need a core each"),
        (["--hosts=a,b,c", "--ranks=2"], 1, "2 ranks are too few"),
        (["--hosts=a:4"], 1, "'a:4' is not a host's name"),
        (["--hosts=/dev/null"], 1, "names no host"),
        (["--sizes=9999G"], 1, "too little memory for 9999 GiB"),
    ):
        _, err = drive("mpich", *options, status=status)
        assert message in err, err


def test_all_operations_in_tables_and_plot():
    with tempfile.NamedTemporaryFile() as plot:
        out, _ = drive("mpich", "--sizes=8,20K", "--time-rewrite", "--plot", plot.name)
        lines = ElementTree.parse(plot.name).findall(".//{*}polyline")
    assert [len(line.get("points").split()) for line in lines] == [2] * 10
    assert all(out.count(f"\n{op}, 2 ranks") == 2 for op in model.OPERATIONS)
    assert out.count("20 KiB") == out.count("no target") == 10


def test_wrong_results_stop_it():
    for how, message in (("stale", "wrong sum"), ("flip", "wrong element")):
        env = CORRUPT | {"CORRUPT": how}
        out, err = drive("mpich", "--sizes=16K", env=env, status=1)
        assert not out and f"zcoll_alloc: {message}" in err, err


def test_wrong_path_stops_it():
    _, err = drive("mpich", "--sizes=256K", env={"ZCOLL_PATHS": "shm"}, status=1)
    assert "took path map" in err


def test_targets_count_the_fastest_peer_at_each_size():
    def pairing(peer, side, index, size):
        lows = {"zcoll_alloc": (1.0, 4.0), "malloc": (1.0, 1.44), "control": (1, 1.3)}
        fastest = (peer == "mpich") == (index % 2 == 0)
        ratio = lows[side][index % 2] if fastest else 1 if side == "control" else 9.0
        cell = (peer, "allreduce", 2, size, side, "MPI")
        return model.Pairing(*cell, 1, 1, ratio, 1, 1, 10, [])

    pairings = [
        pairing(peer, side, index, size)
        for peer in ("openmpi", "mpich")
        for side in (*model.MEMORIES, "control")
        for index, size in enumerate(model.TARGET_SIZES)
    ]
    with contextlib.redirect_stdout(io.StringIO()) as out:
        tables.print_versus(pairings, True)
    assert "2.00x; target 1.7x: met; no cell behind: NOT MET" in out.getvalue()
    assert "1.20x; target 1.4x: NOT MET; no cell behind: met" in out.getvalue()
    assert out.getvalue().count("too noisy") == 1


if __name__ == "__main__":
    os.environ.update(BESIDE_MPI)
    main(globals())
