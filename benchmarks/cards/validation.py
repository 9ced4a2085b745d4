"""Judges the training recipe: on the families that are set aside, and in more detail on folds of the others."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fusecost.features import schema
from fusecost.model.cost_model import is_library, unmeasured
from fusecost.model.scorer import ModelInfo
from fusecost.training import metrics
from fusecost.training.dataset import read_dataset
from fusecost.training.evaluation import Cases, merge_speedups, predicted_table
from fusecost.training.extremes import extreme_splits
from fusecost.training.fitting import fit, fit_predictor, folds
from fusecost.training.regions import planned_us
from fusecost.training.sources import as_samples

SET_ASIDE = (Path(__file__).parents[2] / "data" / "set-aside.txt").read_text().split()
FEATURE_FAMILIES = {
    "histograms": ("op.", "category.", "dtype.", "format."),
    "bytes": ("bytes.", "footprint"),
    "work and re-evaluation": ("work.", "code.", "evaluations."),
    "access patterns": ("load.", "store.", "masks.", "iterations", "main."),
    "reductions": ("fold.", "serial.", "reduction."),
    "launch shapes": ("programs.", "steps.", "lanes.", "launch.", "kernels."),
    "the device's rates and threads": ("device.", "threads."),
}


def columns(*prefixes):
    return np.array([name.startswith(prefixes) for name in schema.COLUMNS])


class ByRows:
    """A scorer for one target, from a function of rows that gives times."""

    info = ModelInfo("held out", "", "inductor")

    def __init__(self, target, predict):
        self.target, self.predict = target, predict

    def estimate(self, graph, groups):
        return [unmeasured(time) for time in self.predict(self.target.featurize(graph, groups)).tolist()]


def pooled(judged):
    """The measures over several sets of cases, each with the scorer for its device."""
    measured, predicted, low, high = np.vstack([predicted_table(scorer, cases.timings) for cases, scorer in judged]).T
    speedups = np.hstack([merge_speedups(scorer, cases.merges) for cases, scorer in judged])
    plans = [
        (planned_us(region, scorer), optimum, region.times[region.whole])
        for cases, scorer in judged
        for region, optimum in cases.regions
    ]
    is_slower = [planned > metrics.CLEAR_FACTOR * default for planned, _, default in plans]
    return {
        "over_optimum": metrics.geometric_mean([planned / optimum for planned, optimum, _ in plans]),
        "slower": np.mean(is_slower) if plans else None,
        "balanced_accuracy": metrics.balanced_accuracy(*speedups),
        "mape": metrics.mape(measured, predicted),
        "coverage": metrics.coverage(measured, low, high),
        "tau": metrics.tau(measured, predicted),
    }


class Study:
    """All the data sets are trained on. Those of merges are judged whose times the model should predict as they are."""

    def __init__(self, folders):
        self.datasets = [read_dataset(folder) for folder in folders]
        self.samples = samples = as_samples(self.datasets)
        self.rows_of = [samples.sources == source for source in np.unique(samples.sources)]
        is_on_scale = [samples.on_scale()[rows].all() for rows in self.rows_of]
        self.judged = [at for at, dataset in enumerate(self.datasets) if is_on_scale[at] and not dataset.pairs()]
        self.library, self.aside = is_library(samples.rows), samples.in_families(SET_ASIDE)
        self.folds = []  # of the families that are not set aside
        for test in folds(samples.select(~self.aside)):
            self.folds.append(np.zeros_like(self.aside))
            self.folds[-1][~self.aside] = test

    def case_sets(self, held_out, among=None):
        """By data set, on the held-out loops that no other family has."""
        kept = held_out & ~self.library & self.samples.unseen(~held_out & ~self.aside)
        families, case_sets = set(self.samples.families[held_out & ~self.library]), {}
        for at in among or self.judged:
            dataset = self.datasets[at]
            timings = [timing for timing, keep in zip(dataset.timings(), kept[self.rows_of[at]]) if keep]
            case_sets[at] = Cases.of(dataset, timings, families)
        return case_sets

    def with_model(self, case_sets, model):
        return [(cases, model.for_timings_of(self.datasets[at].target)) for at, cases in case_sets.items()]

    def measure_rows(self, case_sets, predict):
        judged = [(cases, ByRows(self.datasets[at].target, predict)) for at, cases in case_sets.items()]
        return pooled(judged) | {"coverage": None}

    def without_set_aside(self):
        return fit(self.samples.select(~self.aside))

    def without_data_set(self, at, model):
        """Its prices and trees again, without the families set aside either."""
        return replace(model, predictor=fit_predictor(self.samples.select(~self.aside & ~self.rows_of[at])))

    def cross_validated(self, model):
        """An estimate for each timing that is not set aside, from prices and trees that never saw its family."""
        estimates = {}
        for test in self.folds:
            its = replace(model, predictor=fit_predictor(self.samples.select(~test & ~self.aside)))
            estimates.update(zip(np.flatnonzero(test).tolist(), its.estimate_rows(self.samples.rows[test])))
        return estimates

    def beyond_the_timings(self):
        """A model without the families set aside or the others' extremes, and the timings unfamiliar to it."""
        [(trained_on, unfamiliar)] = extreme_splits(self.samples.rows, [self.aside])
        return fit(self.samples.select(trained_on)), self.samples.select(unfamiliar)

    def ablations(self):
        """On the first fold."""
        case_sets, trained_on = self.case_sets(self.folds[0]), ~self.folds[0] & ~self.aside

        def retrained(kept):
            predictor = fit_predictor(replace(self.samples, rows=self.samples.rows * kept).select(trained_on))
            return self.measure_rows(case_sets, lambda rows: predictor.predict(rows * kept)[1])

        yield "everything", retrained(True)
        for name, prefixes in FEATURE_FAMILIES.items():
            is_for_a_gpu = name == "launch shapes"
            is_used = self.samples.rows[:, columns(*prefixes)].any()
            if is_used and (self.samples.target.compiler.name == "triton" or not is_for_a_gpu):
                yield f"without {name}", retrained(~columns(*prefixes))
