"""`torch.compile(model, backend="fusecost")`: Inductor, with our marks on each forward and backward graph.

This module uses only what `torch._inductor` exports. All that may move between releases is behind `marking`.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import torch
from torch import _inductor, fx

from fusecost.compilers.inductor import Cpp, Triton
from fusecost.compilers.planner import OPTIONS, Planner, warn_once
from fusecost.graph.dataflow import Mark
from fusecost.model.shipped import default_model
from fusecost.readers.torch.fx import read_fx


class Marker(Protocol):
    @property
    def cache_key(self) -> str | None:
        """Covers all that decides the marks apart from the graph. None turns Inductor's graph caches off."""
        ...

    def marks(self, graph: fx.Graph) -> Mapping[str, Mark]: ...


class _PlannedMarks:
    def __init__(self, planner: Planner) -> None:
        self._planner, self.cache_key = planner, planner.cache_key

    def marks(self, graph: fx.Graph) -> Mapping[str, Mark]:
        return self._planner.marks(lambda: read_fx(graph, "post_grad"))


def compile_graph(
    module: fx.GraphModule, inputs: Sequence[Any], *, mode: str | None = None, options: Mapping[str, Any] | None = None
) -> Any:
    """Options that are not ours go to Inductor."""
    options = options or {}
    ours = {name: value for name, value in options.items() if name in OPTIONS}
    settings = {name.replace("-", "_"): value for name, value in options.items() if name not in OPTIONS}
    settings = (_inductor.list_mode_options(mode) if mode else {}) | settings
    if not ours.get("model"):
        device = _device(module, inputs)
        if device not in (Cpp.device_kind, Triton.device_kind):  # nothing has been measured on it
            return _inductor.compile(module, list(inputs), settings)
        ours["model"] = default_model(device)
    return compile_with_marks(module, inputs, _PlannedMarks(Planner(**ours)), settings)


def _device(module: fx.GraphModule, inputs: Sequence[Any]) -> str:
    """A graph that uses an accelerator at all is planned for it."""
    values = [*inputs, *(node.meta.get("example_value") for node in module.graph.nodes)]
    return next((v.device.type for v in values if isinstance(v, torch.Tensor) and v.device.type != "cpu"), "cpu")


def compile_with_marks(module: fx.GraphModule, inputs: Sequence[Any], marker: Marker, settings: dict[str, Any]) -> Any:
    try:
        from fusecost.compilers.inductor.marking import marked_compile

        compile_marked = marked_compile(module, inputs, marker.marks, marker.cache_key, settings, _warn_of_stock)
    except Exception as error:  # a name or a signature has moved
        _warn_of_stock(error)
        return _inductor.compile(module, list(inputs), settings)
    return compile_marked()


def _warn_of_stock(error: Exception) -> None:
    cause = f"{type(error).__name__}: {error}".strip().partition("\n")[0]
    warn_once(f"fusecost cannot steer Inductor in torch {torch.__version__}, so it compiles as stock Inductor", cause)
