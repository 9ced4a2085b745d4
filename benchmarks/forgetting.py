"""What a model forgets when it is adapted to one more family of its own machine. It uses the shipped timings."""

from pathlib import Path

import numpy as np

from fusecost.training import fitting, metrics
from fusecost.training.adapting import Adaptation
from fusecost.training.sources import read_samples

TIMINGS = Path(__file__).parent.parent / "data" / "timings"


def main(name):
    """The parent has every other family. A quarter of the new family's kernels are held out."""
    samples = read_samples([TIMINGS / name])
    families = np.unique(samples.families).tolist()
    is_known = samples.in_families(families[::2])
    parent = fitting.fit(samples.select(is_known), measures_widening=False)
    errors = {}
    for family in families[1::6]:
        is_new, is_test = samples.in_families([family]), samples.kernels() % 4 == 0
        new = samples.select(is_new & ~is_test)
        predictors = {
            "the parent": parent.predictor,
            "adapted as for another machine": Adaptation(parent, False, False).fit(new),
            "adapted": Adaptation.of(parent, new).fit(new),
        }
        for label, predictor in predictors.items():
            predicted, parts = predictor.predict(samples.rows)[1], (is_known, ~is_known & ~is_new, is_new & is_test)
            errors.setdefault(label, []).append([metrics.mape(samples.times[at], predicted[at]) for at in parts])
    for label, rows in errors.items():
        print(f"| {name} | {label} |", *(f"{mean:.1%} |" for mean in np.nanmean(np.array(rows, float), axis=0)))


if __name__ == "__main__":
    print("| Timings | Model | The parent's families | Families that neither saw | The new family |")
    print("|---|---|---|---|---|")
    for name in ("inductor-h200", "inductor-cpu"):
        main(name)
