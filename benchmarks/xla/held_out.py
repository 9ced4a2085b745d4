"""Trains the benchmark's models, each without the timings of some libraries: `held_out.py FOLDER`."""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from zlib import crc32

import fusecost

TIMINGS = sorted((Path(__file__).parents[2] / "data" / "timings").glob("xla-cpu*"))
FOLDS = 2


def model_without(family: str, folder: Path) -> Path:
    return folder / f"fold{crc32(family.encode()) % FOLDS}.model"


def train(samples, folder: Path, fold: int) -> None:
    from fusecost.training.fitting import fit

    path = folder / f"fold{fold}.model"
    held_out = [family for family in set(samples.families) if model_without(family, folder) == path]
    fusecost.save_model(fit(samples.select(~samples.in_families(held_out)), measures_widening=False), path)


if __name__ == "__main__":
    from fusecost.training.sources import read_samples

    [folder] = map(Path, sys.argv[1:])
    folder.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(train, read_samples(TIMINGS), folder), range(FOLDS)))
