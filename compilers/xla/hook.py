"""The pass: XLA hands it each module once that is fused, and takes back one in which some fusions are split."""

import os
from collections.abc import Callable, Iterable
from typing import Protocol

from jaxlib import _hlo

from fusecost.compilers.planner import warn_once
from fusecost.compilers.xla import lowering, protos
from fusecost.compilers.xla.fusions import Fusions, is_sharded, read_fusions, splittable
from fusecost.compilers.xla.rewriting import split_fusions
from fusecost.graph.dataflow import Group, dataflow_of, inlined_into
from fusecost.graph.types import Graph
from fusecost.readers.hlo.text import parse_module


class Marker(Protocol):
    def marks(self, read: Callable[[], Graph]) -> Iterable[str]:
        """The tensors to store."""
        ...


def available_threads() -> int:
    """As XLA counts them."""
    stated = os.environ.get("PJRT_NPROC") or os.environ.get("NPROC") or ""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(int(stated) if stated.isdecimal() else cores or 1, 1)


class Pass:
    def __init__(self, marker: Marker, needs_source_lines: bool = False) -> None:
        self._marker = marker
        self._printing = _hlo.HloPrintOptions()
        self._printing.print_metadata = needs_source_lines
        self._printing.print_backend_config = False

    def __call__(self, proto: bytes) -> bytes | None:
        """None leaves the module as it is."""
        try:
            return self.rewrite(proto)
        except Exception as error:  # nothing of ours may fail a compile
            warn_once(f"fusecost could not rewrite a module, so XLA's own fusion stands: {error!r}")
            return None

    def rewrite(self, proto: bytes) -> bytes | None:
        module = protos.Module.FromString(proto)
        names = splittable(module)
        if not names:
            return None
        if is_sharded(module):
            warn_once("fusecost does not plan modules that are sharded over devices, so XLA's own fusion stands")
            return None
        text = _hlo.HloModule.from_serialized_hlo_module_proto(proto).to_string(self._printing)
        fusions = read_fusions(parse_module(text), names, available_threads())
        stored = set(self._marker.marks(lambda: fusions.graph))
        if not stored:
            return None
        split_fusions(module, fusions.scopes, _parts(fusions, stored))
        rewritten = bytes(module.SerializeToString())
        _hlo.HloModule.from_serialized_hlo_module_proto(rewritten)  # so that what XLA would refuse is our failure
        return rewritten


def _parts(fusions: Fusions, stored: set[str]) -> dict[str, int]:
    """How many threads the new kernel of each of these tensors is shared out to."""
    flow = dataflow_of(fusions.graph)
    if not stored.isdisjoint(flow.results):
        raise ValueError("the plan stores a tensor that is stored already")
    boundary = {flow.writer[tensor] for tensor in stored | flow.results}
    parts = {}
    for tensor in stored:
        nodes = tuple(sorted(inlined_into(flow, [flow.writer[tensor]], boundary)))
        parts[tensor] = lowering.parts(fusions.graph, Group(nodes, frozenset([tensor])))[tensor]
    return parts
