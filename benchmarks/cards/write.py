"""Writes the card of each Inductor model that is named, or of both, into docs/models. It takes about 20 minutes."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from replayed import replay_section
from tables import ROOT, table
from validation import Study, pooled

import fusecost
from fusecost.features.schema import COLUMN_INDEX, TERMS
from fusecost.model.baselines import FuseEverything, FuseNothing
from fusecost.training import metrics

MEASURES = {
    "over_optimum": ("Over optimum", ".3f"),
    "slower": ("Slower", ".1%"),
    "balanced_accuracy": ("Balanced accuracy", ".1%"),
    "mape": ("MAPE", ".1%"),
    "coverage": ("Coverage", ".1%"),
    "tau": ("tau", ".3f"),
}
NAMES = ("inductor-h200", "inductor-cpu")


def measure_table(results):
    names = [name for name in MEASURES if any(found[name] is not None for _, found in results)]
    rows = [
        [label, *("" if found[name] is None else format(found[name], MEASURES[name][1]) for name in names)]
        for label, found in results
    ]
    return table(["", *(MEASURES[name][0] for name in names)], rows)


def kinds_of_kernel(study, estimates):
    def has(*names):
        return study.samples.rows[:, [COLUMN_INDEX[name] for name in names]].any(axis=1)

    def flagged(test):
        return np.isin(np.arange(len(study.library)), [index for index, each in estimates.items() if test(each)])

    loops = study.samples.on_scale() & ~study.library
    lookups, windows = has("load.gathered"), has("op.avg_pool", "op.max_pool", "op.pool_backward")
    backed, unfamiliar = flagged(lambda each: each.is_backed), flagged(lambda each: each.unfamiliar)
    reductions, tiled = has("kernels.reduction"), has("main.tiled", "kernels.tiled")
    return {
        "plain pointwise": loops & ~(lookups | windows | reductions | tiled | has("main.scalar")),
        "with a reduction": loops & reductions,
        "tiled or transposing": loops & tiled,
        "with a pooling window": loops & windows,
        "with a lookup": loops & lookups,
        "with an update of a slice": loops & has("op.slice_scatter", "op.select_scatter"),
        "with float64": loops & has("dtype.float64"),
        "of over 32 nodes": loops & (study.samples.node_counts() > 32),
        "not vectorized": loops & has("main.scalar"),
        "flagged `unfamiliar`": loops & backed & unfamiliar,
        "loops of a kind that was not timed: `analytical`": loops & ~backed,
        "library calls, float32": study.library & has("library.matrix"),
        "library calls, half precision: `learned`": backed & has("library.matrix_half"),
        "library calls, half precision: `analytical`": ~backed & has("library.matrix_half"),
    }


def errors(study, estimates, masks):
    """By name, the count, MAPE and coverage of the cross-validated timings of unseen kernels."""
    unseen = np.any([test & study.samples.unseen(~test & ~study.aside) for test in study.folds], axis=0)
    found = {}
    for name, mask in masks.items():
        chosen = np.flatnonzero(mask & unseen)
        predicted, low, high = np.array([estimates[index][:3] for index in chosen]).reshape(-1, 3).T
        if (mape := metrics.mape(measured := study.samples.times[chosen], predicted)) is not None:
            found[name] = len(chosen), mape, metrics.coverage(measured, low, high)
    return found


def errors_table(label, found):
    rows = [[name, count, f"{mape:.0%}", f"{coverage:.0%}"] for name, (count, mape, coverage) in found]
    return table([label, "Timings", "MAPE", "Coverage"], rows)


def worst_families(study, estimates, count=5):
    samples = study.samples
    loops = samples.on_scale() & ~study.library
    found = errors(study, estimates, {name: loops & (samples.families == name) for name in np.unique(samples.families)})
    return sorted(found.items(), key=lambda each: -each[1][1])[:count]


def coverage_beyond_the_timings(study):
    model, far = study.beyond_the_timings()
    narrow = replace(model, calibration=replace(model.calibration, widening=[0, 0]))
    rows = []
    for label, each in (("with the usual interval", narrow), ("with the fitted widening", model)):
        estimates = zip(each.estimate_rows(far.rows), far.times)
        is_inside = [its.low_us <= time <= its.high_us for its, time in estimates if its.is_backed]
        rows.append([label, len(is_inside), len(set(far.families)), f"{np.mean(is_inside):.0%}"])
    return table(["Unfamiliar groups", "Timings", "Families", "Coverage"], rows)


def twin_difference(samples):
    """Between timings that have the same amount of every priced term, such as an add and a subtraction."""
    twins = {}
    for row, time, source in zip(samples.rows[:, : len(TERMS)], samples.times, samples.sources):
        if time >= metrics.MIN_TIME_US and source == 0:
            twins.setdefault(row.tobytes(), []).append(time)
    return np.mean([abs(times[0] / times[1] - 1) for times in twins.values() if len(times) > 1])


def accuracy(study, case_sets, model):
    judged = study.with_model(case_sets, model)
    baselines = {"fuse everything: the compiler's default": FuseEverything, "fuse nothing": FuseNothing}
    no_times = dict.fromkeys(("mape", "coverage", "tau"))
    return [
        ("**this recipe**", pooled(judged)),
        ("its analytical estimate alone", study.measure_rows(case_sets, lambda rows: model.predictor.predict(rows)[0])),
        *(
            (label, pooled([(cases, baseline(model.info)) for cases, _ in judged]) | no_times)
            for label, baseline in baselines.items()
        ),
    ]


def devices_section(study, case_sets, model):
    """Nothing, for a model of one device."""
    probed = [at for at in case_sets if study.datasets[at].target.device.rates]
    if not probed:
        return ""
    no_intervals = {"coverage": None}  # those were calibrated with the data set
    labels = {at: f"`{study.datasets[at].folder.name}`" for at in case_sets}
    seen = [(labels[at], pooled(study.with_model({at: case_sets[at]}, model))) for at in case_sets]
    left_out = [study.with_model({at: case_sets[at]}, study.without_data_set(at, model))[0] for at in probed]
    unseen = [(labels[at], pooled([judged]) | no_intervals) for at, judged in zip(probed, left_out)]
    return f"""
## By device

The same model and families, on each data set.

{measure_table(seen)}

Here each data set was left out of the training as well, so the model knows that device only by its probe. The others of
the same processor stay in: no other processor has both timings and a probe.

{measure_table([*unseen, ("**all four**", pooled(left_out) | no_intervals)])}
"""


def write_card(name):
    model, study = fusecost.load_model(name), Study(sorted((ROOT / "data" / "timings").glob(f"{name}*")))
    samples = study.samples
    if model.data["digest"] != samples.digest():
        raise SystemExit(f"{name} was not trained on these timings; run data/rebuild-models first")
    blind, case_sets = study.without_set_aside(), study.case_sets(study.aside)
    estimates = study.cross_validated(blind)
    data = [
        [f"`{each.folder.name}`", each.target.description["device"], its.sum(), len(set(samples.families[its]))]
        for each, its in zip(study.datasets, study.rows_of)
    ]
    timings, merges, regions = (sum(map(len, each)) for each in zip(*case_sets.values()))
    aside = len(set(samples.families[study.aside]))
    low, high = model.calibration.widened(1, 1)
    is_replayed = (ROOT / "data" / "replays" / name).exists()
    headline = replay_section(name, model, samples, study.datasets) + "\n" if is_replayed else ""
    card = f"""# {name}

Written by `python benchmarks/cards/write.py`, for the model with the digest `{model.info.digest[:16]}`.

{headline}## Data and hardware

[The data's page](../data.md) has the compilers and the method. The first device is the model's own.

{table(["Data set", "Device", "Timings", "Families"], data)}

## Accuracy

On the {aside} families that are [set aside](../training.md#families-set-aside), by a model that was trained and
calibrated without them: {timings:,} timings of unseen kernels, {merges:,} merges and {regions} regions. Plans come from
the default search. [Training](../training.md#measures) defines the measures.

{measure_table(accuracy(study, case_sets, blind))}

In the first data set, two timings that agree in every priced term differ by {twin_difference(samples):.1%} on average.
{devices_section(study, case_sets, blind)}
## Beyond the timings

The interval of an [unfamiliar](../training.md#unfamiliar-groups) group is widened: its lower end is divided by
{1 / low:.2f}, and its upper end multiplied by {high:.2f}. To test that, the whole recipe ran again without the families
set aside and without the most extreme timings of the others. These are the timings of those families that it then
called `learned` and `unfamiliar`.

{coverage_beyond_the_timings(study)}

## Ablation

Prices and trees again, with a family of [features](../features.md) set to zero, on one fold of the families that
are not set aside.

{measure_table(list(study.ablations()))}

## Weak spots

{(Path(__file__).parent / f"{name}.md").read_text().strip()}

By cross-validation over {len(study.folds)} folds of the families that are not set aside, whose errors also gave the
intervals:

{errors_table("Kind of kernel", errors(study, estimates, kinds_of_kernel(study, estimates)).items())}

{errors_table("Worst families", worst_families(study, estimates))}
"""
    (ROOT / "docs" / "models" / f"{name}.md").write_text(card)


if __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:
        write_card(name)
