"""A tuned compile of one forward or backward graph. Real inputs come only with its first call, so the race is then."""

from collections.abc import Callable, Set
from functools import partial
from time import monotonic
from typing import Any
from uuid import uuid4

import torch
from torch import fx
from torch._guards import TracingContext
from torch._inductor import config
from torch._ops import OpOverload

from fusecost.compilers.inductor.contest import contest
from fusecost.compilers.inductor.library.finding import with_library_calls
from fusecost.compilers.inductor.marking import HOOK, InnerGraph
from fusecost.compilers.inductor.updates import in_place
from fusecost.compilers.inductor.variation import variable_inputs
from fusecost.compilers.planner import Planner, code_digest
from fusecost.graph.types import Graph, Marks
from fusecost.measure.tuning.records import Tuned, digest_of
from fusecost.measure.tuning.tuner import Tuner
from fusecost.readers.graph_json import graph_to_json
from fusecost.readers.torch.fx import read_fx, with_sources
from fusecost.report.account import MOST_PLACES
from fusecost.support.json_text import json_text
from fusecost.support.prose import counted, listed
from fusecost.support.warning import warn_once

# The finalist may take so many times as long to compile as Inductor's own plan, and so much more.
MOST_COMPILE_FACTOR, SPARE_COMPILE_SECONDS = 2, 20
# The namespaces of ops that are known only to compute. Others may talk to other processes, or call the user's code.
_REPEATABLE = {"aten", "prims", "rngprims", "inductor", "mkl", "mkldnn", "onednn", "quantized", "quantized_decomposed"}


def compile_tuned(planner: Planner, tuner: Tuner, inner: InnerGraph) -> Any:
    if reason := _reason_not_to_race(inner):
        warn_once(f"fusecost cannot tune a graph {reason}, so Inductor's own fusion stands")
        return inner.compile_stock()
    key, seen = _key(tuner, inner), list[Graph]()

    def reading(marks: Marks, graph: fx.Graph) -> Marks:
        if not inner.is_outermost(graph):
            return {}
        seen.append(with_library_calls(with_sources(read_fx(graph, "post_grad"), graph), graph))
        return marks

    def tell(tuned: Tuned) -> None:
        if planner.reports and seen:
            _tell(planner, seen[0], tuned)

    if (tuned := tuner.recall(key)) and tuned.is_settled:
        cache_key = planner.cache_key and digest_of(code_digest(), tuned.marks)
        compiled = inner.compile(partial(reading, tuned.marks), cache_key)
        tell(tuned)
        return compiled
    start = monotonic()
    stock = inner.compile(partial(reading, {}), None)
    patience = MOST_COMPILE_FACTOR * (monotonic() - start) + SPARE_COMPILE_SECONDS
    if not seen:  # it may have no marks
        return stock
    try:
        found = _search(tuner, key, seen[0])
    except Exception as error:  # Inductor's own plan is compiled already
        warn_once("fusecost could not tune a graph, so the compiler's own fusion stands", repr(error))
        return stock
    if not found.finalist:
        tell(found)
        return stock
    try:
        ours = _finalist(inner, stock, found.finalist, patience)
    except Exception as error:
        tuner.give_up(key, found, repr(error))
        tell(found)
    else:
        _race_at_first_call(inner, stock, ours, partial(tuner.confirm, key, found), tell)
    return stock


def _search(tuner: Tuner, key: str, graph: Graph) -> Tuned:
    """Only a tuned compile updates slices in place, since no timings back the model's price for that."""
    left, updates = in_place(graph)
    if updates and tuner.predicted_us(left) < tuner.predicted_us(graph):
        return tuner.search(key, left, dict.fromkeys(updates, "cut"))
    return tuner.search(key, graph)


def _tell(planner: Planner, graph: Graph, tuned: Tuned) -> None:
    left, updates = in_place(graph) if tuned.marks else (graph, [])
    if tuned.marks.keys().isdisjoint(updates):
        planner.tell(graph, tuned.marks, tuned)
        return
    places = [graph.sources[name] for name in updates if name in graph.sources]
    lines = listed(dict.fromkeys(source.place for source in sorted(places)), MOST_PLACES) or "unknown lines"
    note = f"fusecost made {counted(len(updates), 'update')} of slices in place, at {lines}"
    planner.tell(left, {name: mark for name, mark in tuned.marks.items() if name not in updates}, tuned, note)


def _reason_not_to_race(inner: InnerGraph) -> str | None:
    if config.triton.cudagraphs:
        return "that runs as a CUDA graph"
    for graph in inner.graphs:
        for node in graph.nodes:
            for op in (node.target, *node.args[:2]):  # some ops take the one that they run as an argument
                if isinstance(op, OpOverload) and (op.namespace not in _REPEATABLE or op.name() == "aten::_print"):
                    return f"with {op.name()}, which may have side effects"
    return None


def _key(tuner: Tuner, inner: InnerGraph) -> str:
    graphs = [graph_to_json(read_fx(graph, "aot")) for graph in inner.graphs]
    inputs = [f"{each.device} {each.shape}" if isinstance(each, torch.Tensor) else "" for each in inner.inputs]
    passes = {"before": config.post_grad_custom_pre_pass, HOOK: inner.users_pass}
    settings = json_text(config.save_config_portable() | passes, sort_keys=True, default=_identity)
    gpu = torch.cuda.get_device_name() if any(each.startswith("cuda") for each in inputs) else ""
    machine = torch.__version__, torch.backends.cpu.get_cpu_capability(), gpu
    return tuner.key(graphs, inputs, settings, machine, code_digest())


def _identity(setting: Any) -> object:
    """Nothing tells what a pass without a `uuid` does, so no result is ever recalled for it."""
    if isinstance(setting, Set):
        return sorted(map(str, setting))
    if not callable(setting):
        return str(setting)
    return str(getattr(setting, "uuid", lambda: None)() or uuid4())


def _finalist(inner: InnerGraph, stock: Any, marks: Marks, seconds: float) -> Any:
    with TracingContext.report_output_strides():  # the caller has been told those of Inductor's own
        ours = inner.compile(
            lambda graph: marks if inner.is_outermost(graph) else {}, digest_of(code_digest(), marks), seconds
        )
    if ours.output_strides != stock.output_strides:
        raise ValueError("its results have other strides, which a backward graph may rely on")
    return ours


def _race_at_first_call(
    inner: InnerGraph, stock: Any, ours: Any, confirm: Callable[..., Tuned], tell: Callable[[Tuned], None]
) -> None:
    """`stock` is what the caller holds, and it ends up running the winner."""
    stock_call = stock.current_callable
    # A backward graph may reuse the memory of what the forward one saved for it.
    may_overwrite = bool(stock.mutated_inputs or ours.mutated_inputs or inner.named.get("is_backward"))
    variable = variable_inputs(inner.graphs[0])

    def first_call(inputs: list[Any]) -> Any:
        tuned = confirm(partial(contest, stock_call, ours.current_callable, inputs, may_overwrite, variable))
        stock.current_callable = ours.current_callable if tuned.marks else stock_call
        tell(tuned)
        return stock.current_callable(inputs)

    stock.current_callable = first_call
