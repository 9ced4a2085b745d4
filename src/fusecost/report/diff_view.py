"""What the page of a plan compares it with: the partition that was asked for, or else its compiler's own."""

from typing import Any

from fusecost.graph.types import ORIGINAL_OPS
from fusecost.report.plan_diff import diff_from_groups
from fusecost.search.own_plan import compiled_groups, predicted_groups
from fusecost.search.planning import Outcome


def diff_view(outcome: Outcome, asked: dict[str, Any] | None) -> dict[str, Any] | None:
    """Its `kind` says where the other plan is from: `given`, `compiled` or `predicted`."""
    diff: dict[str, Any] | None = _with_compiler(outcome) if asked is None else asked | {"kind": "given"}
    if diff is None:
        return None
    differences = [each | _focus(outcome, each) for each in diff["differences"]]
    return diff | {"differences": differences}


def _with_compiler(outcome: Outcome) -> dict[str, Any] | None:
    graph = outcome.task.graph
    # A node that holds several of the framework's ops is a kernel, so the file is from after its compiler's fusion.
    if graph.fused or any(ORIGINAL_OPS in node.attrs for node in graph.nodes):
        return diff_from_groups(outcome, compiled_groups(graph), "as compiled") | {"kind": "compiled"}
    if (groups := predicted_groups(graph, outcome.task.model.target)) is None:
        return None
    diff = diff_from_groups(outcome, groups, "the compiler's own plan")
    # Such a group may stand for several kernels, so the rules for one do not apply to it.
    differences = [each | {"refusal": None} for each in diff["differences"]]
    return diff | {"kind": "predicted", "differences": differences}


def _focus(outcome: Outcome, difference: dict[str, Any]) -> dict[str, Any]:
    """The main kernel is the costliest that the other plan lacks; a library's call only if no other is left."""
    flow, theirs = outcome.task.flow, set(map(tuple, difference["theirs"]))
    names = dict(zip(difference["places"], map(tuple, difference["ours"])))

    def weight(place: int) -> tuple[bool, bool, float]:
        is_generated = flow.library_calls.isdisjoint(outcome.groups[place].nodes)
        return names[place] not in theirs, is_generated, outcome.plan.groups[place].time_us

    marked = (tensor for place in names for tensor in outcome.plan.groups[place].marks)
    return {"main": max(names, key=weight), "marked": [flow.writer[tensor] for tensor in dict.fromkeys(marked)]}
