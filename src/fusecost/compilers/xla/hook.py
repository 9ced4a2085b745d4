"""The pass: XLA hands it each module once that is fused, and takes back one in which some fusions are changed."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from math import inf
from typing import NamedTuple

import jax
from jaxlib import _hlo

from fusecost.compilers.planner import Planner, marks_of
from fusecost.compilers.xla import protos
from fusecost.compilers.xla.changes import OF_FUSIONS
from fusecost.compilers.xla.fusions import (
    Fusions,
    fusions_in_branches,
    library_fusions,
    read_fusions,
    runs_of_computations,
    splittable,
)
from fusecost.compilers.xla.refusals import refusal
from fusecost.compilers.xla.rewriting import UnsafePlanError
from fusecost.compilers.xla.scratch import faults_us, scratch_bytes
from fusecost.compilers.xla.whiles import has_whiles_to_plan, read_whiles
from fusecost.compilers.xla.wholes import make_whole
from fusecost.graph.types import Graph, Marks
from fusecost.readers.hlo import text
from fusecost.readers.hlo.nodes import Scope
from fusecost.readers.hlo.sources import NodeSources
from fusecost.support.host import usable_cores
from fusecost.support.warning import warn_once


class Choice(NamedTuple):
    marks: Marks
    gain_us: float  # infinite for changes that are to be made whatever they cost


Chooser = Callable[[Graph], Choice]
Listener = Callable[[Graph, Marks], None]  # hears what has become of each module that was planned


def planned_pass(planner: Planner) -> "Pass":
    return Pass(planned_by(planner), planner.shows_graphs, planner.tell, planned_by(planner))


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
    def __init__(
        self,
        choose: Chooser,
        needs_source_lines: bool = False,
        tell: Listener | None = None,
        choose_whiles: Chooser | None = None,
    ) -> None:
        """`choose` is given the graph of a module's fusions, and `choose_whiles` then that of its loops."""
        self._choose, self._tell, self._choose_whiles = choose, tell, choose_whiles
        self._printing = _hlo.HloPrintOptions()
        self._printing.print_metadata = needs_source_lines
        self._printing.print_backend_config = False

    def rewrite(self, proto: bytes) -> bytes | None:
        """None leaves the module as it is."""
        module = protos.Module.FromString(proto)
        loops, libraries = splittable(module), library_fusions(module)
        choose_whiles = self._choose_whiles if has_whiles_to_plan(module) else None
        if not (loops or libraries or choose_whiles):
            return None
        if kind := refusal(module):
            warn_once(f"fusecost does not plan {kind}, so XLA's own fusion stands")
            return None
        parsed, changed = cache(partial(self._parsed, proto)), None
        if loops or libraries:
            fusions = read_fusions(parsed(), loops, libraries, runs_of_computations(module), available_threads())
            changed = self._with_fusions_changed(proto, fusions)
        if choose_whiles:
            changed = self._with_whole_loops(changed or module, choose_whiles, parsed) or changed
        if changed is None:
            return None
        rewritten = bytes(changed.SerializeToString())
        _hlo.HloModule.from_serialized_hlo_module_proto(rewritten)  # so that what XLA would refuse is our failure
        return rewritten

    def _parsed(self, proto: bytes) -> text.Module:
        return text.parse_module(_hlo.HloModule.from_serialized_hlo_module_proto(proto).to_string(self._printing))

    def _with_fusions_changed(self, proto: bytes, fusions: Fusions) -> protos.Message | None:
        graph = replace(fusions.graph, compiler_version=jax.__version__)
        choice = self._choose(graph)
        changed = _enforced(protos.Module.FromString(proto), graph, fusions.scopes, choice) if choice.marks else None
        if self._tell:
            self._tell(graph, choice.marks if changed else {})
        return changed

    def _with_whole_loops(
        self, module: protos.Message, choose: Chooser, parsed: Callable[[], text.Module]
    ) -> protos.Message | None:
        if (graph := read_whiles(module, available_threads())) is None:
            return None
        if self._printing.print_metadata:
            metadata = {each.name: each.metadata for each in parsed().instructions() if each.name in graph.fused}
            graph = replace(graph, sources=NodeSources(metadata, parsed().tables))
        marks = choose(graph).marks
        if not marks.keys() <= graph.fused.keys():
            raise UnsafePlanError("the plan makes one kernel of a loop that holds what a kernel cannot")
        if self._tell:
            self._tell(graph, marks)
        if not marks:
            return None
        make_whole(module, marks)
        return module


def _enforced(
    module: protos.Message, graph: Graph, scopes: Mapping[str, Scope], choice: Choice
) -> protos.Message | None:
    """None if the changes would cost more in page faults than they gain."""
    faults_before_us = faults_us(scratch_bytes(module))
    in_branches = fusions_in_branches(module)
    for kind in OF_FUSIONS:
        kind.enforce(module, graph, scopes, choice.marks)
    cost_us = faults_us(scratch_bytes(module)) - faults_before_us
    # Every call pays the cost, so a gain in a branch, which may not be taken, cannot make up for it.
    is_sure = all(set(scopes[name].values()).isdisjoint(choice.marks) for name in in_branches & scopes.keys())
    return None if cost_us > (choice.gain_us if is_sure or choice.gain_us == inf else 0) else module
