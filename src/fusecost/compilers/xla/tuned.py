"""Tunes one JAX function for some arguments."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax

from fusecost.compilers.planner import Planner, code_digest
from fusecost.compilers.xla import own_loops
from fusecost.compilers.xla.changes.whole import WHOLE, every_loop_whole
from fusecost.compilers.xla.hook import available_threads, planned_pass
from fusecost.compilers.xla.pinned import OWN_LOOPS, PinnedPlan
from fusecost.compilers.xla.registration import MOST_CONSTANT_BYTES, constant_bytes
from fusecost.compilers.xla.versions import contest, version_of
from fusecost.graph.types import Marks
from fusecost.measure.tuning.records import Tuned
from fusecost.measure.tuning.tuner import Finalist
from fusecost.support.warning import warn_once

_CALLBACK = re.compile(r"custom_call @\w*callback")
_OWN_LOOPS_NOTE = "fusecost had XLA make loops of a module's reductions, in place of its library's kernels"


def tuned_function(planner: Planner, seconds: float, function: Any, arguments: Sequence[Any]) -> Any:
    tuner = planner.tuner(seconds, available_threads())
    untuned = version_of(function, planned_pass(planner).rewrite)
    traced = untuned.trace(*arguments)
    lowered = traced.lower()
    if constant_bytes(lowered.compiler_ir()) > MOST_CONSTANT_BYTES:  # its compile warns of that
        return untuned
    text = lowered.as_text().replace(untuned.__name__, "")
    if traced.jaxpr.effects or _CALLBACK.search(text):
        warn_once("fusecost cannot tune a function with callbacks or side effects, so it gets the model's plan")
        return untuned
    settings = os.environ.get("XLA_FLAGS", ""), repr(function._jit_info.compiler_options_kvs)
    key = tuner.key(text, jax.__version__, settings, code_digest())
    versions = _Versions(planner, function, arguments, may_set_option=own_loops.OPTION not in str(settings))
    tuned = tuner.recall(key)
    if not (tuned and tuned.is_settled):
        stock, _ = versions.under({})
        tuned = tuner.search(key, stock.fusions.graph) if stock.fusions.graph else Tuned({}, {}, None)
        tuned = tuner.choose(key, tuned, versions.finalists(tuned.finalist))
    plan, fastest = versions.under(tuned.marks)
    _tell(planner, plan, tuned)
    return fastest


class _Versions:
    """Of one function, each compiled once."""

    def __init__(self, planner: Planner, function: Any, arguments: Sequence[Any], may_set_option: bool) -> None:
        self._planner, self._function, self._arguments = planner, function, arguments
        self._may_set_option = may_set_option
        self._compiled: dict[frozenset[tuple[str, str]], tuple[PinnedPlan, Any]] = {}

    def under(self, marks: Marks) -> tuple[PinnedPlan, Any]:
        if known := self._compiled.get(frozenset(marks.items())):
            return known
        whiles = {name: mark for name, mark in marks.items() if mark == WHOLE}
        fusions = {name: mark for name, mark in marks.items() if name not in whiles and name not in OWN_LOOPS}
        return self._compile(fusions, whiles, has_own_loops=OWN_LOOPS.keys() <= marks.keys())

    def finalists(self, searched: Marks) -> Iterator[Finalist]:
        """No kernel's timing tells what a whole loop or XLA's option gains, so whole programs are raced for those."""
        stock, _ = self.under({})
        plan = self._compile(searched, None)[0] if searched or stock.whiles.graph else stock
        yield self._finalist(plan.marks)
        if plan.whiles.graph:
            yield self._finalist({**searched, **every_loop_whole(plan.whiles.graph)})
            yield self._finalist(searched)
        if self._may_set_option and stock.library_use and stock.library_use.may_become_loops:
            plan, _ = self._compile(None, None, has_own_loops=True)
            if plan.library_use and plan.library_use.products == stock.library_use.products:
                yield self._finalist(plan.marks)

    def _compile(
        self, fusions: Marks | None, whiles: Marks | None, has_own_loops: bool = False
    ) -> tuple[PinnedPlan, Any]:
        plan = PinnedPlan(self._planner, fusions, whiles, has_own_loops)
        version = plan.compile(self._function, self._arguments)
        return self._compiled.setdefault(frozenset(plan.marks.items()), (plan, version))

    def _finalist(self, marks: Marks) -> Finalist:
        return Finalist(marks, partial(contest, self.under({})[1], self.under(marks)[1], self._arguments))


def _tell(planner: Planner, plan: PinnedPlan, tuned: Tuned) -> None:
    for choice in (plan.fusions, plan.whiles):
        if choice.graph:
            planner.tell(choice.graph, choice.marks, replace(tuned, comparison=None))
    if tuned.comparison:
        planner.tell(None, {}, tuned, _OWN_LOOPS_NOTE if plan.has_own_loops else "")
