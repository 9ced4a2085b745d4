"""How far a model's timings reach, so that a candidate far beyond them can say so."""

import numpy as np

from fusecost.features import schema
from fusecost.features.featurizer import Rows

# What says how large, or of what kind, a group is.
WATCHED = (
    *("footprint", "arguments", "kernels", "loops", "code.ops", "code.heavy", "code.loads", "evaluations.max"),
    *("main.size", "main.rank", "main.stride", "reduction.rows", "reduction.extent"),
    *("library.matrix", "library.matrix_half"),
    *(name for name in schema.HISTOGRAMS if name.startswith(("dtype.", "format."))),
)


class Reach:
    def __init__(self, limits: dict[str, float]) -> None:
        self.limits = limits
        self.columns = np.array([schema.COLUMN_INDEX[name] for name in limits], np.int64)
        self.most = np.array(list(limits.values()), np.float64).reshape(len(limits))

    @classmethod
    def of(cls, rows: Rows, before: "Reach | None" = None) -> "Reach":
        limits = {name: float(rows[:, schema.COLUMN_INDEX[name]].max()) for name in WATCHED}
        # One tensor of a dtype or format makes it known, however many a group has.
        limits = {name: limit for name, limit in limits.items() if not (limit and name in schema.HISTOGRAMS)}
        if before:
            limits = {name: max(limit, before.limits[name]) for name, limit in limits.items() if name in before.limits}
        return cls(limits)
