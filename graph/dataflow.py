"""The nodes that do work, numbered, and the edges between them. Free views are looked through."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple
from weakref import WeakKeyDictionary

from fusecost.graph.errors import show
from fusecost.graph.ops import Op, is_free_view, op_of
from fusecost.graph.order import producers_first
from fusecost.graph.types import Graph, Node

# inline: computed again inside each reader, where the compiler can. store: computed once, but it may share a loop
# with its readers. cut: written to memory, and never in one loop with its readers.
Mark = Literal["inline", "store", "cut"]
Nodes = tuple[int, ...]  # by their numbers in the Dataflow, in rising order


class Group(NamedTuple):
    """Nodes that run as one unit."""

    nodes: Nodes
    # The tensors that it must write. None means those used outside it, which is right unless nodes are recomputed.
    writes: frozenset[str] | None = None
    marks: frozenset[tuple[str, Mark]] = frozenset()  # by tensor; a value with none is left to the compiler


@dataclass(frozen=True, eq=False)
class Dataflow:
    """Producers have the lower numbers. The numbers do not depend on the order of the nodes in the file."""

    nodes: list[Node]
    ops: list[Op]
    number: dict[str, int]
    views: frozenset[str]  # names of the nodes that are free views
    reads: list[tuple[str, ...]]  # per node, the tensors behind its inputs
    writer: dict[str, int]
    readers: dict[str, list[int]]
    results: frozenset[str]  # tensors written whatever is fused: the graph's outputs, and those of dead ends
    producers: list[tuple[int, ...]]  # these two have the control edges too
    consumers: list[list[int]]
    controlled: frozenset[int]  # the nodes at either end of a control edge

    def feeds(self, producer: int, consumer: int) -> bool:
        """Whether a tensor passes from one to the other."""
        return any([self.writer.get(tensor) == producer for tensor in self.reads[consumer]])

    def loads(self, group: Group) -> list[str]:
        """The tensors that the group takes from outside."""
        inside = set(group.nodes)
        return list({t: None for n in group.nodes for t in self.reads[n] if self.writer.get(t) not in inside})

    def stores(self, group: Group) -> list[str]:
        """The tensors that the group must leave in memory."""
        made, inside = [tensor for number in group.nodes for tensor in self.nodes[number].outputs], set(group.nodes)
        if group.writes is not None:
            return [tensor for tensor in made if tensor in group.writes]
        return [t for t in made if t in self.results or not inside.issuperset(self.readers.get(t, ()))]

    def show(self, numbers: Iterable[int]) -> str:
        """Some nodes as they go into a message."""
        return show([self.nodes[number].name for number in numbers])


_DATAFLOWS: WeakKeyDictionary[Graph, Dataflow] = WeakKeyDictionary()


def dataflow_of(graph: Graph) -> Dataflow:
    if graph not in _DATAFLOWS:
        _DATAFLOWS[graph] = _trace(graph)
    return _DATAFLOWS[graph]


def _trace(graph: Graph) -> Dataflow:
    base: dict[str, str] = {}
    working, views = [], set()
    for node in graph.nodes:
        if is_free_view(node.op):
            views.add(node.name)
            base.update((view, base.get(source, source)) for view in node.outputs if view for source in node.inputs[:1])
        else:
            working.append(node)
    results = [base.get(tensor, tensor) for tensor in graph.outputs]
    reads = [tuple(dict.fromkeys(base.get(tensor, tensor) for tensor in node.inputs if tensor)) for node in working]

    position = {tensor: index for index, node in enumerate(working) for tensor in node.outputs if tensor}
    roots = [position[tensor] for tensor in results if tensor in position]
    roots += sorted(range(len(working)), key=lambda index: working[index].name)
    earlier = [[position[t] for t in tensors if t in position] for tensors in reads]
    index_of = {node.name: index for index, node in enumerate(working)}
    for node in (node for node in working if node.after):
        earlier[index_of[node.name]] += [index_of[name] for name in sorted(node.after)]
    order = producers_first(earlier, roots)
    nodes, reads = [working[index] for index in order], [reads[index] for index in order]
    number_of = {node.name: number for number, node in enumerate(nodes)}
    renumbered = {index: number for number, index in enumerate(order)}

    writer = {tensor: number for number, node in enumerate(nodes) for tensor in node.outputs if tensor}
    producers = [tuple(dict.fromkeys(map(renumbered.__getitem__, earlier[index]))) for index in order]
    readers: dict[str, list[int]] = {}
    consumers: list[list[int]] = [[] for _ in nodes]
    for number, tensors in enumerate(reads):
        for tensor in tensors:
            readers.setdefault(tensor, []).append(number)
        for producer in producers[number]:
            consumers[producer].append(number)
    wanted = set(results)
    for node in nodes:
        if readers.keys().isdisjoint(node.outputs) and wanted.isdisjoint(node.outputs):
            wanted.update(filter(None, node.outputs))
    return Dataflow(
        nodes=nodes,
        ops=[op_of(node) for node in nodes],
        number=number_of,
        views=frozenset(views),
        reads=reads,
        writer=writer,
        readers=readers,
        results=frozenset(wanted),
        producers=producers,
        consumers=consumers,
        controlled=frozenset(number_of[name] for node in nodes if node.after for name in (node.name, *node.after)),
    )
