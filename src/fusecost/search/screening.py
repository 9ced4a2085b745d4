"""Scores many plain candidates together: groups and merges, with no marks, that the core can tell are legal."""

from collections.abc import Iterable, Sequence
from itertools import chain, compress, repeat
from math import fsum

import numpy as np
from numpy.typing import NDArray

from fusecost.features.packed import PLAIN_NUMBERS, PackedGroups
from fusecost.features.program import program_of
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.types import Graph
from fusecost.model.analytical import Vector
from fusecost.model.scorer import Estimate
from fusecost.search.cache import EstimateCache
from fusecost.search.candidates import Candidate
from fusecost.search.legality.checks import Screening
from fusecost.support.native.arrays import Integers
from fusecost.support.native.core import CORE
from fusecost.support.records import split_up

_UNKNOWN_NAME = -1

Scored = tuple[int, Estimate, float]  # a candidate's index, its estimate, and the time of its baseline


class Screen:
    """For a graph with no control edges."""

    def __init__(self, graph: Graph, cache: EstimateCache, screening: Screening) -> None:
        self._flow, self._program, self._cache = dataflow_of(graph), program_of(graph), cache
        self._screening, self._times_alone = screening, np.full(len(self._flow.nodes), np.nan)

    def scored(self, candidates: Sequence[Candidate]) -> list[Scored]:
        """Those that pass."""
        groups, merges = dict[int, Sequence[str]](), dict[int, Sequence[str]]()
        for index, candidate in enumerate(candidates):
            if "marks" in candidate or "writes" in candidate or "baseline_marks" in candidate:
                continue
            if "nodes" in candidate:
                groups[index] = candidate["nodes"]
            elif candidate.get("left") and candidate["right"]:
                merges[index] = [*candidate["left"], *candidate["right"]]
        return [*self._groups(groups), *self._merges(merges, candidates)]

    def _groups(self, names: dict[int, Sequence[str]]) -> Iterable[Scored]:
        indices, groups = self._passing(names)
        if not indices:
            return ()
        alone = tuple(self._alone(groups.all_nodes()).tolist())
        return zip(indices, self._cache.estimate(groups), map(fsum, split_up(alone, groups.node_counts().tolist())))

    def _merges(self, names: dict[int, Sequence[str]], candidates: Sequence[Candidate]) -> Iterable[Scored]:
        indices, unions = self._passing(names)
        if not indices:
            return ()
        sides, _ = self._packed([candidates[index][side] for index in indices for side in ("left", "right")])
        times = self._cache.times(sides)
        return zip(indices, self._cache.estimate(unions), (times[::2] + times[1::2]).tolist())

    def _passing(self, names: dict[int, Sequence[str]]) -> tuple[list[int], PackedGroups]:
        groups, passes = self._packed(list(names.values()))
        if passes.all():
            return list(names), groups
        return list(compress(names, passes.tolist())), groups.take(np.flatnonzero(passes))

    def _packed(self, lists: list[Sequence[str]]) -> tuple[PackedGroups, NDArray[np.uint8]]:
        sizes = np.fromiter(map(len, lists), np.int64, len(lists))
        nodes = np.fromiter(map(self._flow.number.get, chain.from_iterable(lists), repeat(_UNKNOWN_NAME)), np.int64)
        numbers, starts = (
            np.empty(len(nodes) + PLAIN_NUMBERS * len(lists), np.int64),
            np.empty(len(lists) + 1, np.int64),
        )
        passes = np.empty(len(lists), np.uint8)
        CORE.screen_groups(self._program.handle, *self._screening, sizes, nodes, numbers, starts, passes)
        return PackedGroups(numbers, starts), passes

    def _alone(self, nodes: Integers) -> Vector:
        if len(fresh := np.unique(nodes[np.isnan(self._times_alone[nodes])])):
            self._times_alone[fresh] = self._cache.times(PackedGroups.of_single_nodes(fresh))
        return self._times_alone[nodes]
