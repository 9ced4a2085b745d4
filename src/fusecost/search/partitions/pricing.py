"""Adds up the estimates of the parts of legal partitions."""

from collections.abc import Sequence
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
from fusecost.support.native.arrays import exact_sums

_Words = tuple[Any, ...]  # what follows the times in an Estimate


class PartitionPricer:
    def __init__(self, cache: EstimateCache, node_count: int, gain_curve: GainCurve) -> None:
        self._cache, self._gain_curve = cache, gain_curve
        alone = cache.estimate(PackedGroups.of_single_nodes(np.arange(node_count)))
        self._kinds: dict[_Words, int] = {}
        self._times_alone, self._kinds_alone = _columns(alone, self._kinds)
        self._baseline_us = fsum(self._times_alone[0].tolist())

    def outcomes(self, judged: Judged) -> list[Outcome]:
        is_legal = np.ones(judged.bounds.shape[1], np.bool_)
        is_legal[list(judged.refusals)] = False
        times, kinds, words = self._of_parts(judged, is_legal)
        proposed, alone, others, end = judged.bounds.compress(is_legal, axis=1)
        totals = zip(*(exact_sums(column, judged.parts, proposed, others) for column in times))
        # What a partition leaves alone adds nothing to the doubt of its gain.
        fused, apart = (exact_sums(times[0], judged.parts, *ends) for ends in ((proposed, alone), (others, end)))
        places, proposes = is_legal.nonzero()[0].tolist(), (proposed < alone).tolist()
        outcomes: dict[int, Outcome] = {**judged.refusals}
        for at, (total, present) in enumerate(zip(totals, _present(kinds[judged.parts], proposed, others))):
            its = [words[kind] for kind in present]
            if len({each[-1] for each in its} - {None}) > 1:  # then their order tells which note it has
                its = [words[kind] for kind in dict.fromkeys(kinds[judged.whole(places[at])].tolist())]
            p_gain = self._gain_curve.p_gain(apart[at], fused[at]) if proposes[at] else 0.0
            outcomes[places[at]] = Estimate(*total, *_joined(its)), self._baseline_us, p_gain
        return [outcomes[place] for place in range(len(is_legal))]

    def _of_parts(self, judged: Judged, is_legal: np.ndarray) -> tuple[Vector, np.ndarray, list[_Words]]:
        """Their three rows of times, their kinds, and the words of each kind. Only legal partitions' parts count."""
        count, known = judged.node_count, dict(self._kinds)
        is_needed = np.zeros(count + len(judged.groups), np.bool_)
        is_needed[judged.parts[is_legal.repeat(judged.bounds[-1] - judged.bounds[0])]] = True
        [needed] = is_needed[count:].nonzero()
        times, kinds = np.zeros((3, len(is_needed))), np.zeros(len(is_needed), np.int64)
        times[:, :count], kinds[:count] = self._times_alone, self._kinds_alone
        estimates = self._cache.estimate(judged.groups.take(needed))
        times[:, count + needed], kinds[count + needed] = _columns(estimates, known)
        return times, kinds, list(known)


def _columns(estimates: Sequence[Estimate], kinds: dict[_Words, int]) -> tuple[Vector, list[int]]:
    """Estimates with the same words are of one kind. It numbers the new ones."""
    times = np.array([*zip(*estimates)][:3], np.float64).reshape(3, -1)
    return times, [kinds.setdefault(estimate[3:], len(kinds)) for estimate in estimates]


def _present(kinds: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> list[list[int]]:
    """The different kinds in each stretch."""
    return [
        np.bincount(kinds[start:stop]).nonzero()[0].tolist() for start, stop in zip(starts.tolist(), stops.tolist())
    ]


def _joined(words: list[_Words]) -> _Words:
    if len(words) < 2:
        return words[0] if words else ("analytical",)
    bases, untimed, unfamiliar, notes = zip(*words)
    basis = "mixed" if len(set(bases)) > 1 else bases[0]
    return basis, tuple(set().union(*untimed)), tuple(set().union(*unfamiliar)), next(filter(None, notes), None)
