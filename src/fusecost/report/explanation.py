"""Answers whether two nodes were fused, and why."""

from difflib import get_close_matches
from typing import Any

from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.types import ORIGINAL_OPS, Graph
from fusecost.model.cost_model import CostModel
from fusecost.model.scorer import on_device
from fusecost.report.findable import stand_ins
from fusecost.report.verdicts import Judge
from fusecost.search import planning
from fusecost.search.options import Options
from fusecost.support.errors import InputError, show
from fusecost.support.prose import quoted


def explain(graph: Graph, first: str, second: str, model: CostModel, options: Options) -> dict[str, Any]:
    """As docs/explaining.md describes it."""
    names = [_node_name(graph, name) for name in (first, second)]
    outputs = next(node.outputs for node in graph.nodes if node.name == names[0])
    if first == second or {first, second} <= {names[0], *outputs}:
        raise InputError("give two different nodes")
    model = on_device(model, options.device_fields)
    outcome = planning.search(graph, model, options)
    answer: dict[str, Any] = {"model": {"name": model.info.name, "digest": model.info.digest}, "nodes": names}
    answer["device"] = model.info.device
    answer |= dict.fromkeys(("code", "path", "apart_us", "fused_us", "p_gain", "basis", "note")) | {"reasons": []}
    sources = [graph.sources.get(name) for name in names]
    answer["sources"] = [source._asdict() if source else None for source in sources]
    answer["runs"] = [dataflow_of(graph).runs_of(dataflow_of(graph).named([name])) for name in names]
    flow, judge = outcome.task.flow, Judge(outcome, model, with_trees=True)
    for removal in outcome.plan.removed:
        if removal.node in names:
            text = f"{removal.node} was removed before planning, as it {removal.reason}"
            return answer | {"fused": False, "groups": [], "cause": "removed", "text": text}
    a, b = (flow.number[name] for name in names)
    shared = [place for place, group in enumerate(outcome.groups) if a in group.nodes and b in group.nodes]
    places = shared[:1] or [judge.home[a], judge.home[b]]
    if a == b:
        verdict = {"cause": "given", "text": f"both are part of {names[0]}, which was one node before planning"}
    else:
        verdict = judge.on_nodes(shared[0], a, b) if shared else judge.on_groups(*places)
    verdict.pop("remark", None)
    groups = [flow.names(outcome.groups[place].nodes) for place in places]
    for name in names:
        if shared and name in outcome.plan.groups[shared[0]].recomputed:
            verdict["text"] += f"; this group computes {name} again, after another has"
    if graph.smaller and "fused_us" in verdict:
        verdict["text"] += " (times are at the largest size)"
    return answer | {"fused": bool(shared), "groups": groups} | verdict


def _node_name(graph: Graph, name: str) -> str:
    """A node may also be named by a tensor that it writes, or by an op of the file that it stands for."""
    flow = dataflow_of(graph)
    if name.startswith("%") and name not in flow.number and name not in graph.tensors:  # as it is copied from HLO
        name = name[1:]
    if name in flow.number:
        return name
    if flow.inlined.get(name):
        kind = "a kernel with several results" if name in graph.fused else "a call of a function"
        raise InputError(f"{show(name)} is {kind}; name one of its nodes, {flow.show(flow.inlined[name])}")
    if name in graph.folded:
        raise InputError(f"{show(name)} is folded: it is computed ahead of time or never needed, so it is in no group")
    if name in flow.views:
        raise InputError(f"{show(name)} is a view, which costs nothing and belongs to no group; name a reader of it")
    for node in flow.nodes:
        if (name and name in node.outputs) or (isinstance(held := node.attrs.get(ORIGINAL_OPS), list) and name in held):
            return node.name
    for each in stand_ins(graph):
        if each.name == name and each.node is not None:
            return flow.nodes[each.node].name
    alike = get_close_matches(name[:200], [each for each in flow.number if len(each) <= 200][:5000], 3)
    hint = f"; did you mean one of {quoted(alike)}?" if alike else ""
    raise InputError(f"the graph has no node {show(name)}{hint}")
