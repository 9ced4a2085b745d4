"""Greedy merging by predicted gain.

Every node starts as a group, and every legal pair of neighbours waits in a queue by its gain. A merge outdates the
pairs around it. They keep their places, and are scored again only when they come to the top. A round goes once through
the queue, and lets each group take part in one pair; then all the outdated pairs that it took are scored in one batch.
When the queue is empty, the groups that have changed are offered to all their neighbours, and at last to their
siblings, until nothing changes.
"""

import heapq
from collections.abc import Iterable
from math import fsum
from typing import NamedTuple

from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.ops import UNKNOWN
from fusecost.graph.types import Graph
from fusecost.model.scorer import Estimate, Scorer
from fusecost.search.cache import EstimateCache
from fusecost.search.contraction import ContractedGraph
from fusecost.search.options import Legality, Options
from fusecost.search.plan import Plan, PlannedGroup
from fusecost.search.warnings import estimate_warnings, graph_warnings

DEFAULT_MAX_NODES = 64  # twice the largest group ever timed
# These keep a tensor with thousands of readers from making the search quadratic.
SIBLING_REACH = 2
MAX_NEIGHBOURS = 24
# Scoring a group costs as much as its nodes have tensors, so a very wide node is scored only so often.
WIDE_NODE_TENSORS = 40
WIDE_NODE_BUDGET = 4096  # tensors, over all its scorings


class _Merge(NamedTuple):
    loss_us: float  # the queue's first key; group numbers break ties
    kept: int
    absorbed: int
    nodes: tuple[int, ...]
    estimate: Estimate


def plan(graph: Graph, scorer: Scorer, options: Options) -> Plan:
    flow = dataflow_of(graph)
    search = _Search(graph, scorer, options)
    alone = dict(search.estimates)
    search.merge_all(siblings=False)
    if options.horizontal:
        search.merge_all(siblings=True)
    groups = []
    for group in search.dag.order():
        nodes, estimate = search.members[group], search.estimates[group]
        names = tuple(flow.nodes[number].name for number in nodes)
        baseline_us = fsum(alone[number].time_us for number in nodes)
        groups.append(PlannedGroup(names, estimate.time_us, baseline_us, *estimate[1:4]))
    warnings = graph_warnings(graph) + estimate_warnings(alone.values())
    return Plan(scorer.info.name, scorer.info.digest, tuple(groups), tuple(warnings))


def scored_merges(graph: Graph, scorer: Scorer) -> list[tuple[Group, Group]]:
    """One side, and the union, of every merge that planning this graph scores."""
    search = _Search(graph, scorer, Options())
    search.scored = []
    for siblings in (False, True):
        search.merge_all(siblings)
    return search.scored


class _Search:
    """A group goes by the lowest number among its nodes."""

    def __init__(self, graph: Graph, scorer: Scorer, options: Options) -> None:
        self._graph, self._flow = graph, dataflow_of(graph)
        self._legality = Legality(graph, options, scorer.info.rules)
        self._cache = EstimateCache(graph, scorer)
        self._max_nodes = options.max_nodes or DEFAULT_MAX_NODES
        self._queue: list[_Merge] = []
        self._offered: set[tuple[int, int, int]] = set()  # pairs, with their size then
        self._changed: set[int] = set()
        self._group_of = list(range(len(self._flow.nodes)))
        self.scored: list[tuple[Group, Group]] | None = None
        widths = (len(node.inputs) + len(node.outputs) for node in self._flow.nodes)
        self._tries_left = {n: WIDE_NODE_BUDGET // width for n, width in enumerate(widths) if width > WIDE_NODE_TENSORS}
        self.dag = ContractedGraph(self._flow.producers)
        self.members: dict[int, tuple[int, ...]] = {number: (number,) for number in self._group_of}
        self.estimates = dict(enumerate(self._cache.estimate([Group(nodes) for nodes in self.members.values()])))

    def merge_all(self, siblings: bool) -> None:
        nearby = self._siblings() if siblings else {}
        self._changed = set(self.members)
        while changed := [group for group in self._changed if group in self.members]:
            self._changed.clear()
            self._offer((group, other) for group in changed for other in self._neighbours(group, nearby))
            while self._queue:
                self._offer(self._take_round())

    def _siblings(self) -> dict[int, list[int]]:
        """For some nodes, nodes of nearby groups that read a tensor that they read too."""
        found: dict[int, list[int]] = {}
        for name, readers in self._flow.readers.items():
            if len(readers) > 1 and self._graph.tensors[name].numel > 1:
                groups = list(dict.fromkeys(self._group_of[reader] for reader in readers))
                for at, group in enumerate(groups):
                    found.setdefault(group, []).extend(groups[max(at - SIBLING_REACH, 0) : at + SIBLING_REACH + 1])
        return found

    def _neighbours(self, group: int, siblings: dict[int, list[int]]) -> Iterable[int]:
        dag, room = self.dag, self._max_nodes - len(self.members[group])
        nearby = dag.predecessors[group] | dag.successors[group]
        nearby.update(self._group_of[other] for node in self.members[group] for other in siblings.get(node, ()))
        if len(nearby) <= MAX_NEIGHBOURS:
            return nearby
        fitting = (other for other in nearby if len(self.members[other]) <= room)
        return heapq.nsmallest(
            MAX_NEIGHBOURS, fitting, key=lambda other: (abs(dag.rank[other] - dag.rank[group]), other)
        )

    def _offer(self, pairs: Iterable[tuple[int, int]]) -> None:
        """Scores the pairs that may merge, and queues those that gain."""
        legal, ops = [], self._flow.ops
        for a, b in sorted({(a, b) if a < b else (b, a) for a, b in pairs if a != b}):
            size = len(self.members[a]) + len(self.members[b])
            if size > self._max_nodes or (a, b, size) in self._offered or UNKNOWN in (ops[a], ops[b]):
                continue
            self._offered.add((a, b, size))
            nodes = tuple(sorted(self.members[a] + self.members[b]))
            if self._may_try(nodes) and not self._legality.refusal(nodes) and self.dag.can_merge(a, b):
                legal.append((a, b, nodes))
        if self.scored is not None:
            self.scored += [(Group(self.members[a]), Group(nodes)) for a, _, nodes in legal]
        for (a, b, nodes), estimate in zip(legal, self._cache.estimate([Group(nodes) for _, _, nodes in legal])):
            loss_us = estimate.time_us - self.estimates[a].time_us - self.estimates[b].time_us
            if loss_us < 0:
                heapq.heappush(self._queue, _Merge(loss_us, a, b, nodes, estimate))

    def _may_try(self, nodes: tuple[int, ...]) -> bool:
        wide = self._tries_left.keys() & nodes if self._tries_left else set()
        for number in wide:
            self._tries_left[number] -= 1
        return all([self._tries_left[number] >= 0 for number in wide])

    def _take_round(self) -> list[tuple[int, int]]:
        """Makes the merges that are the best for both their groups, and returns the pairs to score again."""
        outdated: list[tuple[int, int]] = []
        waiting: list[_Merge] = []
        spoken_for: dict[int, int] = {}  # with how many of its merges wait
        while self._queue:
            merge = heapq.heappop(self._queue)
            a, b = self._group_of[merge.kept], self._group_of[merge.absorbed]
            if a == b:
                continue
            if a in spoken_for or b in spoken_for:
                busy = a if a in spoken_for else b
                spoken_for[busy] += 1
                if spoken_for[busy] <= MAX_NEIGHBOURS:
                    waiting.append(merge)
            elif len(self.members[a]) + len(self.members[b]) != len(merge.nodes):
                outdated.append((a, b))
                spoken_for[a] = spoken_for[b] = 0
            elif self.dag.merge(a, b):
                for node in self.members.pop(b):
                    self._group_of[node] = a
                del self.estimates[b]
                self.members[a], self.estimates[a] = merge.nodes, merge.estimate
                self._changed.add(a)
        self._queue = waiting  # in order, so already a heap
        return outdated
