"""All that the page of a plan shows, as one JSON document."""

from collections.abc import Iterable
from typing import Any

from fusecost.features.program import program_of
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.types import Graph, Tensor
from fusecost.model.cost_model import CostModel
from fusecost.model.reach import in_words
from fusecost.model.scorer import on_device
from fusecost.report.comparison import compare_with_compiler
from fusecost.report.verdicts import Judge
from fusecost.search.memory.liveness import bytes_of
from fusecost.search.planning import Outcome

MAX_NEIGHBOURS = 6  # of a group on each side, the nearest in the order
_LOOP_REACH = 2000


def tensor_text(tensor: Tensor) -> str:
    text = f"{tensor.dtype}[{', '.join(map(str, tensor.shape))}]"
    return text if tensor.format == "ND" else f"{text} {tensor.format}"


def node_views(graph: Graph, numbers: Iterable[int]) -> list[dict[str, Any]]:
    flow, views = dataflow_of(graph), []
    for number in numbers:
        node, producers = flow.nodes[number], flow.producers[number]
        results = [tensor_text(graph.tensors[name]) for name in node.outputs if name]
        view = {"id": number, "name": node.name, "op": node.op, "results": results, "from": producers}
        if source := graph.sources.get(node.name):
            view |= {"place": source.place, "op_name": source.op_name}
        views.append(view | ({"after": [p for p in producers if not flow.feeds(p, number)]} if node.after else {}))
    return views


def plan_view(outcome: Outcome, model: CostModel, comparison: dict[str, Any] | None = None) -> dict[str, Any]:
    graph, plan = outcome.task.graph, outcome.plan
    model = on_device(model, plan.device and {"rates": {}} | plan.device)
    judge, likenesses = Judge(outcome, model, with_trees=False, reach=_LOOP_REACH), dict[tuple[int, float], int]()
    verdicts = _verdicts(judge)
    if comparison is None and graph.fused:
        comparison = compare_with_compiler(outcome)

    def listed(names: list[str]) -> list[list[Any]]:
        return [[name, tensor_text(graph.tensors[name]), bytes_of(graph, name)] for name in names]

    groups = [
        planned.to_json()
        | {
            "nodes": group.nodes,
            "likeness": likenesses.setdefault((structure, planned.runs), len(likenesses)),
            "is_library": not judge.flow.library_calls.isdisjoint(group.nodes),
            "beyond": in_words(planned.unfamiliar),
            "reads": listed(loads),
            "writes": listed(stores),
        }
        for planned, group, structure, loads, stores in zip(
            plan.groups, outcome.groups, program_of(graph).structures(outcome.groups), judge.loads, judge.stores
        )
    ]
    return plan.to_json() | {
        "name": graph.name,
        "nodes": node_views(graph, range(len(judge.flow.nodes))),
        "groups": groups,
        "verdicts": verdicts,
        "comparison": comparison,
    }


def _verdicts(judge: Judge) -> list[dict[str, Any]]:
    pairs: set[tuple[int, int]] = set()
    for place, followers in enumerate(judge.followers):
        pairs.update((place, follower) for follower in sorted(followers)[:MAX_NEIGHBOURS])
    pairs.update((source, place) for place, its in enumerate(judge.sources) for source in its[-MAX_NEIGHBOURS:])
    verdicts = []
    for pair in sorted(pairs):
        verdict = judge.on_groups(*pair)
        reasons = [[reason["text"], reason["effect_us"]] for reason in verdict.get("reasons", ())]
        shown = {key: verdict.get(key) for key in ("cause", "text", "apart_us", "fused_us")}
        verdicts.append(shown | {"between": pair, "reasons": reasons})
    return verdicts
