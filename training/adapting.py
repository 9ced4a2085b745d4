"""Fits a model from a base: freely for another machine, and without forgetting for the base's own."""

from math import log, sqrt
from typing import NamedTuple

import numpy as np

from fusecost.features import schema
from fusecost.features.featurizer import Rows
from fusecost.model.analytical import Roofline
from fusecost.model.cost_model import CostModel, Predictor
from fusecost.model.targets.registry import FOR_UNKNOWN
from fusecost.model.targets.target import Target
from fusecost.training.boosting import fit_forest
from fusecost.training.drift import without_drift
from fusecost.training.overlap import trained_on
from fusecost.training.record import is_learned, terms_in, timed_terms, timings_behind
from fusecost.training.roofline_fit import LIBRARY_TERMS, fit_roofline, refit_roofline
from fusecost.training.samples import Samples, join

_IDENTITY = ("compiler", "device")
_MIN_BACKED = 8  # timings, to compare a machine by
_MIN_REPEATS = 30  # of kernels that the base was trained on, to go by those alone
_MANY_FAMILIES = 4
_MOST_NAMED_SHIFT = log(1.5)
# On one machine, the bias of a held-out family stayed within a quarter of the half-width of the model's intervals.
_FAMILY_SHIFT, _LEAST_SHIFT = 0.4, 0.05
_LEAST_COVERAGE = 0.6
_ANCHORS, _MOST_ANCHORS = 1000, 20_000
_SIZE_SPREAD = 1.5  # of the anchors' amounts, in logs
_AMOUNTS = slice(len(schema.OVERHEAD_TERMS), len(schema.TERMS))


class Adaptation(NamedTuple):
    base: CostModel
    is_same_machine: bool  # and compiler, so that the base's timings still hold
    is_minor: bool  # they also outweigh the new ones

    @classmethod
    def of(cls, base: CostModel, samples: Samples) -> "Adaptation":
        is_same = _is_same_machine(base, samples)
        is_smaller = len(samples.times) < timings_behind(base)
        is_narrower = len(np.unique(samples.families)) < len(base.data["families"])
        return cls(base, is_same, is_same and (is_smaller or is_narrower))

    def __str__(self) -> str:
        if self.is_same_machine:
            return f"these timings agree with those of {self.base.info.name}, so they add to what it knows"
        return f"these timings are taken for another machine or compiler than that of {self.base.info.name}"

    def fit(self, samples: Samples) -> Predictor:
        return _extended(self.base, samples) if self.is_minor else _moved(self.base, samples)


def _is_same_machine(base: CostModel, samples: Samples) -> bool:
    """Nothing that is stated may differ, and the base must predict the timings about as well as it expects to."""
    targets = base.target, samples.target
    names = [{each.description.get(key) or None for each in targets} for key in _IDENTITY]
    # A compiler that we do not know may be any, so there a name that only one of them states is a difference.
    ignored = set() if samples.target.compiler.name == FOR_UNKNOWN else {None}
    builds = {(each.device.threads, each.device.vector_bytes, each.schema_version) for each in targets}
    if len(builds) > 1 or any(len(its - ignored) > 1 for its in names):
        return False
    is_named = not any(None in its for its in names)
    backed = samples.select(is_learned(samples.rows, base.backing) & samples.on_scale())
    if len(backed.times) < _MIN_BACKED:
        return is_named
    is_repeat = trained_on(base, backed)
    if has_repeats := is_repeat.sum() >= _MIN_REPEATS:  # they tell a change of machine from a change of programs
        backed = backed.select(is_repeat)
    predicted, low, high = np.array([each[:3] for each in base.estimate_rows(backed.rows)]).T
    shift = abs(float(np.median(np.log(backed.times / predicted))))
    families = 1 if samples.target.is_split_by_signature else len(np.unique(backed.families))
    if is_named and families < _MANY_FAMILIES and not has_repeats:  # whose errors may well be their own
        return shift < _MOST_NAMED_SHIFT
    expected = _FAMILY_SHIFT * float(np.median(np.log(high / low))) / 2 / sqrt(families)
    coverage = float(((low <= backed.times) & (backed.times <= high)).mean())
    return shift < max(expected, _LEAST_SHIFT) and coverage >= _LEAST_COVERAGE


def _moved(base: CostModel, samples: Samples) -> Predictor:
    guess = base.predictor.roofline
    if not samples.probed().any():  # nothing says how this machine's rates compare with another's
        guess = Roofline(guess.prices, guess.overlap, [scaling._replace(weights={}) for scaling in guess.scalings])
    samples = without_drift(samples, guess)
    # The base's trees know the compiler, which has not changed. Its prices are the guess for the new hardware's.
    analytical, learned = base.predictor.predict(samples.rows)
    roofline = refit_roofline(samples.rows, samples.times * analytical / learned, guess)
    return Predictor(roofline, fit_forest(samples, roofline, base.predictor.forest))


def _extended(base: CostModel, samples: Samples) -> Predictor:
    """Only prices that were guesses move, since the others are in old predictions. Anchors keep new trees local."""
    roofline, forest = base.predictor.roofline, base.predictor.forest
    samples = without_drift(samples, roofline)
    if terms := sorted(terms_in(samples.rows) - timed_terms(base)):
        analytical, learned = base.predictor.predict(samples.rows)
        roofline = fit_roofline(samples.rows, samples.times * analytical / learned, roofline, only=terms)
    # What is worth keeping is what the base says of the work that it has timed, so anchors lack the rest.
    known, untimed = samples.rows.copy(), [*LIBRARY_TERMS, *base.backing.doubtful_columns()]
    known[np.ix_(~is_learned(known, base.backing), np.isin(schema.COLUMNS, untimed))] = 0
    known[:, np.isin(schema.COLUMNS, terms)] = 0
    count = min(max(_ANCHORS, len(known)), timings_behind(base), _MOST_ANCHORS)
    samples = join([samples, _anchors(known, samples.target, base.predictor, count)])
    return Predictor(roofline, fit_forest(samples, roofline, forest, is_anchored=True))


def _anchors(timed: Rows, target: Target, base: Predictor, count: int) -> Samples:
    """Made-up rows around the timed ones, with the base's predictions as their times. This is pseudo-rehearsal.

    Each mixes the columns of two rows, at another size. The trees must then tell the timed kernels from those.
    """
    rng = np.random.default_rng(0)
    first, second = timed[rng.integers(len(timed), size=(2, count))]
    rows = np.where(rng.random(first.shape) < 0.5, first, second)
    rows[:, _AMOUNTS] *= rng.lognormal(0, _SIZE_SPREAD, (count, 1)).astype(rows.dtype)
    merges, batches, sources = np.empty((0, 3), np.intp), np.full(count, -1), np.zeros(count, np.intp)
    return Samples(target, rows, base.predict(rows)[1], np.full(count, ""), merges, batches, sources)
