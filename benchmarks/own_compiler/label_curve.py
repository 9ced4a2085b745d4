"""Trains on the first so many answers of a runner, and judges each model on timed regions."""

import argparse
import shutil
import tempfile
from pathlib import Path

import fusecost
from fusecost.graph.subgraph import extract_group
from fusecost.measure.campaign import key_of
from fusecost.training.dataset import read_dataset

COUNTS = (50, 100, 300, 1000)
MEASURES = ("mape", "balanced_accuracy", "over_optimum", "slower", "coverage")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("profiled", type=Path)
    parser.add_argument("regions", type=Path)
    args = parser.parse_args()
    seen, rows_until = set(), {}
    for row, timing in enumerate(read_dataset(args.profiled).timings(), start=1):
        seen.add(key_of(extract_group(timing.graph, timing.group)))
        rows_until[len(seen)] = row
    lines = (args.profiled / "timings.csv").read_text().splitlines(keepends=True)
    print("| Timings |", " | ".join(MEASURES), "|")
    for count in [*(count for count in COUNTS if count < len(seen)), len(seen)]:
        with tempfile.TemporaryDirectory() as scratch:
            first = Path(shutil.copytree(args.profiled, Path(scratch, "first")))
            (first / "timings.csv").write_text("".join(lines[: 1 + rows_until[count]]))
            report = fusecost.evaluate(args.regions, fusecost.train(first))
        print(f"| {count} |", " | ".join(f"{report[name]:.3f}" for name in MEASURES), "|", flush=True)
    print(report["counts"], report["baselines"])


if __name__ == "__main__":
    main()
