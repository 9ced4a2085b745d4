"""Writes a model where its weights can be found. External data is copied in blocks, and never loaded."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import onnx
from google.protobuf.message import EncodeError, Message
from onnx import serialization
from onnx.external_data_helper import uses_external_data

from fusecost.readers.onnx.external_data import sidecar
from fusecost.readers.onnx.writing.syntax import exact_syntax
from fusecost.support.errors import InputError, show
from fusecost.support.files import is_stream, whole_file

MAX_MODEL_BYTES = onnx.checker.MAXIMUM_PROTOBUF
LEAST_MOVED_BYTES = 1024  # a smaller tensor may be a shape, which inference must be able to read
ALIGNMENT = 2**16  # so that a runtime can map the weights into memory, on any system


class Destination:
    """ONNX finds external data only inside a model's own folder. So a model beside the original shares its files, and
    one elsewhere gets a copy."""

    def __init__(self, original: onnx.ModelProto, origin: Path, path: Path) -> None:
        self._path = path
        self._copied: dict[str, Path] = {}  # by location
        if not is_stream(path) and os.path.realpath(origin.parent) == os.path.realpath(path.parent):
            return
        for tensor in filter(uses_external_data, _tensors(original)):
            location, offset, length = _extent(tensor, origin)
            if location not in self._copied:
                self._copied[location] = _find(location, origin)
            if offset + (length or 0) > self._copied[location].stat().st_size:
                raise InputError(f"{self._copied[location]} is cut short: it lacks the weight {show(tensor.name)}")
        if self._copied:
            self._check_can_have_sidecar()

    def save(self, model: onnx.ModelProto) -> Path | None:
        """Returns the file of weights, if it wrote one. Neither file replaces an old one until both are whole."""
        is_too_large = _is_too_large(model)
        with whole_file(self._path) as file:
            if not self._copied and not is_too_large:
                file.write(self._serialized(model))
                return None
            self._check_can_have_sidecar()
            with whole_file(sidecar(self._path)) as weights:
                self._copy_external(model, weights)
                if is_too_large:
                    self._move_out(model, weights)
                file.write(self._serialized(model))
                file.flush()
        return sidecar(self._path)

    def _check_can_have_sidecar(self) -> None:
        if is_stream(self._path):
            raise InputError(f"the model's weights need a file beside it, so it cannot be written to {self._path}")

    def _serialized(self, model: onnx.ModelProto) -> bytes:
        """In the form that `onnx.load` expects of this suffix."""
        if _is_too_large(model):
            raise InputError(f"{self._path} would be over ONNX's limit of 2 GB; save the model with external data")
        form = serialization.registry.get_format_from_file_extension(self._path.suffix) or "protobuf"
        content = exact_syntax(model) if form == "onnxtxt" else serialization.registry.get(form).serialize_proto(model)
        if content is None:
            raise InputError(
                f"{self._path}: the text syntax of onnx {onnx.__version__} cannot hold this model exactly; "
                "write it as .onnx, .textproto or .json. From onnx 1.23 on, that syntax holds dense weights"
            )
        return content

    def _copy_external(self, model: onnx.ModelProto, weights: BinaryIO) -> None:
        """Whole files, one after another, so tensors that shared their bytes still do."""
        spans: dict[str, range] = {}
        for location, source in self._copied.items():
            start = _align(weights)
            with source.open("rb") as file:
                shutil.copyfileobj(file, weights)
            spans[location] = range(start, weights.tell())
        for tensor in filter(uses_external_data, _tensors(model) if spans else ()):
            location, offset, length = _extent(tensor, self._path)
            if length is None and len(spans) > 1:  # it ran to the end of its own file
                length = len(spans[location]) - offset
            self._point_at(tensor, spans[location].start + offset, length)

    def _move_out(self, model: onnx.ModelProto, weights: BinaryIO) -> None:
        for tensor in _tensors(model):
            if len(content := tensor.raw_data) >= LEAST_MOVED_BYTES:
                self._point_at(tensor, _align(weights), len(content))
                weights.write(content)
                tensor.ClearField("raw_data")

    def _point_at(self, tensor: onnx.TensorProto, offset: int, length: int | None) -> None:
        del tensor.external_data[:]
        tensor.data_location = tensor.EXTERNAL
        for key, value in {"location": sidecar(self._path).name, "offset": offset, "length": length}.items():
            if value is not None:
                tensor.external_data.add(key=key, value=str(value))


def external_locations(model: onnx.ModelProto) -> list[str]:
    entries = (entry for tensor in filter(uses_external_data, _tensors(model)) for entry in tensor.external_data)
    return list(dict.fromkeys(entry.value for entry in entries if entry.key == "location"))


def _tensors(message: Message) -> Iterator[onnx.TensorProto]:
    """Wherever they are: initializers, attributes, sparse tensors, bodies and functions."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.type == field.TYPE_MESSAGE and field.name != "value_info":
            for item in [value] if isinstance(value, Message) else value:
                yield from _tensors(item)


def _extent(tensor: onnx.TensorProto, model: Path) -> tuple[str, int, int | None]:
    """Its location, offset and length."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location, offset, length = entries.get("location", ""), entries.get("offset", "0"), entries.get("length")
    numbers = [offset] if length is None else [offset, length]
    if not location or "\0" in location or not all(each.isdecimal() and len(each) < 20 for each in numbers):
        raise InputError(f"{model}: the weight {show(tensor.name)} has the external data {show(entries)}")
    return location, int(offset), None if length is None else int(length)


def _find(location: str, origin: Path) -> Path:
    """A link to a model has two folders. A model must not have us copy a file from any other."""
    folders = [origin.parent.resolve(), origin.resolve().parent]
    for path in (folder / location for folder in folders):
        if not any(Path(os.path.realpath(path)).is_relative_to(folder) for folder in folders):
            raise InputError(f"{origin}: its external data {show(location)} is outside its folder, which ONNX forbids")
        if path.is_file():
            return path
    raise InputError(
        f"{origin}: its external data {show(location)} is missing, so it cannot be copied; "
        "a model written to the same folder needs no copy"
    )


def _align(file: BinaryIO) -> int:
    file.write(bytes(-file.tell() % ALIGNMENT))
    return file.tell()


def _is_too_large(model: onnx.ModelProto) -> bool:
    try:
        return bool(model.ByteSize() > MAX_MODEL_BYTES)
    except (EncodeError, ValueError):
        return True
