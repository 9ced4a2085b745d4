"""Writes the card of the ascend model. Give it the folder of the tables that docs/data.md lists."""

import sys
from pathlib import Path

import numpy as np
from write import ROOT, table

import fusecost
from fusecost.features.schema import COLUMN_INDEX
from fusecost.training import metrics
from fusecost.training.fitting import fit, folds
from fusecost.training.sources import read_samples

RUNS = {
    "llm_train": ("an LLM's training step, two ranks", "Ascend/msinsight, MulanPSL-2.0"),
    "alexnet_split_core": ("AlexNet training, three runs", "Ascend/msinsight, MulanPSL-2.0"),
    "small_2026": ("a small custom matmul", "AgenticCompiler/Helix, Apache-2.0"),
    "triton_matmul": ("another custom matmul", "AgenticCompiler/Helix, Apache-2.0"),
}
KINDS = {
    "matmul, convolution, attention": ("library.matrix", "library.matrix_half"),
    "reductions": ("kernels.reduction",),
    "TransData and Transpose": ("bytes.transposed",),
    "ops that the op table lacks": ("op.unknown",),
}


def predicted(samples, held_out):
    """Columns: time, low, high."""
    return np.array([each[:3] for each in fit(samples.select(~held_out)).estimate_rows(samples.rows[held_out])])


def measures(label, measured, estimates):
    times, low, high = estimates.T
    factor = np.exp(np.median(np.abs(np.log(times / measured))))
    figures = f"{metrics.mape(measured, times):.0%}", f"{factor:.2f}x", f"{metrics.tau(measured, times):.2f}"
    return [label, len(measured), *figures, f"{metrics.coverage(measured, low, high):.0%}"]


def write_card(folder):
    paths = {run: [p for p in sorted(folder.glob(f"{run}*.csv")) if "statistic" not in p.name] for run in RUNS}
    model, samples = fusecost.load_model("ascend"), read_samples([path for its in paths.values() for path in its])
    if model.data["digest"] != samples.digest():
        raise SystemExit("ascend was not trained on these tables; run data/rebuild-models first")
    in_run = {run: samples.in_families(read_samples(its).families.tolist()) for run, its in paths.items()}
    estimates = np.empty((len(samples.times), 3))
    for fold in folds(samples):
        estimates[fold] = predicted(samples, fold)
    kinds = {kind: samples.rows[:, [COLUMN_INDEX[name] for name in names]].any(axis=1) for kind, names in KINDS.items()}
    kinds["pointwise and the rest"] = ~np.any(list(kinds.values()), axis=0)
    test = np.array([family.rpartition("-")[2][0] in "0123" for family in samples.families])
    held_out = {"the test signatures": test} | {f"all of `{run}`": in_run[run] for run in list(RUNS)[:2]}
    header = ["Signatures", "MAPE", "Median error", "tau", "Coverage"]
    rows = [measures("each quarter of the signatures in turn", samples.times, estimates)]
    rows += [measures(label, samples.times[mask], predicted(samples, mask)) for label, mask in held_out.items()]
    by_kind = [measures(kind, samples.times[mask], estimates[mask]) for kind, mask in kinds.items()]
    data = [[f"`{run}`", what, in_run[run].sum(), credit] for run, (what, credit) in RUNS.items()]
    card = f"""# ascend

Written by `python benchmarks/cards/ascend.py TABLES`, for the model with the digest `{model.info.digest[:16]}`.

**No fused measurement backs this model.** Its tables hold single kernels only. The time of a group is an analytical
extension: the predicted times of its nodes alone, scaled by what the analytical estimate says fusion saves in launches
and memory traffic. Such a score has the basis `analytical`, a guessed interval and a `note`; its `p_gain` is not
calibrated. Whether its plans are faster than GE's own has not been measured.
[Train on your own profiles](../ascend.md) before you rely on it.

## Data and hardware

Public kernel tables of eager PyTorch runs on Ascend chips with split cores; [the data's page](../data.md)
lists the files. None names its chip, and the runs are evidently from different ones, so the model predicts for no chip
in particular.

{table(["Tables", "Workload", "Signatures", "Credit"], data)}

## Accuracy, on single kernels

A signature is a type with its shapes, dtypes and formats; its time is the median of its rows. Settings were chosen
without the test signatures, which are those whose hash starts with 0 to 3. Holding out a whole run is the nearest thing
here to a chip that the model has not seen. Where nothing of its kind is left to train on, a signature has the guessed
interval of an `analytical` estimate. [Training](../training.md#measures) defines the measures.

{table(["Held out", *header], rows)}

{table(["Kind, by quarters", *header], by_kind)}

## Weak spots

- The runs are fitted together. A speed factor for each predicted held-out signatures worse.
- Nothing in int8, in NHWC or on a chip with unified cores was timed, nor any matmul in float16, nor any convolution in
  half precision. Products of those kinds are `analytical`.
- Tables record no attributes, so a pool's window is told from its shapes, and all permutations look alike.
- A fused op of a compiled graph is costed as its main op alone.
"""
    (ROOT / "docs" / "models" / "ascend.md").write_text(card)


if __name__ == "__main__":
    write_card(Path(sys.argv[1]))
