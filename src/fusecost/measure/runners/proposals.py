"""The merges of one graph that could be asked about: those that a search weighs, and some that it would not."""

import random
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple, TypeVar

from fusecost.graph.cycles import cycle_through_outside
from fusecost.graph.dataflow import Dataflow, Group, Nodes
from fusecost.graph.ops.table import UNKNOWN
from fusecost.graph.types import Graph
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
_LONGEST_EPILOGUE, _LARGEST_PATTERN = 8, 12
MEAN_NODES = 10  # of a group that is grown at random
_SIBLING_SHARE = 0.1  # of the steps of its growth
_RECOMPUTING_SHARE = 0.4  # of such groups: they have one result, and compute all that it needs for themselves
_STEPS_AT_ONCE = 3  # from one built group
_NEAREST = 8  # readers of a tensor that are looked at

Item = TypeVar("Item")


class Proposal(NamedTuple):
    graph: Graph
    left: Nodes  # all of them for a single node
    whole: Group
    is_pattern: bool = False  # of a form that compilers look for whole, so it may be built where its parts are not

    def groups(self, flow: Dataflow) -> list[Group]:
        """The whole, and then its two sides, each with what it must write."""
        right = tuple(number for number in self.whole.nodes if number not in self.left)
        if not right:
            return [self.whole]
        if self.whole.writes is None:
            return [self.whole, Group(self.left), Group(right)]
        needed = self.whole.writes.union(flow.loads(Group(self.left)), flow.loads(Group(right)))
        made = ([name for number in side for name in flow.nodes[number].outputs] for side in (self.left, right))
        return [self.whole, *(Group(side, needed.intersection(its)) for side, its in zip((self.left, right), made))]


class Proposer:
    def __init__(self, graph: Graph, scorer: Scorer, rng: random.Random) -> None:
        self._graph, self._scorer, self._rng = graph, scorer, rng
        self._task = Task(graph, scorer, Options())
        self._flow = flow = self._task.flow
        self._usable = {n for n, op in enumerate(flow.ops) if op is not UNKNOWN and op.name != "control_flow"}

    def smallest(self) -> Iterator[Proposal]:
        """Each node, and the cheapest edge between each two ops."""
        sorts, costs = sorts_of(self._graph), self._task.costs_alone
        yield from (Proposal(self._graph, (number,), Group((number,))) for number in sorted(self._usable))
        edges = [(producer, number) for number in self._usable for producer in self._flow.producers[number]]
        covered = set()
        for edge in sorted(edges, key=lambda edge: (costs[edge[0]] + costs[edge[1]], edge)):
            if (ops := (sorts[edge[0]], sorts[edge[1]])) not in covered and self._can_run(Group(edge)):
                covered.add(ops)
                yield Proposal(self._graph, edge[:1], Group(edge))

    def epilogues(self) -> Iterator[Proposal]:
        """Each sequence of pointwise ops that follows a product, at each length, after its cheapest product."""
        sorts, covered = sorts_of(self._graph), set()
        products = [number for number in sorted(self._usable) if sorts[number].family in PRODUCTS]
        for product in sorted(products, key=self._task.costs_alone.__getitem__):
            nodes: Nodes = (product,)
            while len(nodes) <= _LONGEST_EPILOGUE and (longer := self._with_next_pointwise(nodes)):
                if (ops := tuple(sorts[number] for number in longer)) not in covered:
                    covered.add(ops)
                    yield Proposal(self._graph, nodes, Group(longer), is_pattern=True)
                nodes = longer

    def _with_next_pointwise(self, nodes: Nodes) -> Nodes | None:
        sorts = sorts_of(self._graph)
        for number in self._flow.consumers[nodes[-1]][:_NEAREST]:
            if sorts[number].kind is Kind.POINTWISE and self._can_run(Group((*nodes, number))):
                return (*nodes, number)
        return None

    def diamonds(self) -> Iterator[Proposal]:
        """Where a tensor's readers meet again, as in a GELU that is written out; and the same with what follows."""
        sorts, covered = sorts_of(self._graph), set()
        for readers in self._flow.readers.values():
            for group in self._closed_groups(readers) if 1 < len(readers) <= _NEAREST else ():
                if (ops := tuple(sorts[number] for number in group.nodes)) not in covered:
                    covered.add(ops)
                    if self._can_run(group) and (proposal := self._cut(group)):
                        yield proposal._replace(is_pattern=True)

    def _closed_groups(self, first: Sequence[int]) -> Iterator[Group]:
        """These nodes with ever more of those that follow, whenever that leaves one result."""
        flow, nodes = self._flow, set(first)
        while len(nodes) <= _LARGEST_PATTERN and flow.library_calls.isdisjoint(nodes):
            if len(flow.stores(group := Group(tuple(sorted(nodes))))) == 1:
                yield group
            if not (following := {n for number in nodes for n in flow.consumers[number][:_NEAREST]} - nodes):
                return
            nodes.add(min(following))

    def steps(self, is_built: Callable[[Group], bool | None], count: int) -> Iterator[Proposal]:
        """Each is like a group that was built, with one node more. `is_built` gives None for a form never tried."""
        usable = sorted(self._usable)
        walks = (self._walk(seed, is_built) for seed in self._some(usable, count))
        return islice(chain.from_iterable(walks), count)

    def _walk(self, seed: int, is_built: Callable[[Group], bool | None]) -> Iterator[Proposal]:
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
                    yield Proposal(self._graph, nodes if follows else (added,), larger)

    def searched(self, rules: Rules | None, most: int) -> list[Proposal]:
        """Some of the merges that the greedy search weighs, and cuts of the groups that it ends with."""
        task = Task(self._graph, self._scorer, Options(rules=rules, budget_steps=SEARCH_STEPS))
        weighed: list[tuple[Group, Group]] = []
        planned = [Group(nodes) for nodes, _ in greedy.merge(task, starting_groups(task), weighed) if len(nodes) > 1]
        merges = [Proposal(self._graph, left.nodes, whole) for left, whole in self._some(weighed, most)]
        merges += filter(None, map(self._cut, self._some(planned, most)))
        return [merge for merge in merges if self._usable.issuperset(merge.whole.nodes)]

    def grown(self, rules: Rules | None, count: int) -> Iterator[Proposal]:
        usable = sorted(self._usable)
        weights = [self._task.costs_alone[number] ** 0.25 for number in usable]
        for seed in self._rng.choices(usable, weights, k=count) if usable else ():
            size = min(2 + int(self._rng.expovariate(1 / (MEAN_NODES - 2))), DEFAULT_MAX_NODES)
            if proposal := self._cut(self._grow(seed, size, rules)):
                yield proposal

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

    def _cut(self, whole: Group) -> Proposal | None:
        """In two linked sides, of which the first needs nothing from the second."""
        flow, inside = self._flow, set(whole.nodes)
        for last in self._some(whole.nodes[:-1], 4):
            left = {last}
            for number in reversed(whole.nodes):
                left.update(inside.intersection(flow.producers[number]) if number in left else ())
            if not unlinked_refusal(flow, sorted(inside - left)):
                return Proposal(self._graph, tuple(sorted(left)), whole)
        return None
