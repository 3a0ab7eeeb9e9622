#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""The Spack recipe's commands work, and its variants are the build's options.

Neither Debian 12 nor conda-forge has Spack. What is here in its place only records
the directives, and gives each dependency the system's prefix.
"""

import os
import re
import runpy
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

from common import BUILD, TOP, run, tap

RECIPE = TOP / "tools/packaging/spack_repo/zcoll/packages/zcoll/package.py"
DIRECTIVES = defaultdict(dict)


class Prefix(str):
    def __getattr__(self, name):
        return Prefix(f"{self}/{name}")


class Spec:
    def __init__(self, variants):
        self.variants = variants

    def satisfies(self, text):
        assert text[1:] in DIRECTIVES["variant"], text
        return text[1:] in self.variants

    def __getitem__(self, name):
        assert self.satisfies(DIRECTIVES["depends_on"][name]["when"]), name
        (pmix,) = Path("/usr/lib").glob("*/pmix2")
        return SimpleNamespace(prefix=Prefix(pmix if name == "pmix" else "/usr"))


def directive(kind):
    return lambda name, **more: DIRECTIVES[kind].update({name.split("@")[0]: more})


sys.modules["spack.package"] = SimpleNamespace(
    Executable=lambda program: lambda *words: run(program, *words),
    SkipTest=tap.Skip,
    **{
        kind: directive(kind)
        for kind in ("depends_on", "license", "requires", "variant", "version")
    },
)
sys.modules["spack_repo.builtin.build_systems.makefile"] = SimpleNamespace(
    MakefilePackage=object
)
Zcoll = runpy.run_path(str(RECIPE))["Zcoll"]


def package(variants, prefix="/unused"):
    result = Zcoll()
    result.spec, result.prefix = Spec(variants), Prefix(prefix)
    return result


def options_of(variants):
    show = ["--eval", "show: ; @echo $(OPTIONS_ON) / $(OPTIONS_OFF)", "show"]
    on, off = run("make", "-s", *package(variants).build_targets, *show).split("/")
    return set(on.split()), set(off.split())


def test_the_source_is_this_checkout():
    assert Zcoll.git == TOP.as_uri()


def test_each_option_has_one_variant_and_a_dependency():
    on, left = options_of([])
    assert not on, on
    conditions = [each.get("when") for each in DIRECTIVES["depends_on"].values()]
    for variant in DIRECTIVES["variant"]:
        on, _ = options_of([variant])
        assert on <= left and bool(on) == (variant != "man"), (variant, on)
        assert f"+{variant}" in conditions, variant
        left -= on
    assert not left, left


def test_the_defaults_install_and_pass_the_recipe_s_test():
    defaults = [name for name, each in DIRECTIVES["variant"].items() if each["default"]]
    with tempfile.TemporaryDirectory() as prefix:
        zcoll = package(defaults, prefix)
        make = ["make", "-s", f"O={os.path.relpath(BUILD, TOP)}"]
        assert not re.search(r"WITH_\w+=no", run(*make, *zcoll.build_targets))
        run(*make, *zcoll.install_targets)
        assert all(Path(prefix, name).exists() for name in zcoll.sanity_check_is_file)
        assert not Path(prefix, "share/man").exists()
        zcoll.test_allreduce()


tap.main(globals())
