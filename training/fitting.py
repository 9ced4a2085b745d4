"""The training recipe."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from sklearn.model_selection import GroupKFold

from fusecost.features import schema
from fusecost.model.analytical import Vector
from fusecost.model.backing import Backing
from fusecost.model.cost_model import CostModel, Predictor, is_library
from fusecost.model.scorer import ModelInfo
from fusecost.model.storage import with_digest
from fusecost.model.targets.target import LEARNED
from fusecost.search.legality.registry import find_rules
from fusecost.support.errors import InputError
from fusecost.support.prose import quoted
from fusecost.training import metrics
from fusecost.training.adapting import Adaptation
from fusecost.training.boosting import fit_forest
from fusecost.training.calibration_fit import MIN_UNFAMILIAR, fit_calibration, with_widening
from fusecost.training.drift import without_drift
from fusecost.training.extremes import extreme_splits
from fusecost.training.fitness import Verdict
from fusecost.training.odds_fit import fit_odds
from fusecost.training.record import is_learned, record, today
from fusecost.training.roofline_fit import fit_roofline, likeliest_roofline, with_guessed_scalings
from fusecost.training.samples import Mask, Samples, list_families, matching
from fusecost.training.source_rules import with_rules_of
from fusecost.training.sources import TimingSource, as_samples
from fusecost.training.thinning import ENOUGH, thinned
from fusecost.training.validation import Validation

FOLDS = 4
MIN_KERNELS = 8
MIN_ON_SCALE = 1000  # timings of the first data set, for it alone to give the scores and the intervals

Progress = Callable[[str], object]
Advance = Callable[[float], object]  # hears what share of the fitting is done

_log = logging.getLogger("fusecost")


def _quiet(_: object) -> None:
    pass


def _log_if_unfit(verdict: Verdict) -> None:
    if not verdict.is_fit:
        _log.warning(verdict.sentences[0])


class _Fits:
    """Makes a model's several fits, and tells of each. One takes about as long as it has timings."""

    def __init__(self, fit: Callable[[Samples], Predictor], timings: int, progress: Progress, advance: Advance) -> None:
        self._fit, self._progress, self._advance = fit, progress, advance
        self._done, self._total = 0, timings

    def make(self, samples: Samples, what: str) -> Predictor:
        self._progress(f"fitting {what}")
        predictor = self._fit(samples)
        self._done += len(samples.times)
        self._advance(min(self._done / self._total, 1))
        return predictor


def train(
    sources: Sequence[TimingSource],
    name: str | None,
    hold_out: Sequence[str],
    base: CostModel | None,
    progress: Progress = _log.info,
    advance: Advance = _quiet,
    warn: Progress = _log.warning,
    live: CostModel | None = None,
    announce: Callable[[Verdict], object] = _log_if_unfit,
) -> CostModel:
    """`announce` hears the verdict on the model, against the compiler's default and any `live` model."""
    samples = as_samples(sources, base.target.schema_version if base else schema.VERSION)
    if samples.target.rules != LEARNED:
        find_rules(samples.target.rules)  # so that a model is not trained only to be unusable
    held_out, absent = matching(hold_out, samples.families.tolist())
    if absent:
        if not held_out:
            raise InputError(f"no timings of {quoted(absent)}; the families are {list_families(samples.families)}")
        warn(f"there are no timings of {quoted(absent)} to hold out")
    is_kept = ~samples.in_families(sorted(held_out))
    rival = (live, _as_seen_by(live, sources, samples).select(is_kept)) if live else None
    samples = samples.select(is_kept)
    target, warnings = with_rules_of(samples.target, sources, held_out, base.target if base else None)
    for warning in warnings:
        warn(warning)
    pairs = [pair for source in sources if not isinstance(source, Samples) for pair in source.pairs()]

    def judge(model: CostModel, validation: Validation) -> None:
        announce(validation.verdict(model, pairs, rival))

    return fit(replace(samples, target=target), name, base, progress, advance=advance, warn=warn, judge=judge)


def _as_seen_by(live: CostModel, sources: Sequence[TimingSource], samples: Samples) -> Samples:
    _check_compiler(live, samples)
    version = live.target.schema_version
    return samples if version == samples.target.schema_version else as_samples(sources, version)


def _check_compiler(model: CostModel, samples: Samples) -> None:
    if model.target.compiler.name != samples.target.compiler.name:
        raise InputError(f"{model.info.name} is for {model.target.compiler.name} code, and these timings are not")


def fit(
    samples: Samples,
    name: str | None = None,
    base: CostModel | None = None,
    progress: Progress = _quiet,
    measures_widening: bool = True,
    advance: Advance = _quiet,
    warn: Progress = _quiet,
    judge: Callable[[CostModel, Validation], object] | None = None,
) -> CostModel:
    """Cross-validates, for the scores and the calibration, and then fits all the samples."""
    if (count := len(np.unique(samples.kernels()))) < MIN_KERNELS:
        raise InputError(f"training needs timings of at least {MIN_KERNELS} different kernels, and got {count}")
    if base:
        _check_compiler(base, samples)
    if adaptation := base and Adaptation.of(base, samples):
        progress(str(adaptation))
    # Intervals and odds are for all programs, of which a few new families tell less than the base's many.
    kept = base if adaptation and adaptation.is_minor else None
    by_family = len(np.unique(samples.families)) >= FOLDS
    if not by_family:
        what = "scores" if kept else "scores and intervals"
        warn(f"too few families to hold out, so {what} hold only for graphs like these")

    (analytical, predicted), unseen = np.empty((2, len(samples.times))), np.zeros(len(samples.times), np.bool_)
    tests = folds(samples, by_family)
    in_folds = sum(min(int((~test).sum()), ENOUGH) for test in tests) * (2 if measures_widening and not kept else 1)
    fits = _Fits(adaptation.fit if adaptation else fit_predictor, in_folds + len(samples.times), progress, advance)
    for number, test in enumerate(tests, start=1):
        fold = fits.make(thinned(samples, ~test), f"fold {number} of {FOLDS}")
        analytical[test], predicted[test] = fold.predict(samples.rows[test])
        unseen |= samples.unseen(~test)
    if not unseen.any():
        raise InputError("every family holds the same kernels, so none can be held out")

    predictor = fits.make(samples, f"all {len(samples.times)} timings")
    data, timed_range = record(samples, by_family, base, bool(adaptation and adaptation.is_same_machine))
    backing = Backing.stored(data, timed_range.limits, predictor.roofline.prices)
    learned = is_learned(samples.rows, backing)
    if (unseen & learned).any():  # the intervals are for learned times only
        unseen &= learned
    library = is_library(samples.rows)
    on_scale = unseen & ~library & samples.on_scale()
    if on_scale.sum() >= MIN_ON_SCALE:  # the others have drifted from the scale that the model predicts on
        unseen &= on_scale | library
    judged = unseen & ~library if (unseen & ~library).any() else unseen  # no plan depends on a library call's time
    decisions = [each[~library[each].any(axis=1)] for each in samples.decisions]
    validation = Validation(samples, predicted, judged, *decisions)
    speedups = [validation.speedups(times) for times in (samples.times, predicted)]
    calibration = fit_calibration(samples.times[unseen], predicted[unseen], library[unseen], *speedups)
    if kept:
        calibration = kept.calibration
    elif measures_widening:
        far, far_predicted = _unfamiliar(samples, tests, learned, fits)
        calibration = with_widening(calibration, samples.times[far], far_predicted, library[far])
    inherited = base.odds if base and base.target.schema_version == samples.target.schema_version else None
    odds = (kept and kept.odds) or fit_odds(samples, predictor.roofline, analytical, predicted) or inherited
    advance(1)

    scores = {
        "mape": metrics.mape(samples.times[judged], predicted[judged]),
        "tau": metrics.tau(samples.times[judged], predicted[judged]),
        "balanced_accuracy": metrics.balanced_accuracy(*speedups),
    }
    scores = {measure: value and round(value, 4) for measure, value in scores.items()}
    info = ModelInfo(name or samples.target.name, digest="", rules=samples.target.rules)
    model = with_digest(
        CostModel(info, samples.target, predictor, calibration, data, scores, timed_range, odds, today())
    )
    if judge:
        judge(model, validation)
    return model


def _unfamiliar(samples: Samples, tests: list[Mask], learned: Mask, fits: _Fits) -> tuple[Mask, Vector]:
    """Held-out timings that are unfamiliar to a model which also lacks the extremes, and its predictions for them."""
    splits = [(kept, far & learned) for kept, far in extreme_splits(samples.rows, tests)]
    is_far, predicted = np.zeros(len(samples.times), np.bool_), np.empty(len(samples.times))
    if sum(far.sum() for _, far in splits) >= MIN_UNFAMILIAR:
        for number, (kept, far) in enumerate(splits, start=1):
            fold = fits.make(thinned(samples, kept), f"fold {number} of {FOLDS} without its extremes")
            predicted[far] = fold.predict(samples.rows[far])[1]
            is_far |= far
    return is_far, predicted[is_far]


def folds(samples: Samples, by_family: bool = True) -> list[Mask]:
    """The rows that each fold holds out. Matrix products go by their sizes: every family calls the same library."""
    groups = (samples.families if by_family else samples.kernels()).tolist()
    sizes = samples.rows[:, [schema.COLUMN_INDEX[f"cube.{name}"] for name in ("rows", "columns", "depth")]]
    by_size = [f"size {size}" if any(size) else f"group {group}" for group, size in zip(groups, sizes.tolist())]
    splits = GroupKFold(FOLDS).split(sizes, groups=by_size if len(set(by_size)) >= FOLDS else groups)
    return [np.isin(np.arange(len(sizes)), test) for _, test in splits]


def fit_predictor(samples: Samples) -> Predictor:
    compiler = samples.target.compiler
    guess = with_guessed_scalings(likeliest_roofline(compiler, samples.rows, samples.times), compiler, samples.rows)
    samples = without_drift(samples, guess, fits_scalings=True)
    some = thinned(samples)
    roofline = fit_roofline(some.rows, some.times, guess, fits_scalings=True)
    return Predictor(roofline, fit_forest(samples, roofline))
