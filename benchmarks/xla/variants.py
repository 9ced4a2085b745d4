"""The ways in which the benchmark compiles one program."""

from collections.abc import Callable
from itertools import count
from math import inf
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import jax
from jax.extend import xla

import fusecost.jax
from fusecost.compilers.decision import Decision
from fusecost.compilers.xla.hook import Pass, planned_pass
from fusecost.graph.changes.splitting import may_store
from fusecost.graph.dataflow import dataflow_of

_JOINS = ("hlo.concatenate", "hlo.pad")
_SHIFTS = (*_JOINS, "hlo.slice", "hlo.gather")


class Compiled(NamedTuple):
    function: jax.stages.Compiled
    seconds: float
    pass_seconds: float
    is_changed: bool


def simple_rule(graph) -> Decision:
    """Stores every concatenation and pad, and whatever one of those, a slice or a gather reads."""
    flow = dataflow_of(graph)
    wanted = {name for node in graph.nodes if node.op in _SHIFTS for name in node.inputs}
    wanted |= {node.outputs[0] for node in graph.nodes if node.op in _JOINS}
    inlined = (wanted & flow.writer.keys()) - flow.results
    stored = [name for name in inlined if graph.tensors[name].shape and may_store(flow, flow.writer[name])]
    return Decision(dict.fromkeys(stored, "cut"), inf)


class Variants:
    def __init__(
        self, function: Callable, arguments: list, model: Path | str, clock: Callable = perf_counter, tune=0
    ) -> None:
        self._lowered = jax.jit(function).lower(*arguments)
        self._planner = fusecost.jax._planner(model, tune=tune)
        self._clock, self._serials = clock, count(1000)

    def stock(self) -> Compiled:
        return self.under()

    def unfused(self) -> Compiled:
        return self.under(xla_disable_hlo_passes="fusion")

    def rule(self) -> Compiled:
        return self.under(Pass(simple_rule))

    def fusecost(self) -> Compiled:
        return self.under(planned_pass(self._planner))

    def under(self, rewrite: Pass | None = None, **options) -> Compiled:
        in_pass, changed = [], []

        def timed(proto: bytes) -> bytes | None:
            begun = self._clock()
            rewritten = rewrite.rewrite(proto)
            in_pass.append(self._clock() - begun)
            changed.append(rewritten is not None)
            return rewritten

        options["xla_dump_max_hlo_modules"] = next(self._serials)  # has no effect, but keeps JAX from reusing a compile
        if rewrite:
            xla.register_hlo_module_transformation(timed, name="benchmark", platforms="cpu")
        start = self._clock()
        try:
            return Compiled(self._lowered.compile(options), self._clock() - start, sum(in_pass), any(changed))
        finally:
            xla.clear_hlo_module_transformation("benchmark", platforms="cpu")
