"""Reads the text of an HLO module."""

import io
import re
from collections import Counter
from dataclasses import replace
from functools import partial

from fusecost.graph.types import Graph
from fusecost.readers.hlo import devices
from fusecost.readers.hlo.checking import checked
from fusecost.readers.hlo.text import Module, parse_module
from fusecost.readers.hlo.walking import Walker
from fusecost.readers.source import Dims, GraphSource
from fusecost.support.diagnostics import Diagnostic
from fusecost.support.errors import show

_DEVICE_NAMES = {devices.GPU: "a GPU", devices.TPU: "a TPU"}
_PARTITIONED = re.compile(r"num_partitions\s*=\s*(?!1\b)(\d+)")


def read_hlo_text(content: bytes) -> GraphSource:
    return source_of(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace").read())


def source_of(text: str, device: str = "") -> GraphSource:
    """`device` is for a file that names its own."""
    module = checked(parse_module(text))
    counts = Counter(each.opcode for each in module.instructions())
    device = device or devices.device_of(module)

    def names() -> list[str]:
        return [each.name for each in module.instructions()]

    return GraphSource(
        "hlo", module.name, counts, (), partial(_graph, module, device), compiled_for=device, names=names
    )


def _graph(module: Module, device: str, dims: Dims) -> Graph:
    is_optimised = devices.is_optimised(module)
    graph = Walker(module, is_optimised).graph(dims)
    warnings = []
    if device in _DEVICE_NAMES:
        message = (
            f"the module is for {_DEVICE_NAMES[device]}, where no shipped model has timed XLA's kernels; "
            "unless the model is your own, the times are those of another compiler or device"
        )
        warnings.append(Diagnostic("untimed_device", message))
    if not module.names_entry and len(module.computations) > 1:
        message = f"the module has no ENTRY, so its last computation, {show(module.entry.name)}, is taken for it"
        warnings.append(Diagnostic("assumed_entry", message))
    if not is_optimised and (partitioned := _PARTITIONED.search(module.attributes)):
        message = f"the module is yet to be split over {partitioned[1]} devices, and is costed as if on one"
        warnings.append(Diagnostic("unpartitioned", message))
    threads = devices.threads_of(module)
    return replace(graph, compiled_for=device, threads=threads, diagnostics=(*warnings, *graph.diagnostics))
