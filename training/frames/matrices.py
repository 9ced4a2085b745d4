"""Checks that a user's matrix is still feature rows. The model prices amounts, so scaled ones would mislead it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fusecost.features import schema
from fusecost.features.featurizer import Rows
from fusecost.model.targets.target import Target
from fusecost.support.errors import InputError, show
from fusecost.support.prose import quoted

_CALLS = schema.COLUMN_INDEX["calls"]
_VERSION = schema.COLUMN_INDEX["schema_version"]
_UNCHANGED = "give the rows as they were featurized"


def in_schema_order(matrix: Rows, names: Sequence[str] | None) -> Rows:
    """A matrix with no names must have that order already."""
    _refuse(~np.isfinite(matrix).all(axis=1), "has NaN or inf, as that of an illegal candidate does; leave it out")
    if (matrix < 0).any():
        raise InputError(f"Negative values in data: features are amounts; {_UNCHANGED}")
    if names is not None:
        matrix = matrix[:, _positions(list(names))]
    if matrix.shape[1] != len(schema.COLUMNS):
        raise InputError(f"X has {matrix.shape[1]} feature(s), and a row has {len(schema.COLUMNS)}; {_UNCHANGED}")
    _refuse(~np.isin(matrix[:, _VERSION], schema.VERSIONS), f"has an unknown 'schema_version'; {_UNCHANGED}")
    _refuse(matrix[:, _CALLS] != 1, "is not of one group, since 'calls' is not 1; give a partition's groups as rows")
    return np.ascontiguousarray(matrix)


def schema_version_of(rows: Rows) -> int:
    _refuse(rows[:, _VERSION] != rows[0, _VERSION], "has another 'schema_version' than the first; featurize them alike")
    return int(rows[0, _VERSION])


def check_same_target(counted_for: Target, target: Target, may_differ_in_device: bool = False) -> None:
    theirs, ours = counted_for.compiler.name, target.compiler.name
    if theirs != ours:
        raise InputError(f"the rows of X were counted for {theirs} code, and the Regressor is for {ours} code")
    if counted_for.device != target.device and not may_differ_in_device:
        raise InputError(f"the rows of X were counted for another 'device_spec' than that of {show(target.name)}")


def _positions(names: list[str]) -> list[int]:
    position = {name: index for index, name in enumerate(names)}
    if extra := [name for name in names if name not in schema.COLUMN_INDEX]:
        raise InputError(f"X has columns that are not features: {quoted(extra)}")
    if missing := [name for name in schema.COLUMNS if name not in position]:
        raise InputError(f"X lacks the features {quoted(missing)}; {_UNCHANGED}")
    return [position[name] for name in schema.COLUMNS]


def _refuse(is_bad: NDArray[np.bool_] | np.bool_, problem: str) -> None:
    if is_bad.any():
        raise InputError(f"the row of X at position {np.argmax(is_bad)} {problem}")
