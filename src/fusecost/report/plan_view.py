"""All that the page of a plan shows, as one JSON document."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from fusecost.features.program import program_of
from fusecost.graph.types import Graph
from fusecost.model.cost_model import CostModel
from fusecost.model.scorer import on_device
from fusecost.model.timed_range import in_words
from fusecost.readers.source import DimsOrRanges
from fusecost.report.diff_view import diff_view, mark_words
from fusecost.report.findable import findable_names
from fusecost.report.nodes import node_views, tensor_text
from fusecost.report.verdicts import Judge
from fusecost.search.memory.liveness import bytes_of
from fusecost.search.planning import Outcome
from fusecost.search.warnings import backed_text, model_mismatch, share_text, untimed_device

NEAREST_NEIGHBOURS = 6  # of a group on each side, which are always judged
MOST_FAR_PAIRS = 2000  # of other neighbours; only many kernels that each read many others have so many
_CYCLE_VISITS = 2000  # groups, in the search for a cycle between two


class Subject(NamedTuple):
    """What was planned, as its user knows it."""

    file: str
    dims: DimsOrRanges | None = None
    names: Mapping[str, str] = {}  # in the file, as a GraphSource has them


def plan_view(
    outcome: Outcome, model: CostModel, subject: Subject, diff: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Without a diff, the plan is compared with its compiler's own, where that is known."""
    graph, plan = outcome.task.graph, outcome.plan
    stated = on_device(model, plan.device and {"rates": {}} | plan.device)
    judge = Judge(outcome, stated, with_trees=False, max_visits=_CYCLE_VISITS)
    comparison = diff_view(outcome, diff)
    return plan.to_json() | {
        "name": graph.name,
        "file": subject.file,
        "dims": dict(subject.dims or {}),
        "device_name": _device_name(model, stated),
        "mismatch": model_mismatch(graph, model.info) or untimed_device(graph),
        "mark_words": mark_words(outcome, comparison),
        "backed_text": backed_text(plan.backed_share),
        "unplanned_text": share_text(plan.unplanned_share),
        "nodes": node_views(graph, range(len(judge.flow.nodes))),
        "groups": _groups(outcome, judge),
        "verdicts": _verdicts(judge),
        "comparison": comparison,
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
        marked = {judge.flow.writer[tensor]: mark for tensor, mark in planned.marks.items()}
        calls = judge.flow.library_calls.intersection(group.nodes).difference(marked)  # a mark makes its own code
        shown = {
            "nodes": group.nodes,
            "likeness": likenesses.setdefault((structures[place], planned.runs), len(likenesses)),
            "is_library": bool(calls),
            "marked": list(marked.items()),
            "beyond": in_words(planned.unfamiliar),
            "reads": _tensors(graph, judge.loads[place]),
            "writes": _tensors(graph, judge.stores[place]),
        }
        views.append(planned.to_json() | shown)
    return views


def _tensors(graph: Graph, names: list[str]) -> list[list[Any]]:
    return [[name, tensor_text(graph.tensors[name]), bytes_of(graph, name)] for name in names]


def _verdicts(judge: Judge) -> list[dict[str, Any]]:
    """One for each two neighbours. Its cause is `unjudged` where the page has no room, and `explain` must tell."""
    near: set[tuple[int, int]] = set()
    for place, (sources, followers) in enumerate(zip(judge.sources, judge.followers)):
        near.update((place, follower) for follower in sorted(followers)[:NEAREST_NEIGHBOURS])
        near.update((source, place) for source in sources[-NEAREST_NEIGHBOURS:])
    pairs = [(place, follower) for place, followers in enumerate(judge.followers) for follower in sorted(followers)]
    unjudged = set([pair for pair in pairs if pair not in near][MOST_FAR_PAIRS:])
    verdicts = []
    for pair in pairs:
        verdict = {"cause": "unjudged", "text": ""} if pair in unjudged else judge.on_groups(*pair)
        shown = {key: verdict.get(key) for key in ("cause", "apart_us", "fused_us")}
        shown["text"] = verdict.get("remark", verdict["text"])
        verdicts.append(shown | {"between": pair, "reasons": _reasons(verdict)})
    return verdicts


def _reasons(verdict: dict[str, Any]) -> list[list[Any]]:
    return [[reason["text"], reason["effect_us"]] for reason in verdict.get("reasons", ())]
