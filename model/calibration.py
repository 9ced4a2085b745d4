"""How far off the model was on families that it had not seen."""

from dataclasses import dataclass
from math import copysign, log, tanh

import numpy as np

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

    def interval(self, times: Vector) -> tuple[Vector, Vector]:
        log_times = np.log(times)
        lower, upper = (np.interp(log_times, self.log_times, side) for side in (self.lower, self.upper))
        return times * np.exp(lower), times * np.exp(upper)

    def p_gain(self, apart_us: float, fused_us: float) -> float:
        ratio = log(apart_us / fused_us)
        return 0.5 + 0.5 * tanh(copysign(self.gain_slope * abs(ratio) ** self.gain_power, ratio) / 2)
