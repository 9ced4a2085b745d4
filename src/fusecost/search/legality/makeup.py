"""What a group is made of, in the terms in which listed rules are written and learned."""

from collections import Counter
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple, get_args
from weakref import WeakKeyDictionary

from fusecost.graph.dataflow import Group, dataflow_of, linked_pieces
from fusecost.graph.ops.dialect import call_of
from fusecost.graph.ops.kinds import Compute, Form, Work
from fusecost.graph.ops.table import OPS
from fusecost.graph.tracing import without_views
from fusecost.graph.types import Graph, Node
from fusecost.search.legality.demands import is_op_match
from fusecost.search.legality.pairs import Kind, kind_of, leading_to, sources_within

# How two nodes of a group lie: one reads the other's result; a longer path leads from one to the other; or neither.
Link = Literal["edge", "path", "beside"]
LINKS: tuple[Link, ...] = get_args(Link)
MEASURES = (
    *("nodes", "slow", "branches", "broadcasts"),  # of its nodes
    *("inputs", "operands", "outputs", "arguments", "escapes"),  # of what it reads and writes
    *("shapes", "sizes", "dtypes", "rank", "elements"),
)
COUNT = "count"  # a measure too: of the nodes of one kind

_SLOW_WORK = frozenset({Work.DIVIDE, Work.EXP, Work.LOG, Work.TRIG, Work.TANH, Work.ERF, Work.SPECIAL})
_SORTS: WeakKeyDictionary[Graph, list["Sort"]] = WeakKeyDictionary()
_BASES: WeakKeyDictionary[Graph, dict[str, str]] = WeakKeyDictionary()


class Sort(NamedTuple):
    spelling: str
    op: str  # in the op table
    kind: Kind
    is_library: bool

    @property
    def family(self) -> str:
        """Its kind, unless that holds ops which have little in common."""
        return self.op if self.kind in (Kind.CUBE, Kind.OPAQUE) else self.kind.value

    @property
    def name(self) -> str:
        """Its op as a rule names it: a few ops have a kind's name."""
        return self.op.capitalize() if self.op in tuple(Kind) else self.op


Pairing = tuple[Link, Sort, Sort]


@lru_cache(maxsize=65536)
def is_named(sort: Sort, name: str) -> bool:
    """A kind is written in lower case, so that `Concat` is an op and `concat` a kind."""
    if name in tuple(Kind):
        return sort.kind == name
    return sort.op == name if name in OPS else is_op_match(sort.spelling, name)


def sorts_of(graph: Graph) -> list[Sort]:
    """By node number."""
    if graph not in _SORTS:
        flow = dataflow_of(graph)
        kinds = [kind_of(op, call_of(node, graph.tensors)) for node, op in zip(flow.nodes, flow.ops)]
        described = zip(flow.nodes, flow.ops, kinds)
        _SORTS[graph] = [Sort(node.op, op.name, kind, op.form is Form.LIBRARY) for node, op, kind in described]
    return _SORTS[graph]


def _bases_of(graph: Graph) -> dict[str, str]:
    if graph not in _BASES:
        _BASES[graph] = without_views(graph.nodes)[2]
    return _BASES[graph]


class Makeup:
    """Its lists have an entry for each node, and name a node by its place in the group."""

    def __init__(self, graph: Graph, group: Group) -> None:
        self.graph, self._tensors, self._flow, self._group = graph, graph.tensors, dataflow_of(graph), group
        self.members = list(map(sorts_of(graph).__getitem__, group.nodes))
        self.sorts = Counter(self.members)

    @cached_property
    def nodes(self) -> list[Node]:
        return [self._flow.nodes[number] for number in self._group.nodes]

    @cached_property
    def stored(self) -> frozenset[str]:
        return frozenset(self._flow.stores(self._group))

    @cached_property
    def sources(self) -> list[set[int]]:
        return sources_within(self._flow, self._group.nodes)

    @cached_property
    def readers(self) -> list[list[int]]:
        readers: list[list[int]] = [[] for _ in self.members]
        for at, sources in enumerate(self.sources):
            for source in sources:
                readers[source].append(at)
        return readers

    @cached_property
    def above(self) -> list[int]:
        return leading_to(self.sources)

    @cached_property
    def viewed(self) -> dict[str, str]:
        """By each input that is a free view, the tensor behind it."""
        base = _bases_of(self.graph)
        return {name: base[name] for node in self.nodes for name in node.inputs if name in base}

    @cached_property
    def operands(self) -> list[list[int | None]]:
        """For each of its inputs, the one that writes it, if that is in the group."""
        writer = {name: at for at, node in enumerate(self.nodes) for name in node.outputs if name}
        return [[writer.get(self.viewed.get(name, name)) for name in node.inputs] for node in self.nodes]

    @cached_property
    def pairings(self) -> dict[Pairing, tuple[int, int]]:
        """Each with the numbers of two nodes that lie so. A set of nodes is an integer, with a bit for each."""
        nodes = self._group.nodes
        found: dict[Pairing, tuple[int, int]] = {}
        earlier: dict[Sort, int] = {}
        for at, (sort, sources, leading) in enumerate(zip(self.members, self.sources, self.above)):
            read = sum([1 << source for source in sources])
            for link, linked in zip(LINKS, (read, leading & ~read, ~leading)):
                for other, members in earlier.items():
                    if matching := members & linked:
                        found.setdefault((link, other, sort), (nodes[matching.bit_length() - 1], nodes[at]))
            earlier[sort] = earlier.get(sort, 0) | 1 << at
        return found

    @cached_property
    def measures(self) -> dict[str, int]:
        flow, group, tensors = self._flow, self._group, self._tensors
        operands, outputs = [tensors[name] for name in flow.loads(group)], flow.stores(group)
        read = {name for number in group.nodes for name in flow.reads[number]}
        loaded = [tensor for tensor in operands if not tensor.is_immediate]
        made = [tensors[name] for number in group.nodes for name in flow.nodes[number].outputs if name]
        return {
            "nodes": len(group.nodes),
            "slow": sum([flow.ops[number].work in _SLOW_WORK for number in group.nodes]),
            "branches": len(linked_pieces(flow, group.nodes, by_shared_inputs=False)),
            "broadcasts": self._broadcasts(),
            "inputs": len(loaded),
            "operands": len(operands),
            "outputs": len(outputs),
            "arguments": len(operands) + len(outputs),
            "escapes": len(read.intersection(outputs)),
            "shapes": len({tensors[name].shape for name in outputs}),
            "sizes": len({tensor.numel for tensor in made}),
            "dtypes": len({tensor.dtype for tensor in loaded + made}),
            "rank": max([len(tensor.shape) for tensor in loaded + made], default=0),
            "elements": max([tensor.numel for tensor in loaded + made], default=0),
        }

    def _broadcasts(self) -> int:
        """The nodes whose results a larger one broadcasts, with no op that a pair could name."""
        flow, numbers = self._flow, self._group.nodes
        sizes = [max([self._tensors[t].numel for t in flow.nodes[n].outputs if t], default=0) for n in numbers]
        readers = [at for at, number in enumerate(numbers) if flow.ops[number].compute is Compute.ELEMENTWISE]
        return len({source for at in readers for source in self.sources[at] if sizes[source] < sizes[at]})
