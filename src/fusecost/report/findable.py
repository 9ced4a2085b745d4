"""The names in a graph's file that a page's drawing does not hold, so that its search can still find them."""

from collections.abc import Iterator, Mapping
from itertools import filterfalse
from typing import NamedTuple

from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.types import ORIGINAL_OPS, Graph, Node
from fusecost.report.nodes import tensor_text
from fusecost.search.plan import Plan
from fusecost.support.prose import listed

MOST_NAMED = 3  # of the tensors in a tuple


class Findable(NamedTuple):
    name: str
    kind: str
    detail: str
    node: int | None  # that it leads to; None for what is in no kernel


def findable_names(graph: Graph, plan: Plan, names_in_file: Mapping[str, str]) -> list[Findable]:
    """Those of the file come with the name of any op that they are inside."""
    takers, numbers = _takers(graph), dataflow_of(graph).number
    found = [*_views(graph, takers), *_tensors(graph, takers), *_parts(graph), *_absent(graph, plan)]
    leads: dict[str, int | None] = {each.name: each.node for each in reversed(found)} | numbers
    for each in stand_ins(graph):
        if each.name not in leads:
            found.append(each)
            leads[each.name] = each.node
    known = {"", *leads, *(tensor.rpartition(":")[0] for tensor in graph.tensors)}  # an idle op is found by these
    for name in filterfalse(known.__contains__, names_in_file):
        holders = [names_in_file[name]]
        while holders[-1] not in leads and names_in_file.get(holders[-1], holders[0]) not in holders:
            holders.append(names_in_file[holders[-1]])
        node = leads.get(holders[-1])
        found.append(Findable(name, "idle", "", None) if node is None else Findable(name, "inside", holders[-1], node))
    return found


def stand_ins(graph: Graph) -> Iterator[Findable]:
    """The names that another stands for in the graph: that of the same value, or of the node that runs their body."""
    flow = dataflow_of(graph)
    nodes = _takers(graph) | flow.writer
    for name, tensors in graph.aliases.items():
        if tensors:
            number = next((nodes[tensor] for tensor in tensors if tensor in nodes), None)
            yield Findable(name, "alias", listed(tensors, MOST_NAMED), number)
    for number, node in enumerate(flow.nodes):
        yield from (Findable(name, "inside", node.name, number) for name in _in_bodies(node))


def _in_bodies(node: Node) -> Iterator[str]:
    for body in node.bodies:
        yield from (*body.graph.tensors, *body.graph.aliases)
        for inner in body.graph.nodes:
            yield from (inner.name, *_in_bodies(inner))


def _takers(graph: Graph) -> dict[str, int]:
    """By tensor, a working node that reads it, through any views. A view that none reads has its writer."""
    flow, takers = dataflow_of(graph), dict[str, int]()
    for node in reversed(graph.nodes):
        taker = flow.number.get(node.name, next((takers[name] for name in node.outputs if name in takers), None))
        if taker is not None:
            takers.update(dict.fromkeys(filter(None, (*node.inputs, *graph.parameters.get(node.name, ()))), taker))
    writers = dict(flow.writer)
    for node in graph.nodes:
        if node.name in flow.views and node.inputs and node.inputs[0] in writers:
            writers.update(dict.fromkeys(filter(None, node.outputs), writers[node.inputs[0]]))
    return writers | takers


def _views(graph: Graph, takers: dict[str, int]) -> Iterator[Findable]:
    views = dataflow_of(graph).views
    for node in graph.nodes:
        if node.name in views:
            taker = next((takers[name] for name in node.outputs if name in takers), None)
            yield Findable(node.name, "view", node.op, taker)


def _tensors(graph: Graph, takers: dict[str, int]) -> Iterator[Findable]:
    """One that has its node's name is found as that node."""
    flow = dataflow_of(graph)
    namesakes = {node.name for node in graph.nodes if node.name in node.outputs}
    for name in dict.fromkeys([*graph.tensors, *takers]):
        if name not in namesakes:
            shape = tensor_text(graph.tensors[name]) if name in graph.tensors else ""
            yield Findable(name, "tensor", shape, flow.writer.get(name, takers.get(name)))


def _parts(graph: Graph) -> Iterator[Findable]:
    """What is inside a node, and what has nodes inside it."""
    flow = dataflow_of(graph)
    for number, node in enumerate(flow.nodes):
        originals = node.attrs.get(ORIGINAL_OPS)
        for name in originals if isinstance(originals, list) else ():
            if name != node.name:
                yield Findable(str(name), "original", "", number)
    for name, members in graph.fused.items():
        if name not in flow.number and (numbers := flow.named(members)):
            yield Findable(name, "compiled", "", numbers[-1])
    for name, numbers in flow.inlined.items():
        if numbers and name not in graph.fused:
            yield Findable(name, "call", "", numbers[-1])


def _absent(graph: Graph, plan: Plan) -> Iterator[Findable]:
    inlined = dataflow_of(graph).inlined
    yield from (Findable(name, "folded", "", None) for name in plan.folded if not inlined.get(name))
    yield from (Findable(removal.node, "removed", removal.reason, None) for removal in plan.removed)
