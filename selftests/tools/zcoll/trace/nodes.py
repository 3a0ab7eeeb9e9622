#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""zcoll trace around mpirun, on nodes whose clocks differ."""

import importlib

from traces import (
    SUBJECT,
    TRACE,
    check_aligned,
    harness,
    main,
    need_namespaces,
    report,
)

cluster = importlib.import_module("cluster")


def test_mpirun():
    harness.need("mpirun.mpich")
    need_namespaces("--time", "--fork")
    hosts = ",".join(cluster.NODES)
    mpirun = ["mpirun.mpich", "-launcher", "rsh", "-launcher-exec", cluster.ON_NODE]
    skew = 'exec unshare --time --fork --monotonic $((PMI_RANK * 1000 + 7)) "$@"'
    job = ["-hosts", hosts, "-n", 3, "sh", "-c", skew, "sh", SUBJECT, "repeat", 100, 2]
    harness.run(*TRACE, *mpirun, *job)
    found = report()
    assert [rank["host"] for rank in found["ranks"]] == cluster.NODES
    assert [row["path"] for row in found["paths"]] == ["tcp"]
    assert found["straggler"] == 2, found
    check_aligned(100)


main(globals(), cluster.main)
