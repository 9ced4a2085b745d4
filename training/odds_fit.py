"""Fits the odds of changes to timed pairs, and to predictions for them by models that had not seen their families."""

from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold

from fusecost.model.analytical import Roofline, Vector
from fusecost.model.calibration import GainCurve
from fusecost.model.odds import CHANGE_INPUTS, GAINS, Odds, Sides, change_inputs, forest_of_odds
from fusecost.training.boosting import PARAMETERS, shown_inputs
from fusecost.training.calibration_fit import fit_gain_curve
from fusecost.training.samples import Samples

LEAST_CHANGES, FOLDS = 200, 4  # that are predicted to gain, and the families that they must be of
LEAST_GAIN = 0.03  # in logs. A search does not ask about a change that is predicted to gain less
MOST_TREES, PATIENCE = 192, 20
LEAST_SKILL = 0.05  # the share of the curve's loss that the trees must save on other families
# A search makes the change that looks best for a kernel, and that one is the likeliest to be overrated.
SELECTED_WEIGHT = 3.0
_PARAMETERS: dict[str, Any] = PARAMETERS | {
    "objective": "binary",
    "num_leaves": 12,
    "learning_rate": 0.05,
    "max_bin": 31,
}


def fit_odds(samples: Samples, roofline: Roofline, analytical_us: Vector, learned_us: Vector) -> Odds | None:
    """None if the pairs are too few to teach more than a predicted speedup tells.

    A change that is predicted to lose counts backwards, as one that undoes it.
    """
    gains = np.log(np.divide(*learned_us[samples.pairs.T]))
    pairs = np.where(gains[:, None] > 0, samples.pairs, samples.pairs[:, ::-1])
    weights = np.where(_is_selected(samples.pairs[:, 0], gains) & (gains > 0), SELECTED_WEIGHT, 1)
    is_asked = abs(gains) >= LEAST_GAIN
    (before, after), weights = pairs[is_asked].T, weights[is_asked]
    families = samples.families[before]
    if len(before) < LEAST_CHANGES or len(np.unique(families)) < FOLDS:
        return None
    sides = [Sides(roofline.tree_inputs(samples.rows[at]), analytical_us[at], learned_us[at]) for at in (before, after)]
    inputs = change_inputs(*sides)
    has_gained, predicted = samples.times[before] > samples.times[after], inputs[:, 0].astype(np.float64)
    is_selected = weights > 1
    curve = GainCurve(*fit_gain_curve(has_gained[is_selected], predicted[is_selected], spread=0.3))
    names, start = shown_inputs(samples, CHANGE_INPUTS), curve.log_odds(predicted)
    inputs = inputs[:, np.isin(CHANGE_INPUTS, names)]
    changes = lightgbm.Dataset(inputs, has_gained, weight=weights, init_score=start, feature_name=names)
    trees = _boosted(changes, names, families)
    return Odds(curve, forest_of_odds(trees)) if trees else None


def _boosted(changes: lightgbm.Dataset, names: list[str], families: NDArray[np.str_]) -> str | None:
    """As many trees as help on other families."""
    parameters = _PARAMETERS | {"monotone_constraints": [int(name in GAINS) for name in names]}
    folds, stopping = (
        GroupKFold(FOLDS).split(families, groups=families),
        lightgbm.early_stopping(PATIENCE, verbose=False),
    )
    [each_rounds, _] = lightgbm.cv(parameters, changes, MOST_TREES, folds=folds, callbacks=[stopping]).values()
    losses = np.asarray(each_rounds)
    if losses.min() > (1 - LEAST_SKILL) * losses[0]:
        return None
    return lightgbm.train(parameters, changes, int(losses.argmin()) + 1).model_to_string()


def _is_selected(kernels: NDArray[np.intp], gains: Vector) -> NDArray[np.bool_]:
    best = np.full(kernels.max(initial=0) + 1, -np.inf)
    np.maximum.at(best, kernels, gains)
    return np.asarray(gains == best[kernels])
