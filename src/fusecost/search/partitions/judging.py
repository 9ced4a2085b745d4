"""Tells which partitions are legal, a batch at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusecost.features.packed import PLAIN_NUMBERS, PackedGroups
from fusecost.features.program import program_of
from fusecost.graph.cycles import waiting_refusal
from fusecost.graph.dataflow import Group, dataflow_of, plain_group
from fusecost.graph.names import name_table_of
from fusecost.graph.refusal import Refusal
from fusecost.graph.types import Graph
from fusecost.graph.wiring import wiring_of
from fusecost.search.candidates import unknown_node_refusal
from fusecost.search.legality.checks import Legality
from fusecost.search.options import Options
from fusecost.support.errors import show
from fusecost.support.native.arrays import Integers, as_array, concatenated
from fusecost.support.native.core import CORE

BATCH_NODES = 2**15  # over all the partitions that are judged together, which bounds memory
_MOST_REMEMBERED, _MOST_REMEMBERED_NODES = 4096, 64  # verdicts of the rules, and the size of their groups
_RUNS, _UNKNOWN, _REPEATS, _CYCLES = range(4)  # core/partitions.hpp explains them

Names = Sequence[Sequence[str]]


class Judged(NamedTuple):
    """Some partitions. Each that can run has three lists of parts: the groups that it proposes, the nodes that it
    leaves alone, and the other nodes. A part below `node_count` is that node alone, and the `groups` follow."""

    groups: PackedGroups
    node_count: int
    parts: Integers
    bounds: Integers  # a row for each partition: where its three lists start, and then their end
    refusals: dict[int, Refusal]  # by place

    def whole(self, place: int) -> Integers:
        """The parts whose times make up a partition's. The first of them with a note gives it that note."""
        proposed, alone, others, _ = self.bounds[place].tolist()
        return np.concatenate([self.parts[proposed:alone], as_array([*set(self.parts[alone:others].tolist())])])

    def group(self, part: int) -> Group:
        return plain_group((part,)) if part < self.node_count else self.groups[part - self.node_count]

    def only_legal(self) -> "Judged":
        """Without the others' groups, which no scorer may be asked about."""
        if not self.refusals:
            return self
        is_legal, is_kept = np.ones(len(self.bounds), np.bool_), np.zeros(self.node_count + len(self.groups), np.bool_)
        is_legal[list(self.refusals)], is_kept[: self.node_count] = False, True
        is_kept[self.parts[is_legal.repeat(self.bounds[:, -1] - self.bounds[:, 0])]] = True
        groups = self.groups.take(is_kept[self.node_count :].nonzero()[0])
        return Judged(groups, self.node_count, (is_kept.cumsum() - 1)[self.parts], self.bounds[is_legal], {})

    def proposing(self, is_picked: NDArray[np.bool_]) -> dict[int, list[Group]]:
        """By place, those of its groups that are picked, if it has any."""
        if not is_picked.any():
            return {}
        [indices] = is_picked.nonzero()
        picked = dict(zip((indices + self.node_count).tolist(), self.groups.take(indices)))
        [found] = np.concatenate([np.zeros(self.node_count, np.bool_), is_picked])[self.parts].nonzero()
        by_place: dict[int, list[Group]] = {}
        for place, part in zip(self.bounds[:, -1].searchsorted(found, "right").tolist(), self.parts[found].tolist()):
            by_place.setdefault(place, []).append(picked[part])
        return by_place


class PartitionJudge:
    """Any number of threads may use it at once."""

    def __init__(self, graph: Graph, legality: Legality, options: Options) -> None:
        self._flow = flow = dataflow_of(graph)
        self._legality, self._may_recompute = legality, options.recompute
        self._program, self._wiring, self._names = program_of(graph), wiring_of(flow), name_table_of(flow)
        self._tensors = as_array(self._program.tensor_numbers(self._wiring.tensors))
        self._remembered_refusal = lru_cache(_MOST_REMEMBERED)(legality.refusal)
        self._is_watched = np.zeros(len(flow.nodes), np.bool_)  # all that `partition_refusal` turns on
        self._watched = list(flow.unrepeatable.union(*legality.forced))
        self._is_watched[self._watched] = True

    def batches(self, partitions: Iterable[Names], check_time: Callable[[], None]) -> Iterator[Judged]:
        batch, size = list[Names](), 0
        for groups in map(self._without_calls, partitions) if self._flow.inlined else partitions:
            batch.append(groups)
            size += max(sum(map(len, groups)), len(groups), len(self._flow.nodes))
            if size >= BATCH_NODES:
                yield self._judged(batch, check_time)
                batch, size = [], 0
        if batch:
            yield self._judged(batch, check_time)

    def _without_calls(self, groups: Names) -> Names:
        """A function's call stands for several nodes."""
        flow, names = self._flow, [*chain.from_iterable(groups)]
        if flow.inlined.keys().isdisjoint(names) or flow.first_unknown(names) is not None:
            return groups
        return list(map(flow.names, flow.each_named(groups)))

    def _judged(self, batch: list[Names], check_time: Callable[[], None]) -> Judged:
        check_time()
        judged, outcomes, passes = self._scheduled(batch)
        for place, outcome in enumerate(outcomes):
            if outcome != _RUNS:
                nodes = judged.parts[slice(*judged.bounds[place, :2])].tolist()
                judged.refusals[place] = self._explained(outcome, nodes, batch[place])
        for place, groups in judged.proposing(passes == 0).items():
            check_time()
            if refusal := next(filter(None, map(self._refusal, groups)), None):
                judged.refusals[place] = refusal
        if self._watched:
            self._check_wholes(judged)
        return judged

    def _scheduled(self, batch: list[Names]) -> tuple[Judged, list[int], NDArray[np.uint8]]:
        """With each partition's outcome, and whether each group passes the screen."""
        count, (sizes, nodes) = len(self._flow.nodes), self._names.numbered(concatenated(batch))
        most_nodes, most_groups = len(nodes) + len(batch) * count, len(sizes) + len(batch) * count
        numbers = np.empty(most_nodes + PLAIN_NUMBERS * most_groups + len(batch) * len(self._tensors), np.int64)
        starts, passes = np.empty(most_groups + 1, np.int64), np.empty(most_groups, np.uint8)
        outcomes, parts = np.empty(len(batch) + 1, np.int64), np.empty(2 * most_groups, np.int64)
        bounds = np.empty((len(batch), 4), np.int64)
        asked = self._wiring.handle, self._tensors, self._program.handle, *self._legality.screening, self._may_recompute
        given = as_array([*map(len, batch)]), sizes, nodes
        CORE.schedule_partitions(*asked, *given, numbers, starts, passes, outcomes, parts, bounds)
        *told, found = outcomes.tolist()
        groups = PackedGroups(numbers[: starts[found]], starts[: found + 1], self._program)
        return Judged(groups, count, parts[: bounds[-1, -1]], bounds, {}), told, passes[:found]

    def _explained(self, outcome: int, nodes: list[int], groups: Names) -> Refusal:
        if outcome == _UNKNOWN:
            return unknown_node_refusal(self._flow.first_unknown(chain.from_iterable(groups)) or "")
        if outcome == _CYCLES:
            return waiting_refusal(self._flow, nodes)
        name = show(self._flow.nodes[nodes[0]].name)
        return Refusal("recompute", f"recomputation is off, and {name} is in several groups")

    def _refusal(self, group: Group) -> Refusal | None:
        is_small = len(group.nodes) <= _MOST_REMEMBERED_NODES
        return self._remembered_refusal(group) if is_small else self._legality.refusal(group)

    def _check_wholes(self, judged: Judged) -> None:
        counts = judged.groups.node_counts()
        is_held = self._is_watched[judged.groups.all_nodes()]
        holders = judged.proposing(np.logical_or.reduceat(is_held, counts.cumsum() - counts))
        for place, (_, start, stop, _) in enumerate(judged.bounds.tolist()):
            if place in judged.refusals or (start < stop and not self._legality.forced):
                continue  # one that leaves a node alone recomputes nothing
            alone = judged.parts[start:stop]
            groups = [*(group.nodes for group in holders.get(place, ())), *zip(alone[self._is_watched[alone]].tolist())]
            if refusal := self._legality.partition_refusal(groups):
                judged.refusals[place] = refusal
