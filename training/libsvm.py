"""Feature rows as libsvm text, with what libsvm cannot hold in a JSON file beside it; see docs/formats.md."""

import io
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_svmlight_file

from fusecost.features import schema
from fusecost.features.featurizer import Rows
from fusecost.model.targets.migration import stored_target
from fusecost.model.targets.target import Target
from fusecost.support.errors import InputError, show
from fusecost.support.files import is_stream, whole_file, write_whole
from fusecost.support.json_text import json_text, parse_json
from fusecost.training.samples import Samples

VERSION = 1
_ROWS_AT_ONCE = 4096
_MISSING_ROW = f"0 0:nan {len(schema.COLUMNS) - 1}:nan"


def sidecar(path: Path) -> Path:
    return path.with_name(f"{path.name}.json")


def check_sidecar_is_free(path: Path) -> None:
    """The user names only the rows, and would not expect the file beside them to go, unless it is a sidecar too."""
    beside = sidecar(path)
    if not beside.exists():
        return
    try:
        description = parse_json(beside.read_bytes())
    except InputError:
        description = None
    if not isinstance(description, dict) or not {"schema", "columns"} <= description.keys():
        raise InputError(f"{beside} is in the way of the rows' column names; move it, or give the rows another name")


def write_rows(samples: Samples, path: Path) -> None:
    description = _description(samples.target, "time_us") | {
        "families": samples.families.tolist(),
        "merges": samples.merges.tolist(),
        "batches": samples.batches.tolist(),
        "sources": samples.sources.tolist(),
    }
    if len(samples.pairs):
        description["pairs"] = samples.pairs.tolist()
    if others := {source: each for source, each in samples.devices.items() if each != samples.target.device}:
        description["devices"] = {str(source): each.to_json() for source, each in others.items()}
    _write(map(_line, samples.times.tolist(), samples.rows), description, path)


def write_untimed_rows(rows: Rows, target: Target, ids: Sequence[Any] | None, path: Path) -> None:
    """Each label is 0. A row of NaN keeps its line, which names only the first and the last column."""
    is_missing = np.isnan(rows[:, 0])
    description = _description(target, None) | {"illegal": np.flatnonzero(is_missing).tolist()}
    if ids is not None:
        description["ids"] = list(ids)
    lines = (_MISSING_ROW if missing else _line(0, row) for row, missing in zip(rows, is_missing))
    _write(lines, description, path)


def _description(target: Target, label: str | None) -> dict[str, Any]:
    return {
        "version": VERSION,
        "schema": schema.describe(target.schema_version),
        "label": label,
        "target": target.description,
        "columns": schema.COLUMNS,
    }


def _line(label: float, row: Rows) -> str:
    # Each value is written as the double that equals it, so that readers of either precision get the same number.
    return " ".join([repr(label), *(f"{column}:{value:.17g}" for column, value in enumerate(row.tolist()) if value)])


def _write(lines: Iterable[str], description: dict[str, Any], path: Path) -> None:
    with whole_file(path) as file:  # if either cannot be written, both stay as they were
        file.writelines(f"{line}\n".encode() for line in lines)
        file.flush()
        if not is_stream(path):
            write_whole(sidecar(path), json_text(description).encode())


def read_rows(path: Path) -> Samples:
    beside = sidecar(path)
    try:
        description = parse_json(beside.read_bytes())
        if description["version"] != VERSION or (schema_version := schema.version_of(description["schema"])) is None:
            raise InputError(f"unknown version {show(description['version'])} or schema {show(description['schema'])}")
        if description.get("label", "time_us") is None:
            raise InputError("its rows are of candidates, which have no timings")
        columns = [schema.COLUMN_INDEX[name] for name in description["columns"]]
        target = stored_target(description["target"], schema_version)
        families = np.array(description["families"], np.str_).ravel()
        merges = np.array(description["merges"], np.intp).reshape(-1, 3)
        pairs = np.array(description.get("pairs", []), np.intp).reshape(-1, 2)
        batches, sources = (
            np.array(description.get(key, [absent] * len(families)), np.intp).reshape(len(families))
            for key, absent in (("batches", -1), ("sources", 0))
        )
        stated = dict(description.get("devices", {}))
        devices = {int(source): target.compiler.device.with_stated(each) for source, each in stated.items()}
    except InputError as error:
        raise InputError(f"{beside}: {error}") from None
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{beside} is damaged: {show(error)}") from None
    try:
        text = io.BytesIO(path.read_text(encoding="utf-8-sig").encode())
        sparse, times = load_svmlight_file(text, n_features=len(columns), dtype=np.float32, zero_based=True)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path} does not hold libsvm rows: {show(str(error))}") from None
    if len(times) != len(families) or any(((each < 0) | (each >= len(times))).any() for each in (merges, pairs)):
        raise InputError(f"{path} has {len(times)} rows, but {beside.name} describes {len(families)}")
    rows = np.zeros((len(times), len(schema.COLUMNS)), np.float32)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        rows[start : start + _ROWS_AT_ONCE, columns] = sparse[start : start + _ROWS_AT_ONCE].toarray()
    whole = (rows[:, -1] == schema_version) & (rows.min(axis=1) >= 0) & np.isfinite(rows.max(axis=1))
    if len(bad := np.flatnonzero(~(whole & np.isfinite(times) & (times > 0)))):
        raise InputError(f"{path}, row {bad[0] + 1}: it is cut short, has a bad value, or its time is not positive")
    return Samples(target, rows, times, families, merges, batches, sources, pairs=pairs, devices=devices)
