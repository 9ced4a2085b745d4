"""Cross-validates the training recipe over families, whole and with some features withheld."""

from dataclasses import replace

import numpy as np

from fusecost.features import schema
from fusecost.model.cost_model import is_library, unmeasured
from fusecost.model.scorer import ModelInfo
from fusecost.training.dataset import family, read_dataset
from fusecost.training.evaluation import Trial
from fusecost.training.extremes import extreme_splits
from fusecost.training.fitting import fit, fit_predictor, folds
from fusecost.training.samples import join, samples_of

FEATURE_FAMILIES = {
    "histograms": ("op.", "category.", "dtype.", "format."),
    "bytes": ("bytes.", "footprint"),
    "work and re-evaluation": ("work.", "code.", "evaluations."),
    "access patterns": ("load.", "store.", "masks.", "iterations", "main."),
    "reductions": ("fold.", "serial.", "reduction."),
    "launch shapes": ("programs.", "steps.", "lanes.", "launch.", "kernels."),
}


def columns(*prefixes):
    return np.array([name.startswith(prefixes) for name in schema.COLUMNS])


class HeldOut:
    """A scorer that answers for each graph from the fold that held its family out."""

    info = ModelInfo("held out", "", "inductor")

    def __init__(self, study, estimate_rows):
        self.study, self.estimate_rows = study, estimate_rows

    def estimate(self, graph, groups):
        rows = self.study.samples.target.featurize(graph, groups)
        return self.estimate_rows(self.study.fold_of.get(family(graph), 0), rows)


class Study:
    """The first data set is the one that is judged; all are trained on."""

    def __init__(self, folders):
        self.datasets = [read_dataset(folder) for folder in folders]
        timings = [dataset.timings() for dataset in self.datasets]
        self.samples = samples = join([samples_of(each, self.datasets[0].target) for each in timings])
        self.folds, self.library = folds(samples), is_library(samples.rows)
        self.fold_of = {f: at for at, test in enumerate(self.folds) for f in samples.families[test & ~self.library]}
        self.unseen = np.any([samples.unseen(~test) for test in self.folds], axis=0)
        judged = [timing for timing, is_unseen in zip(timings[0], self.unseen) if is_unseen]
        self.trial = Trial.of(self.datasets[0], judged, self.fold_of)
        self.models = [fit(samples.select(~test)) for test in self.folds]  # each calibrated on its own families
        self.estimates = [None] * len(samples.times)
        for model, test in zip(self.models, self.folds):
            for index, estimate in zip(np.flatnonzero(test), model.estimate_rows(samples.rows[test])):
                self.estimates[index] = estimate

    def whole(self):
        return self.trial.measure(HeldOut(self, lambda fold, rows: self.models[fold].estimate_rows(rows)))

    def analytical(self):
        return self._measure(lambda fold, rows: self.models[fold].predictor.predict(rows)[0])

    def retrained(self, kept_columns=True, kept_rows=True):
        samples = replace(self.samples, rows=self.samples.rows * kept_columns)
        predictors = [fit_predictor(samples.select(~test & kept_rows)) for test in self.folds]
        return self._measure(lambda fold, rows: predictors[fold].predict(rows * kept_columns)[1])

    def beyond_the_timings(self):
        """A model for each fold, without its families or the others' extremes, and the timings unfamiliar to it."""
        for trained_on, unfamiliar in extreme_splits(self.samples.rows, self.folds):
            yield fit(self.samples.select(trained_on)), self.samples.select(unfamiliar)

    def ablations(self):
        yield "histograms alone", self.retrained(columns("calls", *FEATURE_FAMILIES["histograms"]))
        for name, prefixes in FEATURE_FAMILIES.items():
            if name != "launch shapes" or self.samples.target.compiler.name == "triton":
                yield f"without {name}", self.retrained(~columns(*prefixes))
        if len(self.datasets) > 1:
            yield "without the added workloads", self.retrained(kept_rows=self.samples.sources == 0)

    def _measure(self, predict):
        scorer = HeldOut(self, lambda fold, rows: [unmeasured(time) for time in predict(fold, rows).tolist()])
        return self.trial.measure(scorer) | {"coverage": None}
