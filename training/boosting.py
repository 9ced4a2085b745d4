"""Fits LightGBM to what the analytical estimate misses, in log time."""

from collections.abc import Sequence
from typing import Any

import lightgbm
import numpy as np

from fusecost.model.analytical import Roofline, Vector
from fusecost.model.tree_inputs import INPUT_NAMES
from fusecost.model.trees import MAX_LEAVES, Forest
from fusecost.training.dataset import COLLECTED
from fusecost.training.metrics import speedups
from fusecost.training.samples import Samples

TREES = 500
ADDED_TREES = 100
TOLERANCE = 0.07  # errors in log time beyond this count linearly
PARAMETERS: dict[str, Any] = {
    "num_leaves": MAX_LEAVES,
    "learning_rate": 0.11,
    "min_data_in_leaf": 20,
    "feature_fraction": 0.25,
    "lambda_l2": 20.0,
    "max_bin": 63,
    "use_missing": False,
    "feature_pre_filter": False,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,  # threads gain little at this size, and lose a lot on a busy machine
    "seed": 0,
    "verbose": -1,
}
# A profile, or a slow runner's answers, may have only a handful of timings of each op.
_FOR_FEW = {"min_data_in_leaf": 5, "lambda_l2": 10.0}
_FEW_TIMINGS = 2000
# With the prices fixed, a few trees have all of the way to go. Anchors keep them from straying.
_FOR_ANCHORED = {"min_data_in_leaf": 5, "learning_rate": 0.25}


def shown_inputs(samples: Samples, names: Sequence[str]) -> list[str]:
    """Where gains carry over between CPUs, what one's timings teach must not be tied to whether it was probed."""
    return [name for name in names if not (samples.target.compiler.gains_carry_over and "device." in name)]


def fit_forest(
    samples: Samples, roofline: Roofline, base: Forest | None = None, trees: int = TREES, is_anchored: bool = False
) -> Forest:
    """With a base, its trees stay and a few more follow them."""
    breakdown = roofline.break_down(samples.rows)
    residuals = np.log(samples.times / breakdown.total)
    count = len(residuals)
    measured_gains = [np.log(speedups(samples.times[rows])) for rows in samples.decisions]

    def objective(corrections: Vector, _: lightgbm.Dataset) -> tuple[Vector, Vector]:
        """A robust loss on each time, plus one on each merge's and pair's speedup: that is what plans depend on."""
        error = corrections - residuals
        hessian = TOLERANCE / np.hypot(error, TOLERANCE)
        gradient = hessian * error
        for rows, measured in zip(samples.decisions, measured_gains):
            times = (breakdown.total * np.exp(corrections))[rows]
            gain_error = np.log(speedups(times)) - measured
            gain_weight = TOLERANCE / np.hypot(gain_error, TOLERANCE)
            slopes = times / times[:, :-1].sum(axis=1, keepdims=True)
            slopes[:, -1] = -1
            gradient += np.bincount(rows.ravel(), ((gain_weight * gain_error)[:, None] * slopes).ravel(), count)
            hessian += np.bincount(rows.ravel(), (gain_weight[:, None] * slopes**2).ravel(), count)
        return gradient, hessian

    names = base.feature_names if base else shown_inputs(samples, INPUT_NAMES)
    inputs = roofline.tree_inputs(samples.rows)[:, [INPUT_NAMES.index(name) for name in names]]
    is_profiled = samples.target.is_split_by_signature or COLLECTED in samples.target.description
    is_few = count < _FEW_TIMINGS and (base is None or is_profiled)
    booster = lightgbm.train(
        PARAMETERS | (_FOR_FEW if is_few else {}) | (_FOR_ANCHORED if is_anchored else {}) | {"objective": objective},
        lightgbm.Dataset(inputs, residuals, feature_name=names),
        num_boost_round=ADDED_TREES if base else trees,
        init_model=lightgbm.Booster(model_str=base.text) if base else None,
    )
    return Forest(booster.model_to_string())
