"""Reads a graph in any supported format, which is told by its content."""

import json
import os
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fusecost.graph.types import Graph
from fusecost.readers.ge.dump import is_ge_document
from fusecost.readers.ge.reader import read_ge
from fusecost.readers.ge.text import is_ge_text, parse_text
from fusecost.readers.graph_json import read_json_graph
from fusecost.readers.mindspore.reader import is_composite, read_composite
from fusecost.readers.source import DimsOrRanges, GraphSource
from fusecost.support.errors import GraphError, InputError
from fusecost.support.json_text import parse_json


def load_graph(source: str | os.PathLike[str] | Mapping[str, Any], dims: DimsOrRanges | None = None) -> Graph:
    """The graph in a file or in a parsed JSON document, with its symbolic dimensions set by `dims`.

    A dimension given as (least, greatest) makes `plan` choose one plan for that whole range.
    """
    return (read_document(dict(source)) if isinstance(source, Mapping) else read_file(Path(source))).bind(dims)


def read_file(path: Path) -> GraphSource:
    try:
        content = path.read_bytes()
        if content.startswith(b"PK"):  # only from a path: these hold pickles, so the service must never open one
            return _read_archive(content, path.stem)
        return read_content(content)
    except InputError as error:
        raise GraphError(f"{path}: {error}") from None


def _read_archive(content: bytes, name: str) -> GraphSource:
    if not find_spec("torch"):
        raise GraphError("reading a torch.export archive needs PyTorch; install fusecost with its `torch` extra")
    from fusecost.readers.torch.export import read_export

    return read_export(content, name)


def is_json(content: bytes) -> bool:
    return content[:4096].decode(json.detect_encoding(content), "ignore").lstrip().startswith(("{", "["))


def read_content(content: bytes) -> GraphSource:
    if content.startswith(b"\x08"):  # a protobuf message that opens with field 1, the IR version
        from fusecost.readers.onnx.reader import read_onnx  # slow to import

        return read_onnx(content)
    if is_json(content):
        return read_document(parse_json(content))
    if not is_ge_text(content):
        raise GraphError("not a graph: it is neither JSON nor an ONNX model, nor GE's protobuf text")
    return read_ge(parse_text(content))


def read_document(document: Any) -> GraphSource:
    if is_ge_document(document):
        return read_ge(document)
    return read_composite(document) if is_composite(document) else read_json_graph(document)
