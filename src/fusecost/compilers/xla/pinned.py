"""A version of a function whose plan for one set of arguments is settled first. For any others, a planner decides."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fusecost.compilers.decision import Decision
from fusecost.compilers.planner import Planner
from fusecost.compilers.xla import own_loops, protos
from fusecost.compilers.xla.given import Given
from fusecost.compilers.xla.hook import Chooser, Pass, untimed
from fusecost.compilers.xla.versions import version_of
from fusecost.graph.types import Graph
from fusecost.measure.tuning.results import graph_digest


class Decided(NamedTuple):
    graph: Graph
    decision: Decision


class Pinned:
    def __init__(self, planner: Planner, function: Any, fusions: Chooser, whiles: Chooser | None = None) -> None:
        """The choosers get the first graph of a module's fusions, and that of its loops."""
        self._is_open = True
        self.fusions: list[Decided] = []  # a second comes of XLA's own loops
        self.whiles: list[Decided] = []
        self.library_use: own_loops.LibraryUse | None = None
        self._decisions: dict[str, Decision] = {}  # by digest, for when JAX compiles the same again
        choose = self._chooser(self.fusions, fusions, planner.decide)
        choose_whiles = self._chooser(self.whiles, whiles or untimed(planner), untimed(planner))
        self._pass = Pass(choose, choose_whiles, planner.teller)
        self._pass.is_quiet = True
        self.function = version_of(function, self._rewrite)

    def compile(self, given: Given) -> "Pinned":
        given.to(self.function.lower).compile()
        self._is_open = self._pass.is_quiet = False
        return self

    @property
    def refusal(self) -> str:
        return self._pass.last_refusal

    def _chooser(self, seen: list[Decided], first: Chooser, otherwise: Chooser) -> Callable[[Graph], Decision]:
        def choose(graph: Graph) -> Decision:
            digest = graph_digest(graph)
            if not self._is_open:
                return self._decisions.get(digest) or otherwise(graph)
            decision = self._decisions[digest] = otherwise(graph) if seen else first(graph)
            seen.append(Decided(graph, decision))
            return decision

        return choose

    def _rewrite(self, proto: bytes) -> bytes | None:
        self.library_use = self.library_use or own_loops.library_use(protos.Module.FromString(proto))
        return self._pass.rewrite(proto)
