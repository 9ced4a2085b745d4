"""A compiler of which we know nothing. It is taken to make one kernel of each group."""

from collections.abc import Sequence

from fusecost.features.featurizer import Rows, generic_rows
from fusecost.graph.dataflow import Group
from fusecost.graph.types import Graph
from fusecost.model.targets.compiler import Compiler, Hardware
from fusecost.model.targets.rules import LinkedLoops, RuleSet


class Generic(Compiler):
    """It gives what a Compiler does by default, but without a call into Python for each group."""

    name = "generic"

    def rule_set(self) -> RuleSet:
        return LinkedLoops()

    def rows(self, graph: Graph, groups: Sequence[Group], target: Hardware) -> Rows:
        return generic_rows(graph, groups, target.handle)
