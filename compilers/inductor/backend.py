"""`torch.compile(model, backend="fusecost")`: Inductor, with our marks on each forward and backward graph."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import torch
from torch import fx
from torch._inductor import config, list_mode_options
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch._inductor.custom_graph_pass import CustomGraphPass

from fusecost.compilers.inductor import Cpp, Triton
from fusecost.compilers.inductor.enforcement import apply_marks, enforcing_cuts
from fusecost.compilers.planner import OPTIONS, Planner
from fusecost.graph.dataflow import Mark
from fusecost.model.shipped import default_model
from fusecost.readers.torch.fx import read_fx

_HOOK = "post_grad_custom_post_pass"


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
    settings = (list_mode_options(mode) if mode else {}) | settings
    if not ours.get("model"):
        device = _device(module, inputs)
        if device not in (Cpp.device_kind, Triton.device_kind):  # nothing has been measured on it
            return compile_fx(module, inputs, config_patches=settings)
        ours["model"] = default_model(device)
    return compile_with_marks(module, inputs, _PlannedMarks(Planner(**ours)), settings)


def _device(module: fx.GraphModule, inputs: Sequence[Any]) -> str:
    """A graph that uses an accelerator at all is planned for it."""
    values = [*inputs, *(node.meta.get("example_value") for node in module.graph.nodes)]
    return next((v.device.type for v in values if isinstance(v, torch.Tensor) and v.device.type != "cpu"), "cpu")


def compile_with_marks(module: fx.GraphModule, inputs: Sequence[Any], marker: Marker, settings: dict[str, Any]) -> Any:
    def compile_inner(*arguments: Any, **named: Any) -> Any:  # also called later, for the backward graph
        with enforcing_cuts():
            return compile_fx_inner(*arguments, **named)

    theirs = settings.get(_HOOK, getattr(config, _HOOK)) or []
    marking = _MarkingPass(marker, theirs if isinstance(theirs, list | tuple) else [theirs])
    return compile_fx(module, inputs, compile_inner, config_patches=settings | {_HOOK: marking})


class _MarkingPass(CustomGraphPass):
    def __init__(self, marker: Marker, users_passes: Sequence[Callable[[fx.Graph], None]]) -> None:
        self._marker, self._users_passes = marker, users_passes

    def __call__(self, graph: torch.fx.Graph) -> None:
        for users_pass in self._users_passes:
            users_pass(graph)
        apply_marks(graph, self._marker.marks(graph))

    def uuid(self) -> str | None:
        """Inductor asks before the pass runs, and skips the pass on a hit."""
        keys = [each.uuid() if isinstance(each, CustomGraphPass) else None for each in self._users_passes]
        keys.append(self._marker.cache_key)
        return None if None in keys else repr(keys)
