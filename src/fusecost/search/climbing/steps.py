"""The changes that were made to a compiler's own plan, in a form that needs none of the graph's names."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import fsum

from fusecost.graph.changes.kinds import UNDOING
from fusecost.graph.changes.plan import Change, OwnPlan
from fusecost.graph.types import Graph, Mark, Marks
from fusecost.search.cache import EstimateCache
from fusecost.search.climbing.amend import starting_plan
from fusecost.search.task import Task

WHOLE_GRAPH = "*"  # as a tensor, it takes a mark that stands for an option of the compiler's


@dataclass(frozen=True)
class Marked:
    value: int | None  # its place among the values that the graph's nodes write; None for the whole graph
    op: str
    mark: str  # or the word for undoing one


@dataclass(frozen=True)
class Step:
    """The times are of the kernels that it changes, over one run of the graph. Both are 0 if those are not known."""

    marks: tuple[Marked, ...]
    before_us: float
    after_us: float
    is_measured: bool


def saved_us(steps: Iterable[Step]) -> float:
    return fsum(step.before_us - step.after_us for step in steps)


def marks_left(steps: Iterable[Step]) -> dict[int | None, Mark]:
    """By value, after all the steps."""
    last = {each.value: each.mark for step in steps for each in step.marks}
    return {value: mark for value, mark in last.items() if mark != UNDOING}


class Values:
    """Numbers a graph's values."""

    def __init__(self, graph: Graph) -> None:
        self.names = [name for node in graph.nodes for name in node.outputs]

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.names)}

    def marks(self, steps: Iterable[Step]) -> dict[str, Mark]:
        """Those that are left after all the steps."""
        return {WHOLE_GRAPH if value is None else self.names[value]: mark for value, mark in marks_left(steps).items()}

    def step(self, plan: OwnPlan, change: Change, times: Sequence[float], is_measured: bool) -> Step:
        """The plan may be of a part of the graph."""
        marks = []
        for edit in change.edits:
            value = self.numbers[edit.kind.tensor_of(plan, edit.node) or ""]
            marks.append(Marked(value, edit.kind.op_name(plan.flow, edit.node), edit.name))
        return Step(tuple(marks), round(times[0], 3), round(times[1], 3), is_measured)

    def plain_step(self, marks: Marks, saved_us: float) -> Step:
        """For marks of which only the saving is known."""
        marked = tuple(Marked(self.numbers[name], "", mark) for name, mark in marks.items())
        return Step(marked, saved_us, 0, is_measured=False)

    def predicted_step(self, plan: OwnPlan, change: Change, estimates: EstimateCache) -> Step:
        times = [fsum(estimates.times(side)) for side in (change.before, change.after)]
        return self.step(plan, change, times, is_measured=False)

    def predicted_steps(self, task: Task, marks: Marks) -> tuple[Step, ...]:
        """From the compiler's own plan to these marks."""
        plan = starting_plan(task)
        return tuple(self.predicted_step(plan, each, task.caches[-1]) for each in plan.changes(plan.edits_to(marks)))
