"""`torch.compile(model, backend="fusecost")`: Inductor, with our marks on each forward and backward graph.

This module uses only what `torch._inductor` exports. All that may move between releases is behind `marking`.
"""

import os
from collections.abc import Callable, Mapping, Sequence, Set
from functools import partial
from inspect import CO_VARARGS, CO_VARKEYWORDS
from itertools import filterfalse, product
from types import CodeType
from typing import Any, Protocol

import torch
from torch import _inductor, fx
from torch._inductor import config
from torch.export import ExportedProgram

import fusecost
from fusecost.compilers.inductor import Cpp, Triton
from fusecost.compilers.inductor.changes.library import Library
from fusecost.compilers.inductor.library.attributes import UNLIKE_AT_INFINITY
from fusecost.compilers.planner import OPTIONS, Host, Planner, with_overrides
from fusecost.compilers.telling import Teller
from fusecost.graph.types import Mark, Marks
from fusecost.measure.tuning.results import Machine
from fusecost.model.shipped import default_model
from fusecost.support.host import cpu_name
from fusecost.support.json_text import json_text
from fusecost.support.warning import warn_once

_VECTOR_BYTES = {"AVX2": 32, "AVX512": 64}  # ATEN_CPU_CAPABILITY can hold Inductor below what a processor has
_LIBRARIES = tuple(os.path.dirname(package.__file__ or "") + os.sep for package in (torch, fusecost))


class Marker(Protocol):
    @property
    def cache_key(self) -> str | None:
        """Covers all that decides the marks apart from the graph. None turns Inductor's graph caches off."""
        ...

    def marks(self, graph: fx.Graph) -> Mapping[str, Mark]: ...


def split_options(options: Mapping[str, Any] | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """Ours, and the rest, which are Inductor's."""
    ours = {name: value for name, value in (options or {}).items() if name in OPTIONS}
    return ours, {name.replace("-", "_"): value for name, value in (options or {}).items() if name not in ours}


def compile_graph(
    module: fx.GraphModule, inputs: Sequence[Any], *, mode: str | None = None, options: Mapping[str, Any] | None = None
) -> Any:
    ours, settings = split_options(options)
    settings = (_inductor.list_mode_options(mode) if mode else {}) | settings
    function = _function_name()
    if (planner := _planner(ours, settings, _device(module, inputs), function)) is None:
        return _inductor.compile(module, list(inputs), settings)

    def compile_inner(graph: Any) -> Any:
        from fusecost.compilers.inductor.confirming import GraphCompile

        return GraphCompile(planner, function, graph).run()

    return _compile(module, inputs, compile_inner, planner.cache_key, settings)


def compile_ahead_of_time(program: ExportedProgram, path: Any, options: Mapping[str, Any] | None) -> str:
    ours, settings = split_options(options)

    def package(configs: dict[str, Any]) -> str:
        return _inductor.aoti_compile_and_package(program, package_path=path, inductor_configs=dict(configs))

    values, function = [node.meta.get("val") for node in program.graph.nodes], "the exported program"
    if (planner := _planner(ours, settings, _device(program.graph_module, values), function)) is None:
        return package(settings)
    try:
        from fusecost.compilers.inductor.marking import marked_package

        return marked_package(package, program.graph, partial(_unraced_marks, planner, function), settings)
    except Exception as error:
        failure = error
    packaged = package(settings)
    _warn_of_stock(failure)  # only now is it clear that the fault was not Inductor's own, or the user's
    return packaged


def _unraced_marks(planner: Planner, function: str, graph: fx.Graph) -> Marks:
    from fusecost.compilers.inductor.offers import may_race, offer, read_graph

    if (ours := read_graph(planner, graph, function)) is None:
        return {}
    decision = planner.decide(ours, partial(offer, planner, ours, graph, partial(may_race, None)))
    planner.teller.tell(ours, decision)
    return decision.marks


def _planner(given: dict[str, Any], settings: dict[str, Any], device: str, function: str) -> Planner | None:
    """None where no mark may be made."""
    options, is_cpu = with_overrides(given), device == Cpp.device_kind
    is_timed = bool(options.get("tune") or options.get("frozen"))
    teller = Teller(None, options.get("report") is True, None, is_asked_for=is_timed)
    if not is_cpu and not is_timed:
        teller.refuse(function, f"on {device}, changes must be timed; pass the option 'tune' to allow that")
        return None
    if not options.get("model") and not is_cpu and device != Triton.device_kind:
        teller.refuse(function, f"no shipped model is for {device}")
        return None
    options["model"] = options.get("model") or default_model(device)
    return Planner(host=_host(device, settings), **options)


def _host(device: str, settings: dict[str, Any]) -> Host:
    vectors, is_cpu = torch.backends.cpu.get_cpu_capability(), device == Cpp.device_kind
    name = f"{cpu_name()}, {vectors}" if is_cpu else device
    if device == Triton.device_kind and torch.cuda.is_available():
        name = torch.cuda.get_device_name()
    machine = Machine(f"torch {torch.__version__.partition('+')[0]}", name, torch.get_num_threads())
    # The passes among them have run by the time that a graph is known by its digest.
    stated = config.save_config_portable() | settings
    plain = {name: each for name, each in stated.items() if "custom" not in name and "cache" not in name}
    settings_text, unlike = (
        json_text(plain, sort_keys=True, default=_plain),
        product([Library.name], UNLIKE_AT_INFINITY),
    )
    return Host(machine, is_cpu, _VECTOR_BYTES.get(vectors), settings_text, frozenset(unlike))


def _plain(setting: object) -> object:
    return sorted(map(str, setting)) if isinstance(setting, Set) else type(setting).__name__


def _function_name() -> str:
    """Of the outermost function that Dynamo has traced, or behind a decorator, of the first `forward`."""
    context = getattr(torch._guards, "TracingContext", None)
    traced = getattr(context and context.try_get(), "traced_code", [])
    codes = [*traced[:1], *reversed(traced[1:])]  # an inner function is listed when it returns
    users = [code for code in codes if not code.co_filename.startswith(_LIBRARIES)]
    forwards = [code for code in (*users, *codes) if code.co_name == "forward"]
    found = [*filterfalse(_is_wrapper, users[:1]), *forwards, *filterfalse(_is_wrapper, users), *codes]
    return str(found[0].co_qualname.rpartition("<locals>.")[2]) if found else "a graph"


def _is_wrapper(code: CodeType) -> bool:
    is_passing_on = "<locals>" in code.co_qualname and code.co_flags & CO_VARARGS and code.co_flags & CO_VARKEYWORDS
    return bool(is_passing_on) or (code.co_name.startswith("__") and code.co_name != "__call__")


def _device(module: fx.GraphModule, inputs: Sequence[Any]) -> str:
    """A graph that uses an accelerator at all is planned for it."""
    values = [*inputs, *(node.meta.get("example_value") for node in module.graph.nodes)]
    return next((v.device.type for v in values if isinstance(v, torch.Tensor) and v.device.type != "cpu"), "cpu")


def compile_with_marks(module: fx.GraphModule, inputs: Sequence[Any], marker: Marker, settings: dict[str, Any]) -> Any:
    key = marker.cache_key
    return _compile(module, inputs, lambda graph: graph.compile(marker.marks, key), key, settings)


def _compile(
    module: fx.GraphModule,
    inputs: Sequence[Any],
    compile_inner: Callable[[Any], Any],
    cache_key: str | None,
    settings: dict[str, Any],
) -> Any:
    try:
        from fusecost.compilers.inductor.marking import marked_compile

        compile_marked = marked_compile(module, inputs, compile_inner, cache_key, settings, _warn_of_stock)
    except Exception as error:  # a name or a signature has moved
        _warn_of_stock(error)
        return _inductor.compile(module, list(inputs), settings)
    return compile_marked()


def _warn_of_stock(error: Exception) -> None:
    cause = f"{type(error).__name__}: {error}".strip().partition("\n")[0]
    warn_once(f"fusecost cannot steer Inductor in torch {torch.__version__}, so it compiles as stock Inductor", cause)
