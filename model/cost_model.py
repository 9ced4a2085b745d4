"""The learned model: the analytical estimate, corrected by trees."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import fsum, inf
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusecost.features import schema
from fusecost.features.featurizer import Rows, featurize
from fusecost.graph.dataflow import Group
from fusecost.graph.ops import OPS, Form
from fusecost.graph.types import Graph
from fusecost.model.analytical import Roofline, Vector
from fusecost.model.calibration import Calibration
from fusecost.model.reach import Reach
from fusecost.model.scorer import Estimate, ModelInfo
from fusecost.model.target import Target
from fusecost.model.tree_inputs import INPUT_NAMES, tree_inputs
from fusecost.model.trees import Forest

UNMEASURED_SPREAD = 4.0  # a guess: there are no timings to calibrate an analytical estimate's interval on

_KERNELS = schema.COLUMN_INDEX["kernels"]


@dataclass(frozen=True, eq=False)
class Predictor:
    roofline: Roofline
    forest: Forest

    @cached_property
    def _inputs(self) -> list[int]:
        return [INPUT_NAMES.index(name) for name in self.forest.feature_names]

    def predict(self, rows: Rows) -> tuple[Vector, Vector]:
        """The analytical and the learned times."""
        breakdown = self.roofline.break_down(rows)
        correction = self.forest.predict(tree_inputs(rows, breakdown)[:, self._inputs])
        return breakdown.total, breakdown.total * np.exp(correction)


@dataclass(frozen=True, eq=False)
class CostModel:
    info: ModelInfo
    target: Target
    predictor: Predictor
    calibration: Calibration
    data: dict[str, Any]  # what it was trained on: `digest`, `timings`, `families`, `ops`, `max_nodes`
    scores: dict[str, float | None]  # on held-out families
    reach: Reach | None = None

    @cached_property
    def _untimed(self) -> list[str]:
        """Ops that do work and were in no timed group."""
        timed = set(self.data["ops"])
        return [op.name for op in OPS.values() if op.form not in (Form.COMPOSITE, Form.VIEW) and op.name not in timed]

    @cached_property
    def _untimed_columns(self) -> list[int]:
        return [schema.COLUMN_INDEX[f"op.{name}"] for name in self._untimed]

    def estimate(self, graph: Graph, groups: Sequence[Group]) -> list[Estimate]:
        rows = featurize(graph, groups, self.target.codegen)
        estimates = self.estimate_rows(rows)
        most = self.data.get("max_nodes", inf)
        if larger := [index for index, group in enumerate(groups) if len(group.nodes) > most]:
            for index, estimate in zip(larger, self._extend(graph, [groups[index] for index in larger], rows[larger])):
                estimates[index] = estimate
        return estimates

    def _extend(self, graph: Graph, groups: list[Group], rows: Rows) -> list[Estimate]:
        """For groups larger than any timed: their nodes' times alone, scaled as the analytical estimate says."""
        numbers = list({number: None for group in groups for number in group.nodes})
        single_rows = featurize(graph, [Group((number,)) for number in numbers], self.target.codegen)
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
        analytical, learned = self.predictor.predict(rows)
        unfamiliar, widening = self.reach.beyond(rows) if self.reach else ({}, np.zeros(len(rows)))
        low, high = self.calibration.interval(learned, is_library(rows), widening)
        estimates = [Estimate(*times, "learned") for times in zip(learned.tolist(), low.tolist(), high.tolist())]
        for index, features in unfamiliar.items():
            estimates[index] = estimates[index]._replace(unfamiliar=features)
        untimed = rows[:, self._untimed_columns]
        for index in np.flatnonzero(untimed.any(axis=1) | (rows[:, _KERNELS] == 0)).tolist():
            names = tuple(self._untimed[column] for column in np.flatnonzero(untimed[index]))
            # Trees know a generated loop by its work, whichever op does it. Library calls are another matter.
            if names and all(OPS[name].form is not Form.LIBRARY for name in names):
                estimates[index] = estimates[index]._replace(untimed_ops=names)
            else:
                estimates[index] = unmeasured(float(analytical[index]), names)
        return estimates


def is_library(rows: Rows) -> NDArray[np.bool_]:
    return rows[:, schema.COLUMN_INDEX["kernels.library"]] > 0


def unmeasured(time_us: float, untimed_ops: tuple[str, ...] = ()) -> Estimate:
    return Estimate(time_us, time_us / UNMEASURED_SPREAD, time_us * UNMEASURED_SPREAD, "analytical", untimed_ops)
