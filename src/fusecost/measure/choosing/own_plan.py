"""Candidates from a compiler's own plan: its kernels, and the parts that one more stored value would cut them into."""

import random
from collections.abc import Iterator

from fusecost.features.program import program_of
from fusecost.graph.changes.plan import OwnPlan
from fusecost.graph.changes.splitting import Split, kernel_of
from fusecost.graph.dataflow import Dataflow, Group, dataflow_of, inlined_into
from fusecost.graph.types import Graph
from fusecost.measure.choosing.candidates import Candidate
from fusecost.model.targets.target import Target
from fusecost.search.own_plan import compiled_groups, own_plan

MAX_NODES = 400
# Of the values that might matter, the share that is stored in each sample of the graph.
_STORED_SHARES = (0, 0, 0.05, 0.1, 0.15, 0.25, 0.4, 0.7)


def kernel_cuts(graph: Graph, rng: random.Random) -> list[Candidate]:
    """Of a graph that comes fused: its kernels, and those that storing more of its values gives."""
    cuts = list(_cuts(graph, rng))
    structures = program_of(graph).structures([whole for _, whole in cuts])
    return [Candidate(graph, left.nodes, whole) for left, whole in dict(zip(structures, cuts)).values()]


def kernel_merges(graph: Graph) -> Iterator[Candidate]:
    """Of a graph that comes fused: each kernel with one that reads from it. Some would close a cycle."""
    flow, kernels = dataflow_of(graph), [group.nodes for group in compiled_groups(graph)]
    holder = {number: nodes for nodes in kernels for number in nodes}
    for nodes in kernels:
        for before in dict.fromkeys(holder[producer] for number in nodes for producer in flow.producers[number]):
            if set(nodes).isdisjoint(before):
                yield Candidate(graph, before, Group(tuple(sorted(before + nodes))))


def marked_cuts(graph: Graph, target: Target) -> Iterator[Candidate]:
    """Each cut that a mark could make in the kernels that the compiler is predicted to build."""
    if (plan := own_plan(graph, target)) is None:
        return
    for place, whole in plan.at.items():
        outside = {producer for number in whole.nodes for producer in plan.flow.producers[number]} - {*whole.nodes}
        for edit in plan.edits_in(place):
            left = inlined_into(plan.flow, [edit.node], outside)
            if edit.name == "cut" and whole.writes and len(left) < len(whole.nodes):
                yield Candidate(graph, tuple(sorted(left)), whole._replace(marks=frozenset()))


def _cuts(graph: Graph, rng: random.Random) -> Iterator[tuple[Group, Group]]:
    flow, groups = dataflow_of(graph), compiled_groups(graph)
    for group in groups:
        if len(group.nodes) == 1 and group.nodes[0] not in flow.library_calls:
            yield group, group
    plan = OwnPlan(graph, groups, [Split()])
    kernels = [kernel.nodes[-1] for place, kernel in plan.at.items() if len(kernel.nodes) > 1 and plan.is_plain(place)]
    stored = {number for tensor, number in flow.writer.items() if plan.is_stored(tensor)}
    edits = (edit for place in plan.at for edit in plan.edits_in(place))
    candidates = sorted({edit.node for edit in edits if plan.touched([edit]) and edit.kind.might_matter(plan, edit)})
    for share in _STORED_SHARES:
        added = [number for number in candidates if rng.random() < share]
        boundary = stored.union(added)
        for root in (*kernels, *added):
            whole = kernel_of(flow, root, boundary)
            if 1 < len(whole.nodes) <= MAX_NODES:
                yield _clean_part(flow, whole, boundary, rng), whole


def _clean_part(flow: Dataflow, whole: Group, boundary: set[int], rng: random.Random) -> Group:
    """One from which the rest takes a single value, so that each side is one kernel. The first node always is."""
    inside = set(whole.nodes)
    parts = [{whole.nodes[0]}]
    for number in rng.sample(whole.nodes[:-1], min(len(whole.nodes) - 1, 12)):
        part = inlined_into(flow, [number], boundary)
        if all(part.issuperset(inside.intersection(flow.consumers[other])) for other in part - {number}):
            parts.append(part)
    [part] = rng.choices(parts, [min(len(part), len(inside) - len(part)) for part in parts])
    return kernel_of(flow, max(part), boundary)
