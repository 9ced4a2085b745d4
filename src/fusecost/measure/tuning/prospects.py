"""What the model hopes for in a graph. That decides whether a compile with no options measures, and for how long."""

from functools import cached_property
from math import fsum

from fusecost.graph.changes.plan import OwnPlan
from fusecost.graph.types import Graph, Marks
from fusecost.model.cost_model import CostModel
from fusecost.search.climbing.amend import EVEN_ODDS, amend, amended_plan, starting_plan
from fusecost.search.options import Options
from fusecost.search.task import Task

LEAST_SHARE, LEAST_GAIN_US = 0.03, 10.0  # that the hope must save of a graph, for a trial
FULL_SHARE, FULL_GAIN_US = 0.1, 100.0  # from which it gets all of the seconds
LEAST_SECONDS_SHARE = 0.4  # of those, which is about one batch
UNPRICED_SAVING = 0.1  # of a kernel that has a change which the model cannot price


class Prospects:
    def __init__(self, graph: Graph, model: CostModel, options: Options) -> None:
        self.task = Task(graph, model, options)
        plan = starting_plan(self.task)
        self.own_kernels = list(plan.at.values())
        times = dict(zip(plan.at, self.task.caches[-1].times(self.own_kernels).tolist()))
        self.own_us = fsum(times.values())
        self._unpriced_us = fsum(times[place] for place in _unpriced_places(plan))
        amend(self.task, plan, EVEN_ODDS, is_bold=True)
        self.boldest: Marks = plan.marks
        self.boldest_us = fsum(self.task.caches[-1].times(list(plan.at.values())))

    @cached_property
    def surest(self) -> Marks:
        """What the model alone would do."""
        return amended_plan(self.task, self.task.options.confidence).marks if self.boldest else {}

    @property
    def worth(self) -> float:
        """The share of the most seconds that the graph gets."""
        gain_us = self.own_us - self.boldest_us + UNPRICED_SAVING * self._unpriced_us
        if gain_us < max(LEAST_SHARE * self.own_us, LEAST_GAIN_US):
            return 0
        return max(min(gain_us / self.own_us / FULL_SHARE, gain_us / FULL_GAIN_US, 1), LEAST_SECONDS_SHARE)


def _unpriced_places(plan: OwnPlan) -> set[int]:
    kinds = [kind for kind in plan.kinds if not kind.is_priced]
    edits = [edit for kind in kinds for node in range(len(plan.flow.nodes)) for edit in kind.edits(plan, node)]
    return {place for edit in edits for place in plan.touched([edit])}
