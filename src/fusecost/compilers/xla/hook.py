"""The pass: XLA hands it each module once that is fused, and takes back one in which some fusions are changed."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from math import inf

import jax
from jaxlib import _hlo

from fusecost.compilers.decision import Decision
from fusecost.compilers.planner import Planner
from fusecost.compilers.telling import Teller
from fusecost.compilers.xla import protos
from fusecost.compilers.xla.changes import OF_FUSIONS
from fusecost.compilers.xla.fusions import (
    Fusions,
    fusions_in_branches,
    fusions_in_whole_loops,
    library_fusions,
    read_fusions,
    runs_of_computations,
    splittable,
)
from fusecost.compilers.xla.names import function_name
from fusecost.compilers.xla.own_loops import OwnLoopsWanted, library_use
from fusecost.compilers.xla.refusals import refusal
from fusecost.compilers.xla.rewriting import UnsafePlanError
from fusecost.compilers.xla.scratch import faults_us, scratch_bytes
from fusecost.compilers.xla.threads import available_threads
from fusecost.compilers.xla.whiles import has_whiles_to_plan, read_whiles
from fusecost.compilers.xla.wholes import make_whole
from fusecost.graph.types import Graph
from fusecost.measure.tuning.tuner import Offer
from fusecost.readers.hlo import text
from fusecost.readers.hlo.nodes import Scope
from fusecost.readers.hlo.sources import NodeSources
from fusecost.search.climbing.steps import WHOLE_GRAPH

Chooser = Callable[[Graph], Decision]


def planned_pass(planner: Planner) -> "Pass":
    return Pass(planner.decide, untimed(planner), planner.teller)


def untimed(planner: Planner) -> Chooser:
    """For a graph of loops, which no timer can build."""
    return lambda graph: planner.decide(graph, lambda _: Offer(graph, can_time=False))


class Pass:
    def __init__(self, choose: Chooser, choose_whiles: Chooser | None = None, teller: Teller | None = None) -> None:
        """`choose` is given the graph of a module's fusions, and `choose_whiles` then that of its loops."""
        self._choose, self._choose_whiles, self._teller = choose, choose_whiles, teller
        self.is_quiet = False  # the teller hears nothing meanwhile
        self.on_provisional: Callable[[], None] = lambda: None
        self.last_refusal = ""
        self._printing = _hlo.HloPrintOptions()
        self._printing.print_metadata = bool(teller and teller.shows_lines)
        self._printing.print_backend_config = False

    def rewrite(self, proto: bytes) -> bytes | None:
        """None leaves the module as it is. It raises OwnLoopsWanted to have the module compiled another way."""
        module = protos.Module.FromString(proto)
        loops, libraries = splittable(module), library_fusions(module)
        choose_whiles = self._choose_whiles if has_whiles_to_plan(module) else None
        if not (loops or libraries or choose_whiles):
            if self._teller:
                self._teller.pass_over(function_name(module.name))
            return None
        if kind := refusal(module):
            self.refuse(module.name, kind)
            return None
        parsed, changed = cache(partial(self._parsed, proto)), None
        if loops or libraries:
            runs, in_whole = runs_of_computations(module), fusions_in_whole_loops(module)
            fusions = read_fusions(parsed(), loops, libraries, runs, available_threads(), in_whole)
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

    def refuse(self, module_name: str, kind: str) -> None:
        """`kind` is that of the module, in the plural."""
        self.last_refusal = f"it does not plan {kind}"
        if self._teller and not self.is_quiet:
            self._teller.refuse(function_name(module_name), self.last_refusal)

    def _with_fusions_changed(self, proto: bytes, fusions: Fusions) -> protos.Message | None:
        graph = replace(fusions.graph, name=function_name(fusions.graph.name), compiler_version=jax.__version__)
        decision = self._choose(graph)
        module = protos.Module.FromString(proto) if decision.marks else None
        if WHOLE_GRAPH in decision.marks:
            if (use := library_use(module)).may_become_loops:
                self._tell(graph, decision)
                raise OwnLoopsWanted(use)
            decision, module = decision.overruled("XLA's own loops could give other results"), None
        if module is not None and _enforced(module, graph, fusions.scopes, decision) is None:
            decision, module = decision.overruled("its gain would be lost to page faults"), None
        self._tell(graph, decision)
        return module

    def _with_whole_loops(
        self, module: protos.Message, choose: Chooser, parsed: Callable[[], text.Module]
    ) -> protos.Message | None:
        if (graph := read_whiles(module, available_threads())) is None:
            return None
        graph = replace(graph, name=f"{function_name(module.name)} (its loops)")
        if self._printing.print_metadata:
            metadata = {each.name: each.metadata for each in parsed().instructions() if each.name in graph.fused}
            graph = replace(graph, sources=NodeSources(metadata, parsed().tables))
        decision = choose(graph)
        if not decision.marks.keys() <= graph.fused.keys():
            raise UnsafePlanError("the plan makes one kernel of a loop that holds what a kernel cannot")
        self._tell(graph, decision)
        if not decision.marks:
            return None
        make_whole(module, decision.marks)
        return module

    def _tell(self, graph: Graph, decision: Decision) -> None:
        if decision.is_provisional:
            self.on_provisional()
        if self._teller and not self.is_quiet:
            self._teller.tell(graph, decision)


def _enforced(
    module: protos.Message, graph: Graph, scopes: Mapping[str, Scope], choice: Decision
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
