"""How far a model's timings reach, so that a candidate far beyond them can say so."""

import numpy as np

from fusecost.features import schema
from fusecost.features.featurizer import Rows
from fusecost.model.analytical import Vector

# What says how large, or of what kind, a group is.
WATCHED = (
    *("footprint", "arguments", "kernels", "loops", "code.ops", "code.heavy", "code.loads", "evaluations.max"),
    *("main.size", "main.rank", "main.stride", "reduction.rows", "reduction.extent"),
    *("library.matrix", "library.matrix_half"),
    *(name for name in schema.HISTOGRAMS if name.startswith(("dtype.", "format."))),
)
FAR = 2.0  # times the most that was timed
# A guess, as nothing out there has been timed: each doubling beyond the timings widens the interval by this, in logs.
_WIDENING, _MAX_DOUBLINGS = 0.15, 6


class Reach:
    def __init__(self, limits: dict[str, float]) -> None:
        self.limits = limits
        self._names = list(limits)
        self._columns = [schema.COLUMN_INDEX[name] for name in limits]
        self._limits = np.array(list(limits.values()), np.float64)

    @classmethod
    def of(cls, rows: Rows, before: "Reach | None" = None) -> "Reach":
        limits = {name: float(rows[:, schema.COLUMN_INDEX[name]].max()) for name in WATCHED}
        # One tensor of a dtype or format makes it known, however many a group has.
        limits = {name: limit for name, limit in limits.items() if not (limit and name in schema.HISTOGRAMS)}
        if before:
            limits = {name: max(limit, before.limits[name]) for name, limit in limits.items() if name in before.limits}
        return cls(limits)

    def beyond(self, rows: Rows) -> tuple[dict[int, tuple[str, ...]], Vector]:
        """The features in which each far row is far, by its index; and how much wider every row's interval gets."""
        values = rows[:, self._columns]
        ratios = np.where(self._limits > 0, values / np.maximum(self._limits, 1), (values > 0) * 2 * FAR)
        worst = ratios.max(axis=1, initial=1)
        far = {
            index: tuple(self._names[column] for column in np.flatnonzero(ratios[index] > FAR))
            for index in np.flatnonzero(worst > FAR).tolist()
        }
        return far, _WIDENING * np.minimum(np.log2(worst), _MAX_DOUBLINGS) * (worst > FAR)
