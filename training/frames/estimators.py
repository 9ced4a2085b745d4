"""The featurizer and the training recipe as scikit-learn estimators."""

import logging
import os
import pickle
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from fusecost.features import schema
from fusecost.features.featurizer import Rows
from fusecost.model.analytical import Vector
from fusecost.model.cost_model import CostModel
from fusecost.model.shipped import DEFAULT_MODEL
from fusecost.model.storage import load_model
from fusecost.model.targets.migration import stored_target
from fusecost.model.targets.registry import FOR_UNKNOWN
from fusecost.model.targets.target import LEARNED, Target, assumed_compiler_warning
from fusecost.readers.timings.dropped import IMPOSSIBLE_TIME, is_possible
from fusecost.support.errors import InputError, show
from fusecost.training import fitting
from fusecost.training.dataset import Refused, Timing
from fusecost.training.frames.cells import Record, graph_in, group_in, read_records, text_in
from fusecost.training.frames.matrices import check_same_target, in_schema_order, schema_version_of
from fusecost.training.frames.rows import TARGET, frame_of_rows
from fusecost.training.samples import Samples, samples_of
from fusecost.training.source_rules import with_rules_from
from fusecost.training.sources import ReadyRows

Model = CostModel | str | os.PathLike[str]

_GROUP_COLUMNS = ("graph", "nodes")
_LOG = logging.getLogger("fusecost")


class Featurizer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Turns a DataFrame with the columns `graph` and `nodes` into feature rows. It learns nothing from data.

    `target` is what they are counted for: the content of a target.json, or a model, by its name or path or itself.
    """

    def __init__(self, target: Mapping[str, Any] | Model = DEFAULT_MODEL) -> None:
        self.target = target

    def fit(self, X: pd.DataFrame, y: object = None) -> Self:
        self.target_ = _target(self.target)
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        check_is_fitted(self)
        samples = samples_of(read_records(X, "X", _GROUP_COLUMNS, _untimed), self.target_)
        return frame_of_rows(samples.rows, self.target_, X.index)

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        check_is_fitted(self)
        return np.array(schema.COLUMNS, dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.transformer_tags.preserves_dtype = []
        return tags


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Fits microseconds to feature rows as `train` does. `model_` is then a CostModel, to save and to plan with.

    `target` is as the Featurizer's, and is needed only if the rows do not carry theirs. `base` is a model to adapt.
    """

    def __init__(
        self, target: Mapping[str, Any] | Model | None = None, *, base: Model | None = None, name: str | None = None
    ) -> None:
        self.target = target
        self.base = base
        self.name = name

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        timings: pd.DataFrame | None = None,
        refusals: pd.DataFrame | None = None,
    ) -> Self:
        """`groups` has each row's family. `timings` is the Featurizer's input, which also tells merges and batches.

        Rules are learned from those, and from a data set's `refusals`.
        """
        matrix, times = validate_data(
            self, X, y, dtype=np.float32, ensure_all_finite=False, ensure_min_samples=2, y_numeric=True
        )
        rows = self._rows(matrix)
        target = replace(self._target_of(X), schema_version=schema_version_of(rows))
        base = None if self.base is None else _model(self.base)
        if base and base.target.schema_version != target.schema_version:
            raise InputError(f"{base.info.name} reads another version of the features; make it the rows' target")
        if not (self.name is None or isinstance(self.name, str)):
            raise InputError(f"name must be a string, not {show(self.name)}")
        timed = _aligned(timings, X)
        target = _with_learned_rules(target, timed, refusals, base)
        samples = _samples(target, rows, _checked_times(times), timed)
        if groups is not None:
            check_consistent_length(rows, groups)
            samples = replace(samples, families=column_or_1d(groups).astype(np.str_))
        source = ReadyRows(**vars(samples), dropped=[])
        self.model_ = fitting.train([source], self.name, (), base)
        return self

    def predict(self, X: ArrayLike) -> Vector:
        """Microseconds, for one run of each group."""
        check_is_fitted(self)
        rows = self._rows(validate_data(self, X, dtype=np.float32, ensure_all_finite=False, reset=False))
        if carried := _carried_target(X):
            check_same_target(carried, self.model_.target, may_differ_in_device=True)
        if schema_version_of(rows) != self.model_.target.schema_version:
            raise InputError("X has another version of the features than the rows that were fitted")
        return np.array([estimate.time_us for estimate in self.model_.estimate_rows(rows)])

    def _rows(self, matrix: Rows) -> Rows:
        return in_schema_order(matrix, getattr(self, "feature_names_in_", None))

    def _target_of(self, X: ArrayLike) -> Target:
        carried = _carried_target(X)
        target = carried if self.target is None else _target(self.target)
        if target is None:
            raise InputError("X does not say what its rows were counted for; give the Regressor a target")
        if carried:
            check_same_target(carried, target)
        return target

    def __getstate__(self) -> dict[str, Any]:
        """The model goes as bytes, or joblib may map its arrays from a file, and the core takes only plain ones."""
        state = dict(super().__getstate__())
        if "model_" in state:
            state["model_"] = pickle.dumps(self.model_)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "model_" in state:
            state = state | {"model_": pickle.loads(state["model_"])}
        super().__setstate__(state)

    def __sklearn_is_fitted__(self) -> bool:
        """A fit that fails has already noted X's columns."""
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.target_tags.positive_only = True
        return tags


def _model(model: Model) -> CostModel:
    if not isinstance(model, CostModel | str | os.PathLike):
        raise InputError(f"expected a model, its name or its path, not {show(model)}")
    return model if isinstance(model, CostModel) else load_model(model)


def _target(given: Mapping[str, Any] | Model) -> Target:
    if not isinstance(given, Mapping):
        return _model(given).target
    target = Target(dict(given))
    if "codegen" not in given:
        _LOG.warning(assumed_compiler_warning(target))
    return target


def _carried_target(X: object) -> Target | None:
    description = X.attrs.get(TARGET) if isinstance(X, pd.DataFrame) else None
    return None if description is None else stored_target(description, schema.VERSION)


def _untimed(record: Record) -> Timing:
    family = text_in(record, "family")
    return Timing(graph_in(record), group_in(record, "nodes"), np.nan, text_in(record, "batch"), family)


def _checked_times(y: ArrayLike) -> Vector:
    times = np.asarray(y, np.float64)
    for position, time_us in enumerate(times.tolist()):
        if not is_possible(time_us):
            raise InputError(f"y[{position}] is {time_us} microseconds: {IMPOSSIBLE_TIME}")
    return times


def _aligned(timings: pd.DataFrame | None, X: ArrayLike) -> list[Timing] | None:
    if timings is None:
        return None
    read = read_records(timings, "timings", _GROUP_COLUMNS, _untimed)
    check_consistent_length(X, read)
    if isinstance(X, pd.DataFrame) and not X.index.equals(timings.index):
        raise InputError("X and timings must have the same index, so that their rows go together")
    return read


def _refused(record: Record) -> Refused:
    return Refused(graph_in(record), group_in(record, "nodes"), text_in(record, "why"))


def _with_learned_rules(
    target: Target, timings: list[Timing] | None, refusals: pd.DataFrame | None, base: CostModel | None
) -> Target:
    """As `train` learns them, which it cannot do from rows."""
    if timings is None and refusals is not None:
        raise InputError("rules are learned from what was built too, so refusals need timings")
    if timings is None or target.rules not in (FOR_UNKNOWN, LEARNED):
        return target
    refused = [] if refusals is None else read_records(refusals, "refusals", _GROUP_COLUMNS, _refused)
    carried = [target.learned_rules] if target.rules == LEARNED and target.learned_rules else []
    ruled, warnings = with_rules_from(target, timings, refused, carried, base.target if base else None)
    if refusals is None and not carried and target.description.get("runner"):
        warnings.append("the rules have not seen the runner's refusals, and may allow those; give `fit` the refusals")
    for warning in warnings:
        _LOG.warning(warning)
    return ruled


def _samples(target: Target, rows: Rows, times: Vector, timings: list[Timing] | None) -> Samples:
    if timings is not None:
        return replace(samples_of(timings, target), rows=rows, times=times)
    count = len(times)
    families = np.full(count, target.name)
    no_merges = np.empty((0, 3), np.intp)
    return Samples(target, rows, times, families, no_merges, np.full(count, -1, np.intp), np.zeros(count, np.intp))
