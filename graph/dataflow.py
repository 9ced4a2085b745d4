"""The nodes that do work, numbered, and the edges between them. Free views are looked through."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count, filterfalse, repeat
from operator import attrgetter
from typing import NamedTuple
from weakref import WeakKeyDictionary

from fusecost.graph.ops.call import Call
from fusecost.graph.ops.dialect import SPELLING, meaning_of, ops_of
from fusecost.graph.ops.kinds import Form
from fusecost.graph.ops.table import UPDATES, Op
from fusecost.graph.order import producers_first
from fusecost.graph.overwrites import overwrites
from fusecost.graph.types import Graph, Mark, Node
from fusecost.support.errors import show
from fusecost.support.records import split_up

Nodes = tuple[int, ...]  # by their numbers in the Dataflow, in rising order
_NO_MARKS: frozenset[tuple[str, Mark]] = frozenset()


class Group(NamedTuple):
    """Nodes that run as one unit."""

    nodes: Nodes
    # The tensors that it must write. None means those used outside it, which is right unless nodes are recomputed.
    writes: frozenset[str] | None = None
    marks: frozenset[tuple[str, Mark]] = _NO_MARKS  # by tensor; a value with none is left to the compiler


def plain_group(nodes: Nodes) -> Group:
    """`Group(nodes)` in half the time, for the loops that make thousands."""
    return tuple.__new__(Group, (nodes, None, _NO_MARKS))


def plain_groups(members: Iterable[Nodes]) -> list[Group]:
    return list(map(tuple.__new__, repeat(Group), zip(members, repeat(None), repeat(_NO_MARKS))))


@dataclass(frozen=True, eq=False)
class Dataflow:
    """Producers have the lower numbers. The numbers do not depend on the order of the nodes in the file."""

    nodes: list[Node]
    ops: list[Op]
    number: dict[str, int]
    views: frozenset[str]  # the names of all nodes that do no work: free views, and those that the reader folded away
    inlined: dict[str, Nodes]  # those of them that were calls of functions, each with the nodes in its place
    reads: list[tuple[str, ...]]  # per node, the tensors behind its inputs
    writer: dict[str, int]
    readers: dict[str, list[int]]
    results: frozenset[str]  # tensors written whatever is fused: the graph's outputs, and those of dead ends
    producers: list[tuple[int, ...]]  # these two have the control edges too
    consumers: list[list[int]]
    controlled: frozenset[int]  # the nodes at either end of a control edge
    block: dict[int, str]  # these two have only the nodes that are in a block
    runs: dict[int, float]

    @cached_property
    def library_calls(self) -> frozenset[int]:
        library = Form.LIBRARY
        return frozenset([number for number, op in enumerate(self.ops) if op.form is library])

    @cached_property
    def unrepeatable(self) -> frozenset[int]:
        """The nodes that would not do the same if they were computed again."""
        random = [number for number in self.library_calls if self.ops[number].name == "random"]
        overwriting = (number for number, node in enumerate(self.nodes) if overwrites(node))
        return frozenset([*random, *overwriting, *self.updates_in_place])

    @cached_property
    def updates_in_place(self) -> dict[int, int | None]:
        """Each with the node, if any, that must have stored what it updates."""
        updates = [number for number, op in enumerate(self.ops) if op.name in UPDATES and self.reads[number]]
        return {n: self.writer.get(self.reads[n][0]) for n in updates if _updates_in_place(self.nodes[n])}

    def runs_of(self, nodes: Nodes) -> float:
        """How often a group runs. Its nodes are all of one block, unless it is illegal."""
        return self.runs.get(nodes[-1], 1)

    def first_unknown(self, names: Iterable[str]) -> str | None:
        return next((name for name in names if name not in self.number and name not in self.views), None)

    def named(self, names: Iterable[str]) -> Nodes:
        """The nodes that these names stand for. A call of a function is several, and a view is none."""
        numbers = set[int]()
        for name in names:
            numbers.update([self.number[name]] if name in self.number else self.inlined.get(name, ()))
        return tuple(sorted(numbers))

    def feeds(self, producer: int, consumer: int) -> bool:
        """Whether a tensor passes from one to the other."""
        return any([self.writer.get(tensor) == producer for tensor in self.reads[consumer]])

    def loads(self, group: Group) -> list[str]:
        """The tensors that the group takes from outside."""
        if len(group.nodes) == 1:
            return list(self.reads[group.nodes[0]])
        inside, reads, writer = set(group.nodes), self.reads, self.writer.get
        return list({t: None for n in group.nodes for t in reads[n] if writer(t) not in inside})

    def stores(self, group: Group) -> list[str]:
        """The tensors that the group must leave in memory."""
        if group.writes is not None and len(group.writes) == 1:
            return list(group.writes)
        made, inside = [tensor for number in group.nodes for tensor in self.nodes[number].outputs], set(group.nodes)
        if group.writes is not None:
            return [tensor for tensor in made if tensor in group.writes]
        return [t for t in made if t in self.results or not inside.issuperset(self.readers.get(t, ()))]

    def show(self, numbers: Iterable[int]) -> str:
        """Some nodes as they go into a message."""
        return show([self.nodes[number].name for number in numbers])


def _updates_in_place(node: Node) -> bool:
    return bool(Call(node, meaning_of(node.op, node.dialect), [], []).get("updates_in_place"))


def inlined_into(flow: Dataflow, numbers: Iterable[int], boundary: Collection[int]) -> set[int]:
    """These nodes and all whose results they need, short of the boundary."""
    found = set(numbers)
    pending = list(found)
    while pending:
        for producer in map(flow.writer.get, flow.reads[pending.pop()]):
            if producer is not None and producer not in found and producer not in boundary:
                found.add(producer)
                pending.append(producer)
    return found


_DATAFLOWS: WeakKeyDictionary[Graph, Dataflow] = WeakKeyDictionary()


def dataflow_of(graph: Graph) -> Dataflow:
    if (flow := _DATAFLOWS.get(graph)) is None:
        flow = _DATAFLOWS[graph] = _trace(graph)
    return flow


def _trace(graph: Graph) -> Dataflow:
    working, views, base = _without_views(graph.nodes)
    inputs = [tuple(map(base.get, node.inputs, node.inputs)) if base else node.inputs for node in working]
    reads = [names if len(names) == 1 and names[0] else _distinct(names) for names in inputs]
    writer = {name: index for index, node in enumerate(working) for name in node.outputs if name}
    earlier = _writers(reads, writer)
    results = [base.get(tensor, tensor) for tensor in graph.outputs]
    order = _depth_first(working, earlier, [writer[tensor] for tensor in results if tensor in writer])
    nodes = [*map(working.__getitem__, order)]
    if order != sorted(order):
        number_at = sorted(range(len(order)), key=order.__getitem__)
        reads = [*map(reads.__getitem__, order)]
        earlier = [tuple(map(number_at.__getitem__, earlier[index])) for index in order]
        writer = dict(zip(writer, map(number_at.__getitem__, writer.values())))
    consumers: list[list[int]] = [[] for _ in nodes]
    for number, sources in enumerate(earlier):
        for producer in sources:
            consumers[producer].append(number)
    readers = _readers(reads)
    number_of = dict(zip(map(attrgetter("name"), nodes), count()))
    block = {number_of[name]: key for key, its in graph.blocks.items() for name in its.nodes if name in number_of}
    return Dataflow(
        nodes=nodes,
        ops=ops_of(nodes),
        number=number_of,
        views=frozenset([*views, *graph.folded]),
        inlined={
            call: tuple(sorted(number_of[name] for name in names if name in number_of))
            for call, names in graph.inlined.items()
        },
        reads=reads,
        writer=writer,
        readers=readers,
        results=_with_dead_ends(results, nodes, writer, readers),
        producers=earlier,
        consumers=consumers,
        controlled=frozenset(number_of[name] for node in nodes if node.after for name in (node.name, *node.after)),
        block=block,
        runs={number: graph.blocks[key].runs for number, key in block.items()},
    )


def _without_views(nodes: Sequence[Node]) -> tuple[Sequence[Node], list[str], dict[str, str]]:
    """The nodes that do work, the names of the others, and the tensor behind each view."""
    free = {spelling for spelling in set(map(SPELLING, nodes)) if meaning_of(*spelling).is_free_view}
    if not free:
        return nodes, [], {}
    working, views, base = list[Node](), list[str](), dict[str, str]()
    for node in nodes:
        if SPELLING(node) in free:
            views.append(node.name)
            base.update((view, base.get(source, source)) for view in node.outputs if view for source in node.inputs[:1])
        else:
            working.append(node)
    return working, views, base


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    if len(names) == 2 and "" not in names and names[0] != names[1]:
        return names
    return tuple(filter(None, dict.fromkeys(names)))


def _writers(reads: list[tuple[str, ...]], writer: dict[str, int]) -> list[Nodes]:
    """For each node, the others that write what it reads, each once."""
    found = tuple(map(writer.get, chain.from_iterable(reads), repeat(-1)))
    return [
        its if len(its) == 1 and its[0] >= 0 else _distinct_writers(its) for its in split_up(found, map(len, reads))
    ]


def _distinct_writers(indices: Nodes) -> Nodes:
    if len(indices) == 2 and indices[0] != indices[1] and -1 not in indices:
        return indices
    return tuple([index for index in dict.fromkeys(indices) if index >= 0])


def _depth_first(nodes: Sequence[Node], earlier: list[Nodes], roots: list[int]) -> list[int]:
    """From the roots, and then from the others by name. It adds the control edges to `earlier`."""
    if waiting := [index for index, node in enumerate(nodes) if node.after]:
        index_of = {node.name: index for index, node in enumerate(nodes)}
        for index in waiting:
            earlier[index] = _distinct_writers(
                (*earlier[index], *map(index_of.__getitem__, sorted(nodes[index].after)))
            )
    order = producers_first(earlier, roots)
    if len(order) < len(nodes):  # some lead to no output
        order = producers_first(earlier, [*roots, *sorted(range(len(nodes)), key=lambda index: nodes[index].name)])
    return order


def _readers(reads: list[tuple[str, ...]]) -> dict[str, list[int]]:
    readers: dict[str, list[int]] = {}
    for number, names in enumerate(reads):
        for name in names:
            readers.setdefault(name, []).append(number)
    return readers


def _with_dead_ends(
    results: list[str], nodes: list[Node], writer: dict[str, int], readers: dict[str, list[int]]
) -> frozenset[str]:
    wanted = set(results)
    for tensor in filterfalse(wanted.__contains__, filterfalse(readers.__contains__, writer)):
        if readers.keys().isdisjoint(outputs := nodes[writer[tensor]].outputs) and wanted.isdisjoint(outputs):
            wanted.update(filter(None, outputs))
    return frozenset(wanted)
