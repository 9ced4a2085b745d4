"""The nodes that do work, numbered, and the edges between them. Free views are looked through."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count, repeat
from operator import attrgetter
from typing import NamedTuple
from weakref import WeakKeyDictionary

from fusecost.graph import tracing
from fusecost.graph.ops.call import Call, Op
from fusecost.graph.ops.dialect import meaning_of, ops_of
from fusecost.graph.ops.kinds import Form
from fusecost.graph.ops.table import UPDATES
from fusecost.graph.order import components
from fusecost.graph.overwrites import overwrites
from fusecost.graph.types import Graph, Mark, Node
from fusecost.support.errors import show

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
    def feeders(self) -> list[tuple[int, ...]]:
        """The producers without the control edges."""
        return tracing.writers_by_node(self.reads, self.writer) if self.controlled else self.producers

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

    @cached_property
    def sole_results(self) -> list[str | None]:
        """By node, its only result, or else the only one that is read."""
        read = ([tensor for tensor in node.outputs if tensor in self.readers] or node.outputs for node in self.nodes)
        return [tensors[0] if len(tensors) == 1 else None for tensors in read]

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

    def names(self, numbers: Iterable[int]) -> list[str]:
        return [self.nodes[number].name for number in numbers]

    def with_the_rest_alone(self, groups: Sequence[Nodes]) -> list[Nodes]:
        """These groups, and after them one for each node that they leave out."""
        listed = {number for nodes in groups for number in nodes}
        return [*groups, *((number,) for number in range(len(self.nodes)) if number not in listed)]

    def each_named(self, groups: Iterable[Iterable[str]]) -> list[Nodes]:
        """Without the groups that hold only views."""
        return list(filter(None, map(self.named, groups)))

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

    def marked(self, group: Group, marks: Mapping[str, Mark]) -> Group:
        """With those of the marks that are on its own results."""
        made = (tensor for number in group.nodes for tensor in self.nodes[number].outputs)
        return group._replace(marks=frozenset((tensor, marks[tensor]) for tensor in made if tensor in marks))

    def show(self, numbers: Iterable[int]) -> str:
        """Some nodes as they go into a message."""
        return show(self.names(numbers))


def _updates_in_place(node: Node) -> bool:
    return bool(Call(node, meaning_of(node.op, node.dialect), [], []).get("updates_in_place"))


def inlined_into(flow: Dataflow, numbers: Iterable[int], boundary: Collection[int]) -> set[int]:
    """These nodes and all whose results they need, short of the boundary."""
    found = set(numbers)
    pending, feeders = list(found), flow.feeders
    for number in pending:  # grows as it goes
        for producer in feeders[number]:
            if producer not in found and producer not in boundary:
                found.add(producer)
                pending.append(producer)
    return found


def linked_pieces(flow: Dataflow, numbers: Sequence[int], by_shared_inputs: bool) -> list[list[int]]:
    """The parts of a group that its own edges link, or those and its shared inputs. `numbers` rise."""
    inside = set(numbers)
    consumers = map(flow.consumers.__getitem__, numbers[:-1])
    if flow.controlled.isdisjoint(inside) and not any(map(inside.isdisjoint, consumers)):
        return [list(numbers)]  # all lead to the last node, as in most groups
    links, first_reader = [], dict[str, int]()
    for number in numbers:
        for tensor in flow.reads[number]:
            if (writer := flow.writer.get(tensor, -1)) in inside:
                links.append((writer, number))
            elif by_shared_inputs:
                links.append((first_reader.setdefault(tensor, number), number))
    return components(numbers, links)


_DATAFLOWS: WeakKeyDictionary[Graph, Dataflow] = WeakKeyDictionary()


def dataflow_of(graph: Graph) -> Dataflow:
    if (flow := _DATAFLOWS.get(graph)) is None:
        flow = _DATAFLOWS[graph] = _trace(graph)
    return flow


def _trace(graph: Graph) -> Dataflow:
    working, views, base = tracing.without_views(graph.nodes)
    reads = tracing.reads_by_node(working, base)
    writer = {name: index for index, node in enumerate(working) for name in node.outputs if name}
    earlier = tracing.writers_by_node(reads, writer)
    results = [base.get(tensor, tensor) for tensor in graph.outputs]
    order = tracing.depth_first(working, earlier, [writer[tensor] for tensor in results if tensor in writer])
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
    readers = tracing.readers_by_tensor(reads)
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
        results=tracing.with_dead_ends(results, nodes, writer, readers),
        producers=earlier,
        consumers=consumers,
        controlled=frozenset(number_of[name] for node in nodes if node.after for name in (node.name, *node.after)),
        block=block,
        runs={number: graph.blocks[key].runs for number, key in block.items()},
    )
