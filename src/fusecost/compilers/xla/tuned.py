"""Tunes one JAX function for some arguments."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any, NamedTuple

import jax

from fusecost.compilers.planner import Planner, code_digest
from fusecost.compilers.xla.hook import Choice, Pass, available_threads
from fusecost.compilers.xla.registration import MOST_CONSTANT_BYTES, constant_bytes
from fusecost.compilers.xla.versions import contest, version_of
from fusecost.graph.types import Graph, Marks
from fusecost.measure.tuning.records import digest_of
from fusecost.readers.graph_json import graph_to_json
from fusecost.support.warning import warn_once

_CALLBACK = re.compile(r"custom_call @\w*callback")


class _FixedMarks:
    """They hold for the first graph that is seen. Arguments of other shapes give another, which is left alone."""

    def __init__(self, marks: Marks) -> None:
        self.graph: Graph | None = None
        self._marks, self._digest = marks, ""

    def __call__(self, graph: Graph) -> Choice:
        digest = digest_of(graph_to_json(replace(graph, name="", sources={})))
        if not self._digest:
            self.graph, self._digest = graph, digest
        return Choice(self._marks if digest == self._digest else {}, gain_us=inf)


class _Compiled(NamedTuple):
    function: Any
    graph: Graph | None  # of its loop fusions, if any could be split


def compiled_under(marks: Marks, function: Any, arguments: Sequence[Any], source_lines: bool = False) -> _Compiled:
    fixed = _FixedMarks(marks)
    version = version_of(function, Pass(fixed, source_lines).rewrite)
    version.lower(*arguments).compile()
    graph, fixed.graph = fixed.graph, None
    return _Compiled(version, graph)


def tuned_function(planner: Planner, seconds: float, function: Any, arguments: Sequence[Any]) -> Any:
    tuner = planner.tuner(seconds, available_threads())
    stock = version_of(function, lambda _: None)
    traced = stock.trace(*arguments)
    lowered = traced.lower()
    if constant_bytes(lowered.compiler_ir()) > MOST_CONSTANT_BYTES:  # its compile warns of that
        return stock
    text = lowered.as_text().replace(stock.__name__, "")
    if traced.jaxpr.effects or _CALLBACK.search(text):
        warn_once("fusecost cannot tune a function with callbacks or side effects, so XLA's own fusion stands")
        return stock
    machine = jax.__version__, os.environ.get("XLA_FLAGS", ""), repr(function._jit_info.compiler_options_kvs)
    key = tuner.key(text, machine, code_digest())
    tuned = tuner.recall(key)
    best = compiled_under(tuned.marks if tuned else {}, function, arguments, planner.reports)
    if (graph := best.graph) is None:
        return best.function
    if not (tuned and tuned.is_settled):
        tuned = tuner.search(key, graph)
        if tuned.finalist:
            try:
                ours = compiled_under(tuned.finalist, function, arguments)
            except Exception as error:
                tuner.give_up(key, tuned, repr(error))
                return best.function
            tuned = tuner.confirm(key, tuned, partial(contest, best.function, ours.function, arguments))
            best = ours if tuned.marks else best
    planner.tell(graph, tuned.marks, tuned)
    return best.function
