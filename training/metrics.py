"""The measures of docs/training.md. Each is None where the data cannot give it."""

import numpy as np
from scipy.stats import kendalltau

from fusecost.model.analytical import Vector

MIN_TIME_US = 5.0  # shorter kernels are mostly launch overhead
CLEAR_FACTOR = 1.1


def mape(measured: Vector, predicted: Vector) -> float | None:
    long = measured >= MIN_TIME_US
    return float(np.abs(predicted[long] / measured[long] - 1).mean()) if long.any() else None


def tau(measured: Vector, predicted: Vector) -> float | None:
    long = measured >= MIN_TIME_US
    if min(len(np.unique(measured[long])), len(np.unique(predicted[long]))) < 2:
        return None
    return float(kendalltau(measured[long], predicted[long]).statistic)


def coverage(measured: Vector, low: Vector, high: Vector) -> float | None:
    return float(((low <= measured) & (measured <= high)).mean()) if len(measured) else None


def speedups(times: Vector) -> Vector:
    """For rows of (left, right, fused) times, or of (before, after) times."""
    before: Vector = times[:, :-1].sum(axis=1)
    return before / times[:, -1]


def balanced_accuracy(measured_speedups: Vector, predicted_speedups: Vector) -> float | None:
    helps, hurts = measured_speedups > CLEAR_FACTOR, measured_speedups < 1 / CLEAR_FACTOR
    if not helps.any() or not hurts.any():
        return None
    return float(((predicted_speedups[helps] > 1).mean() + (predicted_speedups[hurts] <= 1).mean()) / 2)


def geometric_mean(ratios: list[float]) -> float | None:
    return float(np.exp(np.log(ratios).mean())) if ratios else None
