"""Reads a graph in any supported format, which is told by its content."""

import io
import os
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, BinaryIO, NamedTuple

from fusecost.graph.types import Graph
from fusecost.readers.foreign import foreign_document, refusal_of, refusal_of_unopened_archive
from fusecost.readers.ge.text import is_ge_text
from fusecost.readers.graph_json import read_json_graph
from fusecost.readers.hlo import forms
from fusecost.readers.onnx.text_forms import is_onnx_document, is_onnx_protobuf_text, is_onnx_syntax
from fusecost.readers.source import DimsOrRanges, GraphSource
from fusecost.support.errors import GraphError, InputError
from fusecost.support.json_text import decoded, parse_json

_ARCHIVE = b"PK"


def load_graph(source: str | os.PathLike[str] | Mapping[str, Any], dims: DimsOrRanges | None = None) -> Graph:
    """The graph in a file or in a parsed JSON document, with its symbolic dimensions set by `dims`.

    A dimension given as (least, greatest) makes `plan` choose one plan for that whole range.
    """
    return (read_document(dict(source)) if isinstance(source, Mapping) else read_file(Path(source))).bind(dims)


def read_file(path: Path) -> GraphSource:
    try:
        with path.open("rb") as file:
            # Only from a path: decomposing an archive's program has no bound on its time, which the service needs.
            if file.peek().startswith(_ARCHIVE):
                return _read_archive(file if file.seekable() else io.BytesIO(file.read()), path.stem)
            content = file.read()
        return read_content(content)
    except InputError as error:
        raise GraphError(f"{path}: {error}") from None


def _read_archive(file: BinaryIO, name: str) -> GraphSource:
    from fusecost.readers.torch.archive import program_in

    program = program_in(file)
    if not find_spec("torch"):
        raise GraphError("reading a torch.export archive needs PyTorch; install fusecost with its `torch` extra")
    from fusecost.readers.torch.export import read_export

    return read_export(program, name)


def is_json(content: bytes) -> bool:
    start = decoded(content[:4096], "ignore").lstrip()
    return start.startswith(("{", "[")) and not start.startswith("{ lambda ")  # which is a jaxpr


class Format(NamedTuple):
    recognises: Callable[[Any], bool]
    reader: str  # as `module:function`, so that only the one that is needed is imported


def _has_key(key: str) -> Callable[[Any], bool]:
    return lambda document: isinstance(document, dict) and key in document and "nodes" not in document


# By a file's bytes, and then for JSON by its parsed document. A document that is none of these is our own format.
_FILE_FORMATS = (
    # A protobuf message that opens with field 1, the IR version.
    Format(lambda content: content.startswith(b"\x08"), "fusecost.readers.onnx.reader:read_onnx"),
    Format(forms.is_proto, "fusecost.readers.hlo.converted:read_proto"),
    Format(forms.is_export, "fusecost.readers.hlo.converted:read_export"),
    Format(forms.is_stablehlo, "fusecost.readers.hlo.converted:read_stablehlo"),
    Format(forms.is_hlo_text, "fusecost.readers.hlo.reader:read_hlo_text"),
    Format(is_onnx_syntax, "fusecost.readers.onnx.reader:read_onnx_syntax"),
    Format(is_onnx_protobuf_text, "fusecost.readers.onnx.reader:read_onnx_protobuf_text"),
    Format(is_ge_text, "fusecost.readers.ge.reader:read_ge_text"),
)
_DOCUMENT_FORMATS = (
    Format(is_onnx_document, "fusecost.readers.onnx.reader:read_onnx_document"),
    Format(_has_key("graph"), "fusecost.readers.ge.reader:read_ge"),
    Format(_has_key("op_desc"), "fusecost.readers.mindspore.reader:read_composite"),
)


def _reader_of(formats: Sequence[Format], given: Any) -> Callable[[Any], GraphSource] | None:
    return next((resolve_name(each.reader) for each in formats if each.recognises(given)), None)


def is_document(content: bytes) -> bool:
    """JSON, and not a binary file whose first bytes look like it."""
    return is_json(content) and not any([each.recognises(content) for each in _FILE_FORMATS])


def read_content(content: bytes) -> GraphSource:
    if read := _reader_of(_FILE_FORMATS, content):
        return read(content)
    if is_json(content):
        return read_document(parse_json(content))
    if content.startswith(_ARCHIVE):
        raise GraphError(refusal_of_unopened_archive(content))
    raise GraphError(refusal_of(content))


def read_document(document: Any) -> GraphSource:
    if read := _reader_of(_DOCUMENT_FORMATS, document):
        return read(document)
    if refusal := foreign_document(document):
        raise GraphError(refusal)
    return read_json_graph(document)
