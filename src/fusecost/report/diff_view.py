"""What the page of a plan compares it with: the partition that was asked for, or else its compiler's own."""

from typing import Any

from fusecost.graph.changes.kinds import MarkKind
from fusecost.graph.types import ORIGINAL_OPS, Mark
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


def mark_words(outcome: Outcome, comparison: dict[str, Any] | None) -> dict[Mark, dict[str, Any]]:
    """For the marks of either plan. Of two kinds with one name, the one that applies to this graph speaks."""
    shown = {mark for group in outcome.plan.groups for mark in group.marks.values()}
    for difference in comparison["differences"] if comparison else ():
        shown.update(each["mark"] for each in difference["marks"])
    target, is_fused = outcome.task.model.target, bool(outcome.task.graph.fused)
    kinds = [kind for kind in (target.compiler.change_kinds if target else ()) if isinstance(kind, MarkKind)]
    by_name = {kind.name: kind for kind in sorted(kinds, key=lambda kind: kind.is_hint != is_fused)}
    chosen = {mark: by_name.get(mark, MarkKind()) for mark in sorted(shown)}
    return {
        mark: {"action": its.action, "meaning": its.meaning, "is_priced": its.is_priced} for mark, its in chosen.items()
    }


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
    """The main kernel has a new mark, or else is the costliest; a library's call only if no other is left."""
    flow, groups = outcome.task.flow, outcome.plan.groups

    def weight(place: int) -> tuple[bool, bool, float]:
        is_marked = not difference["ours_marks"].keys().isdisjoint(groups[place].marks)
        return is_marked, flow.library_calls.isdisjoint(outcome.groups[place].nodes), groups[place].time_us

    def first_holder() -> list[int]:
        """For a kernel that only the other plan has, and whose work ours does elsewhere too."""
        return [next(at for at, group in enumerate(groups) if difference["theirs"][0][-1] in group.nodes)]

    marks = [
        {"node": flow.writer[tensor], "mark": mark, "is_ours": side == "ours"}
        for side in ("ours", "theirs")
        for tensor, mark in difference[f"{side}_marks"].items()
    ]
    return {"main": max(difference["places"] or first_holder(), key=weight), "marks": marks}
