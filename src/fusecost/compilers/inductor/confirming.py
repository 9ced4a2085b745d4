"""The compile of one forward or backward graph. Real inputs come only with its first call, so any race is then."""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import inf
from pathlib import Path
from time import monotonic
from typing import Any

from torch import fx
from torch._guards import TracingContext
from torch._inductor.codecache import FxGraphCache

from fusecost.compilers.decision import Decision
from fusecost.compilers.inductor.contest import contest
from fusecost.compilers.inductor.marking import InnerGraph
from fusecost.compilers.inductor.offers import is_random, may_race, offer, read_graph
from fusecost.compilers.inductor.variation import variable_inputs
from fusecost.compilers.planner import Planner
from fusecost.graph.types import Graph, Marks
from fusecost.measure.tuning.results import Result
from fusecost.measure.tuning.tuner import Finalist, Steps, Tuner
from fusecost.search.climbing.steps import Values
from fusecost.support.warning import warn_once

# A finalist may take so many times as long to compile as Inductor's own plan, and so much more.
MOST_COMPILE_FACTOR, SPARE_COMPILE_SECONDS = 2, 20


class _NeedsRace(BaseException):
    """Ends a compile before it lowers anything. Inductor would report an Exception as a failure."""


class GraphCompile:
    def __init__(self, planner: Planner, function: str, inner: InnerGraph) -> None:
        self._planner, self._inner = planner, inner
        way = "backward" if inner.named.get("is_backward") else "" if inner.named.get("is_inference") else "forward"
        self._name = f"{function} ({way})" if way else function
        self._decided: list[tuple[Graph, Decision]] = []

    def run(self) -> Any:
        try:
            compiled = self._inner.compile(self._marks, self._planner.cache_key)
        except _NeedsRace as needs:
            compiled = self._with_race(*needs.args)
        if any([decision.is_provisional for _, decision in self._decided]):
            _uncache(compiled)
        for graph, decision in self._decided:
            self._planner.teller.tell(graph, self._as_enforced(decision))
        return compiled

    def _marks(self, graph: fx.Graph) -> Marks:
        """Also for the graphs of its branches and loops, which cannot race."""
        if (ours := self._read(graph)) is None:
            return {}
        is_raced = partial(may_race, self._inner if self._inner.is_outermost(graph) else None)
        decision = self._planner.decide(ours, partial(offer, self._planner, ours, graph, is_raced))
        if decision.finalists:
            raise _NeedsRace(ours, self._planner.tuner, decision.result, decision)
        self._decided.append((ours, decision))
        return decision.marks

    def _read(self, graph: fx.Graph) -> Graph | None:
        name = self._name if self._inner.is_outermost(graph) else f"{self._name} (a branch or loop)"
        return read_graph(self._planner, graph, name)

    def _as_enforced(self, decision: Decision) -> Decision:
        return decision.overruled(self._inner.refusal) if decision.marks and self._inner.refusal else decision

    def _with_race(self, graph: Graph, tuner: Tuner, result: Result, decision: Decision) -> Any:
        """The first finalist is what the caller holds, and what Inductor's cache gets if it wins."""
        start = monotonic()
        with TracingContext.report_output_strides() as stock_strides:
            stock = self._compile(graph, ())
        patience = MOST_COMPILE_FACTOR * (monotonic() - start) + SPARE_COMPILE_SECONDS
        compiled, why = dict[Steps, Any](), ""
        for steps in decision.finalists:
            try:
                key = None if compiled else self._planner.cache_key
                compiled[steps] = self._finalist(graph, steps, stock, key, patience)
            except Exception as error:
                warn_once("fusecost cannot use a tuned plan", repr(error))
                why = self._inner.refusal or "its plan could not be compiled"
        _report_strides(stock_strides)
        usable = replace(result, steps=next(iter(compiled), ()), note=result.note if compiled else why)
        if not compiled:
            tuner.keep(usable)
            self._decided.append((graph, Decision.of(graph, usable, is_recalled=False)))
            return stock
        race = partial(tuner.race, usable, needs_race=decision.needs_race or usable.steps != result.steps)
        held = compiled[usable.steps]
        held.current_callable = self._first_call(graph, race, stock, compiled, is_brief=not tuner.seconds)
        return held

    def _compile(self, graph: Graph, steps: Steps, key: str | None = None, seconds: float = inf) -> Any:
        marks = Values(graph).marks(steps)

        def marking(its: fx.Graph) -> Marks:
            if self._inner.is_outermost(its):
                return marks
            ours = self._read(its) if steps else None
            return self._planner.decide(ours).marks if ours else {}

        return self._inner.compile(marking, key, seconds)

    def _finalist(self, graph: Graph, steps: Steps, stock: Any, key: str | None, seconds: float) -> Any:
        with TracingContext.report_output_strides():
            ours = self._compile(graph, steps, key, seconds)
        if self._inner.refusal or ours.output_strides != stock.output_strides:
            _uncache(ours)
            raise ValueError(self._inner.refusal or "its results have other strides, which a backward may rely on")
        return ours

    def _first_call(
        self,
        graph: Graph,
        race: Callable[[list[Finalist]], Result],
        stock: Any,
        compiled: dict[Steps, Any],
        is_brief: bool,
    ) -> Callable[[list[Any]], Any]:
        [(held_steps, held), *_], teller = compiled.items(), self._planner.teller
        calls = {steps: each.current_callable for steps, each in {(): stock, **compiled}.items()}
        # A backward graph may reuse the memory of what the forward one saved for it.
        is_backward = bool(self._inner.named.get("is_backward"))
        may_overwrite = is_backward or any([each.mutated_inputs for each in (stock, *compiled.values())])
        # With no options, the user's code gets no values but the user's own.
        variable = () if is_brief else variable_inputs(self._inner.graphs[0])
        how = may_overwrite, variable, is_brief, is_random(self._inner)
        restore = _set_aside(held)

        def first_call(inputs: list[Any]) -> Any:
            raced = race([Finalist(its, partial(contest, calls[()], calls[its], inputs, *how)) for its in compiled])
            held.current_callable = calls.get(raced.steps, calls[()])
            restore(raced.steps == held_steps and not raced.is_provisional)
            teller.tell(graph, Decision.of(graph, raced, is_recalled=False))
            return held.current_callable(inputs)

        return first_call


def _report_strides(strides: Sequence[Any] | None) -> None:
    """Of the graph's results, as a compile tells them to its caller."""
    context = TracingContext.try_get()
    if context and context.output_strides is not None:
        context.output_strides[:] = strides or ()


def _set_aside(compiled: Any) -> Callable[[bool], None]:
    """Takes it out of Inductor's cache, to which AOTAutograd's only points. What it returns puts it back, or not."""
    if not (key := getattr(compiled, "_fx_graph_cache_key", None)):
        return lambda _: None
    entry = Path(FxGraphCache._get_tmp_dir_for_key(key))
    aside = entry.with_name(f"{entry.name}.{os.getpid()}")
    with suppress(OSError):
        entry.rename(aside)

    def end(is_kept: bool) -> None:
        if is_kept:
            with suppress(OSError):
                aside.rename(entry)
        shutil.rmtree(aside, ignore_errors=True)

    return end


def _uncache(compiled: Any) -> None:
    _set_aside(compiled)(False)
