"""Error against minutes of profiling, when a shipped model is adapted to another target: this CPU with 2 threads."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import fusecost
from fusecost.training.dataset import family, read_dataset

MINUTES = (1, 2, 5)


def main(scratch):
    """A third of the families are held out. Their timings count as minutes spent, and only test the models."""
    spent = 0
    for minutes in MINUTES:
        profile = ["profile", "-o", scratch / "all", "--threads", "2", "--budget", str(minutes - spent)]
        subprocess.run([sys.executable, "-m", "fusecost", *profile], check=True)
        shutil.copytree(scratch / "all", scratch / str(minutes))
        spent = minutes
    dataset = read_dataset(scratch / "all")
    held_out = sorted({family(graph) for graph in dataset.graphs.values()})[::3]
    print(f"{len(dataset.timings()) / spent:.0f} labels a minute")

    def report(label, model):
        measures = fusecost.evaluate(scratch / "all", model, held_out)
        print(f"| {label} | {measures['mape']:.0%} | {measures['balanced_accuracy']:.0%} | {measures['counts']}")

    report("shipped", "inductor-cpu")
    for minutes in MINUTES:
        for base in ("inductor-cpu", None):
            model = fusecost.train(scratch / str(minutes), hold_out=held_out, base=base)
            report(f"{minutes} min, {model.data['timings']} timings, {'adapted' if base else 'from scratch'}", model)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
