# SPDX-License-Identifier: MIT
# Only Spack has the modules that this imports.
# mypy: ignore-errors
"""The recipe for Spack 1.0 and later."""

from pathlib import Path

from spack.package import (
    Executable,
    SkipTest,
    depends_on,
    license,
    requires,
    variant,
    version,
)
from spack_repo.builtin.build_systems.makefile import MakefilePackage

# Each variant's switch in lib/options.mk.
SWITCHES = {
    "hwloc": "WITH_HWLOC",
    "libnl": "WITH_LIBNL",
    "ofi": "WITH_OFI",
    "pmix": "WITH_PMIX",
    "tool": "WITH_JSON_C",
    "verbs": "WITH_VERBS",
}


class Zcoll(MakefilePackage):
    """Zero-copy collective communication, with adapters for unmodified MPI programs.
    The optional kernel modules are installed apart from it, by DKMS."""

    # The checkout that holds this recipe.
    git = Path(__file__).resolve().parents[6].as_uri()

    license("MIT")

    version("main", branch="main")

    variant("hwloc", default=True, description="Sockets, NUMA nodes and caches")
    variant("libnl", default=True, description="More than one network rail")
    variant("man", default=False, description="Man pages")
    variant("ofi", default=True, description="Slingshot, EFA and Omni-Path")
    variant("pmix", default=True, description="Start-up across nodes under PMIx")
    variant("tool", default=True, description="The zcoll command")
    variant("verbs", default=True, description="InfiniBand and RoCE")

    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("pandoc", when="+man", type="build")
    depends_on("json-c@0.13:", when="+tool")
    # These are loaded at run time, from the run path that Spack gives the library.
    depends_on("hwloc@2.1:", when="+hwloc")
    depends_on("libfabric@1.15:", when="+ofi")
    depends_on("libnl", when="+libnl")
    depends_on("pmix", when="+pmix")
    depends_on("rdma-core@28:", when="+verbs")

    # "make test" boots virtual machines.
    build_time_test_callbacks = []
    sanity_check_is_file = ["include/zcoll/zcoll.h", "lib/libzcoll.so"]

    @property
    def build_targets(self):
        spec = self.spec
        settings = [
            f"{switch}={'yes' if spec.satisfies('+' + name) else 'no'}"
            for name, switch in SWITCHES.items()
        ]
        # The defaults of these two name the system's folders.
        pmix = spec["pmix"].prefix.include if spec.satisfies("+pmix") else ""
        libnl = ""
        if spec.satisfies("+libnl"):
            libnl = f"-isystem {spec['libnl'].prefix.include.libnl3}"
        return [*settings, f"PMIX_INCLUDE={pmix}", f"LIBNL_CFLAGS={libnl}"]

    @property
    def install_targets(self):
        pandoc = "pandoc" if self.spec.satisfies("+man") else "no-pandoc"
        folders = [f"PREFIX={self.prefix}", f"PANDOC={pandoc}"]
        return ["install", *self.build_targets, *folders]

    def setup_run_environment(self, env):
        # So that LD_PRELOAD can name an MPI adapter without its folder.
        env.prepend_path("LD_LIBRARY_PATH", self.prefix.lib)

    def test_allreduce(self):
        """run a validated allreduce on two ranks"""
        if not self.spec.satisfies("+tool"):
            raise SkipTest("this needs +tool")
        tool = self.prefix.bin.zcoll
        Executable(tool)("run", "-n", "2", "--", tool, "bench", "-e", "1M", "-n", "2")
