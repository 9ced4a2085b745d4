"""What every phase of one search shares: which groups are allowed, what they cost, and how much budget is left."""

from bisect import bisect_left
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import filterfalse, islice
from math import fsum, inf
from time import monotonic

import numpy as np

from fusecost.features.packed import PackedGroups
from fusecost.features.program import program_of
from fusecost.graph.dataflow import Group, Nodes, dataflow_of
from fusecost.graph.ops.table import UNKNOWN
from fusecost.graph.refusal import Refusal
from fusecost.graph.types import Graph
from fusecost.model.analytical import Vector
from fusecost.model.scorer import Scorer
from fusecost.model.targets.rules import unknown_op_refusal
from fusecost.search.cache import EstimateCache
from fusecost.search.legality.checks import Legality
from fusecost.search.legality.registry import NO_RULES
from fusecost.search.options import Options

DEFAULT_MAX_NODES = 64  # the largest group ever timed
WIDE_NODE_TENSORS = 40  # pricing a group costs as much as its nodes have tensors
NEAREST_READERS = 12  # that a node is linked to on each side; a tensor may have thousands
_SCANNED_READERS = 64
_BETWEEN_CLOCK_READINGS = 256


class Budget:
    def __init__(self, options: Options) -> None:
        self._steps = inf if options.budget_steps is None else options.budget_steps
        self._deadline = inf if options.budget_seconds is None else monotonic() + min(options.budget_seconds, 1e9)
        self.is_set = options.budget_steps is not None or options.budget_seconds is not None
        self.is_spent = False  # some work has been refused

    def is_late(self) -> bool:
        """For work that prices nothing, which only time bounds."""
        is_late = self.is_set and monotonic() >= self._deadline
        self.is_spent |= is_late
        return is_late

    def is_over(self) -> bool:
        return self.is_spent or self.is_late()

    def take(self, wanted: int) -> int:
        """How many of these steps may be made."""
        granted = int(min(wanted, self._steps)) if not self.is_over() else 0
        self._steps -= granted
        self.is_spent |= granted < wanted
        return granted


class Task:
    def __init__(self, graph: Graph, scorer: Scorer, options: Options) -> None:
        self.graph, self.flow, self.options, self.budget = graph, dataflow_of(graph), options, Budget(options)
        self.scorer, self.model = scorer, scorer.info
        self.legality = Legality(graph, options, scorer.info)
        self.max_nodes = options.max_nodes or DEFAULT_MAX_NODES
        widths = [len(node.inputs) + len(node.outputs) for node in self.flow.nodes]
        self.wide = {number: width for number, width in enumerate(widths) if width > WIDE_NODE_TENSORS}
        self.unknown = {number for number in self.flow.library_calls if self.flow.ops[number] is UNKNOWN}
        loners = self.legality.loners()
        self.loners = self.unknown.union(loners or ())
        self.allows_all_else = loners is not None  # any other linked nodes, up to `max_nodes`
        self.forced: dict[int, Nodes] = {}  # by node, the nodes that it must stay with
        self._links: dict[int, list[int]] = {}

        self.sizes = (*graph.smaller, graph)
        self.caches = [EstimateCache(each, scorer) for each in self.sizes]
        singles = PackedGroups.of_single_nodes(np.arange(len(self.flow.nodes)))
        self.times_alone: list[list[float]] = [cache.times(singles).tolist() for cache in self.caches]  # at each size
        # Each size counts in proportion to its own time, or the largest would decide alone.
        totals = [fsum(times) or 1 for times in self.times_alone]
        self._weights = [totals[-1] / total / len(totals) for total in totals]
        self.costs_alone: list[float] = self._blend(list(map(np.array, self.times_alone))).tolist()

    def legality_without_rules(self) -> Legality:
        """The caller's demands and limits alone, for groups that the compiler is known to build."""
        return Legality(self.graph, replace(self.options, rules=NO_RULES), self.model)

    def allows(self, group: Group) -> bool:
        """Cycles are not checked."""
        size = len(group.nodes)
        return size == 1 or (
            size <= self.max_nodes and self.unknown.isdisjoint(group.nodes) and not self.legality.refusal(group)
        )

    def allows_linked(self, nodes: Nodes) -> bool:
        """For several nodes that edges link."""
        if self.allows_all_else:
            return len(nodes) <= self.max_nodes and self.loners.isdisjoint(nodes)
        return self.allows(Group(nodes))

    def unknown_op_refusal(self, nodes: Nodes) -> Refusal | None:
        """No plan fuses an unknown op, whatever the rules."""
        unknown = self.unknown.intersection(nodes)
        return unknown_op_refusal(self.flow.nodes[min(unknown)]) if unknown else None

    def costs(self, groups: Sequence[Group]) -> list[float]:
        """What the search minimises: microseconds, or for a range of sizes a weighted mean of them."""
        costs: list[float] = self.cost_array(groups).tolist()
        return costs

    def cost_array(self, groups: Sequence[Group]) -> Vector:
        return self._blend([cache.times(groups) for cache in self.caches])

    def known_costs(self, groups: Sequence[Group]) -> Vector:
        """NaN where the scorer would have to be asked."""
        return self._blend([cache.known_times(groups) for cache in self.caches])

    def costs_in_budget(self, groups: Sequence[Group]) -> list[float]:
        """The costs of the first so many."""
        if not self.budget.is_set:
            return self.costs(groups)
        costs: list[float] = []
        while len(costs) < len(groups) and not self.budget.is_spent:
            count = self.budget.take(min(len(groups) - len(costs), _BETWEEN_CLOCK_READINGS))
            costs += self.costs(groups[len(costs) : len(costs) + count])
        return costs

    def likeness(self, nodes: Nodes) -> Hashable:
        """Equal for sets of nodes in which the same groups are allowed, at the same costs."""
        is_named = any([n in self.forced or n in self.legality.bans or n in self.flow.controlled for n in nodes])
        if is_named or not self.legality.looks_only_inside or self.legality.boundary_refusal(nodes):
            return nodes
        return self.flow.runs_of(nodes), *[program_of(each).structures([Group(nodes)])[0] for each in self.sizes]

    def links(self, number: int) -> list[int]:
        """The neighbours that a node could share a group with, other things allowing."""
        if number in self.loners:
            return []
        if number not in self._links:
            most = _SCANNED_READERS if self.options.strategy == "exact" else NEAREST_READERS
            linked = list(self._partners(number, self.flow.producers[number]))
            for readers in self._readers_near(number):
                linked += islice(self._partners(number, readers), most)
            self._links[number] = list(dict.fromkeys(linked))
        return self._links[number]

    def _readers_near(self, number: int) -> Iterator[list[int]]:
        """Those of its results, and of each of its inputs on either side of it; the nearest first."""
        yield self.flow.consumers[number][:_SCANNED_READERS]
        for tensor in self.flow.reads[number] if self.options.horizontal else ():
            readers = self.flow.readers[tensor]
            at = bisect_left(readers, number)
            yield readers[max(at - _SCANNED_READERS, 0) : at][::-1]
            yield readers[at + 1 : at + 1 + _SCANNED_READERS]

    def _partners(self, number: int, others: Iterable[int]) -> Iterator[int]:
        others = filterfalse(self.loners.__contains__, others)
        # A caller's rules may allow a whole pattern, but none of its parts.
        is_left_open = self.options.strategy == "exact" and callable(self.options.rules)
        if self.allows_all_else or is_left_open:
            return others
        refusal = self.legality.kind_refusal
        return (other for other in others if not refusal((number, other) if number < other else (other, number)))

    def _blend(self, by_size: list[Vector]) -> Vector:
        if len(by_size) == 1:
            return by_size[0]
        return sum([weight * times for weight, times in zip(self._weights, by_size)], np.zeros(len(by_size[0])))
