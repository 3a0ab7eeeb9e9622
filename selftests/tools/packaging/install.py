#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""make install and uninstall, and what they install."""

import functools
import os
import re
import tempfile
from pathlib import Path

from common import (
    BUILD,
    TOP,
    VERSION,
    attempt,
    check_example,
    files_under,
    run,
    tap,
)

SCRATCH = tempfile.TemporaryDirectory()
TMP = Path(SCRATCH.name).resolve()
MAKE = ["make", "-s", f"O={os.path.relpath(BUILD, TOP)}"]


@functools.cache
def prefix():
    """Installed in one place, and then moved."""
    run(*MAKE, "install", f"PREFIX={TMP}/first place")
    return (TMP / "first place").rename(TMP / "moved here")


def help_of(*words):
    return run(prefix() / "bin/zcoll", *words, "--help")


def commands():
    names = re.findall(r'\{ "(\S+)", cmd_', (TOP / "tools/zcoll/main.c").read_text())
    assert "run" in names
    return names


def man(section, name):
    env = {"MANWIDTH": 80, "LC_ALL": "C"}
    page = run(
        "man", "--warnings", "-M", prefix() / "share/man", section, name, env=env
    )
    assert not re.search(r"(?m)^(troff|man):|^@|\\f[BIR]", page), page
    return " ".join(page.split())


def check_tool_finds(tool, libdir):
    found = re.search(r"libzcoll.so.0 => (.*) \(", run("ldd", tool))
    assert found and Path(found[1]).resolve() == libdir / "libzcoll.so.0", found
    paths = re.findall(r"R(?:UN)?PATH.*\[(.*)\]", run("readelf", "-d", tool))
    assert len(paths) == 1 and re.fullmatch(r"\$ORIGIN/[^:]*", paths[0]), paths


def test_example_builds_against_a_moved_prefix():
    check_tool_finds(prefix() / "bin/zcoll", prefix() / "lib")
    check_example(TMP / "example", prefix() / "bin/zcoll", prefix() / "lib")


def test_every_library_is_installed():
    for library in BUILD.glob("lib/libzcoll*"):
        assert (prefix() / "lib" / library.name).read_bytes() == library.read_bytes()
    for family in ("openmpi", "mpich", "mpi-abi"):
        needs = run("ldd", prefix() / f"lib/libzcoll-{family}.so")
        assert f"=> {prefix()}/lib/libzcoll.so.0" in needs, needs


def test_staged_install_and_uninstall():
    stage = TMP / "it's a stage"
    libdir = stage / "else where/a,b/lib64"
    folders = [f"DESTDIR={stage}", "PREFIX=/opt/z c", "LIBDIR=/else where/a,b/lib64"]
    others = {libdir / "libzcoll-other.so", stage / "opt/z c/share/man/man3/other.3"}
    for other in others:
        other.parent.mkdir(parents=True)
        other.touch()
    run(
        "sh",
        "-c",
        'umask 077 && exec "$@"',
        "sh",
        *MAKE,
        "install",
        "install-dkms",
        *folders,
    )
    check_tool_finds(stage / "opt/z c/bin/zcoll", libdir)
    for path in files_under(stage) - others:
        assert path.stat().st_mode & 0o777 in (0o644, 0o755), path
        assert bytes(stage) not in path.read_bytes(), path
    conf = stage / f"usr/src/zcoll-{VERSION}/dkms.conf"
    assert f'PACKAGE_VERSION="{VERSION}"' in conf.read_text()
    for _ in range(2):
        run(*MAKE, "uninstall", "uninstall-dkms", *folders)
        assert set(stage.rglob("*zcoll*")) | files_under(stage) == others


def test_bad_settings_are_refused():
    for setting, complaint in (
        ("PREFIX=here", "PREFIX must be an absolute path"),
        ("LIBDIR=lib64", "LIBDIR must be an absolute path"),
        ("RPATH=maybe", "RPATH must be yes or no"),
    ):
        done = attempt(*MAKE, "install", f"DESTDIR={TMP}/refused/", setting)
        assert done.returncode and complaint in done.stdout, done
        assert not (TMP / "refused").exists()


def test_install_without_pandoc() -> None:
    bare = TMP / "no pages"
    output = run(*MAKE, "install", f"PREFIX={bare}", "PANDOC=no-such-pandoc")
    assert "leaving out the man pages" in output, output
    assert not (bare / "share/man").exists()
    kept = {path.relative_to(bare) for path in files_under(bare)}
    every = {path.relative_to(prefix()) for path in files_under(prefix())}
    assert kept == {path for path in every if path.parts[:2] != ("share", "man")}


def test_install_without_the_tool() -> None:
    # TOOL is empty without json-c. Setting it here spares a second build.
    bare = TMP / "no tool"
    output = run(*MAKE, "install", f"PREFIX={bare}", "TOOL=")
    assert "leaving out the zcoll command" in output, output
    kept = {str(path.relative_to(bare)) for path in files_under(bare)}
    every = {str(path.relative_to(prefix())) for path in files_under(prefix())}
    assert every - kept == {"bin/zcoll", "share/man/man1/zcoll.1"}


def test_optional_libraries_can_be_required_or_left_out() -> None:
    make = ["make", f"O={TMP}/options", f"{TMP}/options/obj/lib/boot/launcher/pmix.o"]
    for setting, complaint in (
        ("WITH_PMIX=yes", "cannot include pmix.h"),
        ("WITH_PMIX=maybe", "must be yes, no or auto"),
    ):
        done = attempt(*make, setting, "CPPFLAGS=-nostdinc")
        assert done.returncode and complaint in done.stdout, done
    for choice, built_in in (("yes", True), ("no", False), ("auto", True)):
        run(*make, f"WITH_PMIX={choice}")
        assert (b"PMIx_Init" in Path(make[-1]).read_bytes()) == built_in, choice
    assert "WITH_PMIX=yes" in run(*MAKE)


def test_tool_page_has_all_the_help():
    page = man(1, "zcoll")
    for command in commands():
        text = " ".join(help_of(command).removeprefix("Usage:").split())
        assert text in page, command


def test_each_function_has_a_page():
    exports = run("nm", "-D", "--defined-only", prefix() / "lib/libzcoll.so")
    names = re.findall(r" T (zcoll_\w+)", exports)
    assert "zcoll_init" in names
    read = functools.cache(lambda page: man(3, page))
    for name in names:
        page = read((prefix() / f"share/man/man3/{name}.3").resolve(strict=True).stem)
        assert re.search(rf"{name}\(\) [\w *]+{name}\([^;]+\);", page), name
    assert "Join a job." in man(3, "zcoll_init")


def test_overview_and_device_pages():
    table = (TOP / "Documentation/user/settings.md").read_text()
    page = man(7, "zcoll")
    for name in re.findall(r"ZCOLL_\w+", table):
        assert name in page, name
    assert "REGION_REGISTER" in man(4, "zcoll")


def check_completion(complete):
    assert complete("") == set(commands())
    assert complete("help", "be") == {"bench"}
    assert complete("plan", "pre") == {"predict"}
    assert complete("run", "--") == {"--ranks", "--bind", "--grace", "--help"}
    assert not complete("run", "--", "true", "--ra")
    for command in commands():
        options = re.findall(r"(?m)^  (?:-\w,|   ) (--[\w-]+)", help_of(command))
        assert set(options) <= complete(command, "--"), command


def test_bash_completion():
    script = """
        . "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        [[ $(complete -p zcoll) =~ -F\\ ([^ ]+) ]]
        "${BASH_REMATCH[1]}" "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}"
    """
    file = prefix() / "share/bash-completion/completions/zcoll"
    shell = ["bash", "-c", script, file, prefix() / "bin/zcoll"]
    check_completion(lambda *words: set(run(*shell, *words).split()))


# Types a line and a tab into an interactive zsh, and prints what is offered.
IN_ZSH = r"""
zmodload zsh/zpty
export FOLDER=$1 SETUP='
    fpath=($FOLDER $fpath); autoload compinit; compinit -u
    compadd() {
        local -a got
        (( ${@[(I)-[ADO]]} )) || builtin compadd -O got "$@"
        print -l -- $got >>~/offered
        builtin compadd "$@"
    }
    finish() { print DO""NE }
    comppostfuncs=(finish); bindkey -e; print REA""DY'
: >~/offered
zpty shell zsh -fi
zpty -w shell 'eval $SETUP'
zpty -r shell screen '*READY*'
zpty -wn shell "$2"$'\t'
zpty -r shell screen '*DONE*'
zpty -d shell
cat ~/offered
"""


def test_zsh_completion():
    shell = ["zsh", "-fc", IN_ZSH, "zsh", prefix() / "share/zsh/site-functions"]
    env = {"PATH": f"{prefix()}/bin:{os.defpath}", "HOME": TMP, "TERM": "xterm"}
    check_completion(
        lambda *words: set(run(*shell, " ".join(("zcoll", *words)), env=env).split())
    )


tap.main(globals())
