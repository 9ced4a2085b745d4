"""The pass: XLA hands it each module once that is fused, and takes back one in which some fusions are changed."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from math import inf
from typing import NamedTuple

import jax
from jaxlib import _hlo

from fusecost.compilers.planner import Planner, marks_of
from fusecost.compilers.xla import protos
from fusecost.compilers.xla.changes import KINDS
from fusecost.compilers.xla.fusions import (
    fusions_in_branches,
    library_fusions,
    read_fusions,
    runs_of_computations,
    splittable,
)
from fusecost.compilers.xla.refusals import refusal
from fusecost.compilers.xla.scratch import faults_us, scratch_bytes
from fusecost.graph.types import Graph, Marks
from fusecost.readers.hlo import text
from fusecost.readers.hlo.nodes import Scope
from fusecost.support.host import usable_cores
from fusecost.support.warning import warn_once


class Choice(NamedTuple):
    marks: Marks
    gain_us: float  # infinite for changes that are to be made whatever they cost


Chooser = Callable[[Graph], Choice]
Listener = Callable[[Graph, Marks], None]  # hears what has become of each module that was planned


def planned_pass(planner: Planner) -> "Pass":
    return Pass(planned_by(planner), planner.shows_graphs, planner.tell)


def planned_by(planner: Planner) -> Chooser:
    def choose(graph: Graph) -> Choice:
        plan = planner.plan(lambda: graph)
        return Choice(marks_of(plan), plan.baseline_us - plan.time_us if plan else 0)

    return choose


def available_threads() -> int:
    """As XLA counts them."""
    stated = os.environ.get("PJRT_NPROC") or os.environ.get("NPROC") or ""
    return max(int(stated) if stated.isdecimal() else usable_cores(), 1)


class Pass:
    def __init__(self, choose: Chooser, needs_source_lines: bool = False, tell: Listener | None = None) -> None:
        self._choose, self._tell = choose, tell
        self._printing = _hlo.HloPrintOptions()
        self._printing.print_metadata = needs_source_lines
        self._printing.print_backend_config = False

    def rewrite(self, proto: bytes) -> bytes | None:
        """None leaves the module as it is."""
        module = protos.Module.FromString(proto)
        loops, libraries = splittable(module), library_fusions(module)
        if not (loops or libraries):
            return None
        if kind := refusal(module):
            warn_once(f"fusecost does not plan {kind}, so XLA's own fusion stands")
            return None
        parsed = text.parse_module(_hlo.HloModule.from_serialized_hlo_module_proto(proto).to_string(self._printing))
        graph, scopes = read_fusions(parsed, loops, libraries, runs_of_computations(module), available_threads())
        graph = replace(graph, compiler_version=jax.__version__)
        choice = self._choose(graph)
        rewritten = self._enforce(module, graph, scopes, choice) if choice.marks else None
        if self._tell:
            self._tell(graph, choice.marks if rewritten else {})
        return rewritten

    def _enforce(
        self, module: protos.Message, graph: Graph, scopes: Mapping[str, Scope], choice: Choice
    ) -> bytes | None:
        faults_before_us = faults_us(scratch_bytes(module))
        in_branches = fusions_in_branches(module)
        for kind in KINDS:
            kind.enforce(module, graph, scopes, choice.marks)
        cost_us = faults_us(scratch_bytes(module)) - faults_before_us
        # Every call pays the cost, so a gain in a branch, which may not be taken, cannot make up for it.
        is_sure = all(set(scopes[name].values()).isdisjoint(choice.marks) for name in in_branches & scopes.keys())
        if cost_us > (choice.gain_us if is_sure or choice.gain_us == inf else 0):
            return None
        rewritten = bytes(module.SerializeToString())
        _hlo.HloModule.from_serialized_hlo_module_proto(rewritten)  # so that what XLA would refuse is our failure
        return rewritten
