"""How far a model's timings reach, so that a candidate far beyond them can say so."""

from collections.abc import Iterable

import numpy as np

from fusecost.features import schema
from fusecost.features.featurizer import Rows
from fusecost.graph.dtypes import ITEM_BYTES

# The columns that say how large, or of what kind, a group is, and what a warning calls each.
WATCHED = {
    "footprint": "bytes touched",
    "arguments": "number of tensors",
    "kernels": "number of kernels",
    "loops": "number of loops",
    "code.ops": "length of code",
    "code.heavy": "length of code",
    "code.loads": "number of loads",
    "evaluations.max": "repeated evaluation",
    "main.size": "number of elements",
    "main.rank": "number of axes",
    "main.stride": "length of stride",
    "reduction.rows": "number of rows reduced",
    "reduction.extent": "length of reduction",
    "library.matrix": "size of matrix product",
    "library.matrix_half": "size of matrix product",
    **{f"format.{name}": f"use of the {name} layout" for name in schema.FORMATS},
    "format.other": "use of a rare layout",
    **{f"dtype.{name}": f"use of {name}" for name in ITEM_BYTES},
}


def in_words(columns: Iterable[str]) -> list[str]:
    """A model of a later release may watch columns that this one has no words for."""
    return list(dict.fromkeys(WATCHED.get(column, "other respects") for column in columns))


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
