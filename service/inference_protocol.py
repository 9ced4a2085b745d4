"""Scores ready feature rows through the REST routes of the Open Inference Protocol, with its binary extension."""

from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from itertools import chain
from typing import Any

import numpy as np
from fastapi import APIRouter, Request, Response
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, field_validator

from fusecost.features import schema
from fusecost.features.featurizer import Rows
from fusecost.model.cost_model import CostModel
from fusecost.service.backend import Backend
from fusecost.service.gate import check_values
from fusecost.service.messages import documented_body
from fusecost.support.errors import InputError, show
from fusecost.support.json_text import json_bytes, parse_json
from fusecost.support.spelling import misspellings

OUTPUTS = ("time_us", "low_us", "high_us")
HEADER_LENGTH = "Inference-Header-Content-Length"  # where the JSON ends and the raw tensors begin
_SHORT_BODY_BYTES, _FEW_ROWS = 2**20, 1024  # more goes to a thread
_DATATYPES = {"FP32": "<f4", "FP64": "<f8"}
_CALLS = schema.COLUMN_INDEX["calls"]


class _Message(BaseModel):
    model_config = ConfigDict(extra="forbid", protected_namespaces=())


class _Tensor(_Message):
    name: str
    parameters: dict[str, Any] | None = None


class _Input(_Tensor):
    shape: list[NonNegativeInt] = Field(min_length=2, max_length=2, description="Rows and columns.")
    datatype: str = Field(description="`FP32` or `FP64`.")
    data: Any = Field(None, description="Row-major, flat or nested.")


class InferenceRequest(_Message):
    id: str | None = None
    model_name: str | None = Field(None, description="Some clients repeat the path's here. The path decides.")
    model_version: str | None = None
    parameters: dict[str, Any] | None = Field(None, description="`columns` names those sent, separated by commas.")
    inputs: list[_Input] = Field(min_length=1, max_length=1)
    outputs: list[_Tensor] | None = Field(None, max_length=len(OUTPUTS))

    @field_validator("parameters")
    @classmethod
    def _has_no_misspelling(cls, parameters: dict[str, Any] | None) -> dict[str, Any] | None:
        """The protocol allows any parameter. But without `columns`, rows would be read in another order."""
        if misspelt := misspellings(parameters or (), ["columns"], likeness=0.7):
            raise ValueError(f"there is no parameter {show(min(misspelt))}; did you mean 'columns'?")
        return parameters


_EXAMPLE = {
    "parameters": {"columns": "calls,kernels,loops,bytes.read,bytes.written"},
    "inputs": [{"name": "features", "shape": [1, 5], "datatype": "FP32", "data": [1, 1, 1, 4096, 4096]}],
}


def protocol_routes(backend: Backend) -> APIRouter:
    router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])

    async def find(request: Request) -> CostModel:
        """A model's version is its digest."""
        backend.gate.access.check_asker(request)
        name, digest = request.path_params["name"], request.path_params.get("version")
        lookup = partial(backend.catalog.find_version, name, digest) if digest else partial(backend.catalog.find, name)
        is_stored = backend.catalog.must_be_read(name) or (digest and backend.settings.store)
        return (await backend.gate.in_thread(lookup, size=0) if is_stored else lookup()).model

    @router.get("")
    async def server_metadata(request: Request) -> dict[str, Any]:
        backend.gate.access.check_asker(request)
        return {"name": "fusecost", "version": version("fusecost"), "extensions": ["binary_tensor_data"]}

    @router.get("/health/live")
    @router.get("/health/ready")
    async def server_health() -> dict[str, bool]:
        return {"live": True, "ready": True}

    async def model_metadata(request: Request) -> dict[str, Any]:
        model = await find(request)
        return {
            "name": model.info.name,
            "versions": [model.info.digest],
            "platform": "fusecost",
            "inputs": [{"name": "features", "datatype": "FP32", "shape": [-1, len(schema.COLUMNS)]}],
            "outputs": [{"name": name, "datatype": "FP64", "shape": [-1]} for name in OUTPUTS],
            "parameters": {"columns": ",".join(schema.COLUMNS), "schema_version": model.target.schema_version},
        }

    async def model_ready(request: Request) -> dict[str, Any]:
        return {"name": (await find(request)).info.name, "ready": True}

    async def infer(request: Request) -> Response:
        """Scores rows in the columns that `featurize` writes."""
        model, body = await find(request), await backend.gate.body(request)
        reading, gate = (backend, body, request.headers.get(HEADER_LENGTH)), backend.gate
        is_short = len(body) <= _SHORT_BODY_BYTES
        asked, raw = _read(*reading) if is_short else await gate.in_thread(_read, *reading, size=len(body))
        if is_short and asked.inputs[0].shape[0] <= _FEW_ROWS:
            return await gate.answer(request, *_infer(backend, model, asked, raw))
        answer = await gate.in_thread(_infer, backend, model, asked, raw, size=len(body), is_long=True)
        return await gate.answer(request, *answer)

    for path, names in (("/models/{name}", ["name"]), ("/models/{name}/versions/{version}", ["name", "version"])):
        listed = [{"name": name, "in": "path", "required": True, "schema": {"type": "string"}} for name in names]
        extra = {"parameters": listed}
        router.post(f"{path}/infer", openapi_extra=extra | documented_body(InferenceRequest, _EXAMPLE))(infer)
        router.get(path, openapi_extra=extra)(model_metadata)
        router.get(f"{path}/ready", openapi_extra=extra)(model_ready)
    return router


def _read(backend: Backend, body: bytes, length: str | None) -> tuple[InferenceRequest, memoryview]:
    if length is not None and not (length.isascii() and length.isdecimal() and len(length) < 12):
        raise InputError(f"{HEADER_LENGTH} must be a number of bytes, not {show(length)}")
    end, limit = len(body) if length is None else int(length), backend.settings.max_candidates
    check_values(
        text := body[:end], backend.settings, extra=limit * (len(schema.COLUMNS) + 1)
    )  # for the rows themselves
    request = InferenceRequest.model_validate(parse_json(text))
    if (count := request.inputs[0].shape[0]) > limit:
        raise InputError(f"there are {count:,} rows, and the service's limit is {limit:,}")
    return request, memoryview(body)[end:]


def _infer(
    backend: Backend, model: CostModel, request: InferenceRequest, binary: memoryview
) -> tuple[bytes, dict[str, str] | None]:
    times = np.array([each[:3] for each in model.estimate_rows(_rows(request, binary))]).reshape(-1, 3)
    backend.metrics.rows.inc(count := len(times))
    outputs, raw = [], []
    for wanted in request.outputs or [_Tensor(name=name) for name in OUTPUTS]:
        if wanted.name not in OUTPUTS:
            raise InputError(f"there is no output {show(wanted.name)}; there are {', '.join(OUTPUTS)}")
        values, output = (
            times[:, OUTPUTS.index(wanted.name)],
            {"name": wanted.name, "datatype": "FP64", "shape": [count]},
        )
        if (wanted.parameters or {}).get("binary_data", (request.parameters or {}).get("binary_data_output")):
            raw.append(values.astype("<f8").tobytes())
            outputs.append(output | {"parameters": {"binary_data_size": len(raw[-1])}})
        else:
            outputs.append(output | {"data": values.tolist()})
    answer = {"model_name": model.info.name, "model_version": model.info.digest, "outputs": outputs}
    header = json_bytes(answer if request.id is None else answer | {"id": request.id})
    return b"".join([header, *raw]), {HEADER_LENGTH: str(len(header))} if raw else None


def _rows(request: InferenceRequest, raw: memoryview) -> Rows:
    [tensor] = request.inputs
    count, width = tensor.shape
    names = _columns((request.parameters or {}).get("columns"), width)
    if len(values := _values(tensor, raw)) != count * width:
        raise InputError(f"the shape {tensor.shape} needs {count * width} values, and {len(values)} were sent")
    rows = values.reshape(count, width)
    if names is not schema.COLUMNS:
        rows = np.zeros((count, len(schema.COLUMNS)), values.dtype)
        rows[:, [schema.COLUMN_INDEX[name] for name in names]] = values.reshape(count, width)
    if count and not (rows.min() >= 0 and rows.max() <= 2e30 and rows[:, _CALLS].min() > 0):
        raise InputError("every value must be from 0 to 1e30, and the column 'calls' above 0")
    return rows.astype(np.float32, copy=False)


def _columns(named: Any, width: int) -> Sequence[str]:
    if named is None:
        if width != len(schema.COLUMNS):
            raise InputError(
                f"a row must have each of {len(schema.COLUMNS)} columns, not {width}; the model's metadata lists them. "
                "To send others, such as an earlier release's, name them in the parameter 'columns'"
            )
        return schema.COLUMNS
    names = str(named).replace(" ", "").split(",")
    if unknown := [name for name in names if name not in schema.COLUMN_INDEX]:
        raise InputError(f"there is no column {show(unknown[0])}; the model's metadata lists them")
    if not width == len(names) == len(set(names)):
        raise InputError(f"a row must have each of {len(set(names))} columns once; the model's metadata lists them")
    return names


def _values(tensor: _Input, raw: memoryview) -> NDArray[Any]:
    if (dtype := _DATATYPES.get(tensor.datatype)) is None:
        raise InputError(f"the datatype must be FP32 or FP64, not {show(tensor.datatype)}")
    try:
        return np.frombuffer(raw, dtype) if tensor.data is None else _numbers(tensor.data, tensor.shape[1])
    except (TypeError, ValueError, OverflowError):
        raise InputError("the input's data must be numbers: flat, in rows, or whole in binary") from None


def _numbers(data: Any, width: int) -> NDArray[np.float64]:
    if type(data) is not list:
        raise TypeError
    if all(type(row) is list and len(row) == width for row in data):
        data = list(chain.from_iterable(data))
    if not set(map(type, data)) <= {int, float}:  # NumPy would also take text and booleans
        raise TypeError
    return np.array(data, np.float64)
