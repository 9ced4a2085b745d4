"""How far off the model was on families that it had not seen."""

from dataclasses import dataclass
from math import copysign, log, tanh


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

    def __post_init__(self) -> None:
        if not 0 < len(self.log_times) == len(self.lower) == len(self.upper) or len(self.library or (0, 0)) != 2:
            raise ValueError("the calibration's lists do not fit each other")

    def p_gain(self, apart_us: float, fused_us: float) -> float:
        ratio = log(apart_us / fused_us)
        return 0.5 + 0.5 * tanh(copysign(self.gain_slope * abs(ratio) ** self.gain_power, ratio) / 2)
