"""Feature rows, and the two ways to them that any compiler may use: a group as one kernel, or amounts by name."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from fusecost.features import schema
from fusecost.features.program import load_core, program_of
from fusecost.graph.dataflow import Group
from fusecost.graph.types import Graph
from fusecost.support.native.core import CORE, Handle

Rows = NDArray[np.float32]  # single precision, which every libsvm reader keeps exactly


def target_handle(cores: int, threads: int, vector_bytes: int, tier_bytes: Sequence[int], version: int) -> Handle:
    """What a row depends on besides its group and its compiler, as the core holds it."""
    load_core()
    return Handle(CORE.new_target, cores, threads, vector_bytes, np.array(tier_bytes, np.float64), version)


def empty_rows(count: int) -> Rows:
    return np.empty((count, len(schema.COLUMNS)), np.float32)


def counted_rows(count: Callable[..., None], graph: Graph, groups: Sequence[Group], *settings: Handle | int) -> Rows:
    """By a function of the core that takes the program, the groups, these settings and the rows."""
    program, rows = program_of(graph), empty_rows(len(groups))
    count(program.handle, program.encoded(groups), *settings, rows)
    return rows


def counted_by_node(count: Callable[..., None], graph: Graph, group: Group, *settings: Handle | int) -> list[float]:
    """Likewise, a number for each of one group's nodes. It is 1 where the core sets none."""
    program, counts = program_of(graph), np.ones(len(group.nodes))
    count(program.handle, program.encoded([group]), *settings, counts)
    return counts.tolist()


def one_kernel_rows(graph: Graph, groups: Sequence[Group], target: Handle) -> Rows:
    return counted_rows(CORE.one_kernel_rows, graph, groups, target)


def generic_rows(graph: Graph, groups: Sequence[Group], target: Handle) -> Rows:
    """Those of one kernel, with how its values are used again."""
    return counted_rows(CORE.generic_rows, graph, groups, target)


def as_rows(described: Sequence[Mapping[str, float]], target: Handle) -> Rows:
    """From amounts by column name, to which it adds those that follow from the footprint."""
    counted, rows = np.zeros((len(described), len(schema.COLUMNS))), empty_rows(len(described))
    for row, amounts in zip(counted, described):
        row[list(map(schema.COLUMN_INDEX.__getitem__, amounts))] = list(amounts.values())
    CORE.finish_rows(counted, target, rows)
    return rows


def as_amounts(row: Rows) -> dict[str, float]:
    """The columns of one row that are not zero, less those that `as_rows` works out."""
    names = (schema.COLUMNS[column] for column in np.flatnonzero(row))
    return {name: float(row[schema.COLUMN_INDEX[name]]) for name in names if name not in schema.DERIVED}
