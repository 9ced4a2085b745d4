"""How far off the model was on families that it had not seen."""

from dataclasses import dataclass
from math import copysign, log, tanh

import numpy as np
from numpy.typing import NDArray

from fusecost.model.analytical import Vector


@dataclass(frozen=True)
class Calibration:
    # At these predicted log times, the 5th and 95th percentiles of log(measured / predicted).
    log_times: list[float]
    lower: list[float]
    upper: list[float]
    # p_gain is the logistic function of slope * log(time apart / time fused) ** power.
    gain_slope: float
    gain_power: float
    library: list[float] | None = None  # the same two percentiles for library calls, whose errors are of another kind

    def interval(self, times: Vector, is_library: NDArray[np.bool_], widening: Vector) -> tuple[Vector, Vector]:
        log_times = np.log(times)
        lower, upper = (np.interp(log_times, self.log_times, side) for side in (self.lower, self.upper))
        if self.library:
            lower[is_library], upper[is_library] = self.library
        return times * np.exp(lower - widening), times * np.exp(upper + widening)

    def p_gain(self, apart_us: float, fused_us: float) -> float:
        ratio = log(apart_us / fused_us)
        return 0.5 + 0.5 * tanh(copysign(self.gain_slope * abs(ratio) ** self.gain_power, ratio) / 2)
