"""What Inductor is predicted to make of a group. The work is in core/."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fusecost.features.featurizer import Rows, empty_rows
from fusecost.features.program import program_of
from fusecost.graph.dataflow import Group
from fusecost.graph.types import Graph
from fusecost.model.targets.compiler import Hardware
from fusecost.support.native.core import DoublesOut, FloatsOut, Function, Handle, Int, Ints, IntsOut

_ROWS = Function("fusecost_inductor_rows", Handle, Ints, Handle, Int, FloatsOut)
_STORED = Function("fusecost_inductor_stored", Handle, Ints, Handle, Int, IntsOut, IntsOut)
_REPEATS = Function("fusecost_inductor_repeats", Handle, Ints, Handle, Int, DoublesOut)

GENERATED = frozenset({"random", "scatter", "allocate"})  # library ops of the op table for which Inductor makes loops


class Stored(NamedTuple):
    kernel: int
    node: int
    tensor: str | None  # None if nothing needs it


def rows(graph: Graph, groups: Sequence[Group], target: Hardware, is_triton: bool) -> Rows:
    program, filled = program_of(graph), empty_rows(len(groups))
    _ROWS(program.handle, program.encoded(groups), target.handle, is_triton, filled)
    return filled


def repeats(graph: Graph, group: Group, target: Hardware, is_triton: bool) -> list[float]:
    program, counts = program_of(graph), np.ones(len(group.nodes))
    _REPEATS(program.handle, program.encoded([group]), target.handle, is_triton, counts)
    return counts.tolist()


def stored_values(graph: Graph, group: Group, target: Hardware, is_triton: bool) -> list[Stored]:
    program, count = program_of(graph), np.zeros(1, np.int64)
    asked = program.handle, program.encoded([group]), target.handle, is_triton
    entries = np.empty((4 * len(group.nodes), len(Stored._fields)), np.int64)  # nearly always room enough
    _STORED(*asked, entries, count)
    if count[0] > len(entries):
        entries = np.empty((count[0], len(Stored._fields)), np.int64)
        _STORED(*asked, entries, count)
    names = program.tensor_names()
    return [Stored(kernel, node, names.get(tensor)) for kernel, node, tensor in entries[: count[0]].tolist()]
