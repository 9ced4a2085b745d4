"""The model file, which is gzipped JSON (see docs/formats.md)."""

import calendar
import gzip
import io
import os
import zlib
from dataclasses import asdict, fields, replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from fusecost.features import schema
from fusecost.model.analytical import Roofline
from fusecost.model.calibration import Calibration
from fusecost.model.checks import check_content
from fusecost.model.cost_model import CostModel, Predictor
from fusecost.model.odds import Odds
from fusecost.model.scorer import ModelInfo
from fusecost.model.shipped import DEFAULT_MODEL, SHIPPED, SUFFIX, shipped_names
from fusecost.model.targets.migration import as_stored, stored_target
from fusecost.model.targets.scalings import Scaling
from fusecost.model.timed_range import TimedRange
from fusecost.model.trees import Forest
from fusecost.support.errors import InputError, show
from fusecost.support.files import write_whole
from fusecost.support.json_text import json_digest, json_text, parse_json

FORMAT = "fusecost-model"
VERSION = 2
_WITHOUT_SCALINGS = 1  # the version of a model that earlier releases, which know no scalings, read rightly
MAX_BYTES = 2**26  # once unpacked

ModelFile = tuple[Path, bytes]  # how a model goes to another process


class ModelError(InputError):
    """A model does not exist or cannot be read."""


def load_model(name_or_path: str | os.PathLike[str] = DEFAULT_MODEL) -> CostModel:
    """A shipped model by its name, or any model by its path."""
    return parse_model(*read_model(name_or_path))


def model_path(name_or_path: str | os.PathLike[str]) -> Path:
    return SHIPPED / f"{name_or_path}{SUFFIX}" if name_or_path in shipped_names() else Path(name_or_path)


def read_model(name_or_path: str | os.PathLike[str]) -> ModelFile:
    if not (path := model_path(name_or_path)).is_file():
        raise ModelError(f"no model {show(str(path))}: give a file, or one of {', '.join(shipped_names())}")
    with path.open("rb") as file:
        return path, file.read(min(MAX_BYTES, path.stat().st_size))


def save_model(model: CostModel, path: str | os.PathLike[str]) -> None:
    """Writes a file that every later release opens."""
    # The date goes in gzip's header, where every release leaves it out of the digest. There, 0 means none.
    content, seconds = _content(model), calendar.timegm(model.date.timetuple()) if model.date else 0
    write_whole(Path(path), gzip.compress(json_text(content | {"digest": _digest(content)}).encode(), mtime=seconds))


def with_digest(model: CostModel) -> CostModel:
    return replace(model, info=replace(model.info, digest=_digest(_content(model))))


def _content(model: CostModel) -> dict[str, Any]:
    """The file calls the scalings `paces`, and the timed range `reach`."""
    roofline, limits = model.predictor.roofline, model.timed_range.limits
    # What a model lacks is left out, so that one from before it existed keeps its digest.
    calibration = {name: value for name, value in asdict(model.calibration).items() if value is not None}
    scalings = {"paces": [scaling.to_json() for scaling in roofline.scalings]} if roofline.scalings else {}
    optional = {"reach": limits, "odds": model.odds and model.odds.to_json()}
    return {name: value for name, value in optional.items() if value} | {
        "format": FORMAT,
        "version": VERSION if scalings else _WITHOUT_SCALINGS,
        "name": model.info.name,
        "schema": schema.describe(model.target.schema_version),
        "target": as_stored(model.target),
        "data": model.data,
        "scores": model.scores,
        "calibration": calibration,
        "analytical": {"prices": roofline.prices, "overlap": roofline.overlap} | scalings,
        "lightgbm": model.predictor.forest.text,
    }


def _digest(content: dict[str, Any]) -> str:
    return json_digest(content, sort_keys=True)


@lru_cache(maxsize=4)  # a compiler asks again for each graph
def parse_model(path: Path, packed: bytes) -> CostModel:
    try:
        with gzip.open(io.BytesIO(packed)) as file:
            content, seconds = parse_json(file.read(MAX_BYTES)), file.mtime
    except (gzip.BadGzipFile, EOFError, zlib.error, InputError):
        content = None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ModelError(f"{path} is not a fusecost model, or is damaged")
    if content.get("version") not in (_WITHOUT_SCALINGS, VERSION):
        version = show(content.get("version"))
        raise ModelError(f"{path} has model version {version}; this release reads up to {VERSION}")
    if (schema_version := schema.version_of(content.get("schema"))) is None:
        raise ModelError(f"{path} needs the feature schema {show(content.get('schema'))}, which this release lacks")
    digest = content.pop("digest", None)
    if digest != _digest(content):
        raise ModelError(f"{path} is damaged: its content does not match its digest")
    try:
        check_content(content)
        model = _model_of(content, digest, schema_version)
        return replace(model, date=datetime.fromtimestamp(seconds, UTC).date()) if seconds else model
    except InputError as error:
        raise ModelError(f"{path} cannot be used: {error}") from None
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ModelError(f"{path} is damaged: {show(error)}") from None


def _model_of(content: dict[str, Any], digest: str, schema_version: int) -> CostModel:
    target, forest = stored_target(content["target"], schema_version), Forest(content["lightgbm"])
    analytical, limits = content["analytical"], content.get("reach") or {}
    scalings = list(map(Scaling.from_json, analytical.get("paces", ())))
    roofline = Roofline(analytical["prices"], analytical["overlap"], scalings)
    odds = Odds.from_json(content["odds"]) if "odds" in content else None
    missing = {
        name for each in (forest, odds and odds.forest) if each for name in {*each.feature_names} - {*each.inputs}
    }
    missing |= roofline.prices.keys() - {*schema.TERMS}
    missing |= {term for scaling in scalings for term in scaling.terms} - {*schema.TERMS}
    missing |= {rate for scaling in scalings for rate in scaling.weights} - {*schema.RATES}
    missing |= limits.keys() - {*schema.COLUMNS}
    if missing:
        raise InputError(f"it needs the features {show(sorted(missing))}, which this release lacks")
    stated = content["calibration"]
    calibration = Calibration(**{each.name: stated[each.name] for each in fields(Calibration) if each.name in stated})
    info, predictor = ModelInfo(content["name"], digest, target.rules), Predictor(roofline, forest)
    return CostModel(info, target, predictor, calibration, content["data"], content["scores"], TimedRange(limits), odds)
