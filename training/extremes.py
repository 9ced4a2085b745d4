"""Splits timings so that the held-out ones lie far beyond those that are trained on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fusecost.features import schema
from fusecost.features.featurizer import Rows
from fusecost.model.timed_range import WATCHED, TimedRange
from fusecost.training.samples import Mask

_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2)  # of the rows, that may be cut off at the top of each watched column
_WANTED = 200  # unfamiliar rows
_LEAST_KEPT = 0.5  # of a fold's training rows


class ExtremeSplit(NamedTuple):
    trained_on: Mask
    unfamiliar: Mask  # held out, and far beyond those


def extreme_splits(rows: Rows, tests: Sequence[Mask]) -> list[ExtremeSplit]:
    """One for each fold, with as few of its training rows cut off as leave enough unfamiliar ones to measure by."""
    splits: list[ExtremeSplit] = []
    for share in _SHARES:
        kept = [_without_extremes(rows, ~test, share) for test in tests]
        if any(its.sum() < _LEAST_KEPT * (~test).sum() for its, test in zip(kept, tests)):
            break
        splits = [ExtremeSplit(its, test & TimedRange.of(rows[its]).is_far(rows)) for its, test in zip(kept, tests)]
        if sum(split.unfamiliar.sum() for split in splits) >= _WANTED:
            break
    return splits


def _without_extremes(rows: Rows, among: Mask, share: float) -> Mask:
    kept = among.copy()
    for name in WATCHED.keys() - schema.HISTOGRAMS:
        amounts = rows[:, schema.COLUMN_INDEX[name]]
        if len(present := amounts[among & (amounts > 0)]):
            kept &= amounts <= np.quantile(present, 1 - share)
    return kept
