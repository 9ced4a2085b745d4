"""Adds up the estimates of the parts of legal partitions."""

from collections.abc import Sequence
from functools import lru_cache
from math import fsum
from typing import Any

import numpy as np

from fusecost.features.packed import PackedGroups
from fusecost.model.analytical import Vector
from fusecost.model.calibration import GainCurve
from fusecost.model.scorer import Estimate
from fusecost.search.cache import EstimateCache
from fusecost.search.outcomes import Outcome
from fusecost.search.partitions.judging import Judged
from fusecost.support.native.arrays import Integers, as_array, as_doubles
from fusecost.support.native.core import CORE
from fusecost.support.records import split_up

_Words = tuple[Any, ...]  # what follows the times in an Estimate. Estimates with the same words are of one kind


class PartitionPricer:
    def __init__(self, cache: EstimateCache, node_count: int, gain_curve: GainCurve) -> None:
        self._cache, self._gain_curve = cache, gain_curve
        alone = cache.estimate(PackedGroups.of_single_nodes(np.arange(node_count)))
        self._kinds: dict[_Words, int] = {}
        self._times_alone, self._kinds_alone = _columns(alone, self._kinds)
        self._baseline_us = fsum([estimate.time_us for estimate in alone])

    def outcomes(self, judged: Judged) -> list[Outcome]:
        legal, known = judged.only_legal(), dict(self._kinds)
        times, kinds = _columns(self._cache.estimate(legal.groups), known)
        times, kinds = np.concatenate([self._times_alone, times], axis=1), np.concatenate([self._kinds_alone, kinds])
        sums, counts = np.empty((len(legal.bounds), 5)), np.empty(len(legal.bounds), np.int64)
        present = np.empty(len(legal.parts), np.int64)
        CORE.add_up_partitions(times, kinds, legal.parts, legal.bounds, sums, counts, present)
        words, sizes, bounds = list(known), counts.tolist(), legal.bounds.tolist()
        by_partition = split_up(tuple(map(words.__getitem__, present[: sum(sizes)].tolist())), sizes)
        outcomes: list[Outcome] = []
        for place, (time_us, low_us, high_us, fused_us, apart_us) in enumerate(sums.tolist()):
            joined, has_many_notes = _joined(by_partition[place])
            if has_many_notes:  # then the order of the parts tells which it has
                in_order = dict.fromkeys(kinds[legal.whole(place)].tolist())
                joined, _ = _joined(tuple(map(words.__getitem__, in_order)))
            # What a partition leaves alone adds nothing to the doubt of its gain.
            p_gain = self._gain_curve.p_gain(apart_us, fused_us) if bounds[place][0] < bounds[place][1] else 0.0
            outcomes.append((Estimate(time_us, low_us, high_us, *joined), self._baseline_us, p_gain))
        for place in sorted(judged.refusals):
            outcomes.insert(place, judged.refusals[place])
        return outcomes


def _columns(estimates: Sequence[Estimate], kinds: dict[_Words, int]) -> tuple[Vector, Integers]:
    """Three rows of times, and their kinds. It numbers the new ones."""
    times, lows, highs, *words = zip(*estimates) if estimates else [()] * len(Estimate._fields)
    numbers = as_doubles(times + lows + highs)
    return numbers.reshape(3, -1), as_array([kinds.setdefault(each, len(kinds)) for each in zip(*words)])


@lru_cache(maxsize=256)
def _joined(words: tuple[_Words, ...]) -> tuple[_Words, bool]:
    """With the first note, and whether there are others."""
    if not words:
        return ("analytical",), False
    bases, untimed, unfamiliar, notes = zip(*words)
    basis = "mixed" if len(set(bases)) > 1 else bases[0]
    note = next(filter(None, notes), None)
    return (basis, tuple(set().union(*untimed)), tuple(set().union(*unfamiliar)), note), len({None, *notes}) > 2
