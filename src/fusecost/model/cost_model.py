"""The learned model: the analytical estimate, corrected by trees."""

import datetime
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress, repeat
from math import fsum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusecost.features import schema
from fusecost.features.featurizer import Rows
from fusecost.graph.dataflow import Group
from fusecost.graph.ops.kinds import Form
from fusecost.graph.ops.table import OPS
from fusecost.graph.types import Graph
from fusecost.model.analytical import Roofline, Vector, checked
from fusecost.model.backing import Backing, Gap, time_by_float32
from fusecost.model.calibration import Calibration
from fusecost.model.devices import Distance, distance
from fusecost.model.kinds import TELLING_COLUMNS
from fusecost.model.odds import Odds, Sides
from fusecost.model.scorer import Estimate, ModelInfo
from fusecost.model.targets.device import Device
from fusecost.model.targets.target import Target
from fusecost.model.timed_range import TimedRange
from fusecost.model.trees import Forest
from fusecost.support.diagnostics import Diagnostic
from fusecost.support.errors import InputError
from fusecost.support.native.core import CORE, Handle, HoldsHandles
from fusecost.support.prose import counted

UNMEASURED_SPREAD = 4.0  # a guess: there are no timings to calibrate an analytical estimate's interval on
_MOST_REMEMBERED = 4096
_MOST_DEVICES = 16

_KERNELS, _LIBRARY = schema.COLUMN_INDEX["kernels"], schema.COLUMN_INDEX["kernels.library"]
_TELLING = np.array([schema.COLUMN_INDEX[name] for name in TELLING_COLUMNS])
_AS_LEARNED = Estimate(0, 0, 0, "learned")[3:]  # all that follows the times
_new_estimate: Callable[[tuple[Any, ...]], Estimate] = partial(tuple.__new__, Estimate)  # twice as fast as Estimate()


@dataclass(frozen=True, eq=False)
class Predictor:
    roofline: Roofline
    forest: Forest

    def predict(self, rows: Rows) -> tuple[Vector, Vector]:
        """The analytical and the learned times."""
        analytical, _, learned = self.evaluate(rows).T
        return analytical, learned

    def sides(self, rows: Rows) -> Sides:
        return Sides(self.roofline.tree_inputs(rows), *self.predict(rows))

    def evaluate(self, rows: Rows) -> Vector:
        """For each row: the analytical time, the trees' correction to that in logs, and the learned time."""
        times = np.empty((len(rows), 3))
        CORE.predict(self.roofline.handle, self.forest.handle, checked(rows), times)
        return times


class _Doubts(NamedTuple):
    """What there is to say of a row that stands out."""

    untimed_ops: tuple[str, ...]
    unfamiliar: tuple[str, ...]
    gap: Gap | None


@dataclass(frozen=True, eq=False)
class CostModel(HoldsHandles):
    """A trained model, from `load_model` or `train`. `info` has its name and digest, and `scores` its accuracy."""

    info: ModelInfo
    target: Target
    predictor: Predictor
    calibration: Calibration
    data: dict[str, Any]  # what it was trained on, as docs/formats.md lists it
    scores: dict[str, float | None]  # on held-out families
    timed_range: TimedRange
    odds: Odds | None = None  # if it was trained on enough pairs
    date: datetime.date | None = None  # of its training, which is no part of its digest

    def __post_init__(self) -> None:
        curve, warning = self.calibration.gain_curve, self._distance.warning
        info = replace(
            self.info, target=self.target, gain_curve=curve, has_odds=bool(self.odds), device_warning=warning
        )
        object.__setattr__(self, "info", info)
        self.backing  # noqa: B018  so that damaged data is found on loading

    def on(self, device: Device | Mapping[str, Any]) -> "CostModel":
        """The same model, predicting for another device. What a dict leaves out is as in this one's."""
        if not isinstance(device, Device):
            device = self.target.device.with_stated(device, "a device")
        if device == self.target.device:
            return self
        if device.rates and not self.target.compiler.scalings:
            raise InputError(
                f"{self.info.name} is for {self.target.compiler.name} code, whose times follow no CPU's rates"
            )
        if (model := self._on_devices.get(device)) is None:
            if len(self._on_devices) >= _MOST_DEVICES:
                self._on_devices.clear()
            data = self.data | {"devices": [each.to_json() for each in self.timed_devices]}
            target = self.target.stating(device_spec=device.to_json())
            model = self._on_devices[device] = replace(self, target=target, data=data)
        return model

    def for_timings_of(self, target: Target) -> "CostModel":
        """Its own device stands for what that does not state."""
        stated = target.description.get("device_spec")
        return self.on(stated) if stated and target.compiler.name == self.target.compiler.name else self

    @property
    def follows_rates(self) -> bool:
        """Whether its predictions do. That takes timings whose device was probed."""
        return any(scaling.weights for scaling in self.predictor.roofline.scalings)

    @cached_property
    def _on_devices(self) -> dict[Device, "CostModel"]:
        return {}

    @cached_property
    def timed_devices(self) -> list[Device]:
        stated = self.data.get("devices", ())
        return [self.target.compiler.device.with_stated(each) for each in stated] or [self.target.device]

    @cached_property
    def _distance(self) -> Distance:
        return distance(self.target.device, self.timed_devices)

    @cached_property
    def backing(self) -> Backing:
        return Backing.stored(self.data, self.timed_range.limits, self.predictor.roofline.prices)

    @cached_property
    def _untimed(self) -> list[str]:
        """Ops that do work and were in no timed group."""
        timed = set(self.data["ops"])
        return [op.name for op in OPS.values() if op.form not in (Form.COMPOSITE, Form.VIEW) and op.name not in timed]

    @cached_property
    def _confidence(self) -> Handle:
        fit, timed = self.calibration.widened_by(self._distance.widening), self.timed_range
        spreads = [np.array(side or (), np.float64) for side in (fit.log_times, fit.lower, fit.upper, fit.library)]
        doubtful = {*self.backing.doubtful_columns(), *(f"op.{name}" for name in self._untimed)}
        columns = np.array([*timed.columns, *(schema.COLUMN_INDEX[name] for name in sorted(doubtful))], np.int64)
        bounds = np.concatenate([timed.bounds, np.zeros(len(doubtful))])
        return Handle(CORE.new_confidence, len(schema.COLUMNS), *spreads, _LIBRARY, columns, bounds)

    def estimate(self, graph: Graph, groups: Sequence[Group]) -> list[Estimate]:
        rows = self.target.featurize(graph, groups)
        estimates = self.estimate_rows(rows)
        if (most := self.data.get("max_nodes")) is None:
            return estimates
        if larger := [index for index, group in enumerate(groups) if len(group.nodes) > most]:
            for index, estimate in zip(larger, self._extend(graph, [groups[index] for index in larger], rows[larger])):
                estimates[index] = estimate
        return estimates

    def p_gains(self, graph: Graph, changes: Sequence[tuple[Group, Group]]) -> list[float]:
        """Each change is its kernels as one group, before it and after it. Empty if the model has no odds."""
        if not self.odds:
            return []
        before, after = (self.predictor.sides(self.target.featurize(graph, side)) for side in zip(*changes))
        return list(map(float, self.odds.p_gains(before, after)))

    def _extend(self, graph: Graph, groups: list[Group], rows: Rows) -> list[Estimate]:
        """For groups larger than any timed: their nodes' times alone, scaled as the analytical estimate says."""
        numbers = list({number: None for group in groups for number in group.nodes})
        single_rows = self.target.featurize(graph, [Group((number,)) for number in numbers])
        roofline, most = self.predictor.roofline, self.data["max_nodes"]
        alone = dict(zip(numbers, self.estimate_rows(single_rows)))
        analytical = dict(zip(numbers, roofline.break_down(single_rows).total.tolist()))
        note = Diagnostic(
            "larger_than_timed",
            f"no fused measurement backs the times of groups of over {counted(most, 'node')}: "
            "they are an analytical extension of measured single-op times",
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
        rows, times, stands_out = checked(rows), np.empty((len(rows), 4)), np.empty(len(rows), np.uint8)
        handles = self.predictor.roofline.handle, self.predictor.forest.handle, self._confidence
        CORE.estimate(*handles, rows, times, stands_out)
        learned = times.T[1:].tolist()
        estimates = list(map(_new_estimate, zip(*learned, *map(repeat, _AS_LEARNED))))
        for index in np.logical_or(stands_out, rows[:, _KERNELS] == 0).nonzero()[0].tolist():
            analytical, time_us, low, high = times[index].tolist()
            if rows[index, _KERNELS]:
                estimates[index] = self._doubted(rows[index], analytical, time_us, low, high)
            else:  # memory is only relabelled
                estimates[index] = unmeasured(analytical)
        return estimates

    def _doubted(self, row: Rows, analytical: float, time_us: float, low: float, high: float) -> Estimate:
        untimed, unfamiliar, gap = self._doubts(row)
        if gap is None:
            if unfamiliar:
                low, high = self.calibration.widened(low, high)
            return Estimate(time_us, low, high, "learned", untimed, unfamiliar)
        if gap.float32_factor:
            [time_us] = time_by_float32(self.predictor.roofline, row[None], gap.float32_factor).tolist()
        elif not gap.keeps_trees:
            time_us = analytical
        return unmeasured(time_us, untimed)._replace(unfamiliar=unfamiliar, note=gap.note)

    def _doubts(self, row: Rows) -> _Doubts:
        timed, remembered = self.timed_range, self._remembered_doubts
        is_present, is_far = row[_TELLING] != 0, row[timed.columns] > timed.bounds
        key = is_present.tobytes() + is_far.tobytes()
        if (doubts := remembered.get(key)) is None:
            present = set(compress(TELLING_COLUMNS, is_present))
            untimed = tuple(name for name in self._untimed if f"op.{name}" in present)
            doubts = _Doubts(untimed, tuple(compress(timed.limits, is_far)), self.backing.gap(present))
            if len(remembered) >= _MOST_REMEMBERED:
                remembered.clear()
            remembered[key] = doubts
        return doubts

    @cached_property
    def _remembered_doubts(self) -> dict[bytes, _Doubts]:
        return {}


def is_library(rows: Rows) -> NDArray[np.bool_]:
    return rows[:, _LIBRARY] > 0


def unmeasured(time_us: float, untimed_ops: tuple[str, ...] = ()) -> Estimate:
    return Estimate(time_us, time_us / UNMEASURED_SPREAD, time_us * UNMEASURED_SPREAD, "analytical", untimed_ops)
