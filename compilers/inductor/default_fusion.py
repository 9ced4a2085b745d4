"""The groups that the compiler is predicted to make of a whole graph by itself, given some marks."""

from collections.abc import Collection, Iterable, Mapping

from fusecost.features.codegen import Codegen
from fusecost.features.program import program_of
from fusecost.graph.dataflow import Dataflow, Group, Mark, dataflow_of
from fusecost.graph.order import LoopError, producers_first
from fusecost.graph.types import Graph


def default_groups(graph: Graph, marks: Mapping[str, Mark], codegen: Codegen) -> list[Group]:
    """About one group per kernel, in an order in which they can run. An inlined node is in every group that reads it.

    Every value that the compiler stores is marked in its group, so that the group alone lowers as it does in place.
    """
    flow = dataflow_of(graph)
    everything = Group(tuple(range(len(flow.nodes))), marks=frozenset(marks.items()))
    kernels: dict[int, set[int]] = {}
    stored = set(flow.results)
    for kernel, number, tensor in program_of(graph).stored_values(everything, codegen):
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


def inlined_into(flow: Dataflow, numbers: Iterable[int], boundary: Collection[int]) -> set[int]:
    """These nodes and all that they depend on, short of the boundary."""
    found = set(numbers)
    pending = list(found)
    while pending:
        for producer in flow.producers[pending.pop()]:
            if producer not in found and producer not in boundary:
                found.add(producer)
                pending.append(producer)
    return found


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
