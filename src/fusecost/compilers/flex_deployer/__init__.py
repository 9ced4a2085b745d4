"""The flex-deployer cost model for Ascend, whose rows tell only a group's op types and inputs."""

from collections.abc import Sequence

from fusecost.compilers.ascend.strategies import ascend_rules
from fusecost.compilers.flex_deployer.outlines import describe, outline
from fusecost.features.featurizer import Rows, as_rows
from fusecost.graph.dataflow import Group
from fusecost.graph.types import Graph
from fusecost.model.targets.compiler import Compiler, Hardware
from fusecost.model.targets.device import Device
from fusecost.model.targets.rules import RuleSet


class FlexDeployer(Compiler):
    name = "flex-deployer"
    rules_name = "ascend"
    device = Device(vector_bytes=256)
    default_model = "ascend"
    row_format = "fusecost.compilers.flex_deployer.rows:FORMAT"

    def rule_set(self) -> RuleSet:
        return ascend_rules()

    def rows(self, graph: Graph, groups: Sequence[Group], target: Hardware) -> Rows:
        return as_rows([describe(outline(graph, group)) for group in groups], target.handle)
