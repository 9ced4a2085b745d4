"""Measures of predictions, and of the difference between two sets of them, each with an interval from a bootstrap."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusecost.model.analytical import Vector
from fusecost.training.metrics import CLEAR_FACTOR
from fusecost.training.samples import Mask

LEVEL = 0.95
MIN_FAMILIES = 8  # to resample them; fewer give intervals that are far too narrow
MIN_UNITS = 5  # families or kernels, for an interval at all
_DRAWS = 1000
_MOST_UNITS = 2000  # more are pooled, which leaves the interval as it is and bounds the work


class Figure(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Measured:
    """Times, or speedups of decisions, with what each is of: those of one family, or one kernel, err together."""

    values: Vector
    families: NDArray[np.str_]
    kernels: NDArray[np.intp]

    @property
    def unit(self) -> str:
        return "family" if MIN_FAMILIES <= len(np.unique(self.families)) < len(np.unique(self.kernels)) else "kernel"

    def select(self, keep: Mask) -> "Measured":
        return replace(self, values=self.values[keep], families=self.families[keep], kernels=self.kernels[keep])

    def mean(self, amounts: Vector, *classes: Mask) -> Figure | None:
        """Of an amount for each value. With classes, the mean of their means; None if one of them is empty."""
        masks = np.array(classes or [np.ones(len(amounts), np.bool_)])
        if not masks.any(axis=1).all():
            return None
        value, counted = float(np.mean([amounts[mask].mean() for mask in masks])), np.logical_or.reduce(masks)
        owners = self.families if self.select(counted).unit == "family" else self.kernels
        units = np.unique(owners[counted], return_inverse=True)[1] % _MOST_UNITS
        if (count := int(units.max()) + 1) < MIN_UNITS:
            return Figure(value)
        draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _DRAWS).astype(np.float64)
        sizes = np.array([draws @ np.bincount(units, mask[counted]) for mask in masks])
        sums = np.array([draws @ np.bincount(units, (amounts * mask)[counted]) for mask in masks])
        is_whole = sizes.all(axis=0)
        means = (sums[:, is_whole] / sizes[:, is_whole]).mean(axis=0)
        return Figure(value, *np.quantile(means, [(1 - LEVEL) / 2, (1 + LEVEL) / 2]).tolist())


class Guesses(NamedTuple):
    """What one model predicts, for the measured times and for the measured speedups."""

    times: Vector
    speedups: Vector


def log_errors(times: Measured, predicted: Vector) -> Vector:
    return np.log(predicted / times.values)


def clear_cases(speedups: Measured) -> tuple[Mask, Mask]:
    """Those that help, and those that hurt."""
    return speedups.values > CLEAR_FACTOR, speedups.values < 1 / CLEAR_FACTOR


def accuracy_gain(speedups: Measured, taken: Mask, taken_by_other: Mask) -> Figure | None:
    """The balanced accuracy of one way to decide, less that of another."""
    rights = [(each == (speedups.values > 1)).astype(np.float64) for each in (taken, taken_by_other)]
    return speedups.mean(rights[0] - rights[1], *clear_cases(speedups))


def time_lost(speedups: Measured, taken: Mask, taken_by_other: Mask) -> Figure | None:
    """In logs, how much longer the kernels take that one way to decide chooses, than those of another."""
    return speedups.mean(np.log(speedups.values) * (taken_by_other.astype(np.float64) - taken))
