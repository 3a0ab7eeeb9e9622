#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""zcoll info."""

import json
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


def test_bad_options():
    assert "unknown option '--xml'" in run(ZCOLL, "info", "--xml", status=2)[1]
    assert "unexpected argument 'pin'" in run(ZCOLL, "info", "pin", status=2)[1]


if __name__ == "__main__":
    main(globals())
