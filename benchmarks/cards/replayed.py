"""A card's headline: how much of the measured gain the model finds in the programs of data/replays."""

from dataclasses import replace

import numpy as np
from tables import ROOT, table

from fusecost.model.baselines import AnalyticalOnly
from fusecost.training import metrics
from fusecost.training.dataset import family, read_dataset
from fusecost.training.fitting import fit_predictor
from fusecost.training.recorded import recorded_programs
from fusecost.training.replay import Replay
from fusecost.training.sources import as_samples

COLUMNS = ("Of the gain", "Speedup", "The worst", "Changes", "Lose 10%", "Not recorded")
SHARES = (0, 0.25, 0.5)  # of the surveyed pairs
LARGE_NODES = 32


def cells(replay, outcomes):
    scores = replay.scores(outcomes)
    speedups = [f"{scores[name]:.2f}x" for name in ("speedup", "worst")]
    losing = f"{scores['changes_losing'] or 0:.1%}"
    return [f"{scores['captured']:.0%}", *speedups, scores["changes"], losing, scores["unrecorded"]]


def searches(replay, model):
    formula = AnalyticalOnly(model.info, model)
    without_odds = "its times, without its [odds](../training.md#the-odds-of-a-change)"
    outcomes = {
        "**the model**": replay.outcomes(model),
        "at a `confidence` of 0.95": replay.outcomes(model, 0.95),
        "at 0.8": replay.outcomes(model, 0.8),
        **({without_odds: replay.outcomes(replace(model, odds=None))} if model.odds else {}),
        "its analytical estimate alone": replay.outcomes(formula),
        "the timings": replay.by_timings,
    }
    return table(["The search decides by", *COLUMNS], [[label, *cells(replay, its)] for label, its in outcomes.items()])


def errors(dataset, model):
    samples, rows = as_samples([dataset], model.target.schema_version), []
    analytical, learned = model.predictor.predict(samples.rows)
    is_timed, is_large = samples.times >= metrics.MIN_TIME_US, samples.node_counts() > LARGE_NODES
    for label, mask in {"all": is_timed, f"of over {LARGE_NODES} nodes": is_timed & is_large}.items():
        measured = samples.times[mask]
        shares = (
            np.median(abs(learned[mask] / measured - 1)),
            *(metrics.mape(measured, each[mask]) for each in (learned, analytical)),
        )
        rows.append([label, f"{mask.sum():,}", *(f"{share:.0%}" for share in shares)])
    return table(["Kernels", "Timings", "Median error", "MAPE", "MAPE without trees"], rows)


def by_pairs(replay, model, samples, datasets):
    """A survey takes its programs in a random order, so its first pairs are a fair sample."""
    is_survey = ["changes" in dataset.folder.name for dataset in datasets]
    surveys = [np.flatnonzero(samples.sources == source) for source in np.unique(samples.sources)[is_survey]]
    rows = []
    for share in (*SHARES, 1):
        kept = np.ones(len(samples.times), np.bool_)
        for its in surveys:
            kept[its[round(share * len(its)) :]] = False
        count = np.isin(samples.pairs[kept[samples.pairs].all(axis=1), 0], np.concatenate(surveys)).sum()
        predictor = fit_predictor(samples.select(kept)) if share < 1 else model.predictor
        rows.append([f"{count:,}", *cells(replay, replay.outcomes(replace(model, predictor=predictor, odds=None)))])
    return table(["Surveyed pairs", *COLUMNS], rows)


def replay_section(name, model, samples, datasets):
    """The model was trained on these samples, of these data sets."""
    dataset = read_dataset(ROOT / "data" / "replays" / name)
    model, programs = model.for_timings_of(dataset.target), recorded_programs(dataset.pairs())
    replay, libraries = Replay(programs, model), {family(each.graph) for each in programs}
    return f"""## What it finds with no measuring

The search is [replayed](../training.md#replaying-the-search) on {len(programs)} programs from {len(libraries)}
libraries that no model is trained on, against {len(dataset.pairs()):,} timed changes. They ran on one thread of an AMD
Zen 5, where two timings of one change differ by a median of {replay.noise():.1%}. With so few programs, a difference of
some points in a share means little.

{searches(replay, model)}

The times of those programs' kernels:

{errors(dataset, model)}

Its prices and trees again, from only some of the
[surveyed pairs](../data.md#changes-to-harvested-programs), and with no odds:

{by_pairs(replay, model, samples, datasets)}
"""
