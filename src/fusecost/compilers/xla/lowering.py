"""What XLA is predicted to make of a group. The work is in core/."""

from collections.abc import Sequence

import numpy as np

from fusecost.features.featurizer import Rows, empty_rows
from fusecost.features.program import program_of
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.types import Graph
from fusecost.model.targets.compiler import Hardware
from fusecost.support.native.core import DoublesOut, FloatsOut, Function, Handle, Int, Ints, IntsOut

_ROWS = Function("fusecost_xla_rows", Handle, Ints, Handle, Int, Int, FloatsOut)
_PARTS = Function("fusecost_xla_parts", Handle, Ints, Int, Int, IntsOut)
_REPEATS = Function("fusecost_xla_repeats", Handle, Ints, DoublesOut)


def rows(graph: Graph, groups: Sequence[Group], target: Hardware) -> Rows:
    program, filled = program_of(graph), empty_rows(len(groups))
    _ROWS(program.handle, program.encoded(groups), target.handle, graph.threads, _is_early(graph), filled)
    return filled


def _is_early(graph: Graph) -> bool:
    """Whether it is for jax 0.10, which calls a function for a sine, and to round to bfloat16."""
    return graph.compiler_version.startswith("0.10.")


def parts(graph: Graph, group: Group) -> dict[str, int]:
    """By the tensor that each of its kernels stores, how many threads that kernel is best shared out to."""
    program, nodes, counts = program_of(graph), dataflow_of(graph).nodes, np.zeros(len(group.nodes), np.int64)
    _PARTS(program.handle, program.encoded([group]), graph.threads, _is_early(graph), counts)
    roots = zip(group.nodes, counts.tolist())
    return {tensor: count for number, count in roots if count for tensor in nodes[number].outputs}


def repeats(graph: Graph, group: Group) -> list[float]:
    program, counts = program_of(graph), np.ones(len(group.nodes))
    _REPEATS(program.handle, program.encoded([group]), counts)
    return counts.tolist()
