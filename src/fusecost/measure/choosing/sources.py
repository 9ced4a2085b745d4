"""The merges of one graph that could be timed: those that a search weighs, and some that it would not."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import TypeVar

from fusecost.graph.cycles import cycle_through_outside
from fusecost.graph.dataflow import Group, Nodes, dataflow_of
from fusecost.graph.ops.kinds import Category, Form
from fusecost.graph.ops.table import UNKNOWN
from fusecost.graph.types import Graph
from fusecost.measure.choosing.candidates import Candidate
from fusecost.measure.choosing.own_plan import kernel_cuts, kernel_merges
from fusecost.model.scorer import Scorer
from fusecost.model.targets.rules import Rules, unlinked_refusal
from fusecost.search.legality.makeup import sorts_of
from fusecost.search.legality.pairs import Kind
from fusecost.search.merging import greedy
from fusecost.search.merging.forcing import starting_groups
from fusecost.search.options import Options
from fusecost.search.task import DEFAULT_MAX_NODES, Task

PRODUCTS = ("matmul", "convolution")  # the families that take epilogues
SEARCH_STEPS = 3000
_LONGEST_EPILOGUE, _LARGEST_PATTERN, _FOLLOWERS = 8, 12, 6
MEAN_NODES = 10  # of a group that is grown at random
_SIBLING_SHARE = 0.1  # of the steps of its growth
_RECOMPUTING_SHARE = 0.4  # of such groups: they have one result, and compute all that it needs for themselves
_STEPS_AT_ONCE = 3  # from one built group
_NEAREST = 8  # readers of a tensor that are looked at

Item = TypeVar("Item")


def greedy_merges(task: Task) -> tuple[list[Candidate], list[Group]]:
    """Each merge that the greedy search weighs, and the groups of several nodes that it ends with."""
    weighed: list[tuple[Group, Group]] = []
    planned = [Group(nodes) for nodes, _ in greedy.merge(task, starting_groups(task), weighed) if len(nodes) > 1]
    return [Candidate(task.graph, left.nodes, whole) for left, whole in weighed], planned


def every_product(graph: Graph) -> Iterator[Candidate]:
    """Each matmul, convolution or attention, with the few ops that follow it."""
    flow = dataflow_of(graph)
    for number, op in enumerate(flow.ops):
        if op.category is Category.CUBE:
            nodes = [number]
            while len(nodes) <= _FOLLOWERS and (readers := {r for n in nodes for r in flow.consumers[n]} - {*nodes}):
                if flow.ops[following := min(readers)].form is Form.LIBRARY:
                    break
                nodes.append(following)  # all that lies between it and the others would have a lower number
            if len(nodes) > 1:
                yield Candidate(graph, (number,), Group(tuple(nodes)))


class Sources:
    """Those for a compiler whose rules are yet to be learned."""

    def __init__(self, graph: Graph, scorer: Scorer, rng: random.Random) -> None:
        self._graph, self._scorer, self._rng = graph, scorer, rng
        self._task = Task(graph, scorer, Options())
        self._flow = flow = self._task.flow
        self._usable = {n for n, op in enumerate(flow.ops) if op is not UNKNOWN and op.name != "control_flow"}

    def smallest(self) -> Iterator[Candidate]:
        """Each node, and the cheapest edge between each two ops."""
        sorts, costs = sorts_of(self._graph), self._task.costs_alone
        yield from (Candidate(self._graph, (number,), Group((number,))) for number in sorted(self._usable))
        edges = [(producer, number) for number in self._usable for producer in self._flow.producers[number]]
        covered = set()
        for edge in sorted(edges, key=lambda edge: (costs[edge[0]] + costs[edge[1]], edge)):
            if (ops := (sorts[edge[0]], sorts[edge[1]])) not in covered and self._can_run(Group(edge)):
                covered.add(ops)
                yield Candidate(self._graph, edge[:1], Group(edge))

    def epilogues(self) -> Iterator[Candidate]:
        """Each sequence of pointwise ops that follows a product, at each length, after its cheapest product."""
        sorts, covered = sorts_of(self._graph), set()
        products = [number for number in sorted(self._usable) if sorts[number].family in PRODUCTS]
        for product in sorted(products, key=self._task.costs_alone.__getitem__):
            nodes: Nodes = (product,)
            while len(nodes) <= _LONGEST_EPILOGUE and (longer := self._with_next_pointwise(nodes)):
                if (ops := tuple(sorts[number] for number in longer)) not in covered:
                    covered.add(ops)
                    yield Candidate(self._graph, nodes, Group(longer), is_pattern=True)
                nodes = longer

    def _with_next_pointwise(self, nodes: Nodes) -> Nodes | None:
        sorts = sorts_of(self._graph)
        for number in self._flow.consumers[nodes[-1]][:_NEAREST]:
            if sorts[number].kind is Kind.POINTWISE and self._can_run(Group((*nodes, number))):
                return (*nodes, number)
        return None

    def diamonds(self) -> Iterator[Candidate]:
        """Where a tensor's readers meet again, as in a GELU that is written out; and the same with what follows."""
        sorts, covered = sorts_of(self._graph), set()
        for readers in self._flow.readers.values():
            for group in self._closed_groups(readers) if 1 < len(readers) <= _NEAREST else ():
                if (ops := tuple(sorts[number] for number in group.nodes)) not in covered:
                    covered.add(ops)
                    if self._can_run(group) and (candidate := self._cut(group)):
                        yield replace(candidate, is_pattern=True)

    def _closed_groups(self, first: Sequence[int]) -> Iterator[Group]:
        """These nodes with ever more of those that follow, whenever that leaves one result."""
        flow, nodes = self._flow, set(first)
        while len(nodes) <= _LARGEST_PATTERN and flow.library_calls.isdisjoint(nodes):
            if len(flow.stores(group := Group(tuple(sorted(nodes))))) == 1:
                yield group
            if not (following := {n for number in nodes for n in flow.consumers[number][:_NEAREST]} - nodes):
                return
            nodes.add(min(following))

    def steps(self, is_built: Callable[[Group], bool | None], count: int) -> Iterator[Candidate]:
        """Each is like a group that was built, with one node more. `is_built` gives None for a form never tried."""
        usable = sorted(self._usable)
        walks = (self._walk(seed, is_built) for seed in self._some(usable, count))
        return islice(chain.from_iterable(walks), count)

    def _walk(self, seed: int, is_built: Callable[[Group], bool | None]) -> Iterator[Candidate]:
        flow, built = self._flow, [Group((seed,))]
        while built and len(nodes := self._rng.choice(built).nodes) < DEFAULT_MAX_NODES:
            nearby = {n for number in nodes for n in (*flow.producers[number], *flow.consumers[number][:_NEAREST])}
            built = []
            for added in self._some(sorted(nearby.difference(nodes)), _STEPS_AT_ONCE):
                if not self._can_run(larger := Group(tuple(sorted((*nodes, added))))):
                    continue
                if verdict := is_built(larger):
                    built.append(larger)
                elif verdict is None:
                    follows = not set(nodes).isdisjoint(flow.producers[added])
                    yield Candidate(self._graph, nodes if follows else (added,), larger)

    def searched(self, rules: Rules | None, most: int) -> list[Candidate]:
        """Some of the merges that the greedy search weighs, and cuts of the groups that it ends with."""
        options = Options(rules=rules, budget_steps=SEARCH_STEPS)
        weighed, planned = greedy_merges(Task(self._graph, self._scorer, options))
        merges = [*self._some(weighed, most), *filter(None, map(self._cut, self._some(planned, most)))]
        return [merge for merge in merges if self._usable.issuperset(merge.whole.nodes)]

    def changes(self, fused: Graph, most: int) -> list[Candidate]:
        """Some cuts and merges of the compiler's own kernels, which this form of the graph lists."""
        cuts = [cut for cut in kernel_cuts(fused, self._rng) if cut.sides]
        some = [*self._some(cuts, most), *self._some(list(kernel_merges(fused)), most // 2)]
        return [replace(each, graph=self._graph) for each in some if self._can_run(each.whole)]

    def grown(self, rules: Rules | None, count: int) -> Iterator[Candidate]:
        usable = sorted(self._usable)
        weights = [self._task.costs_alone[number] ** 0.25 for number in usable]
        for seed in self._rng.choices(usable, weights, k=count) if usable else ():
            size = min(2 + int(self._rng.expovariate(1 / (MEAN_NODES - 2))), DEFAULT_MAX_NODES)
            if candidate := self._cut(self._grow(seed, size, rules)):
                yield candidate

    def _some(self, items: Sequence[Item], most: int) -> list[Item]:
        return self._rng.sample(items, min(most, len(items)))

    def _grow(self, seed: int, size: int, rules: Rules | None) -> Group:
        flow, rng = self._flow, self._rng
        recomputes = rng.random() < _RECOMPUTING_SHARE
        group = Group((seed,), frozenset(flow.stores(Group((seed,)))) if recomputes else None)
        for _ in range(3 * size):
            member = rng.choice(group.nodes)
            if recomputes:
                nearby = [number for number in flow.producers[member] if number not in flow.unrepeatable]
            elif rng.random() < _SIBLING_SHARE:
                nearby = [reader for tensor in flow.reads[member] for reader in flow.readers[tensor][:_NEAREST]]
            else:
                nearby = [*flow.producers[member], *flow.consumers[member][:_NEAREST]]
            if fresh := [number for number in nearby if number not in group.nodes]:
                larger = group._replace(nodes=tuple(sorted((*group.nodes, rng.choice(fresh)))))
                if not (rules and rules.refusal(self._graph, larger.nodes)) and self._can_run(larger):
                    group = larger
            if len(group.nodes) == size:
                break
        return group

    def _can_run(self, group: Group) -> bool:
        if not self._usable.issuperset(group.nodes) or self._task.legality.boundary_refusal(group.nodes):
            return False
        return not (unlinked_refusal(self._flow, group.nodes) or cycle_through_outside(self._flow, group.nodes))

    def _cut(self, whole: Group) -> Candidate | None:
        """In two linked sides, of which the first needs nothing from the second."""
        flow, inside = self._flow, set(whole.nodes)
        for last in self._some(whole.nodes[:-1], 4):
            left = {last}
            for number in reversed(whole.nodes):
                left.update(inside.intersection(flow.producers[number]) if number in left else ())
            if not unlinked_refusal(flow, sorted(inside - left)):
                return Candidate(self._graph, tuple(sorted(left)), whole)
        return None
