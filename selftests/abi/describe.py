# SPDX-License-Identifier: MIT
"""Run by gdb on an object that has the public headers' types: prints their facts."""

import os

import gdb


def describe(kind: str, name: str) -> None:
    try:
        found = gdb.lookup_type(f"{kind} {name}")
    except gdb.error:
        return
    fields = found.fields()
    if kind == "enum":
        for field in fields:
            if not field.name.startswith("__"):
                print(f"enum {field.name} = {field.enumval}")
        return
    # One that begins with its own size may grow.
    if fields and fields[0].name != "size":
        print(f"{kind} {name}: {found.sizeof} bytes")
    for field in fields:
        # Reserved room may be put to use.
        if field.name and "reserved" not in field.name:
            print(f"{kind} {name}: {field.type} {field.name} at {field.bitpos // 8}")


for word in os.environ["TYPES"].split(","):
    if word.startswith("typedef"):
        print(f"{word}: {gdb.lookup_type(word.split()[1]).strip_typedefs()}")
    else:
        describe(*word.split())
