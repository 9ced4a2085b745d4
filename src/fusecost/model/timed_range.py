"""The most that a model's timings had of some features, so that a candidate far beyond that can say so."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from fusecost.features import schema
from fusecost.features.featurizer import Rows
from fusecost.graph.dtypes import ITEM_BYTES

FAR = 2  # times the most that was timed
FAR_FOR_PRODUCTS = 8  # the time of a large one stays in proportion to its arithmetic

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


class TimedRange:
    def __init__(self, limits: dict[str, float]) -> None:
        self.limits = limits
        self.columns = np.array([schema.COLUMN_INDEX[name] for name in limits], np.int64)
        self.bounds = np.array([_bound(name, limit) for name, limit in limits.items()], np.float64)

    @classmethod
    def of(cls, rows: Rows) -> "TimedRange":
        limits = {name: float(rows[:, schema.COLUMN_INDEX[name]].max()) for name in WATCHED}
        # One tensor of a dtype or format makes it known, however many a group has.
        return cls({name: limit for name, limit in limits.items() if not (limit and name in schema.HISTOGRAMS)})

    def is_far(self, rows: Rows) -> NDArray[np.bool_]:
        return np.asarray((rows[:, self.columns] > self.bounds).any(axis=1))


def _bound(column: str, limit: float) -> float:
    """Above this, a row is unfamiliar."""
    if not limit:
        return 0
    return max(limit, 1) * (FAR_FOR_PRODUCTS if column.startswith("library.") else FAR)
