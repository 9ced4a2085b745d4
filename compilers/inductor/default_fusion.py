"""The groups that Inductor is predicted to make of a whole graph by itself, given some marks."""

from collections.abc import Iterable, Mapping

from fusecost.compilers.inductor.lowering import Stored
from fusecost.graph.dataflow import Dataflow, Group, Mark, inlined_into
from fusecost.graph.order import LoopError, producers_first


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
    while True:
        members = [inlined_into(flow, part, roots) for part in parts]
        index_of = {root: index for index, part in enumerate(parts) for root in part}
        needs = [sorted({index_of[p] for n in nodes for p in flow.producers[n] if p not in nodes}) for nodes in members]
        try:
            order = producers_first(needs, range(len(parts)))
            break
        except LoopError as loop:  # a composite's kernels can lie on both sides of another
            parts = _unite([*parts, {root for index in loop.path for root in parts[index]}])
    read_elsewhere = {t for nodes in members for n in nodes for t in flow.reads[n] if flow.writer.get(t) not in nodes}
    groups = []
    for index in order:
        made = [tensor for root in parts[index] for tensor in flow.nodes[root].outputs]
        writes = frozenset(tensor for tensor in made if tensor in read_elsewhere or tensor in flow.results)
        kept = frozenset((tensor, marks.get(tensor, "store")) for tensor in made if tensor in stored)
        groups.append(Group(tuple(sorted(members[index])), writes, kept))
    return groups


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
