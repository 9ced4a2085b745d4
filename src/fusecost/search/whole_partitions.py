"""Judges candidates that are partitions of the whole graph, many at once. What they share is looked at only once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from fusecost.features.packed import PLAIN_NUMBERS, PackedGroups
from fusecost.features.program import program_of
from fusecost.graph.cycles import waiting_refusal
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.refusal import Refusal
from fusecost.graph.types import Graph
from fusecost.graph.wiring import wiring_of
from fusecost.search.candidates import unknown_node_refusal
from fusecost.search.legality.checks import Legality
from fusecost.search.options import Options
from fusecost.support.errors import show
from fusecost.support.native.arrays import as_array
from fusecost.support.native.core import CORE
from fusecost.support.records import split_up

BATCH_NODES = 2**16  # over all the partitions that are judged together, which bounds memory
_MOST_REMEMBERED, _MOST_REMEMBERED_NODES = 4096, 64  # verdicts of the rules, and the size of their groups
_RUNS, _REPEATS, _CYCLES = range(3)  # core/partitions.hpp explains them
_VIEW = -1

Names = Sequence[Sequence[str]]


class Legal(NamedTuple):
    proposed: tuple[int, ...]  # groups, by their indices
    unchanged: set[int]  # the nodes that run alone, as they do with nothing fused


class Judged(NamedTuple):
    groups: PackedGroups
    verdicts: list[Legal | Refusal]


class _Numbered(NamedTuple):
    sizes: list[int]
    nodes: list[int]  # those of each group follow those of the one before


class PartitionJudge:
    """Any number of threads may use it at once."""

    def __init__(self, graph: Graph, legality: Legality, options: Options) -> None:
        self._flow = flow = dataflow_of(graph)
        self._legality, self._may_recompute = legality, options.recompute
        self._program, self._wiring = program_of(graph), wiring_of(flow)
        self._tensors = as_array(self._program.tensor_numbers(self._wiring.tensors))
        self._number = dict.fromkeys(flow.views.difference(flow.inlined), _VIEW) | flow.number
        self._watched = flow.unrepeatable.union(*legality.forced)  # all that a whole partition's refusal turns on
        self._remembered_refusal = lru_cache(_MOST_REMEMBERED)(legality.refusal)

    def batches(self, partitions: Iterable[Names], check_time: Callable[[], None]) -> Iterator[Judged]:
        batch: list[_Numbered | Refusal] = []
        size = 0
        for names in partitions:
            check_time()
            batch.append(numbered := self._numbered(names))
            size += 1 if isinstance(numbered, Refusal) else max(*map(len, numbered), len(self._flow.nodes))
            if size >= BATCH_NODES:
                yield self._judged(batch, check_time)
                batch, size = [], 0
        if batch:
            yield self._judged(batch, check_time)

    def _numbered(self, groups: Names) -> _Numbered | Refusal:
        try:
            return _Numbered([*map(len, groups)], [*map(self._number.__getitem__, chain.from_iterable(groups))])
        except KeyError:  # or a function's call, which stands for several nodes
            if (unknown := self._flow.first_unknown(chain.from_iterable(groups))) is not None:
                return unknown_node_refusal(unknown)
            parts = self._flow.each_named(groups)
            return _Numbered([*map(len, parts)], [*chain.from_iterable(parts)])

    def _judged(self, batch: list[_Numbered | Refusal], check_time: Callable[[], None]) -> Judged:
        groups, passes, outcomes = self._scheduled([each for each in batch if not isinstance(each, Refusal)])
        doubted, watched = _picked(groups, passes == 0), self._watched_among(groups)
        verdicts: list[Legal | Refusal] = []
        for each in batch:
            check_time()
            verdict = each if isinstance(each, Refusal) else self._verdict(*next(outcomes))
            if isinstance(verdict, Legal):
                verdict = self._refusal(verdict, doubted, watched) or verdict
            verdicts.append(verdict)
        return Judged(groups, verdicts)

    def _scheduled(
        self, batch: list[_Numbered]
    ) -> tuple[PackedGroups, np.ndarray, Iterator[tuple[int, tuple[int, ...], tuple[int, ...]]]]:
        """The different groups, which of them pass the screen, and each partition's outcome with its two lists."""
        sizes, nodes = list[int](), list[int]()
        for each in batch:
            sizes += each.sizes
            nodes += each.nodes
        given = as_array([len(each.sizes) for each in batch]), as_array(sizes), as_array(nodes)
        most_nodes = len(nodes) + len(batch) * len(self._flow.nodes)
        most_groups = len(sizes) + len(batch) * len(self._flow.nodes)
        numbers = np.empty(most_nodes + PLAIN_NUMBERS * most_groups + len(batch) * len(self._tensors), np.int64)
        starts, passes = np.empty(most_groups + 1, np.int64), np.empty(most_groups, np.uint8)
        outcomes, items = np.empty(3 * len(batch) + 1, np.int64), np.empty(2 * most_groups, np.int64)
        asked = self._wiring.handle, self._tensors, self._program.handle, *self._legality.screening, self._may_recompute
        CORE.schedule_partitions(*asked, *given, numbers, starts, passes, outcomes, items)
        count, *told = outcomes.tolist()
        kinds, lengths = told[: len(batch)], told[len(batch) :]
        lists = split_up(tuple(items[: sum(lengths)].tolist()), lengths)
        groups = PackedGroups(numbers[: starts[count]], starts[: count + 1], self._program)
        return groups, passes[:count], zip(kinds, lists[::2], lists[1::2])

    def _verdict(self, outcome: int, first: tuple[int, ...], second: tuple[int, ...]) -> Legal | Refusal:
        if outcome == _RUNS:
            return Legal(first, set(second))
        if outcome == _CYCLES:
            return waiting_refusal(self._flow, first)
        name = show(self._flow.nodes[first[0]].name)
        return Refusal("recompute", f"recomputation is off, and {name} is in several groups")

    def _watched_among(self, groups: PackedGroups) -> dict[int, Group]:
        if not (self._watched and groups):
            return {}
        is_watched = np.zeros(len(self._flow.nodes), np.bool_)
        is_watched[list(self._watched)] = True
        counts = groups.node_counts()
        return _picked(groups, np.logical_or.reduceat(is_watched[groups.all_nodes()], counts.cumsum() - counts))

    def _refusal(self, partition: Legal, doubted: dict[int, Group], watched: dict[int, Group]) -> Refusal | None:
        for group in filter(None, map(doubted.get, partition.proposed)) if doubted else ():
            is_small = len(group.nodes) <= _MOST_REMEMBERED_NODES
            if refusal := self._remembered_refusal(group) if is_small else self._legality.refusal(group):
                return refusal
        if not self._watched:
            return None
        holders = [group.nodes for group in map(watched.get, partition.proposed) if group]
        return self._legality.partition_refusal([*holders, *zip(self._watched & partition.unchanged)])


def _picked(groups: PackedGroups, is_picked: np.ndarray) -> dict[int, Group]:
    """By their indices."""
    [indices] = is_picked.nonzero()
    return dict(zip(indices.tolist(), groups.take(indices))) if len(indices) else {}
