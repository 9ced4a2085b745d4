"""Reads tables in which a row is a list of a graph's nodes and its time: a data set's timings.csv, or a plain table."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from fusecost.graph.dataflow import Dataflow
from fusecost.readers.timings.dropped import NO_TIME, Dropped
from fusecost.readers.timings.tables import Table, by_aliases, find_header, scan_table
from fusecost.readers.timings.time_columns import COUNTS, time_header, times_us

# By our name for each column, the headers that it may have; the best first.
_ALIASES = {
    "graph": ("graph", "graph_file", "graph_name", "model", "model_file", "model_name", "file"),
    "nodes": ("nodes", "node_names", "node_list", "fused_nodes"),
    "batch": ("batch",),
    "count": COUNTS,
}
_SEPARATORS = ",;+|\n"
_PLAIN_NAME = re.compile(r"[\w/][\w/.:-]*", re.ASCII)
_ESCAPED_SPACE = r"\x20"


def is_node_table(path: Path) -> bool:
    return find_header(path, lambda header: not set(header).isdisjoint(_ALIASES["nodes"]))


def read_node_table(path: Path) -> Table:
    table = scan_table(path, _pick_columns, "the columns graph, nodes, time_us")
    table.refuse_overlong_rows()
    return table


def timed_rows(table: Table, dropped: Dropped) -> Table:
    """A table that was kept by hand may have totals, and measurements that failed."""
    kept = []
    for row, (nodes, time_us) in enumerate(zip(table.columns["nodes"], times_us(table))):
        if nodes and time_us:
            kept.append(row)
        else:
            dropped.add((table.path, table.lines[row]), NO_TIME if nodes else "it names no node")
    return table.select(kept)


def _pick_columns(header: list[str]) -> dict[str, str] | None:
    found = by_aliases(header, _ALIASES)
    time = "time_us" if "time_us" in header else time_header(header)
    if time is None or "nodes" not in found:
        return None
    if not time.startswith("total"):
        found.pop("count", None)
    return found | {"time": time}


def nodes_cell(names: Sequence[str]) -> str:
    """Unusual names go as a list, which no separator can split and no spreadsheet takes for a formula."""
    if all(map(_PLAIN_NAME.fullmatch, names)):
        return " ".join(names)
    return f"[{','.join([ascii(name).replace(' ', _ESCAPED_SPACE) for name in names])}]"


def node_names(cell: str, flow: Dataflow) -> list[str]:
    """A name may hold any separator, so the graph decides. If no reading fits it, the one that comes nearest."""
    readings = []
    for names in _readings(cell):
        if flow.first_unknown(names) is None:
            return names
        readings.append(names)
    return max(readings, key=lambda names: sum(name in flow.number for name in names))


def _readings(cell: str) -> Iterator[list[str]]:
    yield cell.split()
    yield [cell]
    for separator in _SEPARATORS:
        if separator in cell:
            yield [name.strip() for name in cell.split(separator) if name.strip()]
    if cell.startswith(("[", "(")):  # as JSON or pandas writes a list
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            yield [str(name) for name in ast.literal_eval(cell.replace("' '", "', '"))]  # NumPy writes no commas
