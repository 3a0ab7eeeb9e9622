#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""zcoll info."""

import json
import os
import re
import resource
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "harness"))

from harness import BUILD, QUICK, ZCOLL, bench, main, ranks, run


def info(*wrapper, **options):
    out, err = run(*wrapper, ZCOLL, "info", "--json", **options)
    assert not err
    found = json.loads(out)
    return found | {"paths": {path["name"]: path for path in found["paths"]}}


def test_text_and_json_agree():
    text, found = run(ZCOLL, "info")[0], info()
    assert run(ZCOLL, "--version")[0] == f"zcoll {found['version']}\n"
    assert f"version  {found['version']}\nsimd     {found['simd']}\n" in text
    assert list(found["paths"])[:4] == ["shm", "cma", "map", "pin"]
    for name, path in found["paths"].items():
        word = "yes" if path["usable"] else "no"
        assert re.search(rf"^{name} +{word} +{re.escape(path['detail'])}$", text, re.M)
        assert path["detail"] and path["remedy"] in text


def test_verdicts_are_true():
    paths = info()["paths"]
    assert paths["shm"]["usable"] and paths["map"]["usable"]
    for name in ("shm", "cma", "map", "pin"):
        options = [*QUICK, "-b1M", "-e1M"]
        options += ["--memory", "zcoll" if name == "map" else "malloc"]
        env = {"ZCOLL_PATHS": name}
        if paths[name]["usable"]:
            row = bench(ranks(2), *options, env=env)["results"][0]
            assert name in row["out_of_place"]["path"].split("+"), row
            assert not paths[name]["remedy"]
        else:
            _, err = run(*ranks(2), ZCOLL, "bench", *options, env=env, status=1)
            assert name in err and paths[name]["remedy"]


def test_cma_refused_between_siblings():
    cma = info(BUILD / "selftests/harness/no_cma")["paths"]["cma"]
    assert not cma["usable"] and cma["detail"] and cma["remedy"], cma


def test_inside_another_job():
    env = {"ZCOLL_RANK": "3", "ZCOLL_SIZE": "8", "ZCOLL_STATS": "1"}
    assert info(env=env) == info()


def test_memlock_limit():
    def limit():
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (65536, 65536))

    assert info(preexec_fn=limit)["memlock_bytes"] == 65536
    assert "memlock  64 KiB" in run(ZCOLL, "info", preexec_fn=limit)[0]


MACHINE = {"HWLOC_SYNTHETIC": "package:2 numa:1 l3:2 core:2 pu:2"}


def topology(*options, launcher=(), **settings):
    out, _ = run(*launcher, ZCOLL, "info", "--json", *options, **settings)
    return json.loads(out)["topology"]


def members(found, level, key="ranks"):
    return [group[key] for group in found[level]]


def test_groups_of_a_described_machine():
    found = topology("--ranks", 6, env=MACHINE)
    assert members(found, "sockets", "cpus") == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert members(found, "numa_nodes") == [[0, 1, 2], [3, 4, 5]]
    assert members(found, "caches") == [[0, 1], [2], [3, 4], [5]]
    assert found["described"] and not found["unbound"] and not found["cyclic"]
    assert topology("--job", launcher=ranks(6), env=MACHINE) == found
    assert topology(env=MACHINE | {"ZCOLL_RANK": "1", "ZCOLL_SIZE": "6"}) == found
    text = run(ZCOLL, "info", "-n6", env=MACHINE)[0]
    assert "2 sockets, 2 NUMA nodes, 4 last-level caches" in text
    assert re.search(r"^socket +1 +4-7 +3-5$", text, re.M), text
    assert "unbound" not in text and "ZCOLL_REDUCE_ORDER" not in text


def test_cyclic_placement_points_to_the_setting():
    env = MACHINE | {"ZCOLL_TEST_PLACEMENT": "cyclic"}
    found = topology("-n4", env=env)
    assert members(found, "sockets") == [[0, 2], [1, 3]] and found["cyclic"]
    assert "ZCOLL_REDUCE_ORDER=placement" in found["advice"]
    assert found["advice"] in run(ZCOLL, "info", "-n4", env=env)[0]


def test_unbound_ranks_are_named():
    env = MACHINE | {"ZCOLL_TEST_PLACEMENT": "0-3,any,any,7"}
    assert topology("-n4", env=env)["unbound_ranks"] == [1, 2]
    assert "form one group: 1-2;" in run(ZCOLL, "info", "-n4", env=env)[0]


def test_bindings_on_this_machine():
    cpus = sorted(
        cpu for cpus in members(topology(), "sockets", "cpus") for cpu in cpus
    )
    assert os.sched_getaffinity(0) <= set(cpus)
    assert not topology("--job", launcher=ranks(2, "--bind"))["unbound"]
    assert not topology("-n2", "--bind")["unbound"]
    if len(os.sched_getaffinity(0)) == len(cpus) > 1:
        assert topology("--job", launcher=ranks(2))["unbound_ranks"] == [0, 1]
        assert "this process is unbound" in run(ZCOLL, "info")[0]


def test_bad_options():
    assert "from 1 to 1024" in run(ZCOLL, "info", "-n0", status=2)[1]
    assert "--bind needs --ranks" in run(ZCOLL, "info", "--bind", status=2)[1]
    assert "unknown option '--xml'" in run(ZCOLL, "info", "--xml", status=2)[1]
    assert "unexpected argument 'pin'" in run(ZCOLL, "info", "pin", status=2)[1]


if __name__ == "__main__":
    main(globals())
