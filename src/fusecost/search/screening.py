"""Scores many plain candidates together: groups and merges, with no marks, that the core can tell are legal."""

from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from fusecost.features.packed import PLAIN_NUMBERS, PackedGroups
from fusecost.features.program import program_of
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.names import name_table_of
from fusecost.graph.types import Graph
from fusecost.model.calibration import GainCurve
from fusecost.search.cache import EstimateCache
from fusecost.search.candidates import Candidate
from fusecost.search.legality.checks import Screening
from fusecost.search.outcomes import Priced
from fusecost.support.native.arrays import exact_sums
from fusecost.support.native.core import CORE

Scored = Iterable[tuple[int, Priced]]  # each with its candidate's index


class Screen:
    """For a graph with no control edges."""

    def __init__(self, graph: Graph, cache: EstimateCache, screening: Screening, gain_curve: GainCurve) -> None:
        flow, self._program, self._cache = dataflow_of(graph), program_of(graph), cache
        self._names, self._screening, self._gain_curve = name_table_of(flow), screening, gain_curve
        self._times_alone = np.full(len(flow.nodes), np.nan)

    def scored(self, candidates: Sequence[Candidate]) -> Scored:
        """Those that pass."""
        groups, merges = dict[int, Sequence[str]](), dict[int, Sequence[str]]()
        for index, candidate in enumerate(candidates):
            if "marks" in candidate or "writes" in candidate or "baseline_marks" in candidate:
                continue
            if "nodes" in candidate:
                groups[index] = candidate["nodes"]
            elif candidate.get("left") and candidate["right"]:
                merges[index] = [*candidate["left"], *candidate["right"]]
        return [*(self._groups(groups) if groups else ()), *(self._merges(merges, candidates) if merges else ())]

    def _groups(self, names: dict[int, Sequence[str]]) -> Scored:
        indices, groups = self._passing(names)
        nodes = groups.all_nodes()
        if len(fresh := np.unique(nodes[np.isnan(self._times_alone[nodes])])):
            self._times_alone[fresh] = self._cache.times(PackedGroups.of_single_nodes(fresh))
        firsts = groups.starts[:-1] + 1
        apart = exact_sums(self._times_alone, groups.numbers, firsts, firsts + groups.node_counts())
        return self._priced(indices, groups, apart)

    def _merges(self, names: dict[int, Sequence[str]], candidates: Sequence[Candidate]) -> Scored:
        indices, unions = self._passing(names)
        sides, _ = self._packed([candidates[index][side] for index in indices for side in ("left", "right")])
        times = self._cache.times(sides)
        return self._priced(indices, unions, (times[::2] + times[1::2]).tolist())

    def _priced(self, indices: list[int], groups: PackedGroups, apart: list[float]) -> Scored:
        estimates = self._cache.estimate(groups)
        p_gains = map(self._gain_curve.p_gain, apart, [estimate[0] for estimate in estimates])
        return zip(indices, zip(estimates, apart, p_gains))

    def _passing(self, names: dict[int, Sequence[str]]) -> tuple[list[int], PackedGroups]:
        groups, passes = self._packed(list(names.values()))
        if passes.all():
            return list(names), groups
        return list(compress(names, passes.tolist())), groups.take(np.flatnonzero(passes))

    def _packed(self, lists: list[Sequence[str]]) -> tuple[PackedGroups, NDArray[np.uint8]]:
        sizes, nodes = self._names.numbered(lists)
        numbers = np.empty(len(nodes) + PLAIN_NUMBERS * len(lists), np.int64)
        starts, passes = np.empty(len(lists) + 1, np.int64), np.empty(len(lists), np.uint8)
        CORE.screen_groups(self._program.handle, *self._screening, sizes, nodes, numbers, starts, passes)
        return PackedGroups(numbers, starts), passes
