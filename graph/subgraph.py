"""Cuts some nodes out as a graph of their own."""

from collections.abc import Iterable
from dataclasses import replace

from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.types import Graph


def extract(graph: Graph, numbers: Iterable[int]) -> Graph:
    """These nodes and the views that lead to their inputs. Its outputs are the values used outside them."""
    flow, inside = dataflow_of(graph), set(numbers)
    names = {flow.nodes[number].name for number in inside}
    needed: set[str] = set()
    nodes = []
    for node in reversed(graph.nodes):
        if node.name in names or (node.name in flow.views and not needed.isdisjoint(node.outputs)):
            nodes.append(replace(node, after=tuple(name for name in node.after if name in names)))
            needed.update(node.inputs)
    nodes.reverse()
    outputs = flow.stores(Group(tuple(sorted(inside))))
    tensors = {name: graph.tensors[name] for node in nodes for name in node.inputs + node.outputs if name}
    part = Graph(graph.name, tensors, tuple(nodes), tuple(outputs))
    return replace(part, threads=graph.threads, compiler_version=graph.compiler_version)
