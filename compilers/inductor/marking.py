"""Puts our pass into Inductor's pipeline, and compiles a graph again without it if that fails."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import inf
from typing import Any

from torch import fx
from torch._inductor import config, custom_graph_pass
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch._inductor.pattern_matcher import stable_topological_sort
from torch._inductor.virtualized import V

from fusecost.compilers.inductor.enforcement import apply_marks, enforcing_cuts
from fusecost.graph.types import Mark

Marking = Callable[[fx.Graph], Mapping[str, Mark]]

HOOK = "post_grad_custom_post_pass"
# Inductor tells a pass of this kind whether the graph is for inference. torch 2.11 has no such kind.
_InformedPass: Any = getattr(custom_graph_pass, "CustomInferenceAwareGraphPass", CustomGraphPass)


class InnerGraph:
    """One forward or backward graph, as Inductor is given it. It can be compiled more than once."""

    def __init__(self, theirs: Any, module: fx.GraphModule, inputs: Sequence[Any], named: dict[str, Any]) -> None:
        self.users_pass, self.module, self.inputs, self.named = theirs, module, inputs, named
        parts = [part for part in module.modules() if isinstance(part, fx.GraphModule)]
        self._untouched = {part: copy.deepcopy(part.graph) for part in parts}

    @property
    def graphs(self) -> list[fx.Graph]:
        """With those of its branches and loops."""
        return list(self._untouched.values())

    def compile(self) -> Any:
        """With the pass that the settings have."""
        with enforcing_cuts():
            return compile_fx_inner(self.module, self.inputs, **self.named)

    def compile_copy(self, marks: Marking, cache_key: str | None, seconds: float = inf) -> Any:
        """In every copy, the passes give new nodes the same names. Scheduling fails once the seconds are over."""
        self._restore()
        with config.patch({HOOK: _MarkingPass(marks, cache_key, self.users_pass)}), enforcing_cuts(seconds):
            return compile_fx_inner(self.module, self.inputs, **self.named)

    def compile_stock(self) -> Any:
        """After a failure. The cause may pass, so this must not be cached as our answer."""
        self._restore()
        with config.patch({HOOK: self.users_pass, "fx_graph_cache": False, "fx_graph_remote_cache": False}):
            return compile_fx_inner(self.module, self.inputs, **self.named)

    def _restore(self) -> None:
        for part, graph in self._untouched.items():
            part.graph = copy.deepcopy(graph)


def with_pass(settings: Mapping[str, Any], marks: Marking, cache_key: str | None) -> dict[str, Any]:
    """Inductor's settings, with our pass after any of the user's."""
    return {**settings, HOOK: _MarkingPass(marks, cache_key, _users_pass(settings))}


def marked_compile(
    module: fx.GraphModule,
    inputs: Sequence[Any],
    marks: Marking,
    cache_key: str | None,
    settings: dict[str, Any],
    on_fallback: Callable[[Exception], None],
    compile_inner: Callable[[InnerGraph], Any] | None = None,
) -> Callable[[], Any]:
    """Returns the compile without starting it, so that whatever this raises leaves the module untouched."""
    inner = partial(_compile_inner, _users_pass(settings), compile_inner or InnerGraph.compile, on_fallback)
    named: dict[str, Any] = {"inner_compile": inner, "config_patches": with_pass(settings, marks, cache_key)}
    inspect.signature(compile_fx).bind(module, inputs, **named)
    return partial(compile_fx, module, inputs, **named)


def _users_pass(settings: Mapping[str, Any]) -> Any:
    return settings.get(HOOK, getattr(config, HOOK))


def _compile_inner(
    theirs: Any,
    compile_ours: Callable[[InnerGraph], Any],
    on_fallback: Callable[[Exception], None],
    module: fx.GraphModule,
    inputs: Sequence[Any],
    **named: Any,
) -> Any:
    """For a backward graph it is called long after the backend has returned."""
    graph = InnerGraph(theirs, module, inputs, named)
    try:
        return compile_ours(graph)
    except MemoryError:
        raise
    except Exception as error:
        failure = error
    compiled = graph.compile_stock()
    on_fallback(failure)  # only now is it clear that the fault was not Inductor's own, or the user's
    return compiled


class _MarkingPass(_InformedPass):  # type: ignore[misc]
    """The hook holds one pass in torch 2.11, so ours runs the user's first."""

    def __init__(self, marks: Marking, cache_key: str | None, theirs: Any) -> None:
        self._marks, self._cache_key = marks, cache_key
        listed = theirs if isinstance(theirs, list | tuple) else [theirs]
        self._users_passes = [each for each in listed if each is not None]

    def __call__(self, graph: fx.Graph, **facts: Any) -> None:
        for users_pass in self._users_passes:
            if isinstance(users_pass, _InformedPass):
                users_pass(graph, **facts)
            else:
                users_pass(graph)
        _tidy(graph)
        apply_marks(graph, self._marks(graph))

    def uuid(self) -> tuple[Any, ...] | None:
        """Inductor asks before the pass runs, and skips the pass on a hit."""
        keys = [each.uuid() if isinstance(each, CustomGraphPass) else None for each in self._users_passes]
        keys.append(self._cache_key)
        return tuple(keys) if all(keys) else None


def _tidy(graph: fx.Graph) -> None:
    """A pass may leave nodes out of order and without example values. Inductor mends that only after ours."""
    stable_topological_sort(graph)
    for node in graph.nodes:
        is_bare = node.op == "call_function" and node.users and "val" not in node.meta
        if is_bare and all("val" in source.meta for source in node.all_input_nodes):
            arguments, named = fx.map_arg((node.args, node.kwargs), lambda source: source.meta["val"])
            with V.fake_mode:
                node.meta["val"] = node.target(*arguments, **named)
