"""What Inductor is predicted to make of a group. The work is in core/."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fusecost.features.featurizer import Rows, counted_by_node, counted_rows
from fusecost.features.program import program_of
from fusecost.graph.dataflow import Group
from fusecost.graph.types import Graph
from fusecost.model.targets.compiler import Hardware
from fusecost.support.native.core import CORE

GENERATED = frozenset({"random", "scatter", "allocate"})  # library ops of the op table for which Inductor makes loops


class Stored(NamedTuple):
    kernel: int
    node: int
    tensor: str | None  # None if nothing needs it


def rows(graph: Graph, groups: Sequence[Group], target: Hardware, is_triton: bool) -> Rows:
    return counted_rows(CORE.inductor_rows, graph, groups, target.handle, is_triton)


def repeats(graph: Graph, group: Group, target: Hardware, is_triton: bool) -> list[float]:
    return counted_by_node(CORE.inductor_repeats, graph, group, target.handle, is_triton)


def stored_values(graph: Graph, group: Group, target: Hardware, is_triton: bool) -> list[Stored]:
    program, count = program_of(graph), np.zeros(1, np.int64)
    asked = program.handle, program.encoded([group]), target.handle, is_triton
    entries = np.empty((4 * len(group.nodes), len(Stored._fields)), np.int64)  # nearly always room enough
    CORE.inductor_stored(*asked, entries, count)
    if count[0] > len(entries):
        entries = np.empty((count[0], len(Stored._fields)), np.int64)
        CORE.inductor_stored(*asked, entries, count)
    names = program.tensor_names
    return [Stored(kernel, node, names.get(tensor)) for kernel, node, tensor in entries[: count[0]].tolist()]
