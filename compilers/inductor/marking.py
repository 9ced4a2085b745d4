"""Puts our pass into Inductor's pipeline, and compiles a graph again without it if that fails."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from torch import fx
from torch._inductor import config, custom_graph_pass
from torch._inductor.compile_fx import compile_fx, compile_fx_inner
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch._inductor.pattern_matcher import stable_topological_sort
from torch._inductor.virtualized import V

from fusecost.compilers.inductor.enforcement import apply_marks, enforcing_cuts
from fusecost.graph.dataflow import Mark

Marks = Callable[[fx.Graph], Mapping[str, Mark]]

_HOOK = "post_grad_custom_post_pass"
# Inductor tells a pass of this kind whether the graph is for inference. torch 2.11 has no such kind.
_InformedPass: Any = getattr(custom_graph_pass, "CustomInferenceAwareGraphPass", CustomGraphPass)


def marked_compile(
    module: fx.GraphModule,
    inputs: Sequence[Any],
    marks: Marks,
    cache_key: str | None,
    settings: dict[str, Any],
    on_fallback: Callable[[Exception], None],
) -> Callable[[], Any]:
    """Returns the compile without starting it, so that whatever this raises leaves the module untouched."""
    theirs = settings.get(_HOOK, getattr(config, _HOOK))
    named: dict[str, Any] = {
        "inner_compile": partial(_compile_inner, theirs, on_fallback),
        "config_patches": settings | {_HOOK: _MarkingPass(marks, cache_key, theirs)},
    }
    inspect.signature(compile_fx).bind(module, inputs, **named)
    return partial(compile_fx, module, inputs, **named)


def _compile_inner(
    theirs: Any, on_fallback: Callable[[Exception], None], module: fx.GraphModule, *arguments: Any, **named: Any
) -> Any:
    """Compiles one forward or backward graph. For the latter it is called long after the backend has returned."""
    untouched = {part: copy.deepcopy(part.graph) for part in module.modules() if isinstance(part, fx.GraphModule)}
    try:
        with enforcing_cuts():
            return compile_fx_inner(module, *arguments, **named)
    except MemoryError:
        raise
    except Exception as error:
        failure = error
    for part, graph in untouched.items():
        part.graph = graph
    # The cause may pass, so this must not be cached as our answer.
    with config.patch({_HOOK: theirs, "fx_graph_cache": False, "fx_graph_remote_cache": False}):
        compiled = compile_fx_inner(module, *arguments, **named)
    on_fallback(failure)  # only now is it clear that the fault was not Inductor's own, or the user's
    return compiled


class _MarkingPass(_InformedPass):  # type: ignore[misc]
    """The hook holds one pass in torch 2.11, so ours runs the user's first."""

    def __init__(self, marks: Marks, cache_key: str | None, theirs: Any) -> None:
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
