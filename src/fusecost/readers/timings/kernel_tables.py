"""Reads tables of kernel times: Ascend's, Nsight Systems', and plain ones. Hardware counters are never read."""

import re
from pathlib import Path

from fusecost.readers.foreign import HEAD_BYTES, foreign_kind
from fusecost.readers.ge.profiles.cells import Cells
from fusecost.readers.ge.profiles.exports import empty_profile
from fusecost.readers.timings.communication import communicates
from fusecost.readers.timings.dropped import COMMUNICATION, NO_TIME
from fusecost.readers.timings.launches import ABSENT, Launch, Profile
from fusecost.readers.timings.tables import Table, by_aliases, scan_table
from fusecost.readers.timings.time_columns import COUNTS, time_header, times_us
from fusecost.support.errors import InputError

_ALIASES = {
    "name": ("op_name", "name", "kernel_name", "kernel"),
    "type": ("op_type", "type"),
    "engine": ("task_type", "accelerator_core"),
    "iteration": ("infer_id", "step_id"),
    "count": COUNTS,
    "fusion_op": ("fusion_op",),
    **{name: (name,) for name in ("model_id", "device_id", "original_ops", *Cells._fields[1:])},
}


def read_kernel_table(path: Path) -> Table:
    """It may turn out to be a `fusion_op` table, which has no times."""
    with path.open("rb") as file:
        if kind := foreign_kind(file.read(HEAD_BYTES)):
            raise InputError(f"{path}: {kind}")
    return scan_table(path, _pick_columns, "a kernel's name and its time, such as `name` and `time_us`")


def _pick_columns(header: list[str]) -> dict[str, str] | None:
    found = by_aliases(header, _ALIASES)
    if {"fusion_op", "original_ops"} <= found.keys():
        return found
    time = time_header(header)
    return found | {"time": time} if time and found.keys() & {"name", "type"} else None


def is_fusion_table(table: Table) -> bool:
    return "time" not in table.columns


def profile_of(table: Table) -> Profile:
    profile, columns = empty_profile(table) or Profile(table.path), table.columns
    for row, time_us in enumerate(times_us(table)):
        cell = {name: cells[row] for name, cells in columns.items()}
        place, iteration = (table.path, table.lines[row]), cell.get("iteration", "")
        launch = Launch(
            place,
            cell.get("name", ""),
            time_us or 0,
            Cells(*(cell.get(name, "N/A") for name in Cells._fields)) if "input_shapes" in cell else None,
            cell.get("engine", "").upper(),
            model_id(cell.get("model_id", "")),
            None if iteration.upper() in ABSENT else (cell.get("device_id", ""), iteration),
        )
        if row in table.overlong:
            profile.drop(place, "it has more cells than the header")
        elif not launch.name and not launch.cells:
            profile.drop(place, "it names no kernel" if "name" in cell else "it is a total by type, with no shapes")
        elif communicates(_op_type(cell, profile)):
            profile.drop(place, COMMUNICATION)
        elif not time_us:
            profile.drop(place, NO_TIME)
        else:
            profile.add(launch)
    return profile


def _op_type(cell: dict[str, str], profile: Profile) -> str:
    """Where Ascend's profiler records no type, a kernel's name holds it, after any scopes."""
    if cell.get("type", "").upper() not in ABSENT:
        return cell["type"]
    return cell.get("name", "").rpartition("/")[2] if profile.compiler else ""


def model_id(cell: str) -> str:
    """A spreadsheet may add decimals to it."""
    return "" if cell.upper() in ABSENT else re.sub(r"[.,]0+$", "", cell)
