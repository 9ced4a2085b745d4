"""Writes the card of xla-cpu, given the folder of models that benchmarks/xla/held_out.py has filled."""

import sys
from pathlib import Path

import numpy as np
from replayed import replay_section
from tables import ROOT, table

import fusecost
from fusecost.features.schema import COLUMN_INDEX
from fusecost.training import metrics
from fusecost.training.sources import as_samples, read_sources

CONFIDENCES = (0.5, 0.7, 0.8, 0.9, 0.95)


class HeldOut:
    """Each timing, as predicted by the model that has not seen its library."""

    def __init__(self, samples, folder):
        self.samples, count = samples, len(samples.times)
        self.times, self.analytical = np.zeros((count, 3)), np.zeros(count)
        self.unseen, self.p_pair = np.zeros(count, np.bool_), np.zeros(len(samples.pairs))
        for path in sorted(folder.glob("*.model")):
            model = fusecost.load_model(path)
            test = ~samples.in_families(model.data["families"])
            self.times[test] = [estimate[:3] for estimate in model.estimate_rows(samples.rows[test])]
            self.analytical[test] = model.predictor.predict(samples.rows[test])[0]
            self.unseen |= samples.unseen(~test)
            is_its = test[samples.pairs[:, 0]]
            sides = [model.predictor.sides(samples.rows[rows]) for rows in samples.pairs[is_its].T]
            self.p_pair[is_its] = model.odds.p_gains(*sides) * np.greater(*[side.learned_us for side in sides])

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

    def changes(self, what, is_of_kind):
        """Of the pairs whose first side is of the kind."""
        before, after = self.samples.pairs.T
        times, is_its = self.samples.times, is_of_kind[before]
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
    held_out, kinds = HeldOut(samples, folder), kinds_of_kernel(samples.rows)
    folders = np.array([f"`{dataset.folder.name}`" for dataset in datasets for _ in dataset.timings()])
    by_source = {name: folders == name for name in dict.fromkeys(folders)}
    is_random = np.char.startswith(samples.families, "random")
    origins = {"all": np.ones_like(is_random), "of libraries and written programs": ~is_random, "random": is_random}
    card = f"""# xla-cpu

Written by `python benchmarks/cards/xla.py`, for the model with the digest `{model.info.digest[:16]}`.

{replay_section("xla-cpu", model, samples, datasets)}
## Data and hardware

{len(samples.times):,} timings of XLA's CPU kernels, with
{len(np.unique(samples.kernels())):,} different feature rows, from
{len(set(samples.families[~is_random]))} libraries or fields and from random programs, on AMD Zen 3, 4 and 5.
[The data's page](../data.md#xlas-kernels) has the method.

## Accuracy

Each figure comes from a model that was trained and calibrated without the kernel's library. It covers the kernels of
{metrics.MIN_TIME_US:.0f} us or more that no other library has.
[Training](../training.md#measures) defines the measures.

{held_out.errors("Kernels", origins | by_source)}

## Decisions

These are the timed changes that the model would make at each `confidence`. Loop fusions were timed beside the kernels
that they become with more stored values, or fewer.

{held_out.changes("Splits", ~kinds["a library's fusion"] & ~kinds["a `while` loop"])}

A library's fusion was timed beside loops in its place, with and without stored values.

{held_out.changes("Loops", kinds["a library's fusion"])}

A random program's `while` loops were timed kernel by kernel, and whole.

{held_out.changes("Whole loops", kinds["a `while` loop"])}

## Weak spots

{(Path(__file__).parent / "xla-cpu.md").read_text().strip()}

{held_out.errors("Kind of kernel", kinds)}
"""
    (ROOT / "docs" / "models" / "xla-cpu.md").write_text(card)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
