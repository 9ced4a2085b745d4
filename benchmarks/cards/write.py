"""Writes a model card for each Inductor model into docs/models. It takes about 25 minutes on two cores."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from validation import Study

import fusecost
from fusecost.features.schema import COLUMN_INDEX, TERMS
from fusecost.model.baselines import FuseEverything, FuseNothing
from fusecost.training import metrics

ROOT = Path(__file__).parents[2]
MEASURES = {
    "over_optimum": ("Over optimum", ".3f"),
    "slower": ("Slower", ".1%"),
    "balanced_accuracy": ("Balanced accuracy", ".1%"),
    "mape": ("MAPE", ".1%"),
    "coverage": ("Coverage", ".1%"),
    "tau": ("tau", ".3f"),
}
GOALS = {"inductor-h200": (1.02, 0.06), "inductor-cpu": (1.04, 0.15)}  # over optimum, MAPE


def table(header, rows):
    return "\n".join("| " + " | ".join(map(str, cells)) + " |" for cells in (header, ["---"] * len(header), *rows))


def measure_table(results, *first_rows):
    names = [name for name in MEASURES if any(found[name] is not None for _, found in results)]
    rows = [
        [label, *("" if found[name] is None else format(found[name], MEASURES[name][1]) for name in names)]
        for label, found in results
    ]
    return table(["", *(MEASURES[name][0] for name in names)], [*first_rows, *rows])


def kinds_of_kernel(study):
    def has(*names):
        return study.samples.rows[:, [COLUMN_INDEX[name] for name in names]].any(axis=1)

    first, generated = study.samples.sources == 0, ~study.library
    lookups, windows = has("load.gathered"), has("op.avg_pool", "op.max_pool", "op.pool_backward")
    backed = np.array([estimate.is_backed for estimate in study.estimates])
    unfamiliar = np.array([bool(estimate.unfamiliar) for estimate in study.estimates])
    reductions, tiled = has("kernels.reduction"), has("main.tiled", "kernels.tiled")
    return {
        "plain pointwise": first & ~(lookups | windows | reductions | tiled | has("main.scalar")),
        "with a reduction": first & reductions,
        "tiled or transposing": first & tiled,
        "with a pooling window": first & windows,
        "with a lookup": first & lookups,
        "not vectorized": first & has("main.scalar"),
        "flagged `unfamiliar`": backed & unfamiliar,
        "loops of a kind that was not timed: `analytical`": generated & ~backed,
        "added workloads, with their drift left in": ~first & generated,
        "library calls, float32": study.library & has("library.matrix"),
        "library calls, half precision: `learned`": backed & has("library.matrix_half"),
        "library calls, half precision: `analytical`": ~backed & has("library.matrix_half"),
    }


def errors_table(study, label, masks):
    predicted, low, high = np.array([estimate[:3] for estimate in study.estimates]).T
    rows = []
    for name, mask in masks.items():
        chosen = mask & study.unseen
        if (mape := metrics.mape(measured := study.samples.times[chosen], predicted[chosen])) is not None:
            rows.append(
                [name, chosen.sum(), f"{mape:.0%}", f"{metrics.coverage(measured, low[chosen], high[chosen]):.0%}"]
            )
    return table([label, "Timings", "MAPE", "Coverage"], rows)


def coverage_beyond_the_timings(study):
    is_inside = {"with the usual interval": [], "with the fitted widening": []}
    families = set()
    for model, far in study.beyond_the_timings():
        narrow = replace(model, calibration=replace(model.calibration, widening=[0, 0]))
        families.update(far.families)
        for found, each in zip(is_inside.values(), (narrow, model)):
            estimates = zip(each.estimate_rows(far.rows), far.times)
            found += [its.low_us <= time <= its.high_us for its, time in estimates if its.is_backed]
    rows = [[label, len(found), len(families), f"{np.mean(found):.0%}"] for label, found in is_inside.items()]
    return table(["Unfamiliar groups", "Timings", "Families", "Coverage"], rows)


def worst_families(study, count=5):
    samples, predicted = study.samples, np.array([estimate.time_us for estimate in study.estimates])
    masks = {name: samples.families == name for name in np.unique(samples.families[samples.sources == 0])}
    errors = {n: metrics.mape(samples.times[m & study.unseen], predicted[m & study.unseen]) for n, m in masks.items()}
    return {name: masks[name] for name in sorted(masks, key=lambda name: -(errors[name] or 0))[:count]}


def twin_difference(samples):
    """Between timings that have the same amount of every priced term, such as an add and a subtraction."""
    twins = {}
    for row, time, source in zip(samples.rows[:, : len(TERMS)], samples.times, samples.sources):
        if time >= metrics.MIN_TIME_US and source == 0:
            twins.setdefault(row.tobytes(), []).append(time)
    return np.mean([abs(times[0] / times[1] - 1) for times in twins.values() if len(times) > 1])


def write_card(name):
    model, study = fusecost.load_model(name), Study(sorted((ROOT / "data" / "timings").glob(f"{name}*")))
    samples, trial, target = study.samples, study.trial, model.target.description
    if model.data["digest"] != samples.digest():
        raise SystemExit(f"{name} was not trained on these timings; run data/rebuild-models first")
    whole, (over_optimum, mape) = study.whole(), GOALS[name]
    results = [
        ("**this model**", whole),
        ("its analytical estimate alone", study.analytical()),
        ("fuse everything: the compiler's default", trial.measure(FuseEverything(model.info), gives_times=False)),
        ("fuse nothing", trial.measure(FuseNothing(model.info), gives_times=False)),
    ]
    data = [
        [f"`{dataset.folder.name}`", its.sum(), len(set(samples.families[its])), (its & study.library).sum()]
        for dataset, source in zip(study.datasets, np.unique(samples.sources))
        for its in [samples.sources == source]
    ]
    low, high = model.calibration.widened(1, 1)
    card = f"""# {name}

Written by `python benchmarks/cards/write.py`, for the model with the digest `{model.info.digest[:16]}`.

## Data and hardware

{target["compiler"]}, on {target["device"]}. [The data's page](../../data/README.md) has the method.

{table(["Data set", "Timings", "Families", "With a library call"], data)}

## Accuracy

Cross-validation over {len(study.folds)} folds of families: every figure comes from a model that was trained and
calibrated without the family, and plans come from the default search. It covers the first data set:
{len(trial.timings):,} timings of unseen kernels, {len(trial.merges):,} merges and {len(trial.regions)} regions.
[Training](../training.md#measures) defines the measures.

{measure_table(results, ["goal", over_optimum, "2%", "95%", f"{mape:.0%}", "87% to 93%", ""])}

Two timings that agree in every priced term differ by {twin_difference(samples):.1%} on average.

## Beyond the timings

The interval of an [unfamiliar](../training.md#unfamiliar-groups) group is widened: its lower end is divided by
{1 / low:.2f}, and its upper end multiplied by {high:.2f}. To test that, the whole recipe ran again for each fold,
without the fold's families and without the most extreme timings of the others. These are the held-out timings that it
then called `learned` and `unfamiliar`.

{coverage_beyond_the_timings(study)}

## Ablation

The recipe again, on the same folds, with a family of [features](../features.md) set to zero.

{measure_table([("everything", whole | {"coverage": None}), *study.ablations()])}

## Weak spots

{(Path(__file__).parent / f"{name}.md").read_text().strip()}

{errors_table(study, "Kind of kernel", kinds_of_kernel(study))}

{errors_table(study, "Worst families", worst_families(study))}
"""
    (ROOT / "docs" / "models" / f"{name}.md").write_text(card)


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        list(pool.map(write_card, GOALS))
