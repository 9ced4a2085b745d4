"""A tuned compile of one forward or backward graph. Real inputs come only with its first call, so the race is then."""

from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any

import torch
from torch import fx
from torch._guards import TracingContext
from torch._inductor import config

from fusecost.compilers.inductor.contest import contest
from fusecost.compilers.inductor.marking import InnerGraph
from fusecost.compilers.inductor.updates import in_place
from fusecost.compilers.planner import Planner, code_digest
from fusecost.graph.types import Graph
from fusecost.readers.graph_json import graph_to_json
from fusecost.readers.torch.fx import read_fx, with_sources
from fusecost.report.account import MOST_PLACES
from fusecost.search.changes import Marks
from fusecost.support.prose import counted, listed
from fusecost.support.warning import warn_once
from fusecost.tuning.records import Tuned, digest_of
from fusecost.tuning.tuner import Tuner

# The finalist may take so many times as long to compile as Inductor's own plan, and so much more.
MOST_COMPILE_FACTOR, SPARE_COMPILE_SECONDS = 2, 20
_NOT_REPEATABLE = ("c10d", "with_effects")  # in the names of ops that talk to other processes, or have side effects


def compile_tuned(planner: Planner, tuner: Tuner, inner: InnerGraph) -> Any:
    if reason := _reason_not_to_race(inner):
        warn_once(f"fusecost cannot tune a graph {reason}, so Inductor's own fusion stands")
        return inner.compile_stock()
    key, seen = _key(tuner, inner), list[Graph]()

    def reading(marks: Marks, graph: fx.Graph) -> Marks:
        seen.append(with_sources(read_fx(graph, "post_grad"), graph))
        return marks

    def tell(tuned: Tuned) -> None:
        if planner.reports and seen:
            _tell(planner, seen[0], tuned)

    if (tuned := tuner.recall(key)) and tuned.is_settled:
        cache_key = planner.cache_key and digest_of(code_digest(), tuned.marks)
        compiled = inner.compile_copy(partial(reading, tuned.marks), cache_key)
        tell(tuned)
        return compiled
    start = monotonic()
    stock = inner.compile_copy(partial(reading, {}), None)
    patience = MOST_COMPILE_FACTOR * (monotonic() - start) + SPARE_COMPILE_SECONDS
    found = _search(tuner, key, seen[0])
    if not found.finalist:
        tell(found)
    elif ours := _finalist(inner, stock, found.finalist, patience):
        _race_at_first_call(inner, stock, ours, partial(tuner.confirm, key, found), tell)
    else:
        tuner.give_up(key, found)
        tell(found)
    return stock


def _search(tuner: Tuner, key: str, graph: Graph) -> Tuned:
    """Only a tuned compile updates slices in place, since only it checks the results."""
    left, updates = in_place(graph)
    if updates and tuner.predicted_us(left) < tuner.predicted_us(graph):
        return tuner.search(key, left, dict.fromkeys(updates, "cut"))
    return tuner.search(key, graph)


def _tell(planner: Planner, graph: Graph, tuned: Tuned) -> None:
    left, updates = in_place(graph)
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
    graphs = [part.graph for part in inner.module.modules() if isinstance(part, fx.GraphModule)]
    targets = {str(node.target) for graph in graphs for node in graph.nodes if node.op == "call_function"}
    if any(word in target for target in targets for word in _NOT_REPEATABLE):
        return "with collectives or side effects"
    return None


def _key(tuner: Tuner, inner: InnerGraph) -> str:
    graph = graph_to_json(read_fx(inner.module.graph, "aot"))
    inputs = [f"{each.device} {each.shape}" if isinstance(each, torch.Tensor) else "" for each in inner.inputs]
    settings = {name: value for name, value in config.save_config_portable().items() if isinstance(value, int | str)}
    gpu = torch.cuda.get_device_name() if any(each.startswith("cuda") for each in inputs) else ""
    machine = torch.__version__, torch.backends.cpu.get_cpu_capability(), gpu
    return tuner.key(graph, inputs, settings, machine, code_digest())


def _finalist(inner: InnerGraph, stock: Any, marks: Marks, seconds: float) -> Any:
    """None if it cannot stand in for Inductor's own."""
    try:
        with TracingContext.report_output_strides():  # the caller has been told those of Inductor's own
            ours = inner.compile_copy(lambda _: marks, digest_of(code_digest(), marks), seconds)
    except Exception as error:
        warn_once("fusecost could not compile a tuned graph, so Inductor's own fusion stands", repr(error))
        return None
    return ours if ours.output_strides == stock.output_strides else None  # a backward graph relies on them


def _race_at_first_call(
    inner: InnerGraph, stock: Any, ours: Any, confirm: Callable[..., Tuned], tell: Callable[[Tuned], None]
) -> None:
    """`stock` is what the caller holds, and it ends up running the winner."""
    stock_call = stock.current_callable
    # A backward graph may reuse the memory of what the forward one saved for it.
    may_overwrite = bool(stock.mutated_inputs or ours.mutated_inputs or inner.named.get("is_backward"))

    def first_call(inputs: list[Any]) -> Any:
        tuned = confirm(partial(contest, stock_call, ours.current_callable, inputs, may_overwrite))
        stock.current_callable = ours.current_callable if tuned.marks else stock_call
        tell(tuned)
        return stock.current_callable(inputs)

    stock.current_callable = first_call
