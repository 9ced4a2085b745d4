"""Asks a scorer once per structure, so that repeated layers are free."""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from threading import Lock
from typing import NamedTuple

import numpy as np

from fusecost.features.packed import PackedGroups
from fusecost.features.program import program_of
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.types import Graph
from fusecost.model.analytical import Vector
from fusecost.model.scorer import Estimate, Scorer
from fusecost.support.native.arrays import Integers
from fusecost.support.native.core import CORE, Handle

MAX_ENTRIES = 50_000
BATCH = 2048
_LEAST_RUNS = 1e-30  # what never runs keeps a time above 0, since times are divided and their logarithms taken
_TIME = itemgetter(0)  # of an Estimate
_NONE = np.empty(0, np.int64)


def weight_of(runs: float) -> float:
    return max(runs, _LEAST_RUNS)


class _Found(NamedTuple):
    places: Integers  # among the known estimates
    times: Vector
    unknown: Integers  # the index of the first of each key that has neither


class _Known:
    """Estimates by structure. The core has their keys and their times. Any number of threads may use it at once."""

    def __init__(self) -> None:
        self.estimates: list[Estimate] = []
        self._handle, self._adding = Handle(CORE.new_known_times), Lock()

    def look_up(self, keys: Integers) -> _Found:
        places, times, unknown = np.empty(len(keys), np.int64), np.empty(len(keys)), np.empty(len(keys) + 1, np.int64)
        CORE.look_up_times(self._handle, keys, places, times, unknown)
        return _Found(places, times, unknown[: unknown[-1]])

    def add(self, keys: Integers, estimates: Sequence[Estimate]) -> _Found:
        if len(estimates) != len(keys):
            raise ValueError(f"the scorer gave {len(estimates)} estimates for {len(keys)} groups")
        times = np.fromiter(map(_TIME, estimates), np.float64, len(keys))
        with self._adding:
            first = len(self.estimates)
            self.estimates += estimates
            CORE.add_times(self._handle, keys, times)
        return _Found(np.arange(first, first + len(keys)), times, _NONE)


class EstimateCache:
    """A scorer estimates one run of a group. Here it is counted as often as its block runs."""

    def __init__(self, graph: Graph, scorer: Scorer) -> None:
        self._graph, self._scorer, self._program = graph, scorer, program_of(graph)
        self._known, flow = _Known(), dataflow_of(graph)
        self._weights = np.array([weight_of(flow.runs_of((n,))) for n in range(len(flow.nodes))]) if flow.runs else None
        self.work = 0  # nodes in the groups that the scorer has been asked about

    def estimate(self, groups: Sequence[Group]) -> list[Estimate]:
        estimates: list[Estimate] = []
        for batch, known, found in self._batches(groups):
            once = map(known.estimates.__getitem__, found.places.tolist())
            if self._weights is None:
                estimates += once
            else:
                estimates += map(_repeated, once, self._weights[batch.last_nodes()].tolist())
        return estimates

    def times(self, groups: Sequence[Group]) -> Vector:
        """Those of the estimates, with no Python object for a group whose structure is known."""
        times = [self._weighed(found.times, batch) for batch, _, found in self._batches(groups)]
        return times[0] if len(times) == 1 else np.concatenate([np.empty(0), *times])

    def known_times(self, groups: Sequence[Group]) -> Vector:
        """NaN for those that the scorer would have to be asked about."""
        packed = self._program.packed(groups)
        found = self._known.look_up(self._program.structure_keys(packed))
        return self._weighed(np.where(found.places < 0, np.nan, found.times), packed)

    def _weighed(self, times: Vector, groups: PackedGroups) -> Vector:
        return times if self._weights is None else times * self._weights[groups.last_nodes()]

    def _batches(self, groups: Sequence[Group]) -> Iterator[tuple[PackedGroups, _Known, _Found]]:
        for start in range(0, len(groups), BATCH):
            if len(self._known.estimates) > MAX_ENTRIES:
                self._known = _Known()  # not cleared, since another thread may be using it
            batch, known = self._program.packed(groups[start : start + BATCH]), self._known
            keys = self._program.structure_keys(batch)
            found = known.look_up(keys)
            if len(found.unknown) == len(keys):
                found = known.add(keys, self._ask(batch))
            elif len(found.unknown):
                known.add(keys[found.unknown], self._ask(batch.take(found.unknown)))
                found = known.look_up(keys)
            yield batch, known, found

    def _ask(self, groups: PackedGroups) -> list[Estimate]:
        self.work += sum(groups.node_counts().tolist())
        return self._scorer.estimate(self._graph, groups)


def _repeated(estimate: Estimate, weight: float) -> Estimate:
    if weight == 1:
        return estimate
    time_us, low_us, high_us, *rest = estimate
    return Estimate._make((time_us * weight, low_us * weight, high_us * weight, *rest))
