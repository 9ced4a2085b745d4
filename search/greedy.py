"""Greedy merging by predicted gain.

Every node starts as a group, and every legal pair of neighbours waits in a queue by its gain. A round takes merges
from the top. It puts off any merge next to one that it has just made, since a better one may have opened there. Then
the new groups' neighbourhoods are scored in one batch.
"""

import heapq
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
SIBLING_REACH = 3
MAX_NEIGHBOURS = 24


class _Merge(NamedTuple):
    loss_us: float  # the queue's first key; node numbers break ties
    kept: int
    absorbed: int
    nodes: tuple[int, ...]
    estimate: Estimate


def plan(graph: Graph, scorer: Scorer, options: Options) -> Plan:
    flow = dataflow_of(graph)
    search = _Search(graph, scorer, options)
    alone = dict(search.estimates)
    search.run()
    groups = []
    for group in search.dag.order():
        nodes, estimate = search.members[group], search.estimates[group]
        names = tuple(flow.nodes[number].name for number in nodes)
        baseline_us = fsum(alone[number].time_us for number in nodes)
        groups.append(PlannedGroup(names, estimate.time_us, baseline_us, *estimate[1:4]))
    warnings = graph_warnings(graph) + estimate_warnings(alone.values())
    return Plan(scorer.info.name, scorer.info.digest, tuple(groups), tuple(warnings))


class _Search:
    """A group goes by the number of one of its nodes."""

    def __init__(self, graph: Graph, scorer: Scorer, options: Options) -> None:
        self._flow = flow = dataflow_of(graph)
        self._legality = Legality(graph, options, scorer.info.rules)
        self._cache = EstimateCache(graph, scorer)
        self._max_nodes = options.max_nodes or DEFAULT_MAX_NODES
        self._queue: list[_Merge] = []
        self.dag = ContractedGraph(flow.producers)
        self.members: dict[int, tuple[int, ...]] = {number: (number,) for number in range(len(flow.nodes))}
        self.estimates = dict(enumerate(self._cache.estimate([Group(nodes) for nodes in self.members.values()])))
        self._siblings: dict[int, set[int]] = {number: set() for number in self.members}
        for name, readers in flow.readers.items() if options.horizontal else ():
            if len(readers) > 1 and graph.tensors[name].numel > 1:
                for position, reader in enumerate(readers):
                    self._siblings[reader].update(
                        readers[max(position - SIBLING_REACH, 0) : position + SIBLING_REACH + 1]
                    )

    def run(self) -> None:
        changed = list(self.members)
        while changed:
            self._offer_merges(changed)
            changed = self._take_merges()

    def _neighbours(self, group: int) -> list[int]:
        dag, room = self.dag, self._max_nodes - len(self.members[group])
        if not room or self._flow.ops[group] is UNKNOWN:
            return []
        nearby = dag.predecessors[group] | dag.successors[group] | self._siblings[group]
        found = [n for n in nearby if n != group and len(self.members[n]) <= room and self._flow.ops[n] is not UNKNOWN]
        if len(found) > MAX_NEIGHBOURS:
            return heapq.nsmallest(MAX_NEIGHBOURS, found, key=lambda n: (abs(dag.rank[n] - dag.rank[group]), n))
        return found

    def _offer_merges(self, groups: list[int]) -> None:
        pairs = {(min(group, other), max(group, other)) for group in groups for other in self._neighbours(group)}
        legal = []
        for a, b in sorted(pairs):
            nodes = tuple(sorted(self.members[a] + self.members[b]))
            if self.dag.can_merge(a, b) and not self._legality.refusal(nodes):
                legal.append((a, b, nodes))
        for (a, b, nodes), estimate in zip(legal, self._cache.estimate([Group(nodes) for _, _, nodes in legal])):
            loss_us = estimate.time_us - self.estimates[a].time_us - self.estimates[b].time_us
            if loss_us < 0:
                heapq.heappush(self._queue, _Merge(loss_us, a, b, nodes, estimate))

    def _take_merges(self) -> list[int]:
        merged: list[int] = []
        put_off: list[_Merge] = []
        busy: set[int] = set()
        while self._queue:
            merge = heapq.heappop(self._queue)
            _, kept, absorbed, nodes, _ = merge
            sides = self.members.get(kept), self.members.get(absorbed)
            if not sides[0] or not sides[1] or len(sides[0]) + len(sides[1]) != len(nodes):
                continue  # one of them has been merged since
            if kept in busy or absorbed in busy:
                put_off.append(merge)
            elif self.dag.merge(kept, absorbed):
                self._absorb(merge)
                merged.append(kept)
                busy.update(self._neighbours(kept))
        self._queue = put_off  # in order, so already a heap
        return merged

    def _absorb(self, merge: _Merge) -> None:
        _, kept, absorbed, self.members[kept], self.estimates[kept] = merge
        del self.members[absorbed], self.estimates[absorbed]
        for sibling in self._siblings.pop(absorbed) - {absorbed}:
            self._siblings[sibling].discard(absorbed)
            self._siblings[sibling].add(kept)
            self._siblings[kept].add(sibling)
