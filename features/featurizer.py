"""Feature rows, and the two ways to them that any compiler may use: a group as one kernel, or amounts by name."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from fusecost.features import schema
from fusecost.features.program import load_core, program_of
from fusecost.graph.dataflow import Group
from fusecost.graph.types import Graph
from fusecost.support.native.core import Doubles, FloatsOut, Function, Handle, HandleOut, Int, Ints

Rows = NDArray[np.float32]  # single precision, which every libsvm reader keeps exactly

_NEW_TARGET = Function("fusecost_new_target", Int, Int, Int, Doubles, Int, HandleOut)
_ONE_KERNEL_ROWS = Function("fusecost_one_kernel_rows", Handle, Ints, Handle, FloatsOut)
_GENERIC_ROWS = Function("fusecost_generic_rows", Handle, Ints, Handle, FloatsOut)
_FINISH_ROWS = Function("fusecost_finish_rows", Doubles, Handle, FloatsOut)


def target_handle(cores: int, threads: int, vector_bytes: int, tier_bytes: Sequence[int], version: int) -> Handle:
    """What a row depends on besides its group and its compiler, as the core holds it."""
    load_core()
    return Handle(_NEW_TARGET, cores, threads, vector_bytes, np.array(tier_bytes, np.float64), version)


def empty_rows(count: int) -> Rows:
    return np.empty((count, len(schema.COLUMNS)), np.float32)


def one_kernel_rows(graph: Graph, groups: Sequence[Group], target: Handle) -> Rows:
    program, rows = program_of(graph), empty_rows(len(groups))
    _ONE_KERNEL_ROWS(program.handle, program.encoded(groups), target, rows)
    return rows


def generic_rows(graph: Graph, groups: Sequence[Group], target: Handle) -> Rows:
    """Those of one kernel, with how its values are used again."""
    program, rows = program_of(graph), empty_rows(len(groups))
    _GENERIC_ROWS(program.handle, program.encoded(groups), target, rows)
    return rows


def as_rows(described: Sequence[Mapping[str, float]], target: Handle) -> Rows:
    """From amounts by column name, to which it adds those that follow from the footprint."""
    counted, rows = np.zeros((len(described), len(schema.COLUMNS))), empty_rows(len(described))
    for row, amounts in zip(counted, described):
        row[list(map(schema.COLUMN_INDEX.__getitem__, amounts))] = list(amounts.values())
    _FINISH_ROWS(counted, target, rows)
    return rows


def as_amounts(row: Rows) -> dict[str, float]:
    """The columns of one row that are not zero, less those that `as_rows` works out."""
    names = (schema.COLUMNS[column] for column in np.flatnonzero(row))
    return {name: float(row[schema.COLUMN_INDEX[name]]) for name in names if name not in schema.DERIVED}
