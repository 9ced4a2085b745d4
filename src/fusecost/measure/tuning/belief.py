"""What each change is believed to gain: the model's prediction, corrected by the timings of changes like it."""

from collections.abc import Hashable, Sequence
from math import erf, exp, log, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# The spread of a prediction's error, in the logarithm of the speedup, and how it grows with the prediction's size.
LEAST_SPREAD, SPREAD_GROWTH = 0.12, 0.35
# The shares of that error's variance that changes have in common, if they are alike in each of these ways.
SHARES = {"kind": 0.3, "place": 0.1, "marks": 0.45}


class Guess(NamedTuple):
    speedup: float  # as predicted
    kind: Hashable  # its marks, with the ops that they are on
    place: Hashable  # its kernels
    marks: Hashable  # with their tensors, by which it is known again after its kernels have changed

    @property
    def spread(self) -> float:
        return LEAST_SPREAD + SPREAD_GROWTH * abs(log(self.speedup))


class Belief:
    """A Gaussian process over the model's errors."""

    def __init__(self, least_speedup: float) -> None:
        self._least_speedup = least_speedup  # for a change to be made
        self._timed: list[Guess] = []
        self._errors: list[float] = []  # each in units of its guess's spread

    def observe(self, guess: Guess, speedup: float) -> None:
        self._timed.append(guess)
        self._errors.append(log(speedup / guess.speedup) / guess.spread)

    def expected_savings(self, guesses: Sequence[Guess]) -> list[float]:
        """For each, the share of its kernels' time that trying it should save. A change that loses is not made."""
        own = (1 - sum(SHARES.values())) * np.eye(len(self._timed))
        across = _shared(self._timed, guesses)
        weights = np.linalg.solve(_shared(self._timed, self._timed) + own, across)
        errors, variances = np.array(self._errors) @ weights, 1 - (across * weights).sum(axis=0)
        return [
            _saving(log(guess.speedup / self._least_speedup) + error * guess.spread, sqrt(variance) * guess.spread)
            for guess, error, variance in zip(guesses, errors.tolist(), variances.tolist())
        ]


def _shared(some: Sequence[Guess], others: Sequence[Guess]) -> NDArray[np.float64]:
    shared = np.zeros((len(some), len(others)))
    for way, share in SHARES.items():
        shared += share * np.equal.outer(*([hash(getattr(each, way)) for each in side] for side in (some, others)))
    return shared


def _saving(mean: float, spread: float) -> float:
    """The mean of max(1 - exp(-x), 0), where x is normal."""
    return _normal_below(mean / spread) - exp(spread**2 / 2 - mean) * _normal_below(mean / spread - spread)


def _normal_below(value: float) -> float:
    return (1 + erf(value / sqrt(2))) / 2
