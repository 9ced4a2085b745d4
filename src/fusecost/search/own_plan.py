"""What a graph's compiler makes of it by itself: as the graph states, or else as the compiler's folder predicts."""

from fusecost.graph.changes.plan import OwnPlan
from fusecost.graph.changes.splitting import Split
from fusecost.graph.cycles import schedule_partition
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.own_kernels import own_kernels
from fusecost.graph.refusal import Refusal
from fusecost.graph.types import Graph, Marks
from fusecost.model.targets.target import Target
from fusecost.search.partition import with_only_marks
from fusecost.support.errors import InputError


def own_plan(graph: Graph, target: Target | None) -> OwnPlan | None:
    """None if it is not known."""
    if (stated := stated_groups(graph)) is not None:
        return OwnPlan(graph, stated, target.compiler.change_kinds if target else [Split()])
    if target is None or (predicted := target.compiler.default_groups(graph, {}, target)) is None:
        return None

    def fuse(marks: Marks) -> list[Group]:
        return target.compiler.default_groups(graph, marks, target) or []

    return OwnPlan(graph, predicted, target.compiler.change_kinds, fuse)


def stated_groups(graph: Graph) -> list[Group] | None:
    return compiled_groups(graph) if graph.fused else None


def compiled_groups(graph: Graph) -> list[Group]:
    """Of a graph from after its compiler's fusion, in an order in which they can run."""
    groups = schedule_partition(dataflow_of(graph), own_kernels(graph))
    if isinstance(groups, Refusal):
        raise InputError(f"the kernels in the graph's 'fused' cannot run: {groups.message}")
    return groups


def predicted_groups(graph: Graph, target: Target | None) -> list[Group] | None:
    groups = target.compiler.default_groups(graph, {}, target) if target and graph.nodes else None
    return None if groups is None else with_only_marks(groups)
