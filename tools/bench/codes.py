# SPDX-License-Identifier: MIT
"""Short runs of real MPI programs from Debian: their inputs, and their answers."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

PYTHON = "/usr/bin/python3"

# A Poisson problem, solved several times. The options pick the Krylov method.
PETSC = """
import sys, petsc4py
petsc4py.init(sys.argv)
from petsc4py import PETSc
n = 96
a = PETSc.Mat().createAIJ([n * n, n * n], nnz=5)
for row in range(*a.getOwnershipRange()):
    i, j = divmod(row, n)
    near = [(i - 1, j), (i + 1, j), (i, j - 1), (i, j + 1)]
    columns = [k * n + m for k, m in near if 0 <= k < n and 0 <= m < n]
    a.setValues(row, [row, *columns], [4.0] + [-1.0] * len(columns))
a.assemble()
x, b = a.createVecs()
ksp = PETSc.KSP().create()
ksp.setOperators(a)
ksp.getPC().setType("jacobi")
ksp.setTolerances(rtol=1e-9)
ksp.setFromOptions()
for load in range(1, int(sys.argv[1]) + 1):
    b.set(load)
    ksp.solve(b, x)
    assert ksp.converged
    PETSc.Sys.Print("answer", x.norm(), x.max()[1], x.min()[1], x.sum())
"""

# k-means, by buffers, by pickled objects and by a reduction that is written in Python.
MPI4PY = """
import numpy as np
from mpi4py import MPI
comm = MPI.COMM_WORLD
everything = np.random.default_rng(1).normal(size=(400 * comm.size, 4))
points = comm.scatter(np.split(everything, comm.size))
centres = comm.bcast(points[:8].copy())
def widest(left, right, datatype):
    a, b = np.frombuffer(left), np.frombuffer(right)
    np.maximum(np.abs(a), np.abs(b), out=b)
op = MPI.Op.Create(widest, commute=True)
for step in range(3000):
    distances = ((points[:, None] - centres) ** 2).sum(axis=2)
    members = np.eye(8)[distances.argmin(axis=1)]
    sums, counts = members.T @ points, members.sum(axis=0)
    request = comm.Iallreduce(MPI.IN_PLACE, sums)
    comm.Allreduce(MPI.IN_PLACE, counts)
    request.Wait()
    centres = sums / counts[:, None]
    reach = distances.min(axis=1).max(keepdims=True)
    comm.Allreduce(MPI.IN_PLACE, reach, op)
sizes = comm.gather(len(points))
if comm.rank == 0:
    print("answer", *centres.flat, *reach, *sizes)
"""

LAMMPS = """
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
thermo 0
run 3000 post no
"""

# HPCC reads the start of each line. One problem of order 1,400, on a grid of one row.
HPCC = """- - HPL.out 8 1 1400 1 40 0 1 1 {ranks} 16.0 1 2 1 4 1 2 1 1 1 1 1 1
2 64 0 0 1 8 - 0 1400 0 40 """.replace(" ", "\n")

WATER_TOPOLOGY = """
#include "oplsaa.ff/forcefield.itp"
#include "oplsaa.ff/spce.itp"
[ system ]
water
[ molecules ]
"""

WATER_RUN = """
nsteps = 600
dt = 0.001
coulombtype = pme
rcoulomb = 0.9
rvdw = 0.9
tcoupl = nose-hoover
tc-grps = system
tau-t = 1
ref-t = 300
nstcalcenergy = 10
nstlog = 10
"""

SILICON = """
&control
  pseudo_dir = '/usr/share/espresso/pseudo', disk_io = 'none', tprnfor = .true.
/
&system
  ibrav = 2, celldm(1) = 10.3, nat = 2, ntyp = 1, ecutwfc = 24
/
&electrons
  conv_thr = 1e-10
/
ATOMIC_SPECIES
Si 28.086 Si.pz-vbc.UPF
ATOMIC_POSITIONS alat
Si 0 0 0
Si 0.26 0.25 0.25
K_POINTS automatic
4 4 4 1 1 1
"""


def numbers(pattern: str, text: str) -> list[float]:
    found = re.findall(pattern, text, re.MULTILINE)
    return [float(word) for line in found for word in line.split()]


def printed(folder: Path, out: str) -> list[float]:
    return numbers(r"^answer (.*)$", out)


def lammps_table(folder: Path, out: str) -> list[float]:
    """Of the first run. Rounding takes the long one elsewhere."""
    table = re.search(r"^ *Step .*?\n(.*?)^Loop", out, re.MULTILINE | re.DOTALL)
    return [float(word) for word in table[1].split()] if table else []


def hpcc_verdict(folder: Path, out: str) -> list[float]:
    """It checks its own results."""
    text = (folder / "hpccoutf.txt").read_text("utf-8")
    passed = "PASSED" in text and "FAILED" not in text and "\nSuccess=1" in text
    return numbers(r"^HPL_(?:N|AnormI|XnormI)=(\S+)$", text) if passed else []


def gromacs_energies(folder: Path, out: str) -> list[float]:
    """The potential energy in the first hundred steps."""
    log = (folder / "md.log").read_text("utf-8")
    return numbers(r"Potential.*\n(?: +\S+){3} +(\S+)", log)[:11]


def espresso_energy(folder: Path, out: str) -> list[float]:
    return numbers(r"^! +total energy += +(\S+)", out)


@dataclass(frozen=True)
class Code:
    """Two runs agree if their answers are within the relative tolerance."""

    command: list[str]
    answer: Callable[[Path, str], list[float]]
    tolerance: float
    files: dict[str, str] = field(default_factory=dict)
    set_up: list[list[str]] = field(default_factory=list)

    def write_files(self, folder: Path, ranks: int) -> None:
        for name, text in self.files.items():
            (folder / name).write_text(text.format(ranks=ranks), "utf-8")


def petsc(method: str, solves: int) -> Code:
    return Code([PYTHON, "-c", PETSC, str(solves), "-ksp_type", method], printed, 1e-6)


CODES = {
    "PETSc, CG": petsc("cg", 150),
    "PETSc, pipelined CG": petsc("pipecg", 100),
    "PETSc, GMRES": petsc("gmres", 8),
    "GROMACS": Code(
        ["gmx_mpi", "mdrun", "-ntomp", "1", "-dlb", "no", "-notunepme", "-pin", "off"],
        gromacs_energies,
        1e-4,
        {"topol.top": WATER_TOPOLOGY, "grompp.mdp": WATER_RUN},
        [
            ["gmx", "solvate", "-cs", "-box", "3", "-o", "conf.gro", "-p", "topol.top"],
            ["gmx", "grompp"],
        ],
    ),
    "Quantum ESPRESSO": Code(
        ["pw.x", "-in", "si"], espresso_energy, 1e-8, {"si": SILICON}
    ),
    "LAMMPS": Code(["lmp", "-in", "melt"], lammps_table, 1e-9, {"melt": LAMMPS}),
    "HPCC": Code(["hpcc"], hpcc_verdict, 1e-5, {"hpccinf.txt": HPCC}),
    "mpi4py": Code([PYTHON, "-c", MPI4PY], printed, 1e-9),
}

SETTINGS = {
    # Threads would compete with the ranks.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Debian's petsc4py lies with its PETSc.
    "PYTHONPATH": "/usr/lib/petsc/lib/python3/dist-packages",
}


def share_taken(summary: str) -> tuple[int, int]:
    """From a job's summary: the collectives that zcoll took, and all that it might."""
    line = re.search(
        r"^zcoll: job of .*: mpi: taken=\d+ passed=\d+(.*)$", summary, re.M
    )
    counts = {
        key: int(nr)
        for key, nr in re.findall(r"(\S+)=(\d+)", line[1] if line else "")
        if not re.search(r"alloc_mem|\.alone|\.intercomm", key)
    }
    return sum(nr for key, nr in counts.items() if "." not in key), sum(counts.values())
