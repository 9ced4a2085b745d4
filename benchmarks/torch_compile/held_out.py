"""Trains, for each case of the benchmark, a model that never saw its families."""

import argparse
from pathlib import Path

from blocks import BLOCKS, MODELS
from patterns import PATTERNS

import fusecost
from fusecost.model.shipped import default_model

TIMINGS = Path(__file__).parents[2] / "data" / "timings"
FOLDS = 4


def folds(folder, device):
    """By the path of each model, the cases that it plans and the families that it leaves out.

    Cases that share a family share a model.
    """
    related = []
    for name, (families, _) in (BLOCKS | MODELS | PATTERNS).items():
        joined = {f"case {name}", *families.split()}
        related = [joined.union(*(s for s in related if s & joined)), *(s for s in related if not s & joined)]
    prefix = "fold" if device == "cpu" else f"{device}-fold"
    return {folder / f"{prefix}{fold}.model": set().union(*related[fold::FOLDS]) for fold in range(FOLDS)}


def train_missing(folder, device):
    from fusecost.training.fitting import fit  # cold.py counts this file's imports as ours
    from fusecost.training.sources import read_samples

    samples = None
    folder.mkdir(parents=True, exist_ok=True)
    for path, members in folds(folder, device).items():
        if not path.exists():
            samples = samples or read_samples(sorted(TIMINGS.glob(f"{default_model(device)}*")))
            fusecost.save_model(fit(samples.select(~samples.in_families(sorted(members)))), path)


def model_path(case, folder, device):
    return next(path for path, members in folds(folder, device).items() if f"case {case}" in members)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    train_missing(**vars(parser.parse_args()))
