"""The analytical estimate: a roofline with a fitted price on each term of a feature row."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusecost.features import schema
from fusecost.features.featurizer import Rows
from fusecost.model.targets.scalings import Scaling
from fusecost.model.tree_inputs import COUNT_COLUMNS, INPUT_NAMES, RESOURCES
from fusecost.support.native.core import CORE, Handle, HoldsHandles

Vector = NDArray[np.float64]

_STARTS = np.cumsum([0, *map(len, RESOURCES.values())], dtype=np.int64)
_SCALING_COLUMNS = np.array([schema.COLUMN_INDEX[name] for name in ("threads.parts", *schema.RATE_COLUMNS)], np.int64)


class Breakdown(NamedTuple):
    """An estimate with its parts, in microseconds; the first axis of each is the rows."""

    resources: Vector  # in the order of RESOURCES
    total: Vector


class Roofline(HoldsHandles):
    """time = overhead + (memory^p + compute^p + latency^p)^(1/p), where p is `overlap`: 1 adds, infinity hides."""

    def __init__(self, prices: Mapping[str, float], overlap: float, scalings: Sequence[Scaling] = ()) -> None:
        self.prices, self.overlap, self.scalings = dict(prices), overlap, tuple(scalings)
        self._by_term = np.array([prices.get(term, 0.0) for term in schema.TERMS], dtype=np.float64)
        self._overlap = float(overlap)

    @cached_property
    def handle(self) -> Handle:
        weights = [[each.is_shared, *(each.weights.get(rate, 0) for rate in schema.RATES)] for each in self.scalings]
        scalings = _SCALING_COLUMNS, np.array(weights, np.float64), self.scaling_of_term()
        return Handle(
            CORE.new_roofline, len(schema.COLUMNS), _STARTS, self._by_term, self._overlap, COUNT_COLUMNS, *scalings
        )

    def scaling_of_term(self) -> NDArray[np.int64]:
        """Scalings count from 1, and 0 is none."""
        numbers = {term: number for number, scaling in enumerate(self.scalings, start=1) for term in scaling.terms}
        return np.array([numbers.get(term, 0) for term in schema.TERMS], np.int64)

    def costs(self, rows: Rows) -> Vector:
        """Microseconds, with a column for each term."""
        costs = np.empty((len(rows), len(schema.TERMS)))
        CORE.term_costs(self.handle, checked(rows), costs)
        return costs

    def break_down(self, rows: Rows) -> Breakdown:
        parts = np.empty((len(rows), len(RESOURCES) + 1))
        CORE.break_down(self.handle, checked(rows), parts)
        return Breakdown(parts[:, :-1], parts[:, -1])

    def tree_inputs(self, rows: Rows) -> Rows:
        inputs = np.empty((len(rows), len(INPUT_NAMES)), np.float32)
        CORE.tree_inputs(self.handle, checked(rows), inputs)
        return inputs

    def shares(self, breakdown: Breakdown) -> Vector:
        """By how much each estimate grows with each resource, in logs. A row's shares add up to 1."""
        overhead = breakdown.resources[:, :1] / breakdown.total[:, None]
        busy = breakdown.resources[:, 1:] ** self.overlap
        return np.hstack([overhead, (1 - overhead) * busy / (busy.sum(axis=1, keepdims=True) + 1e-300)])


def checked(rows: Rows) -> Rows:
    """As the compiled core must have them."""
    if rows.shape[1:] != (len(schema.COLUMNS),):
        raise ValueError(f"rows of shape {rows.shape} do not have the schema's columns")
    rows = np.ascontiguousarray(rows, np.float32)
    return rows if rows.flags.aligned else rows.copy()  # a request's binary rows start wherever its JSON ends
