"""The groups that Inductor is predicted to make of a whole graph by itself, given some marks."""

from collections.abc import Iterable, Mapping

from fusecost.compilers.inductor.lowering import Stored
from fusecost.graph.dataflow import Dataflow, Group, inlined_into
from fusecost.graph.order import LoopError, producers_first
from fusecost.graph.types import Mark


def default_groups(flow: Dataflow, marks: Mapping[str, Mark], values: Iterable[Stored]) -> list[Group]:
    """About one group per kernel, in an order in which they can run. An inlined node is in every group that reads it.

    Every value that Inductor stores is marked in its group, so that the group alone lowers as it does in place.
    """
    kernels: dict[int, set[int]] = {}
    stored = set(flow.results)
    for kernel, number, tensor in values:
        kernels.setdefault(kernel, set()).add(number)
        stored.add(tensor or "")
    stored.discard("")
    # The nodes that are computed only once: those that store something, and those that nothing reads.
    roots = {flow.writer[tensor] for tensor in stored if tensor in flow.writer}.union(*kernels.values())
    roots.update(number for number, consumers in enumerate(flow.consumers) if not consumers)
    parts = _unite([*kernels.values(), *({root} for root in sorted(roots))])
    may_leave = {root for root in roots if flow.nodes[root].after}
    while True:
        members = [inlined_into(flow, part, roots) for part in parts]
        needs = _needs(flow, members)
        try:
            order = producers_first(needs, range(len(parts)))
            break
        except LoopError as loop:  # as where a composite's kernels lie on both sides of another
            parts = _without_loop(parts, set(loop.path), may_leave)
    read_elsewhere = {t for nodes in members for n in nodes for t in flow.reads[n] if flow.writer.get(t) not in nodes}
    groups = []
    for index in order:
        made = [tensor for root in parts[index] for tensor in flow.nodes[root].outputs]
        writes = frozenset(tensor for tensor in made if tensor in read_elsewhere or tensor in flow.results)
        kept = frozenset((tensor, marks.get(tensor, "store")) for tensor in made if tensor in stored)
        groups.append(Group(tuple(sorted(members[index])), writes, kept))
    return groups


def _without_loop(parts: list[set[int]], loop: set[int], may_leave: set[int]) -> list[set[int]]:
    """A node that overwrites a tensor may leave its part, once. Any other loop becomes one part."""
    waiting = {root for index in loop for root in parts[index] & may_leave}
    may_leave -= waiting
    if waiting:
        return _unite([*(part - waiting for part in parts if part - waiting), *({root} for root in waiting)])
    return _unite([*parts, {root for index in loop for root in parts[index]}])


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
    home: dict[int, set[int]] = {}
    for each in sets:
        overlapping = {id(home[item]): home[item] for item in each if item in home}
        joined = max(overlapping.values(), key=len, default=set())
        for item in each.union(*(other for other in overlapping.values() if other is not joined)):
            joined.add(item)
            home[item] = joined
    return sorted({id(each): each for each in home.values()}.values(), key=min)
