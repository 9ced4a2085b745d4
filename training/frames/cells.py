"""Reads the cells of a user's DataFrame. An error names the frame, the row and the column."""

from collections.abc import Callable, Mapping, Sequence
from math import inf
from numbers import Real
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from fusecost.graph.dataflow import Group
from fusecost.graph.types import Graph
from fusecost.support.errors import InputError, show
from fusecost.support.prose import quoted
from fusecost.training.dataset import timed_group

Record = Mapping[Any, Any]  # one row, by column
Read = TypeVar("Read")


def read_records(frame: object, title: str, required: Sequence[str], read: Callable[[Record], Read]) -> list[Read]:
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{title} must be a DataFrame with the columns {quoted(required)}, not {type(frame).__name__}")
    if frame.columns.has_duplicates:
        raise InputError(f"{title} has two columns named {show(frame.columns[frame.columns.duplicated()][0])}")
    missing = [column for column in required if column not in frame.columns]
    if missing and len(frame):
        raise InputError(f"{title} has no column {quoted(missing)}")
    results = []
    for label, record in zip(frame.index, frame.to_dict("records")):
        try:
            results.append(read(record))
        except InputError as error:
            raise InputError(f"{title}, row {show(label)}: {error}") from None
    return results


def is_missing(cell: Any) -> bool:
    return pd.api.types.is_scalar(cell) and bool(pd.isna(cell))


def graph_in(record: Record, column: str = "graph") -> Graph:
    graph = record[column]
    if not isinstance(graph, Graph):
        raise InputError(f"{column!r} must be a Graph, as load_graph gives, not {show(graph)}")
    if graph.smaller:
        raise InputError(f"graph {show(graph.name)} is for a range of sizes; load it at one size")
    return graph


def names_in(record: Record, column: str) -> list[str]:
    """From a sequence, or from text that separates them by spaces, as our tables do."""
    cell = record.get(column)
    if isinstance(cell, str):
        return cell.split()
    if isinstance(cell, list | tuple | np.ndarray) and all(isinstance(name, str) for name in cell):
        return list(map(str, cell))
    raise InputError(f"{column!r} must be a list of names, not {show(cell)}")


def group_in(record: Record, column: str) -> Group:
    names = names_in(record, column)
    if not names or not (group := timed_group(graph_in(record), names)).nodes:
        raise InputError(f"{column!r} names no node that does work")
    return group


def time_in(record: Record, column: str) -> float:
    cell = record.get(column)
    if isinstance(cell, bool) or not isinstance(cell, Real) or not 0 < float(cell) < inf:
        raise InputError(f"{column!r} must be a positive number, not {show(cell)}")
    return float(cell)


def text_in(record: Record, column: str) -> str:
    """Empty where the cell or the column is missing."""
    cell = record.get(column)
    return "" if is_missing(cell) else str(cell)
