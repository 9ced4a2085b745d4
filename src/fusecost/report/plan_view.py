"""All that the page of a plan shows, as one JSON document."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from fusecost.features.program import program_of
from fusecost.graph.types import Graph
from fusecost.model.cost_model import CostModel
from fusecost.model.scorer import on_device
from fusecost.model.timed_range import in_words
from fusecost.readers.source import DimsOrRanges
from fusecost.report.diff_view import diff_view
from fusecost.report.findable import findable_names
from fusecost.report.nodes import node_views, tensor_text
from fusecost.report.verdicts import Judge
from fusecost.search.memory.liveness import bytes_of
from fusecost.search.planning import Outcome
from fusecost.search.warnings import backed_text, share_text

MAX_NEIGHBOURS = 6  # of a group on each side, the nearest in the order
_CYCLE_VISITS = 2000  # groups, in the search for a cycle between two


class Subject(NamedTuple):
    """What was planned, as its user knows it."""

    file: str
    dims: DimsOrRanges | None = None
    names: Iterable[str] = ()  # in the file


def plan_view(
    outcome: Outcome, model: CostModel, subject: Subject, diff: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Without a diff, the plan is compared with its compiler's own, where that is known."""
    graph, plan = outcome.task.graph, outcome.plan
    stated = on_device(model, plan.device and {"rates": {}} | plan.device)
    judge = Judge(outcome, stated, with_trees=False, max_visits=_CYCLE_VISITS)
    return plan.to_json() | {
        "name": graph.name,
        "file": subject.file,
        "dims": dict(subject.dims or {}),
        "device_name": _device_name(model, stated),
        "backed_text": backed_text(plan.backed_share),
        "unplanned_text": share_text(plan.unplanned_share),
        "nodes": node_views(graph, range(len(judge.flow.nodes))),
        "groups": _groups(outcome, judge),
        "verdicts": _verdicts(judge),
        "comparison": diff_view(outcome, diff),
        "findable": list(map(list, findable_names(graph, plan, subject.names))),
    }


def _device_name(model: CostModel, stated: CostModel) -> str:
    target = stated.target
    name = str(model.target.description.get("device", "an unnamed device"))
    is_its_own = target.device == model.target.device and not target.compiler.scalings
    return name if is_its_own else f"{target.device}, by timings of {name}"


def _groups(outcome: Outcome, judge: Judge) -> list[dict[str, Any]]:
    graph, likenesses, views = outcome.task.graph, dict[tuple[int, float], int](), []
    structures = program_of(graph).structures(outcome.groups)
    for place, (planned, group) in enumerate(zip(outcome.plan.groups, outcome.groups)):
        shown = {
            "nodes": group.nodes,
            "likeness": likenesses.setdefault((structures[place], planned.runs), len(likenesses)),
            "is_library": not judge.flow.library_calls.isdisjoint(group.nodes),
            "beyond": in_words(planned.unfamiliar),
            "reads": _tensors(graph, judge.loads[place]),
            "writes": _tensors(graph, judge.stores[place]),
            "neighbours": len(judge.sources[place]) + len(judge.followers[place]),
        }
        views.append(planned.to_json() | shown)
    return views


def _tensors(graph: Graph, names: list[str]) -> list[list[Any]]:
    return [[name, tensor_text(graph.tensors[name]), bytes_of(graph, name)] for name in names]


def _verdicts(judge: Judge) -> list[dict[str, Any]]:
    pairs: set[tuple[int, int]] = set()
    for place, followers in enumerate(judge.followers):
        pairs.update((place, follower) for follower in sorted(followers)[:MAX_NEIGHBOURS])
    pairs.update((source, place) for place, its in enumerate(judge.sources) for source in its[-MAX_NEIGHBOURS:])
    verdicts = []
    for pair in sorted(pairs):
        verdict = judge.on_groups(*pair)
        reasons = [[reason["text"], reason["effect_us"]] for reason in verdict.get("reasons", ())]
        shown = {key: verdict.get(key) for key in ("cause", "apart_us", "fused_us")}
        shown["text"] = verdict.get("remark", verdict["text"])
        verdicts.append(shown | {"between": pair, "reasons": reasons})
    return verdicts
