"""The verdict on a new model, from the predictions that its folds made for the timings that they had not seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusecost.model.analytical import Vector
from fusecost.model.cost_model import CostModel
from fusecost.training import metrics
from fusecost.training.comparing import Guesses, Measured
from fusecost.training.dataset import TimedPair
from fusecost.training.fitness import Rival, Trial, Verdict, assess
from fusecost.training.noise import noise_warnings
from fusecost.training.overlap import overlap_warnings, trained_on
from fusecost.training.samples import Mask, Samples


class Validation(NamedTuple):
    samples: Samples
    predicted: Vector
    judged: Mask  # the timings that count
    merges: NDArray[np.intp]  # and the decisions
    pairs: NDArray[np.intp]

    def speedups(self, times: Vector) -> Vector:
        return np.hstack([metrics.speedups(times[each]) for each in (self.merges, self.pairs)])

    def verdict(self, model: CostModel, pairs: Sequence[TimedPair], live: tuple[CostModel, Samples] | None) -> Verdict:
        """The live model comes with the same samples, in its own schema."""
        samples, wholes = self.samples, np.hstack([self.merges[:, -1], self.pairs[:, -1]])
        times = Measured(samples.times, samples.families, samples.kernels())
        speedups = Measured(self.speedups(samples.times), samples.families[wholes], samples.kernels()[wholes])
        guesses = Guesses(self.predicted, self.speedups(self.predicted))
        trial, rival = Trial(times, speedups, np.arange(len(wholes)) < len(self.merges), guesses), None
        if live:
            # Ours are predictions for unseen kernels, which would lose to any model's memory of its own.
            other, its_samples = live
            is_new, its_times = ~trained_on(other, its_samples), other.predictor.predict(its_samples.rows)[1]
            kept = self.judged & is_new, is_new[wholes]
            theirs = Guesses(its_times[kept[0]], self.speedups(its_times)[kept[1]])
            rival = Rival(other.info.name, other.info.digest, trial.select(*kept), theirs)
        warnings = [*overlap_warnings(model, samples, own=False), *noise_warnings(samples, pairs)]
        return assess(trial.select(self.judged, np.ones(len(wholes), np.bool_)), rival, warnings)
