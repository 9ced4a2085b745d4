"""What a plan is measured against where the graph's compiler has already fused it."""

from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.own_kernels import own_kernels
from fusecost.graph.types import Graph
from fusecost.search.legality.loops import schedule_partition
from fusecost.support.errors import GraphError
from fusecost.targets.rules import Refusal


def baseline_groups(graph: Graph) -> list[Group]:
    """The compiler's own kernels, each with the tensors that it writes."""
    groups = schedule_partition(dataflow_of(graph), own_kernels(graph))
    if isinstance(groups, Refusal):
        raise GraphError(f"the kernels in the graph's 'fused' cannot run: {groups.message}")
    return groups
