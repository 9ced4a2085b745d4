"""A rule set that judges a group by its pairs of nodes: by a strategy per kind, and by a user's own entries."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any
from weakref import WeakKeyDictionary

from fusecost.features.program import program_of
from fusecost.graph.dataflow import Nodes, dataflow_of
from fusecost.graph.ops.dialect import call_of
from fusecost.graph.ops.table import UNKNOWN
from fusecost.graph.refusal import Refusal
from fusecost.graph.types import Graph
from fusecost.model.targets.rules import Rules, unknown_op_refusal, unlinked_refusal
from fusecost.search.legality.demands import is_op_match
from fusecost.search.legality.pairs import (
    Kind,
    Link,
    Member,
    Pair,
    Priority,
    Scene,
    Strategy,
    kind_of,
    leading_to,
    sources_within,
)
from fusecost.support.errors import show

MAX_PAIRS = 200_000  # that are looked at in one group


@dataclass(frozen=True)
class Entry:
    """A user's verdict on the pairs in which one kind or op leads to another. It outranks the strategies'."""

    first: str
    second: str
    merge: bool = True
    reason: str = "the rule set forbids it"
    priority: int = Priority.DEFAULT
    max_nodes: int | None = None

    def matches(self, pair: Pair) -> bool:
        return _is_named(pair.first, self.first) and _is_named(pair.second, self.second)


def _is_named(member: Member, name: str) -> bool:
    return member.kind == name if name in tuple(Kind) else is_op_match(member.call.node.op, name)


@dataclass(frozen=True, eq=False)
class PairwiseRules(Rules):
    strategies: Mapping[Kind, Strategy]  # a kind with none runs alone
    entries: Sequence[Entry] = ()
    kinds: Mapping[str, Kind] = field(default_factory=dict)  # by op pattern, where the op table's is not wanted
    base: Rules | None = None  # asked in place of the checks that a group is linked and has no opaque op
    _scenes: WeakKeyDictionary[Graph, Scene] = field(default_factory=WeakKeyDictionary, repr=False)
    looks_only_inside = False

    def refusal(self, graph: Graph, numbers: Nodes) -> Refusal | None:
        scene = self.scene(graph)
        members = [scene.members[number] for number in numbers]
        refusal = self._base_refusal(self.base, graph, members) if self.base else self._plain_refusal(scene, members)
        if refusal:
            return refusal
        limits = set[int | None]()
        for count, pair in enumerate(self._pairs(scene, members)):
            if refusal := self.pair_refusal(scene, pair):
                return refusal
            if count == MAX_PAIRS:
                return Refusal("max_nodes", f"the group has {len(numbers)} nodes, too many to check")
            if (entry := self._entry(pair)) and entry.max_nodes and len(numbers) > entry.max_nodes:
                return Refusal("max_nodes", f"{pair.names} may be in a group of at most {entry.max_nodes} nodes")
            limits.add(self.node_limit(pair))
        limit = max(filter(None, limits), default=len(numbers))
        if None not in limits and len(numbers) > limit:
            return Refusal("max_nodes", f"the group has {len(numbers)} nodes, and the rules allow {limit}")
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        return PairwiseRules, (self.strategies, self.entries, self.kinds, self.base)

    def scene(self, graph: Graph) -> Scene:
        if graph not in self._scenes:
            flow = dataflow_of(graph)
            spellings = {node.op for node in flow.nodes}
            stated = {op: kind for pattern, kind in self.kinds.items() for op in spellings if is_op_match(op, pattern)}
            calls = [call_of(node, graph.tensors) for node in flow.nodes]
            members = [
                Member(number, (any(call.outputs) and stated.get(call.node.op)) or kind_of(op, call), call)
                for number, (op, call) in enumerate(zip(flow.ops, calls))
            ]
            self._scenes[graph] = Scene(program_of(graph), flow, members, {})
        return self._scenes[graph]

    def pair_refusal(self, scene: Scene, pair: Pair) -> Refusal | None:
        if entry := self._entry(pair):
            return None if entry.merge else Refusal("rule", f"{pair.names}: {entry.reason}")
        for kind in dict.fromkeys((pair.first.kind, pair.second.kind)):
            if kind in self.strategies and (objection := self.strategies[kind].objection(scene, pair)):
                return Refusal(kind.value, f"{pair.names}: {objection}")
        return None

    def priority(self, pair: Pair) -> int:
        entry = self._entry(pair)
        return entry.priority if entry else max([each.priority(pair) for each in self._asked(pair)], default=0)

    def node_limit(self, pair: Pair) -> int | None:
        """The more generous of the two strategies'."""
        if (entry := self._entry(pair)) and entry.max_nodes:
            return entry.max_nodes
        limits = [strategy.node_limit(pair) for strategy in self._asked(pair)]
        return None if None in limits else max(filter(None, limits), default=None)

    def merge_priority(self, graph: Graph, left: Nodes, right: Nodes) -> int:
        """The highest among the pairs that would join these two groups."""
        scene, side = self.scene(graph), set(left)
        pairs = self._pairs(scene, [scene.members[number] for number in sorted(left + right)])
        joining = (pair for pair in pairs if (pair.first.number in side) != (pair.second.number in side))
        return max(map(self.priority, joining), default=Priority.DEFAULT)

    def is_lifted(self, graph: Graph, numbers: Nodes) -> bool:
        members = self.scene(graph).members
        strategy = self.strategies.get(members[numbers[0]].kind)
        return strategy is not None and strategy.is_lifted([members[number] for number in numbers])

    def _asked(self, pair: Pair) -> list[Strategy]:
        return [self.strategies[member.kind] for member in pair[:2] if member.kind in self.strategies]

    def _entry(self, pair: Pair) -> Entry | None:
        return next((entry for entry in self.entries if entry.matches(pair)), None) if pair.is_ordered else None

    def _base_refusal(self, base: Rules, graph: Graph, members: list[Member]) -> Refusal | None:
        """A node that the base runs alone may still join those that an entry lets it merge with."""
        scene, numbers = self.scene(graph), tuple([member.number for member in members])
        refusal = base.refusal(graph, numbers)
        if refusal is None or refusal.code != "opaque" or not base.looks_only_inside:
            return refusal
        if not self.entries or any(scene.flow.ops[number] is UNKNOWN for number in numbers):
            return refusal
        loners = base.loners(scene.flow, numbers)
        for pair in self._pairs(scene, members):
            if (pair.first.number in loners or pair.second.number in loners) and self._entry(pair) is None:
                return refusal
        return unlinked_refusal(scene.flow, numbers)

    def _plain_refusal(self, scene: Scene, members: list[Member]) -> Refusal | None:
        for number, kind, call in members:
            if kind in self.strategies:
                continue
            if scene.flow.ops[number] is UNKNOWN:
                return unknown_op_refusal(call.node)
            why = "is of no kind that merges, so it runs alone"
            return Refusal(kind.value, f"{show(call.node.name)} ({call.node.op}) {why}")
        if refusal := unlinked_refusal(scene.flow, [member.number for member in members]):
            return refusal
        for kind in dict.fromkeys([member.kind for member in members]):
            if refusal := self.strategies[kind].group_refusal(scene, members):
                return refusal
        return None

    def _pairs(self, scene: Scene, members: list[Member]) -> Iterator[Pair]:
        """Of two pointwise ops or reshapes, only an edge or two results can matter, unless a user has entries."""
        sources = sources_within(scene.flow, tuple([member.number for member in members]))
        above = leading_to(sources)
        is_plain = [not self.entries and member.kind in (Kind.POINTWISE, Kind.RESHAPE) for member in members]
        special = [at for at, plain in enumerate(is_plain) if not plain]
        has_one_loop = all([member.kind in (Kind.POINTWISE, Kind.RESHAPE) for member in members])
        ends = set(range(len(members))).difference(*sources) if has_one_loop else set()
        first_end = min([at for at in ends if members[at].kind is Kind.POINTWISE], default=len(members))
        for at, member in enumerate(members):
            wanted = chain(sources[at], special, [first_end] * (at in ends)) if is_plain[at] else range(at)
            for other in sorted({other for other in wanted if other < at}):
                link = Link.EDGE if other in sources[at] else Link.PATH if above[at] >> other & 1 else Link.NONE
                yield Pair(members[other], member, Link.ENDS if at in ends and other in ends else link)
