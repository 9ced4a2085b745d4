"""A plan for other viewers: Graphviz and Model Explorer. A recomputed node is drawn only in its first group."""

from collections.abc import Iterator
from typing import Any

from fusecost.graph.dataflow import Dataflow
from fusecost.graph.types import Node
from fusecost.report.nodes import tensor_text
from fusecost.report.verdicts import time_text
from fusecost.search.planning import Outcome
from fusecost.support.prose import printable

_MAX_LABEL = 2000  # Graphviz refuses much longer strings
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def _quoted(*lines: str) -> str:
    """Graphviz reads backslash escapes and HTML entities in a label."""
    escaped = (printable(line[:_MAX_LABEL]).translate(_ESCAPES) for line in lines)
    return '"' + "\\n".join(escaped) + '"'


def as_dot(outcome: Outcome) -> bytes:
    graph, flow = outcome.task.graph, outcome.task.flow
    lines = [f"digraph {_quoted(graph.name)} {{", '  node [shape=box, style="rounded,filled", fillcolor=white];']
    for place, group in enumerate(outcome.plan.groups):
        again = [f"recomputes {', '.join(group.recomputed)}"] if group.recomputed else []
        label = _quoted(f"{group.kernel}: {time_text(group.time_us)}", *again)
        lines += [f"  subgraph cluster_{place} {{", f'    label={label}; style=filled; color="#dbe7f5";']
        for number in map(flow.number.__getitem__, group.nodes):
            node = flow.nodes[number]
            results = [tensor_text(graph.tensors[name]) for name in node.outputs[:3] if name]
            lines.append(f"    n{number} [label={_quoted(node.name, node.op, *results)}];")
        lines.append("  }")
    for number, producers in enumerate(flow.producers):
        lines += [f"  n{p} -> n{number}{'' if flow.feeds(p, number) else ' [style=dashed]'};" for p in producers]
    return "\n".join([*lines, "}\n"]).encode()


def as_model_explorer(outcome: Outcome) -> dict[str, Any]:
    """Each group is a layer."""
    graph, flow, nodes, layers = outcome.task.graph, outcome.task.flow, [], {}
    for group in outcome.plan.groups:
        times = {"time": group.time_us, "unfused": group.baseline_us, "low": group.low_us, "high": group.high_us}
        layers[group.kernel] = {key: time_text(time_us) for key, time_us in times.items()} | {"basis": group.basis}
        for number in map(flow.number.__getitem__, group.nodes):
            node = flow.nodes[number]
            outputs = [
                {
                    "id": str(port),
                    "attrs": _pairs({"tensor_name": name, "tensor_shape": tensor_text(graph.tensors[name])}),
                }
                for port, name in enumerate(node.outputs)
                if name
            ]
            entry = {"id": f"n{number}", "label": node.name, "namespace": group.kernel, "outputsMetadata": outputs}
            edges = list(_edges_into(flow, number, node))
            source = graph.sources.get(node.name)
            origin = {"source": source.place, "op_name": source.op_name} if source else {}
            nodes.append(entry | {"attrs": _pairs({"op": node.op, **node.attrs, **origin}), "incomingEdges": edges})
    return {"label": graph.name, "graphs": [{"id": graph.name, "nodes": nodes, "groupNodeAttributes": layers}]}


def _pairs(attributes: dict[str, Any]) -> list[dict[str, str]]:
    return [{"key": key, "value": str(value)} for key, value in attributes.items()]


def _edges_into(flow: Dataflow, number: int, node: Node) -> Iterator[dict[str, str]]:
    for slot, tensor in enumerate(flow.reads[number]):
        if (writer := flow.writer.get(tensor)) is not None:
            port = str(flow.nodes[writer].outputs.index(tensor))
            yield {"sourceNodeId": f"n{writer}", "sourceNodeOutputId": port, "targetNodeInputId": str(slot)}
    for name in node.after:
        yield {"sourceNodeId": f"n{flow.number[name]}", "sourceNodeOutputId": "after", "targetNodeInputId": "after"}
