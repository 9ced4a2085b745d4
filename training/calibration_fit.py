"""Fits intervals and `p_gain` to predictions made for held-out timings."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from fusecost.model.analytical import Vector
from fusecost.model.calibration import Calibration
from fusecost.training.samples import Mask

_MAX_BANDS = 5
_MIN_PER_BAND = 300
_MIN_APART = 40  # library calls, to give them an interval of their own
MIN_UNFAMILIAR = 50  # timings, to measure the widening by
_MIN_SPREAD = 0.01  # no timing repeats more closely than this


def fit_calibration(
    measured: Vector, predicted: Vector, is_library: Mask, measured_speedups: Vector, predicted_speedups: Vector
) -> Calibration:
    errors, log_times = np.log(measured / predicted), np.log(predicted)
    library = None
    if min(is_library.sum(), (~is_library).sum()) >= _MIN_APART:
        library = list(_spread(errors[is_library]))
        errors, log_times = errors[~is_library], log_times[~is_library]
    bands = np.array_split(np.argsort(log_times, kind="stable"), np.clip(len(errors) // _MIN_PER_BAND, 1, _MAX_BANDS))
    spreads = [_spread(errors[band]) for band in bands]
    slope, power = fit_gain_curve(measured_speedups > 1, np.log(predicted_speedups), float(errors.std()))
    return Calibration(
        log_times=[round(float(np.median(log_times[band])), 4) for band in bands],
        lower=[lower for lower, _ in spreads],
        upper=[upper for _, upper in spreads],
        gain_slope=slope,
        gain_power=power,
        library=library,
    )


def with_widening(calibration: Calibration, measured: Vector, predicted: Vector, is_library: Mask) -> Calibration:
    """From predictions for unfamiliar timings. Their errors hardly grow with the distance, so one amount does."""
    if len(measured) < MIN_UNFAMILIAR:
        return calibration
    errors, log_times = np.log(measured / predicted), np.log(predicted)
    lower, upper = (np.interp(log_times, calibration.log_times, end) for end in (calibration.lower, calibration.upper))
    if calibration.library:
        lower[is_library], upper[is_library] = calibration.library
    below, above = _spread(errors - lower)[0], _spread(errors - upper)[1]
    return replace(calibration, widening=[below, above])


def _spread(errors: Vector) -> tuple[float, float]:
    lower, upper = np.quantile(errors, [0.05, 0.95]).tolist()
    return round(min(lower, -_MIN_SPREAD), 4), round(max(upper, _MIN_SPREAD), 4)


def fit_gain_curve(gained: np.ndarray, log_speedups: Vector, spread: float) -> tuple[float, float]:
    # With no merges to go by, take the errors of the two sides to be independent and normal.
    prior = np.log([1.7 / (2**0.5 * max(spread, _MIN_SPREAD)), 1])
    agreement = np.where(gained, 1, -1) * np.sign(log_speedups)

    def loss(x: Vector) -> float:
        slope, power = np.exp(x)
        return float(
            np.logaddexp(0, -agreement * slope * np.abs(log_speedups) ** power).sum() + ((x - prior) ** 2).sum()
        )

    slope, power = np.exp(minimize(loss, prior, method="Nelder-Mead").x)
    return round(float(slope), 4), round(float(power), 4)
