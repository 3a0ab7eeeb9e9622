# SPDX-License-Identifier: MIT
"""Add this backend's collectives to the dumps of torch's flight recorder.

torchfrtrace refuses backends and operations that it does not know, and takes the first
tensor of an entry for the whole buffer. So entries have names from its list, behind
"gloo:", and a list with a tensor for each rank appears as one tensor.
"""

import json
import math
import operator
import pickle
import threading
from collections.abc import Callable
from typing import Any

from . import _C

Entry = dict[str, Any]
Shape = tuple[str, list[int]]  # a dtype and sizes

# torch numbers its own groups from 0.
FIRST_ID = 1_000_000
NAMES = {
    "all_gather_coalesced": "all_gather_into_tensor_coalesced",
    "all_reduce_coalesced": "allreduce_coalesced",
    "reduce_scatter_coalesced": "reduce_scatter_tensor_coalesced",
    "sparse_all_reduce": "all_reduce",
}
IN_PLACE = {"all_reduce", "allreduce_coalesced", "broadcast", "reduce"}
# The operations of c10d that take such lists.
LIST_INPUTS = {"SCATTER", "REDUCE_SCATTER", "ALLTOALL"}
LIST_OUTPUTS = {"GATHER", "ALLGATHER", "ALLTOALL"}


def _as_one(shapes: list[Shape]) -> list[Shape]:
    if not shapes:
        return []
    dtype, first = shapes[0]
    if all(sizes == first for _, sizes in shapes):
        return [(dtype, [len(shapes), *first])]
    return [(dtype, [sum(math.prod(sizes) for _, sizes in shapes)])]


def _operands(line: Entry, name: str) -> Entry:
    inputs, outputs = line["inputs"], line["outputs"]
    if name in IN_PLACE:
        inputs = outputs = inputs or outputs
    if line["type"].name in LIST_INPUTS:
        inputs = _as_one(inputs)
    if line["type"].name in LIST_OUTPUTS:
        outputs = _as_one(outputs)
    return {
        "input_dtypes": [dtype for dtype, _ in inputs],
        "input_sizes": [sizes for _, sizes in inputs],
        "output_dtypes": [dtype for dtype, _ in outputs],
        "output_sizes": [sizes for _, sizes in outputs],
    }


def _entry(line: Entry, group: Entry, threads: dict[int | None, str]) -> Entry:
    name = line["name"].partition(":")[2]
    name = NAMES.get(name, name)
    start, end = line["started_ns"], line["ended_ns"] if line["completed"] else None
    entry = _operands(line, name) | {
        "record_id": line["id"],
        "pg_id": FIRST_ID + line["group"],
        "process_group": (group["name"], group["desc"]),
        "thread_id": str(line["thread"]),
        "thread_name": threads.get(line["thread"], ""),
        "collective_seq_id": line["sequence"],
        "p2p_seq_id": 0,
        "op_id": line["sequence"],
        "profiling_name": f"gloo:{name}",
        "is_p2p": False,
        "timeout_ms": line["timeout_ms"],
        "state": "completed" if end else "started",
        "retired": line["ended"],
        "time_created_ns": start,
        "time_discovered_started_ns": start,
        "time_discovered_completed_ns": end,
    }
    if end:
        entry["duration_ms"] = (end - start) / 1e6
    if "frames" in line:
        entry["frames"] = line["frames"]
    return entry


def _interleave(theirs: list[Entry], ours: list[Entry]) -> list[Entry]:
    """By time, and numbered as if one recorder had taken them all."""
    first = sum(entries[0]["record_id"] for entries in (theirs, ours) if entries)
    merged = sorted(theirs + ours, key=operator.itemgetter("time_created_ns"))
    for number, entry in enumerate(merged, first):
        entry["record_id"] = number
    return merged


def _statuses(lines: list[Entry]) -> dict[str, dict[str, int]]:
    statuses: dict[str, dict[str, int]] = {}
    for line in lines:
        status = statuses.setdefault(
            str(FIRST_ID + line["group"]), {"last_completed_collective": -1}
        )
        status["last_enqueued_collective"] = line["sequence"]
        status["last_started_collective"] = line["sequence"]
        if line["completed"]:
            status["last_completed_collective"] = line["sequence"]
    return statuses


def _add(
    trace: Entry, collectives: bool | None, stacks: bool, only_active: bool | None
) -> Entry:
    """Gives our statuses, which the two formats spell differently."""
    lines, groups = _C.recorded(stacks)
    for group in groups:
        trace["pg_config"][group["name"]] = group | {"ranks": str(group["ranks"])}
    if collectives is not False and lines:
        threads = {thread.ident: thread.name for thread in threading.enumerate()}
        ours = [_entry(line, groups[line["group"]], threads) for line in lines]
        trace["entries"] = [
            entry
            for entry in _interleave(trace.get("entries", []), ours)
            if not (only_active and entry["state"] == "completed")
        ]
    return _statuses(lines)


# The arguments have torch's names, in which None means the default.
def dump(
    original: Callable[..., bytes],
    includeCollectives: bool | None = None,  # noqa: N803
    includeStackTraces: bool | None = None,  # noqa: N803
    onlyActive: bool | None = None,  # noqa: N803
) -> bytes:
    trace = pickle.loads(original(includeCollectives, includeStackTraces, onlyActive))
    stacks = includeStackTraces is not False
    trace["pg_status"] |= _add(trace, includeCollectives, stacks, onlyActive)
    return pickle.dumps(trace, protocol=2)


def dump_json(
    original: Callable[..., bytes],
    includeCollectives: bool | None = None,  # noqa: N803
    onlyActive: bool | None = None,  # noqa: N803
) -> bytes:
    trace = json.loads(original(includeCollectives, onlyActive))
    for group, status in _add(trace, includeCollectives, False, onlyActive).items():
        trace["pg_status"][group] = {key: str(last) for key, last in status.items()}
    for entry in trace.get("entries", []):
        if entry["time_discovered_completed_ns"] is None:
            entry["time_discovered_completed_ns"] = 0
    return json.dumps(trace).encode()
