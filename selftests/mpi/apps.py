#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Debian's HPCC and LAMMPS, with and without the adapter; and one large test."""

import math
import re
import tempfile
from pathlib import Path

from hosts import MPIS, cases, counted, for_each, harness, mpirun

harness.WATCHDOG = 240

# HPCC reads the start of each line. One problem of order 400, on a 2 x 2 grid.
HPCC_INPUT = """- - HPL.out 8 1 400 1 40 0 1 2 2 16.0 1 2 1 4 1 2 1 1 1 1 1 1
2 64 0 0 1 8 - 0 400 0 40 """.replace(" ", "\n")

LAMMPS_INPUT = """
units lj
lattice fcc 0.8
region cell block 0 6 0 6 0 6
create_box 1 cell
create_atoms 1 box
mass 1 1.0
velocity all create 1.5 4711 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0
fix thermostat all nvt temp 1.5 1.0 0.5
thermo_style custom step temp pe ke press
thermo_modify format float %.14g
thermo 10
run 100
"""


def both_ways(argv, input_name, text, output_name):
    """The output file of a run without the adapter, and of one with it."""
    harness.need(argv[0])
    for env in {"LD_PRELOAD": ""}, {}:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, input_name).write_text(text)
            _, err = mpirun("openmpi", "-n", 4, *argv, env=env, cwd=folder)
            ranks = counted(err)
            assert len(ranks) == (0 if env else 4), err
            assert all(counts["allreduce"] > 50 for counts in ranks.values()), err
            print(f"# {argv[0]}, rank 0: {ranks.get(0, 'no adapter')}")
            yield Path(folder, output_name).read_text()


def test_hpcc():
    for out in both_ways(["hpcc"], "hpccinf.txt", HPCC_INPUT, "hpccoutf.txt"):
        summary = dict(re.findall(r"^(\w+)=(\S+)$", out, re.MULTILINE))
        assert summary["Success"] == "1" and summary["HPL_N"] == "400", out
        assert "PASSED" in out and "FAILED" not in out, out
        assert float(summary["MPIRandomAccess_ErrorsFraction"]) < 0.01, out
        assert float(summary["MPIFFT_maxErr"]) < 1e-12, out


def thermodynamics(log):
    table = re.search(r"^ *Step .*?\n(.*?)^Loop", log, re.MULTILINE | re.DOTALL)
    return [float(word) for word in table[1].split()]


def test_lammps():
    runs = both_ways(["lmp", "-in", "melt"], "melt", LAMMPS_INPUT, "log.lammps")
    plain, preloaded = map(thermodynamics, runs)
    assert len(plain) == 11 * 5
    for theirs, ours in zip(plain, preloaded, strict=True):
        assert math.isclose(theirs, ours, rel_tol=1e-9, abs_tol=1e-9), (theirs, ours)


@for_each(globals(), MPIS[:2])
def huge_element(mpi):
    cases(mpi, 2, "huge")


harness.main(globals())
