"""Ascend's compilers, GE and MindSpore's graph kernels. They make one tiled kernel of each group."""

from collections.abc import Sequence

from fusecost.compilers.ascend.strategies import ascend_rules
from fusecost.features.featurizer import Rows, one_kernel_rows
from fusecost.graph.dataflow import Group
from fusecost.graph.types import Graph
from fusecost.model.targets.compiler import Compiler, Hardware
from fusecost.model.targets.device import Device
from fusecost.model.targets.rules import RuleSet


class Ascend(Compiler):
    name = "ascend"
    device = Device(vector_bytes=256)
    device_kind = "ascend"
    title = "Ascend"
    device_name = "Ascend"
    default_model = "ascend"

    def rule_set(self) -> RuleSet:
        return ascend_rules()

    def rows(self, graph: Graph, groups: Sequence[Group], target: Hardware) -> Rows:
        return one_kernel_rows(graph, groups, target.handle)
