"""Reads protos and StableHLO, which jaxlib first turns into HLO text. It does so in a process of its own, since its
parsers abort on some bad input.
"""

from collections import Counter
from dataclasses import replace
from functools import lru_cache
from importlib.util import find_spec
from typing import NamedTuple

from fusecost.graph.types import Graph
from fusecost.readers.hlo import devices
from fusecost.readers.hlo.forms import module_in_proto
from fusecost.readers.hlo.mlir_faults import mlir_refusal
from fusecost.readers.hlo.reader import source_of
from fusecost.readers.source import Dims, GraphSource
from fusecost.support.errors import GraphError
from fusecost.support.workers import Worker, WorkerLostError

MAX_SECONDS = 120
_CONVERTER = "fusecost.readers.hlo.converter"
_KINDS = {"proto": "an HLO proto", "stablehlo": "StableHLO", "export": "a jax.export file"}
_DEVICES = {"cuda": devices.GPU, "rocm": devices.GPU, "gpu": devices.GPU, "tpu": devices.TPU}


class Request(NamedTuple):
    kind: str
    content: bytes
    dims: Dims | None = None  # a size for every symbol


class Converted(NamedTuple):
    text: str  # empty while it has symbols without a size
    name: str = ""
    op_counts: Counter[str] | None = None  # where the file's ops are not those of the text
    symbols: tuple[str, ...] = ()
    platforms: tuple[str, ...] = ()


def read_proto(content: bytes) -> GraphSource:
    span = module_in_proto(content) or slice(0, len(content))
    if span.stop > len(content):
        raise GraphError("the HLO proto is cut short")
    return _source(Request("proto", content[span]), "hlo")


def read_stablehlo(content: bytes) -> GraphSource:
    return _source(Request("stablehlo", content), "stablehlo")


def read_export(content: bytes) -> GraphSource:
    return _source(Request("export", content), "stablehlo")


def _source(request: Request, format_: str) -> GraphSource:
    whole = _convert(request)
    device = "" if "cpu" in whole.platforms else _DEVICES.get(next(iter(whole.platforms), ""), "")
    if not whole.symbols:
        source = _source_of(whole.text, device)
        return replace(source, format=format_, op_counts=whole.op_counts or source.op_counts)
    device = device or devices.CPU

    @lru_cache(maxsize=1)
    def sized(sizes: tuple[int, ...]) -> GraphSource:
        return _source_of(_convert(request._replace(dims=dict(zip(whole.symbols, sizes)))).text, device)

    def build(dims: Dims) -> Graph:
        return sized(tuple([dims[symbol] for symbol in whole.symbols])).build(dims)

    return GraphSource(format_, whole.name, whole.op_counts or Counter(), whole.symbols, build, compiled_for=device)


def _source_of(text: str, device: str) -> GraphSource:
    try:
        return source_of(text, device)
    except GraphError as error:
        raise GraphError(f"in the HLO text that jaxlib makes of it, {error}") from None


def _convert(request: Request) -> Converted:
    kind = _KINDS[request.kind]
    for module in ("jax", "flatbuffers") if request.kind == "export" else ("jax",):
        if not find_spec(module):
            raise GraphError(f"reading {kind} needs {module}; install fusecost with its `jax` extra, or bring HLO text")
    worker = Worker(_CONVERTER, environment={"JAX_PLATFORMS": "cpu"}, quiet=True)
    try:
        worker.send(request)
        answer: Converted | str = worker.receive(MAX_SECONDS)
    except TimeoutError:
        answer = f"it took over {MAX_SECONDS} seconds"
    except WorkerLostError:
        answer = "its parser crashed, so the file is probably damaged"
    finally:
        worker.end()
    if isinstance(answer, str):
        raise GraphError(mlir_refusal(request.content, answer) or f"jaxlib cannot read it as {kind}: {answer}")
    return answer
