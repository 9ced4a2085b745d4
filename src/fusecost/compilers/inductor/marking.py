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

from fusecost.compilers.inductor.aliasing import can_guard, guarded
from fusecost.compilers.inductor.enforcement import enforcing_cuts
from fusecost.compilers.inductor.fx_ops import give_example_value
from fusecost.compilers.inductor.library.finding import PROGRAM
from fusecost.compilers.inductor.steering import GraphPass, Marking, Steering

HOOK = "post_grad_custom_post_pass"
# Inductor tells a pass of this kind whether the graph is for inference. torch 2.11 has no such kind.
_InformedPass: Any = getattr(custom_graph_pass, "CustomInferenceAwareGraphPass", CustomGraphPass)


class _Untouched:
    """A module's graphs as they were before a compile, whose passes change them."""

    def __init__(self, module: fx.GraphModule) -> None:
        parts = [part for part in module.modules() if isinstance(part, fx.GraphModule)]
        self.graphs = {part: _copy_of(part.graph) for part in parts}

    def restore(self) -> None:
        for part, graph in self.graphs.items():
            part.graph = _copy_of(graph)


def _copy_of(graph: fx.Graph) -> fx.Graph:
    copied = copy.deepcopy(graph)
    for old, new in zip(graph.find_nodes(op="placeholder"), copied.find_nodes(op="placeholder")):
        vars(new).update(vars(old) | vars(new))  # Dynamo notes there where each input comes from
    return copied


class InnerGraph:
    """One forward or backward graph, as Inductor is given it. It can be compiled more than once."""

    def __init__(
        self,
        theirs: Any,
        is_guarded: bool,
        program: fx.Graph,
        module: fx.GraphModule,
        inputs: Sequence[Any],
        named: dict[str, Any],
    ) -> None:
        """`program` is Dynamo's graph, which it comes from."""
        self._program = program
        self.users_pass, self.module, self.inputs, self.named = theirs, module, inputs, named
        self.is_guarded = is_guarded and not named.get("is_backward")  # autograd calls that one, past our guard
        self._untouched = _Untouched(module)
        self.refusal = ""  # why the last compile has dropped its marks, if it has

    @property
    def graphs(self) -> list[fx.Graph]:
        """With those of its branches and loops."""
        return list(self._untouched.graphs.values())

    def is_outermost(self, graph: fx.Graph) -> bool:
        return graph.owning_module is self.module

    def compile(self, marks: Marking, cache_key: str | None, seconds: float = inf) -> Any:
        """In every compile, the passes give new nodes the same names. Scheduling fails once the seconds are over."""

        def compile_with(steer: GraphPass) -> Any:
            self._untouched.restore()
            ours = _MarkingPass(_with_program(steer, self._program), self.users_pass, cache_key, self.is_guarded)
            with config.patch({HOOK: ours}), enforcing_cuts(seconds):
                return compile_fx_inner(self.module, self.inputs, **self.named)

        steering = Steering(marks, lambda graph: self.is_guarded and self.is_outermost(graph))
        try:
            return steering.compile(compile_with)
        finally:
            self.refusal = steering.refusal

    def compile_stock(self) -> Any:
        """After a failure. The cause may pass, so this must not be cached as our answer."""
        self._untouched.restore()
        with config.patch({HOOK: self.users_pass, "fx_graph_cache": False, "fx_graph_remote_cache": False}):
            return compile_fx_inner(self.module, self.inputs, **self.named)


def marked_compile(
    module: fx.GraphModule,
    inputs: Sequence[Any],
    compile_inner: Callable[[InnerGraph], Any],
    cache_key: str | None,
    settings: dict[str, Any],
    on_fallback: Callable[[Exception], None],
) -> Callable[[], Any]:
    """Returns the compile without starting it, so that whatever this raises leaves the module untouched."""
    theirs, is_guarded = _users_pass(settings), can_guard(inputs)

    def inner(part: fx.GraphModule, its_inputs: Sequence[Any], **named: Any) -> Any:
        """For a backward graph it is called long after the backend has returned."""
        graph = InnerGraph(theirs, is_guarded, untouched.graphs[module], part, its_inputs, named)
        try:
            return compile_inner(graph)
        except MemoryError:
            raise
        except Exception as error:
            failure = error
        compiled = graph.compile_stock()
        on_fallback(failure)  # only now is it clear that the fault was not Inductor's own, or the user's
        return compiled

    # This pass gives AOTAutograd's cache our key. Each inner compile puts one in its place that makes the marks.
    keyed = settings | {HOOK: _MarkingPass(lambda graph: None, theirs, cache_key, is_guarded)}
    named: dict[str, Any] = {"inner_compile": inner, "config_patches": keyed}
    inspect.signature(compile_fx).bind(module, inputs, **named)
    untouched = _Untouched(module)

    def compile_stock() -> Any:
        untouched.restore()
        return compile_fx(module, inputs, config_patches=settings)

    return partial(guarded, partial(compile_fx, module, inputs, **named), compile_stock)


def marked_package(
    package: Callable[[dict[str, Any]], str], program: fx.Graph, marks: Marking, settings: dict[str, Any]
) -> str:
    """`package` runs AOTInductor with some settings. Its code has no place for a guard."""

    def package_with(steer: GraphPass) -> str:
        ours = _MarkingPass(_with_program(steer, program), _users_pass(settings), None, is_guarded=False)
        with enforcing_cuts():
            return package(settings | {HOOK: ours})

    return Steering(marks, lambda graph: False).compile(package_with)


def _with_program(steer: GraphPass, program: fx.Graph) -> GraphPass:
    def steer_with_program(graph: fx.Graph) -> None:
        graph.output_node().meta[PROGRAM] = program
        steer(graph)
        del graph.output_node().meta[PROGRAM]  # the graph may be copied or pickled later

    return steer_with_program


def _users_pass(settings: Mapping[str, Any]) -> Any:
    return settings.get(HOOK, getattr(config, HOOK))


class _MarkingPass(_InformedPass):  # type: ignore[misc]
    """The hook holds one pass in torch 2.11, so ours runs the user's first."""

    def __init__(self, steer: GraphPass, theirs: Any, cache_key: str | None, is_guarded: bool) -> None:
        self._steer, self._cache_key = steer, cache_key and f"{cache_key} {is_guarded}"
        listed = theirs if isinstance(theirs, list | tuple) else [theirs]
        self._users_passes = [each for each in listed if each is not None]

    def __call__(self, graph: fx.Graph, **facts: Any) -> None:
        for users_pass in self._users_passes:
            if isinstance(users_pass, _InformedPass):
                users_pass(graph, **facts)
            else:
                users_pass(graph)
        _tidy(graph)
        self._steer(graph)

    def __deepcopy__(self, memo: dict[int, Any]) -> "_MarkingPass":
        """AOTInductor copies its settings, and a copy would keep what it learns to itself."""
        return self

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
            give_example_value(node)
