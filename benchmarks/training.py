"""Times `fusecost train` as a whole process on one core, on 20,000 rows and on 200,000.

The rows are made up from the H200's timings: each copy of those is a little larger, and takes a little longer.
"""

import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from processes import ROOT, measured, use_one_core

from fusecost.features import schema
from fusecost.training.libsvm import write_rows
from fusecost.training.samples import join
from fusecost.training.sources import read_samples

COUNTS = (20_000, 200_000)
SCALED = [index for index, term in enumerate(schema.TERMS) if term not in schema.OVERHEAD_TERMS]


def write_files(folder):
    timed = read_samples([ROOT / "data/timings/inductor-h200"])
    rng, copies = np.random.default_rng(0), []
    for copy in range(max(COUNTS) // len(timed.times) + 1):
        rows, growth = timed.rows.copy(), 1 + copy / 100
        rows[:, SCALED] *= growth
        copies.append(replace(timed, rows=rows, times=timed.times * growth * rng.lognormal(0, 0.02, len(rows))))
    joined = join(copies)
    joined = replace(joined, sources=0 * joined.sources, devices={})
    for count in COUNTS:
        write_rows(joined.select(np.arange(len(joined.times)) < count), folder / f"{count}.libsvm")


def main():
    use_one_core()
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, __file__, scratch], check=True)  # or each child would start as large as this
        train = "-m", "fusecost", "train", "-o", f"{scratch}/trained.model"
        runs = [measured(*train, f"{scratch}/{count}.libsvm") for count in COUNTS]
    for count, run in zip(COUNTS, runs):
        ratio = run.seconds / runs[0].seconds
        print(f"{count:,} rows: {run.seconds:.0f} s, {run.megabytes:.0f} MB, {ratio:.1f}x the time of {COUNTS[0]:,}")


if __name__ == "__main__":
    write_files(Path(sys.argv[1])) if sys.argv[1:] else main()
