"""What XLA is predicted to make of a group. The work is in core/."""

from collections.abc import Sequence

from fusecost.features.featurizer import Rows, counted_by_node, counted_rows
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.types import Graph
from fusecost.model.targets.compiler import Hardware
from fusecost.support.native.core import CORE


def rows(graph: Graph, groups: Sequence[Group], target: Hardware) -> Rows:
    return counted_rows(CORE.xla_rows, graph, groups, target.handle, graph.threads, _is_early(graph))


def _is_early(graph: Graph) -> bool:
    """Whether it is for jax 0.10, which calls a function for a sine, and to round to bfloat16."""
    return graph.compiler_version.startswith("0.10.")


def parts(graph: Graph, group: Group) -> dict[str, int]:
    """By tensor, how many threads the kernel that stores it is best shared out to; 1 for one that is not stored."""
    counts = counted_by_node(CORE.xla_parts, graph, group, graph.threads, _is_early(graph))
    nodes = dataflow_of(graph).nodes
    return {tensor: int(count) for number, count in zip(group.nodes, counts) for tensor in nodes[number].outputs}


def repeats(graph: Graph, group: Group) -> list[float]:
    return counted_by_node(CORE.xla_repeats, graph, group)
