"""What a graph's compiler makes of it by itself: as the graph states, or else as the compiler's folder predicts."""

from fusecost.graph.changes.plan import OwnPlan
from fusecost.graph.changes.splitting import Split
from fusecost.graph.cycles import schedule_partition
from fusecost.graph.dataflow import Dataflow, Group, dataflow_of
from fusecost.graph.refusal import Refusal
from fusecost.graph.running_order import in_running_order
from fusecost.graph.types import Graph, Marks
from fusecost.model.targets.target import Target
from fusecost.search.partition import with_only_marks
from fusecost.support.errors import InputError


def own_plan(graph: Graph, target: Target | None) -> OwnPlan | None:
    """None if it is not known."""
    if (stated := stated_groups(graph)) is not None:
        kinds = target.compiler.change_kinds if target else [Split()]
        return OwnPlan(graph, stated, () if _are_tangled(dataflow_of(graph), stated) else kinds)
    if target is None or (predicted := target.compiler.default_groups(graph, {}, target)) is None:
        return None

    def fuse(marks: Marks) -> list[Group]:
        return target.compiler.default_groups(graph, marks, target) or []

    return OwnPlan(graph, predicted, target.compiler.change_kinds, fuse)


def stated_groups(graph: Graph) -> list[Group] | None:
    return compiled_groups(graph) if graph.fused else None


def compiled_groups(graph: Graph) -> list[Group]:
    """Of a graph from after its compiler's fusion. They can run in this order, if `in_running_order` finds none."""
    flow = dataflow_of(graph)
    kernels = flow.each_named(graph.fused.values())
    groups = schedule_partition(flow, kernels)
    if not isinstance(groups, Refusal) and _are_tangled(flow, groups):
        groups = schedule_partition(flow, kernels, as_run=True)
    if isinstance(groups, Refusal):
        raise InputError(f"the kernels in the graph's 'fused' cannot run: {groups.message}")
    return groups


def _are_tangled(flow: Dataflow, kernels: list[Group]) -> bool:
    """A control edge cannot wait for every copy of a recomputed node. No change could then be checked for cycles."""
    return bool(flow.controlled) and in_running_order(flow, kernels) is None


def predicted_groups(graph: Graph, target: Target | None) -> list[Group] | None:
    groups = target.compiler.default_groups(graph, {}, target) if target and graph.nodes else None
    return None if groups is None else with_only_marks(groups)
