"""Reads the text of an HLO module."""

import io
import re
from collections import Counter
from dataclasses import replace
from functools import partial

from fusecost.graph.types import Graph
from fusecost.readers.hlo import devices
from fusecost.readers.hlo.calls import computations_in
from fusecost.readers.hlo.checking import checked
from fusecost.readers.hlo.text import Module, parse_module
from fusecost.readers.hlo.walking import Walker
from fusecost.readers.source import Dims, GraphSource
from fusecost.support.diagnostics import UNTIMED_DEVICE, Diagnostic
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

    build, names = partial(_graph, module, device), partial(_names, module)
    return GraphSource("hlo", module.name, counts, (), build, compiled_for=device, names=names)


def _names(module: Module) -> dict[str, str]:
    """A computation is inside the first instruction that runs it, and so are its own instructions."""
    callers = {name: each.name for each in reversed(module.instructions()) for name in computations_in(each)}
    return {
        name: callers.get(computation.name, "")
        for computation in module.computations.values()
        for name in (computation.name, *(each.name for each in computation.instructions))
    }


def _graph(module: Module, device: str, dims: Dims) -> Graph:
    is_optimised = devices.is_optimised(module)
    graph = Walker(module, is_optimised).graph(dims)
    warnings = []
    if device in _DEVICE_NAMES:
        message = (
            f"the module is for {_DEVICE_NAMES[device]}, where no shipped model has timed XLA's kernels; "
            "unless the model is your own, the times are those of another compiler or device"
        )
        warnings.append(Diagnostic(UNTIMED_DEVICE, message))
    if not module.names_entry and len(module.computations) > 1:
        message = f"the module has no ENTRY, so its last computation, {show(module.entry.name)}, is taken for it"
        warnings.append(Diagnostic("assumed_entry", message))
    if not is_optimised and (partitioned := _PARTITIONED.search(module.attributes)):
        message = f"the module is yet to be split over {partitioned[1]} devices, and is costed as if on one"
        warnings.append(Diagnostic("unpartitioned", message))
    threads = devices.threads_of(module)
    return replace(graph, compiled_for=device, threads=threads, diagnostics=(*warnings, *graph.diagnostics))
