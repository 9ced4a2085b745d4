"""The groups that Inductor is predicted to make of a whole graph by itself, given some marks.

A group holds whole nodes, but a node may lie in several kernels. A concatenation has one for each piece:

    relu --> conv --> cat     The kernel of relu also copies its piece. Joined with the kernel of the other piece,
      \\--------------/        it would both feed conv and follow it, so it is parted again at the library call.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import chain, pairwise

from fusecost.compilers.inductor.lowering import GENERATED, Stored
from fusecost.graph.dataflow import Dataflow, Group, inlined_into, linked_pieces
from fusecost.graph.order import CycleError, components, disjoint_cycles, producers_first
from fusecost.graph.types import Mark

Part = set[int]  # the nodes of a group that are in no other


def default_groups(flow: Dataflow, marks: Mapping[str, Mark], values: Iterable[Stored]) -> list[Group]:
    """About one group per kernel, in an order in which they can run. An inlined node is in every group that reads it.

    Every value that Inductor stores is marked in its group. A library call is always a group by itself.
    """
    kernels: dict[int, Part] = {}
    stored = set(flow.results)
    for kernel, number, tensor in values:
        kernels.setdefault(kernel, set()).add(number)
        stored.add(tensor or "")
    stored.discard("")
    roots = {flow.writer[tensor] for tensor in stored if tensor in flow.writer}.union(*kernels.values())
    in_order = _Parts(flow, roots, kernels.values()).in_order()
    loaded = {t for _, nodes in in_order for n in nodes for t in flow.reads[n] if flow.writer.get(t) not in nodes}
    groups = []
    for part, nodes in in_order:
        made = [tensor for root in part for tensor in flow.nodes[root].outputs]
        writes = frozenset(tensor for tensor in made if tensor in loaded or tensor in flow.results)
        kept = frozenset(
            (tensor, marks.get(tensor, "store")) for tensor in made if tensor in stored or tensor in writes
        )
        groups.append(Group(tuple(sorted(nodes)), writes, kept))
    return groups


class _Parts:
    """The roots, which are the nodes that are computed only once, divided among groups."""

    def __init__(self, flow: Dataflow, storing: set[int], kernels: Iterable[Part]) -> None:
        self._flow = flow
        self._calls = calls = {number for number in flow.library_calls if flow.ops[number].name not in GENERATED}
        unread = (number for number, consumers in enumerate(flow.consumers) if not consumers)
        self._roots = storing.union(unread, flow.unrepeatable, calls, *(flow.feeders[call] for call in calls))
        self._may_leave = {root for root in self._roots if flow.nodes[root].after}
        singles = ({root} for root in sorted(self._roots))
        generated = [kernel - calls for kernel in kernels if kernel - calls]
        joined, parts = _unite([*generated, *singles]), list[Part]()
        spread = {root for root, count in Counter(chain.from_iterable(generated)).items() if count > 1}
        for part in joined:
            parts += [part] if spread.isdisjoint(part) else self._by_level(part)
        self._parts = self._linked(parts)

    def in_order(self) -> list[tuple[Part, set[int]]]:
        """Each part with all the nodes of its group."""
        while True:
            self._parts.sort(key=min)
            members = [inlined_into(self._flow, part, self._roots) for part in self._parts]
            needs = _needs(self._flow, members)
            try:
                return [(self._parts[index], members[index]) for index in producers_first(needs, range(len(needs)))]
            except CycleError:
                self._untangle(disjoint_cycles(needs))

    def _untangle(self, loops: list[set[int]]) -> None:
        """Many at once, since each round looks at the whole graph."""
        parts, tangled, root_count = self._parts, set[int]().union(*loops), len(self._roots)
        self._parts = [part for index, part in enumerate(parts) if index not in tangled]
        for loop in loops:
            its = [parts[index] for index in loop]
            # A new root changes what groups hold, so the later loops may be none by now.
            untangled = self._untangled(its) if len(self._roots) == root_count else self._linked(its)
            self._parts += untangled

    def _untangled(self, loop: list[Part]) -> list[Part]:
        """What stands in for parts that wait for each other. They are joined only if no library call lies between."""
        roots = set[int]().union(*loop)
        if leaving := roots & self._may_leave:  # a node that overwrites a tensor may leave its part, once
            self._may_leave -= leaving
            return self._linked([part - leaving for part in loop if part - leaving]) + [{root} for root in leaving]
        if len({self._levels[root] for root in roots}) == 1:
            return [roots]
        layers = [layer for part in loop for layer in self._by_level(part)]
        if len(layers) > len(loop):
            return self._linked(layers)
        # No edge leads to a lower level. So an overwrite waits for a reader that is inlined into a later group.
        readers = (inlined_into(self._flow, roots, self._roots) & self._flow.controlled) - self._roots
        self._roots |= readers
        self._parts = self._linked(self._parts)  # such a reader may have been all that linked one
        return self._linked(loop) + [{reader} for reader in readers]

    @cached_property
    def _levels(self) -> list[int]:
        """By node. A library call's is odd: above those of all that it needs, and below those of all that need it."""
        levels: list[int] = []
        for number, producers in enumerate(self._flow.producers):
            level = max([levels[producer] + (producer in self._calls) for producer in producers], default=0)
            levels.append(level + (number in self._calls))
        return levels

    def _by_level(self, part: Part) -> Iterable[Part]:
        layers: dict[int, Part] = {}
        for root in part:
            layers.setdefault(self._levels[root], set()).add(root)
        return layers.values()

    def _linked(self, parts: list[Part]) -> list[Part]:
        """Each in as many pieces as no edge or shared input links."""
        return [piece for part in parts for piece in (self._pieces(part) if len(part) > 1 else [part])]

    def _pieces(self, part: Part) -> list[Part]:
        nodes = sorted(inlined_into(self._flow, part, self._roots))
        return [part.intersection(piece) for piece in linked_pieces(self._flow, nodes, by_shared_inputs=True)]


def _needs(flow: Dataflow, members: list[set[int]]) -> list[list[int]]:
    """For each group, those that must run before it."""
    holders: dict[int, list[int]] = {}
    for index, nodes in enumerate(members):
        for number in nodes:
            holders.setdefault(number, []).append(index)
    needs = []
    for index, nodes in enumerate(members):
        awaited = {producer for number in nodes for producer in flow.producers[number]} - nodes
        # An inlined reader of what this group overwrites may be in others too, and all must have read it.
        awaited.update(flow.number[name] for number in flow.controlled & nodes for name in flow.nodes[number].after)
        needs.append(sorted({holder for number in awaited for holder in holders[number]} - {index}))
    return needs


def _unite(sets: list[set[int]]) -> list[set[int]]:
    """Joins the sets that overlap."""
    links = chain.from_iterable(map(pairwise, sets))
    return list(map(set, components(sorted(set[int]().union(*sets)), links)))
