"""The analytical estimate: a roofline with a fitted price on each term of a feature row."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusecost.features import schema
from fusecost.features.featurizer import Rows
from fusecost.model.tree_inputs import COUNT_COLUMNS, INPUT_NAMES, RESOURCES
from fusecost.native.core import Struct, call

Vector = NDArray[np.float64]

_STARTS = np.cumsum([0, *map(len, RESOURCES.values())], dtype=np.int64)


class Breakdown(NamedTuple):
    """An estimate with its parts, in microseconds; the first axis of each is the rows."""

    resources: Vector  # in the order of RESOURCES
    total: Vector


class Roofline:
    """time = overhead + (memory^p + compute^p + latency^p)^(1/p), where p is `overlap`: 1 adds, infinity hides."""

    def __init__(self, prices: Mapping[str, float], overlap: float) -> None:
        self.prices, self.overlap = dict(prices), overlap
        by_term = np.array([prices.get(term, 0.0) for term in schema.TERMS], dtype=np.float64)
        self.compiled = Struct(len(schema.COLUMNS), _STARTS, by_term, float(overlap), len(COUNT_COLUMNS), COUNT_COLUMNS)

    def break_down(self, rows: Rows) -> Breakdown:
        parts = self._evaluate(rows, None)
        return Breakdown(parts[:, :-1], parts[:, -1])

    def tree_inputs(self, rows: Rows) -> Rows:
        self._evaluate(rows, inputs := np.empty((len(rows), len(INPUT_NAMES)), np.float32))
        return inputs

    def _evaluate(self, rows: Rows, inputs: Rows | None) -> Vector:
        parts = np.empty((len(rows), len(RESOURCES) + 1))
        call("break_down", self.compiled, checked(rows), len(rows), parts, inputs)
        return parts

    def shares(self, breakdown: Breakdown) -> Vector:
        """By how much each estimate grows with each resource, in logs. A row's shares add up to 1."""
        overhead, busy = (
            breakdown.resources[:, :1] / breakdown.total[:, None],
            breakdown.resources[:, 1:] ** self.overlap,
        )
        return np.hstack([overhead, (1 - overhead) * busy / (busy.sum(axis=1, keepdims=True) + 1e-300)])


def checked(rows: Rows) -> Rows:
    """As the compiled core must have them."""
    if rows.shape[1:] != (len(schema.COLUMNS),):
        raise ValueError(f"rows of shape {rows.shape} do not have the schema's columns")
    return np.ascontiguousarray(rows, np.float32)
