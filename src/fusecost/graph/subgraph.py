"""Cuts some nodes out as a graph of their own."""

from collections.abc import Iterable
from dataclasses import replace

from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.types import Graph, Original


def extract(graph: Graph, numbers: Iterable[int]) -> Graph:
    """These nodes and the views that lead to their inputs. Its outputs are the values used outside them."""
    return extract_group(graph, Group(tuple(sorted(set(numbers)))))


def extract_group(graph: Graph, group: Group) -> Graph:
    """With the group's own outputs and marks."""
    flow = dataflow_of(graph)
    names = set(flow.names(group.nodes))
    needed: set[str] = set()
    nodes = []
    for node in reversed(graph.nodes):
        if node.name in names or (node.name in flow.views and not needed.isdisjoint(node.outputs)):
            nodes.append(replace(node, after=tuple(name for name in node.after if name in names)))
            needed.update(node.inputs)
    nodes.reverse()
    outputs = flow.stores(group)
    tensors = {name: graph.tensors[name] for node in nodes for name in node.inputs + node.outputs if name}
    part = Graph(graph.name, tensors, tuple(nodes), tuple(outputs), marks=dict(sorted(group.marks)))
    return replace(part, threads=graph.threads, compiler_version=graph.compiler_version)


def anonymous(graph: Graph) -> Graph:
    """Names are replaced by numbers: repeated layers then look alike, and no name can upset a table."""
    tensor = {name: f"t{index}" for index, name in enumerate(graph.tensors)} | {"": ""}
    node = {each.name: f"n{index}" for index, each in enumerate(graph.nodes)}
    nodes = tuple(
        replace(
            each,
            name=node[each.name],
            inputs=tuple(tensor[name] for name in each.inputs),
            outputs=tuple(tensor[name] for name in each.outputs),
            after=tuple(node[name] for name in each.after),
        )
        for each in graph.nodes
    )
    return replace(
        graph,
        name="",
        tensors={tensor[name]: each for name, each in graph.tensors.items()},
        nodes=nodes,
        outputs=tuple(tensor[name] for name in graph.outputs),
        marks={tensor[name]: mark for name, mark in graph.marks.items()},
        original=Original(),
    )
