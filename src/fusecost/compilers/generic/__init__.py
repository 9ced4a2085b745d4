"""A compiler of which we know nothing. It is taken to make one kernel of each group."""

from collections.abc import Sequence
from pathlib import Path

from fusecost.features.featurizer import Rows, generic_rows
from fusecost.graph.dataflow import Group
from fusecost.graph.types import Graph
from fusecost.model.targets.compiler import Compiler, Hardware
from fusecost.model.targets.rules import LinkedLoops, RuleSet
from fusecost.support.json_text import parse_json

LEARNED_PRICES = Path(__file__).with_name("prices_of_xla.json")  # benchmarks/own_compiler/learned_prices.py writes it


class Generic(Compiler):
    """It gives what a Compiler does by default, but without a call into Python for each group."""

    name = "generic"

    def rule_set(self) -> RuleSet:
        return LinkedLoops()

    def learned_prices(self) -> list[dict[str, float]]:
        """XLA's on a CPU, which inlines what it fuses and leaves the vectors to LLVM, as many compilers do."""
        return [parse_json(LEARNED_PRICES.read_bytes())]

    def rows(self, graph: Graph, groups: Sequence[Group], target: Hardware) -> Rows:
        return generic_rows(graph, groups, target.handle)
