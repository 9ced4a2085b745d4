"""A version of a function whose plan for one set of arguments is given. For any others the model plans it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf
from typing import Any

from jaxlib.mlir import ir

from fusecost.compilers.planner import Planner
from fusecost.compilers.xla import own_loops, protos
from fusecost.compilers.xla.hook import Choice, Chooser, Pass, planned_by
from fusecost.compilers.xla.library_fusions import LOOP
from fusecost.compilers.xla.versions import version_of
from fusecost.graph.types import Graph, Marks
from fusecost.measure.tuning.records import digest_of
from fusecost.readers.graph_json import graph_to_json

OWN_LOOPS = {"*": LOOP}  # among a module's marks, it stands for XLA's option of that effect


class _PinnedChoice:
    def __init__(self, marks: Marks | None, otherwise: Chooser) -> None:
        """With no marks, what `otherwise` chooses for the first graph is pinned."""
        self._given, self._otherwise = marks, otherwise
        self.is_open = True  # until the first compile is over
        self.graph: Graph | None = None
        self.marks: Marks = {}
        self._digest = ""

    def __call__(self, graph: Graph) -> Choice:
        digest = digest_of(graph_to_json(replace(graph, name="", sources={})))
        if self.is_open:
            self.marks = self._otherwise(graph).marks if self._given is None else self._given
            self.graph, self._digest = graph, digest
        return Choice(self.marks, gain_us=inf) if digest == self._digest else self._otherwise(graph)


class PinnedPlan:
    def __init__(self, planner: Planner, fusions: Marks | None, whiles: Marks | None, has_own_loops: bool) -> None:
        """The marks are for a module's fusions and for its loops. None takes the model's."""
        self.fusions, self.whiles = (_PinnedChoice(marks, planned_by(planner)) for marks in (fusions, whiles))
        self.has_own_loops = has_own_loops
        self.library_use: own_loops.LibraryUse | None = None
        self._pass = Pass(self.fusions, planner.reports, choose_whiles=self.whiles)
        self._module_digest = ""

    @property
    def marks(self) -> Marks:
        return {**self.fusions.marks, **self.whiles.marks, **(OWN_LOOPS if self.has_own_loops else {})}

    def compile(self, function: Any, arguments: Sequence[Any]) -> Any:
        """The plan holds for these arguments."""
        version = version_of(function, self._rewrite, self._options)
        version.lower(*arguments).compile()
        self.fusions.is_open = self.whiles.is_open = False
        return version

    def _rewrite(self, proto: bytes) -> bytes | None:
        self.library_use = self.library_use or own_loops.library_use(protos.Module.FromString(proto))
        return self._pass.rewrite(proto)

    def _options(self, module: ir.Module) -> Mapping[str, str]:
        if not self.has_own_loops:
            return {}
        digest = digest_of(module.operation.get_asm(enable_debug_info=False))
        self._module_digest = self._module_digest or digest
        return {own_loops.OPTION: own_loops.ONLY_PRODUCTS} if digest == self._module_digest else {}
