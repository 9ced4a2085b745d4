"""A few small models, each fitted to most of the timings so far. Where they disagree, a label teaches the most."""

from collections.abc import Sequence

import numpy as np

from fusecost.features.featurizer import Rows
from fusecost.graph.dataflow import Group
from fusecost.graph.types import Graph
from fusecost.model.analytical import Vector
from fusecost.model.cost_model import Predictor, unmeasured
from fusecost.model.scorer import Estimate, ModelInfo
from fusecost.model.targets.target import Target
from fusecost.search.legality.registry import NO_RULES
from fusecost.training.boosting import fit_forest
from fusecost.training.dataset import Timing
from fusecost.training.fitting import MIN_KERNELS
from fusecost.training.roofline_fit import fit_roofline, likeliest_roofline
from fusecost.training.samples import samples_of

MEMBERS = 3
PRICE_STEPS, TREES = 60, 80
MAX_TIMINGS = 6000  # the latest; more would only slow the choice


class Committee:
    """With too few timings it is the guessed prices alone."""

    def __init__(self, target: Target, timings: Sequence[Timing]) -> None:
        self.info, self._target = ModelInfo("committee", "", NO_RULES), target
        self._members: list[Predictor] = []
        samples = samples_of(timings[-MAX_TIMINGS:], target)
        self._guess, kernels = likeliest_roofline(target.compiler, samples.rows, samples.times), samples.kernels()
        for member in range(MEMBERS if len(np.unique(kernels)) >= 2 * MIN_KERNELS else 0):
            its = samples.select(kernels % MEMBERS != member)
            roofline = fit_roofline(its.rows, its.times, self._guess, steps=PRICE_STEPS)
            self._members.append(Predictor(roofline, fit_forest(its, roofline, trees=TREES)))

    def times(self, rows: Rows) -> Vector:
        """A column for each member."""
        guesses = [member.predict(rows)[1] for member in self._members] or [self._guess.break_down(rows).total]
        return np.stack(guesses, axis=1)

    def estimate(self, graph: Graph, groups: Sequence[Group]) -> list[Estimate]:
        logs = np.log(self.times(self._target.featurize(graph, groups)))
        return list(map(unmeasured, np.exp(logs.mean(axis=1)).tolist()))
