"""The analytical estimate: a roofline with a fitted price on each term of a feature row."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusecost.features import schema
from fusecost.features.featurizer import Rows

Vector = NDArray[np.float64]

RESOURCES = {
    "overhead": schema.OVERHEAD_TERMS,
    "memory": schema.MEMORY_TERMS,
    "compute": schema.COMPUTE_TERMS,
    "latency": schema.LATENCY_TERMS,
}
_STARTS = np.cumsum([0, *map(len, RESOURCES.values())])[:-1]


class Breakdown(NamedTuple):
    """An estimate with its parts, in microseconds; the first axis of each is the rows."""

    terms: Vector
    resources: Vector  # in the order of RESOURCES
    total: Vector


class Roofline:
    """time = overhead + (memory^p + compute^p + latency^p)^(1/p), where p is `overlap`: 1 adds, infinity hides."""

    def __init__(self, prices: Mapping[str, float], overlap: float) -> None:
        self.prices, self.overlap = dict(prices), overlap
        self._prices = np.array([prices.get(term, 0.0) for term in schema.TERMS], dtype=np.float64)

    def break_down(self, rows: Rows) -> Breakdown:
        # No matrix product here: BLAS would round a row differently from one batch to the next.
        terms = rows[:, : len(schema.TERMS)] * self._prices
        resources = np.add.reduceat(terms, _STARTS, axis=1)
        bound = (resources[:, 1:] ** self.overlap).sum(axis=1) ** (1 / self.overlap)
        return Breakdown(terms, resources, resources[:, 0] + bound)

    def shares(self, breakdown: Breakdown) -> Vector:
        """By how much each estimate grows with each resource, in logs. A row's shares add up to 1."""
        overhead, busy = (
            breakdown.resources[:, :1] / breakdown.total[:, None],
            breakdown.resources[:, 1:] ** self.overlap,
        )
        return np.hstack([overhead, (1 - overhead) * busy / (busy.sum(axis=1, keepdims=True) + 1e-300)])
