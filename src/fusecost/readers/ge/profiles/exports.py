"""Tells Ascend's tables from others, and finds them in the folders that its profiler writes."""

import re
from pathlib import Path

from fusecost.readers.timings.launches import Profile
from fusecost.readers.timings.tables import Table

_COMPILER = "ascend"
_EXPORTED = re.compile(r"(op_summary|kernel_details|fusion_op).*\.csv", re.IGNORECASE)


def empty_profile(table: Table) -> Profile | None:
    """None if the table is another profiler's. No table names its chip, but its counters' names tell the family."""
    if any(name.startswith(("aic_", "aiv_")) for name in table.header):
        return Profile(table.path, "Ascend, with split cores", _COMPILER)
    if "aicore_time_us" in table.header:
        return Profile(table.path, "Ascend, with unified cores", _COMPILER)
    if table.columns.keys() & {"engine", "input_shapes"} or "core_type" in table.header:
        return Profile(table.path, "", _COMPILER)
    return None


def is_exported_table(path: Path) -> bool:
    return _EXPORTED.fullmatch(path.name) is not None


def exported_tables(folder: Path) -> list[Path]:
    """The framework's kernel_details repeats the op_summary of the same run, beside it or in the run's own folder."""
    found = sorted(filter(is_exported_table, folder.rglob("*")))
    details = {path.parent for path in found if path.name.lower().startswith("kernel_details")}
    runs = {parent.parent for parent in details if parent.name == "ASCEND_PROFILER_OUTPUT"}
    repeats = {path for path in found if path.parent in details or not runs.isdisjoint(path.parents)}
    return [path for path in found if not (path in repeats and path.name.lower().startswith("op_summary"))]
