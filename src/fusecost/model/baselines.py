"""Scorers to compare a model with."""

from collections.abc import Sequence
from dataclasses import dataclass

from fusecost.graph.dataflow import Group
from fusecost.graph.types import Graph
from fusecost.model.cost_model import CostModel, unmeasured
from fusecost.model.scorer import Estimate, ModelInfo


@dataclass(frozen=True)
class FuseEverything:
    """Every group costs the same, so every merge gains. Its costs are not times."""

    info: ModelInfo

    def estimate(self, graph: Graph, groups: Sequence[Group]) -> list[Estimate]:
        return [unmeasured(1.0) for _ in groups]


@dataclass(frozen=True)
class FuseNothing:
    """Cost grows faster than size, so every merge loses. Its costs are not times."""

    info: ModelInfo

    def estimate(self, graph: Graph, groups: Sequence[Group]) -> list[Estimate]:
        return [unmeasured(len(group.nodes) ** 2) for group in groups]


@dataclass(frozen=True)
class AnalyticalOnly:
    """A model's analytical estimate without its trees. It is backed where the model's own is."""

    info: ModelInfo
    model: CostModel

    def estimate(self, graph: Graph, groups: Sequence[Group]) -> list[Estimate]:
        rows = self.model.target.featurize(graph, groups)
        times = self.model.predictor.roofline.break_down(rows).total.tolist()
        return [unmeasured(time)._replace(basis=its.basis) for time, its in zip(times, self.model.estimate_rows(rows))]
