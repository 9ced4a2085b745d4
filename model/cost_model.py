"""The learned model: the analytical estimate, corrected by trees."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from math import fsum, inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusecost.features import schema
from fusecost.features.featurizer import Rows
from fusecost.graph.dataflow import Group
from fusecost.graph.ops.kinds import Form
from fusecost.graph.ops.table import OPS
from fusecost.graph.types import Graph
from fusecost.model.analytical import Roofline, Vector, checked
from fusecost.model.calibration import Calibration
from fusecost.model.reach import Reach
from fusecost.model.scorer import Estimate, ModelInfo
from fusecost.model.trees import Forest
from fusecost.native.core import (
    BytesOut,
    Doubles,
    DoublesOut,
    Floats,
    Function,
    Handle,
    HandleOut,
    HoldsHandles,
    Int,
    Ints,
)
from fusecost.targets.target import Target

UNMEASURED_SPREAD = 4.0  # a guess: there are no timings to calibrate an analytical estimate's interval on

_NEW_CONFIDENCE = Function(
    "fusecost_new_confidence", Int, Doubles, Doubles, Doubles, Doubles, Int, Ints, Doubles, Ints, HandleOut
)
_PREDICT = Function("fusecost_predict", Handle, Handle, Floats, DoublesOut)
_ESTIMATE = Function("fusecost_estimate", Handle, Handle, Handle, Floats, DoublesOut, BytesOut, BytesOut)
_KERNELS, _LIBRARY = schema.COLUMN_INDEX["kernels"], schema.COLUMN_INDEX["kernels.library"]
_new_estimate: Callable[[tuple[Any, ...]], Estimate] = partial(tuple.__new__, Estimate)  # twice as fast as Estimate()


@dataclass(frozen=True, eq=False)
class Predictor:
    roofline: Roofline
    forest: Forest

    def predict(self, rows: Rows) -> tuple[Vector, Vector]:
        """The analytical and the learned times."""
        analytical, _, learned = self.evaluate(rows).T
        return analytical, learned

    def evaluate(self, rows: Rows) -> Vector:
        """For each row: the analytical time, the trees' correction to that in logs, and the learned time."""
        times = np.empty((len(rows), 3))
        _PREDICT(self.roofline.handle, self.forest.handle, checked(rows), times)
        return times


@dataclass(frozen=True, eq=False)
class CostModel(HoldsHandles):
    info: ModelInfo
    target: Target
    predictor: Predictor
    calibration: Calibration
    data: dict[str, Any]  # what it was trained on: `digest`, `timings`, `families`, `ops`, `max_nodes`
    scores: dict[str, float | None]  # on held-out families
    reach: Reach | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "info", replace(self.info, target=self.target, gain_curve=self.calibration.gain_curve))

    @cached_property
    def _untimed(self) -> list[str]:
        """Ops that do work and were in no timed group."""
        timed = set(self.data["ops"])
        return [op.name for op in OPS.values() if op.form not in (Form.COMPOSITE, Form.VIEW) and op.name not in timed]

    @cached_property
    def _watched(self) -> Reach:
        return self.reach or Reach({})

    @cached_property
    def _confidence(self) -> Handle:
        fit, reach = self.calibration, self._watched
        spreads = [np.array(side or (), np.float64) for side in (fit.log_times, fit.lower, fit.upper, fit.library)]
        untimed = np.array([schema.COLUMN_INDEX[f"op.{name}"] for name in self._untimed], np.int64)
        return Handle(_NEW_CONFIDENCE, len(schema.COLUMNS), *spreads, _LIBRARY, reach.columns, reach.most, untimed)

    def estimate(self, graph: Graph, groups: Sequence[Group]) -> list[Estimate]:
        rows = self.target.featurize(graph, groups)
        estimates = self.estimate_rows(rows)
        most = self.data.get("max_nodes", inf)
        if larger := [index for index, group in enumerate(groups) if len(group.nodes) > most]:
            for index, estimate in zip(larger, self._extend(graph, [groups[index] for index in larger], rows[larger])):
                estimates[index] = estimate
        return estimates

    def _extend(self, graph: Graph, groups: list[Group], rows: Rows) -> list[Estimate]:
        """For groups larger than any timed: their nodes' times alone, scaled as the analytical estimate says."""
        numbers = list({number: None for group in groups for number in group.nodes})
        single_rows = self.target.featurize(graph, [Group((number,)) for number in numbers])
        roofline, most = self.predictor.roofline, self.data["max_nodes"]
        alone = dict(zip(numbers, self.estimate_rows(single_rows)))
        analytical = dict(zip(numbers, roofline.break_down(single_rows).total.tolist()))
        note = (
            f"no fused measurement backs the times of groups of over {most} node{'s' * (most > 1)}: "
            "they are an analytical extension of measured single-op times"
        )
        estimates = []
        for group, fused in zip(groups, roofline.break_down(rows).total.tolist()):
            parts = [alone[number] for number in group.nodes]
            time_us = fsum([part.time_us for part in parts]) * fused / fsum(map(analytical.__getitem__, group.nodes))
            untimed = tuple(sorted({name for part in parts for name in part.untimed_ops}))
            unfamiliar = tuple(sorted({name for part in parts for name in part.unfamiliar}))
            estimates.append(unmeasured(time_us, untimed)._replace(unfamiliar=unfamiliar, note=note))
        return estimates

    def estimate_rows(self, rows: Rows) -> list[Estimate]:
        times, is_flagged = np.empty((len(rows), 4)), np.empty(len(rows), np.uint8)
        flags = np.empty((len(rows), len(self._watched.most) + len(self._untimed)), np.uint8)
        handles = self.predictor.roofline.handle, self.predictor.forest.handle, self._confidence
        _ESTIMATE(*handles, checked(rows), times, flags, is_flagged)
        estimates = []
        judged = zip(times.tolist(), is_flagged.tolist(), rows[:, _KERNELS].tolist())
        for index, ((analytical, time_us, low, high), has_flags, kernels) in enumerate(judged):
            if kernels and not has_flags:
                estimates.append(_new_estimate((time_us, low, high, "learned", (), (), None)))
            else:
                estimates.append(self._flagged(analytical, time_us, low, high, flags[index].tobytes(), kernels > 0))
        return estimates

    def _flagged(
        self, analytical: float, time_us: float, low: float, high: float, flags: bytes, runs: bool
    ) -> Estimate:
        if flags not in self._meanings:
            watched = self._watched.limits
            untimed = tuple(compress(self._untimed, flags[len(watched) :]))
            # Trees know a generated loop by its work, whichever op does it. Library calls are another matter.
            is_known = all(OPS[name].form is not Form.LIBRARY for name in untimed)
            self._meanings[flags] = untimed, tuple(compress(watched, flags)), is_known
        untimed, unfamiliar, is_known = self._meanings[flags]
        if is_known and (runs or untimed):
            return Estimate(time_us, low, high, "learned", untimed, unfamiliar)
        return unmeasured(analytical, untimed)

    @cached_property
    def _meanings(self) -> dict[bytes, tuple[tuple[str, ...], tuple[str, ...], bool]]:
        return {}


def is_library(rows: Rows) -> NDArray[np.bool_]:
    return rows[:, _LIBRARY] > 0


def unmeasured(time_us: float, untimed_ops: tuple[str, ...] = ()) -> Estimate:
    return Estimate(time_us, time_us / UNMEASURED_SPREAD, time_us * UNMEASURED_SPREAD, "analytical", untimed_ops)
