"""How far off the model was on families that it had not seen."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import copysign, exp, log, tanh
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_GUESSED_WIDENING = (-0.4, 0.5)  # about what the shipped models measure


class GainCurve(NamedTuple):
    """p_gain is the logistic function of slope * log(time apart / time fused) ** power."""

    slope: float
    power: float = 1.0

    def p_gain(self, apart_us: float, fused_us: float) -> float:
        ratio = log(apart_us / fused_us)
        return 0.5 + 0.5 * tanh(copysign(self.slope * abs(ratio) ** self.power, ratio) / 2)

    def log_odds(self, log_speedups: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.copysign(self.slope * abs(log_speedups) ** self.power, log_speedups)


@dataclass(frozen=True)
class Calibration:
    # At these predicted log times, the 5th and 95th percentiles of log(measured / predicted).
    log_times: list[float]
    lower: list[float]
    upper: list[float]
    gain_slope: float
    gain_power: float
    library: list[float] | None = None  # the same two percentiles for library calls, whose errors are of another kind
    widening: list[float] | None = None  # what must be added to the two for unfamiliar groups; None if not measured

    def widened(self, low_us: float, high_us: float) -> tuple[float, float]:
        below, above = self.widening or _GUESSED_WIDENING
        return low_us * exp(below), high_us * exp(above)

    def widened_by(self, in_logs: float) -> "Calibration":
        """With both ends of every interval moved."""
        library = self.library and [self.library[0] - in_logs, self.library[1] + in_logs]
        lower, upper = [end - in_logs for end in self.lower], [end + in_logs for end in self.upper]
        return replace(self, lower=lower, upper=upper, library=library)

    @cached_property
    def gain_curve(self) -> GainCurve:
        return GainCurve(self.gain_slope, self.gain_power)

    def p_gain(self, apart_us: float, fused_us: float) -> float:
        return self.gain_curve.p_gain(apart_us, fused_us)
