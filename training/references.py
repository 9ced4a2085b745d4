"""Cancels a machine's drift, by the times of a reference kernel that ran beside each timing."""

from pathlib import Path

import numpy as np

from fusecost.readers.timings.tables import read_table

REFERENCES = "references.csv"
REFERENCE_COLUMNS = ("graph", "batch", "reference_us")

_UNDISTURBED = 0.1  # the quantile of its times that stands for the machine at full speed, as the probe sees it
# Of its slowdown in logs, the part that other kernels share. Fitted: 0.4 if they wait for memory, else 0.6.
_FELT = 0.6


def slowdowns(folder: Path) -> dict[tuple[str, str], float]:
    """By graph and batch, about how much slower than at full speed a kernel ran."""
    if not (folder / REFERENCES).exists():
        return {}
    table = read_table(folder / REFERENCES, REFERENCE_COLUMNS)
    times = table.times("reference_us")
    usual = float(np.quantile(times, _UNDISTURBED)) if times else 1
    keys = zip(table.columns["graph"], table.columns["batch"])
    return {key: (time / usual) ** _FELT for key, time in zip(keys, times)}
