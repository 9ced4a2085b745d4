"""Writes the card of xla-cpu, given the folder of models that benchmarks/xla/held_out.py has filled."""

import sys
from pathlib import Path

import numpy as np
from write import ROOT, table

import fusecost
from fusecost.features.schema import COLUMN_INDEX
from fusecost.training import metrics
from fusecost.training.sources import as_samples, read_sources

CONFIDENCES = (0.5, 0.7, 0.8, 0.9, 0.95)


class HeldOut:
    """Each timing, as predicted by the model that has not seen its library."""

    def __init__(self, samples, folder):
        self.samples, count = samples, len(samples.times)
        self.times, self.analytical, self.p_split = np.zeros((count, 3)), np.zeros(count), np.zeros(len(samples.merges))
        self.unseen, self.p_pair = np.zeros(count, np.bool_), np.zeros(len(samples.pairs))
        for path in sorted(folder.glob("*.model")):
            model = fusecost.load_model(path)
            test = ~samples.in_families(model.data["families"])
            self.times[test] = [estimate[:3] for estimate in model.estimate_rows(samples.rows[test])]
            self.analytical[test] = model.predictor.predict(samples.rows[test])[0]
            self.unseen |= samples.unseen(~test)
            for place in np.flatnonzero(test[samples.merges[:, 2]]):
                left, right, fused = self.times[samples.merges[place], 0]
                self.p_split[place] = model.calibration.p_gain(fused, left + right)
            for place in np.flatnonzero(test[samples.pairs[:, 0]]):
                self.p_pair[place] = model.calibration.p_gain(*self.times[samples.pairs[place], 0])

    def errors(self, label, masks):
        rows = []
        for name, mask in masks.items():
            chosen = mask & self.unseen & (self.samples.times >= metrics.MIN_TIME_US)
            measured, (predicted, low, high) = self.samples.times[chosen], self.times[chosen].T
            shares = [
                np.median(abs(predicted / measured - 1)),
                metrics.mape(measured, predicted),
                metrics.mape(measured, self.analytical[chosen]),
                metrics.coverage(measured, low, high),
            ]
            rows.append([name, f"{chosen.sum():,}", *(f"{share:.0%}" for share in shares)])
        return table([label, "Timings", "Median error", "MAPE", "MAPE without trees", "Coverage"], rows)

    def splits(self):
        times = self.samples.times[self.samples.merges]
        return decisions("Splits", self.p_split, 1 / metrics.speedups(times), times[:, 2] >= metrics.MIN_TIME_US)

    def changes(self, what, column):
        """Of the pairs whose first side has this column."""
        before, after = self.samples.pairs.T
        times, is_its = self.samples.times, self.samples.rows[before, COLUMN_INDEX[column]] > 0
        is_judged = is_its & self.unseen[before] & (times[before] >= metrics.MIN_TIME_US)
        return decisions(what, self.p_pair, times[before] / times[after], is_judged)


def decisions(what, p_gains, gains, is_judged):
    rows = []
    for confidence in CONFIDENCES:
        made = is_judged & (p_gains >= confidence)
        lost, found = np.mean(gains[made] < 0.9), np.mean(made[is_judged & (gains > 2)])
        mean = metrics.geometric_mean(gains[made].tolist())
        rows.append([confidence, made.sum(), f"{mean:.2f}x", f"{lost:.1%}", f"{found:.0%}"])
    return table(["Confidence", f"{what} made", "Their speedup", "Lose over 10%", "Of the 2x gains, found"], rows)


def kinds_of_kernel(rows):
    def has(*names):
        return rows[:, [COLUMN_INDEX[name] for name in names]].any(axis=1)

    kinds = {
        "with a branch in the inner loop": has("branches.inner"),
        "with a lookup": has("code.gathers"),
        "with a reduction": has("kernels.reduction"),
        "with strided loads": has("main.strided"),
        "with a call into the C library": has("main.calls"),
        "shared out over threads": has("kernels.split"),
        "a library's fusion": has("kernels.library_fusion"),
        "a `while` loop": has("while_apart.kernels", "while_whole.kernels"),
    }
    return {"none of the following": ~np.any(list(kinds.values()), axis=0)} | kinds


def main(folder):
    model, datasets = fusecost.load_model("xla-cpu"), read_sources(sorted((ROOT / "data/timings").glob("xla-cpu*")))
    samples = as_samples(datasets)
    if model.data["digest"] != samples.digest():
        raise SystemExit("xla-cpu was not trained on these timings; run data/rebuild-models first")
    held_out = HeldOut(samples, folder)
    folders = np.array([f"`{dataset.folder.name}`" for dataset in datasets for _ in dataset.timings()])
    by_source = {name: folders == name for name in dict.fromkeys(folders)}
    is_random = np.char.startswith(samples.families, "random")
    origins = {"all": np.ones_like(is_random), "of libraries and written programs": ~is_random, "random": is_random}
    card = f"""# xla-cpu

Written by `python benchmarks/cards/xla.py`, for the model with the digest `{model.info.digest[:16]}`.

## Data and hardware

{len(samples.times):,} timings of XLA's CPU kernels, with
{len(np.unique(samples.kernels())):,} different feature rows, from
{len(set(samples.families[~is_random]))} libraries or fields and from random programs, mostly on
{model.target.description["device"]}.
[The data's page](../../data/README.md#xlas-kernels) has the method.

## Accuracy

Each figure comes from a model that was trained and calibrated without the kernel's library. It covers the kernels of
{metrics.MIN_TIME_US:.0f} us or more that no other library has.
[Training](../training.md#measures) defines the measures.

{held_out.errors("Kernels", origins | by_source)}

## Decisions

A kernel was timed whole, and as two kernels with one more stored value. These are the splits that the model would
make at each `confidence`. The pass weighs many stored values at once;
[its benchmark](../jax.md#results) measures that.

{held_out.splits()}

A library's fusion was timed beside loops in its place, with and without stored values.

{held_out.changes("Loops", "kernels.library_fusion")}

A random program's `while` loops were timed kernel by kernel, and whole.

{held_out.changes("Whole loops", "while_apart.kernels")}

## Weak spots

{(Path(__file__).parent / "xla-cpu.md").read_text().strip()}

{held_out.errors("Kind of kernel", kinds_of_kernel(samples.rows))}
"""
    (ROOT / "docs" / "models" / "xla-cpu.md").write_text(card)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
