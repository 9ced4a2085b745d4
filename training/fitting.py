"""The training recipe."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold

from fusecost.features import schema
from fusecost.graph.ops.table import UNKNOWN
from fusecost.model.cost_model import CostModel, Predictor, is_library
from fusecost.model.reach import Reach
from fusecost.model.scorer import ModelInfo
from fusecost.model.storage import with_digest
from fusecost.search.legality.registry import find_rules
from fusecost.support.errors import InputError, show
from fusecost.training import metrics
from fusecost.training.boosting import fit_forest
from fusecost.training.calibration_fit import fit_calibration
from fusecost.training.drift import without_drift
from fusecost.training.roofline_fit import fit_roofline, guessed_roofline
from fusecost.training.samples import Mask, Samples, list_families, matching
from fusecost.training.sources import Source, as_samples

FOLDS = 4
MIN_KERNELS = 8
MIN_ON_SCALE = 1000  # timings of the first data set, for it alone to give the scores and the intervals

Progress = Callable[[str], object]


def _quiet(message: str) -> None:
    pass


def train(
    sources: Sequence[Source],
    name: str | None,
    hold_out: Sequence[str],
    base: CostModel | None,
    progress: Progress = _quiet,
) -> CostModel:
    samples = as_samples(sources, base.target.schema_version if base else schema.VERSION)
    find_rules(samples.target.rules)  # so that a model is not trained only to be unusable
    held_out, absent = matching(hold_out, samples.families.tolist())
    if absent:
        if not held_out:
            raise InputError(f"no timings of {show(absent)}; the families are {list_families(samples.families)}")
        progress(f"warning: there are no timings of {show(absent)} to hold out")
    return fit(samples.select(~samples.in_families(sorted(held_out))), name, base, progress)


def fit(
    samples: Samples, name: str | None = None, base: CostModel | None = None, progress: Progress = _quiet
) -> CostModel:
    """Cross-validates, for the scores and the calibration, and then fits all the samples."""
    if (count := len(np.unique(samples.kernels()))) < MIN_KERNELS:
        raise InputError(f"training needs timings of at least {MIN_KERNELS} different kernels, and got {count}")
    if base and base.target.compiler.name != samples.target.compiler.name:
        raise InputError(f"{base.info.name} is for {base.target.compiler.name} code, and these timings are not")
    families = np.unique(samples.families)
    by_family = len(families) >= FOLDS
    if not by_family:
        progress("warning: too few families to hold out, so scores and intervals hold only for graphs like these")

    predicted, unseen = np.empty(len(samples.times)), np.zeros(len(samples.times), np.bool_)
    for number, test in enumerate(folds(samples, by_family), start=1):
        progress(f"fitting fold {number} of {FOLDS}")
        predicted[test] = fit_predictor(samples.select(~test), base).predict(samples.rows[test])[1]
        unseen |= samples.unseen(~test)
    if not unseen.any():
        raise InputError("every family holds the same kernels, so none can be held out")
    library = is_library(samples.rows)
    on_scale = unseen & ~library & (samples.sources == samples.sources.min())
    if on_scale.sum() >= MIN_ON_SCALE:  # the others have drifted from the scale that the model predicts on
        unseen &= on_scale | library
    judged = unseen & ~library if (unseen & ~library).any() else unseen  # no plan depends on a library call's time
    measured, held_out = samples.times[judged], predicted[judged]
    merges = samples.merges[~library[samples.merges].any(axis=1)]
    speedups = metrics.speedups(samples.times[merges]), metrics.speedups(predicted[merges])
    scores = {
        "mape": metrics.mape(measured, held_out),
        "tau": metrics.tau(measured, held_out),
        "balanced_accuracy": metrics.balanced_accuracy(*speedups),
    }

    progress(f"fitting all {len(samples.times)} timings")
    used = [schema.COLUMNS[column] for column in np.flatnonzero(samples.rows.any(axis=0))]
    data: dict[str, Any] = {
        "digest": samples.digest(),
        "timings": len(samples.times),
        "families": families.tolist(),
        "split": "kernel" if not by_family else "signature" if samples.target.is_split_by_signature else "family",
        "ops": sorted(column.removeprefix("op.") for column in used if column.startswith("op.")),
    }
    if samples.target.compiler.is_one_kernel:
        most = int(samples.rows[:, schema.COLUMN_INDEX["loops"]].max())
        data["max_nodes"] = max(most, base.data.get("max_nodes", 1) if base else 1)
        data["ops"] = [name for name in data["ops"] if name != UNKNOWN.name]  # one unknown op tells nothing of another
    if base:
        data |= {"base": base.info.digest, "ops": sorted({*data["ops"], *base.data["ops"]})}
    calibration = fit_calibration(samples.times[unseen], predicted[unseen], library[unseen], *speedups)
    scores = {measure: value and round(value, 4) for measure, value in scores.items()}
    info = ModelInfo(name or samples.target.name, digest="", rules=samples.target.rules)
    predictor, reach = fit_predictor(samples, base), Reach.of(samples.rows, base.reach if base else None)
    return with_digest(CostModel(info, samples.target, predictor, calibration, data, scores, reach))


def folds(samples: Samples, by_family: bool = True) -> list[Mask]:
    """The rows that each fold holds out. Matrix products go by their sizes: every family calls the same library."""
    groups = (samples.families if by_family else samples.kernels()).tolist()
    sizes = samples.rows[:, [schema.COLUMN_INDEX[f"cube.{name}"] for name in ("rows", "columns", "depth")]]
    by_size = [f"size {size}" if any(size) else f"group {group}" for group, size in zip(groups, sizes.tolist())]
    splits = GroupKFold(FOLDS).split(sizes, groups=by_size if len(set(by_size)) >= FOLDS else groups)
    return [np.isin(np.arange(len(sizes)), test) for _, test in splits]


def fit_predictor(samples: Samples, base: CostModel | None = None) -> Predictor:
    guess = base.predictor.roofline if base else guessed_roofline(samples.target.compiler)
    samples = without_drift(samples, guess)
    if base is None:
        roofline = fit_roofline(samples.rows, samples.times, guess)
        return Predictor(roofline, fit_forest(samples, roofline))
    # The base's trees know the compiler, which has not changed. Its prices are the guess for the new hardware's.
    analytical, learned = base.predictor.predict(samples.rows)
    roofline = fit_roofline(samples.rows, samples.times * analytical / learned, guess)
    return Predictor(roofline, fit_forest(samples, roofline, base.predictor.forest))
