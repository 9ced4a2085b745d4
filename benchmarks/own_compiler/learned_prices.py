"""Prices XLA's timed kernels as a compiler of unknown habits counts them. A new compiler's fit may start from those."""

import json
from pathlib import Path

from fusecost.compilers.generic import LEARNED_PRICES, Generic
from fusecost.model.targets.target import Target
from fusecost.training.dataset import read_dataset
from fusecost.training.drift import without_drift
from fusecost.training.roofline_fit import fit_roofline, guessed_roofline
from fusecost.training.samples import join, samples_of

TIMINGS = Path(__file__).parents[2] / "data" / "timings"
ONE_KERNEL_EACH = ("xla-cpu", "xla-cpu-jax-0.10")

target, guess = Target({"codegen": Generic.name}), guessed_roofline(Generic())
samples = without_drift(
    join([samples_of(read_dataset(TIMINGS / name).timings(), target) for name in ONE_KERNEL_EACH]), guess
)
LEARNED_PRICES.write_text(json.dumps(fit_roofline(samples.rows, samples.times, guess).prices, indent=0) + "\n")
