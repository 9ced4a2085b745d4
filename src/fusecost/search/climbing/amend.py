"""The `amend` strategy: starts from the compiler's own plan, and changes it only where the scorer is sure of a gain."""

from collections.abc import Iterable, Iterator
from math import fsum

from fusecost.graph.changes.kinds import Edit
from fusecost.graph.changes.plan import OwnPlan
from fusecost.graph.dataflow import Group
from fusecost.search.climbing.climber import Climber
from fusecost.search.climbing.predicted import Predicted
from fusecost.search.own_plan import own_plan
from fusecost.search.task import Task
from fusecost.support.errors import InputError

MOST_ROUNDS, MOST_ROUNDS_OF_UNDOING = 8, 4
EVEN_ODDS = 0.5  # the confidence of the model's boldest plan, which takes any predicted gain
LEAST_SHARE_OF_GRAPH = 0.15  # of its generated kernels' time, that all changes together must save


def starting_plan(task: Task) -> OwnPlan:
    if (plan := own_plan(task.graph, task.model.target)) is None:
        raise InputError(
            "the amend strategy starts from the compiler's own fusion, which is not known for this graph and model"
        )
    return plan


def amended_plan(task: Task, confidence: float, start: OwnPlan | None = None) -> OwnPlan:
    """It changes `start`, and returns that unless the changes are too small to risk."""
    plan, times = start or starting_plan(task), task.caches[-1].times
    own = list(plan.at.values())
    amend(task, plan, confidence)
    if confidence > EVEN_ODDS and plan.marks:
        saved_us = fsum(times(own)) - fsum(times(plan.groups()))
        return plan if is_worth_the_risk(task, own, saved_us) else starting_plan(task)
    return plan


def is_worth_the_risk(task: Task, own: list[Group], saved_us: float) -> bool:
    """A change can tip the compiler's later decisions anywhere in the graph, in ways that are not predicted.

    Once a graph is fused, only the order of its kernels is left to decide, which matters on several threads.
    """
    if task.graph.fused and task.graph.threads == 1:
        return True
    generated = [kernel for kernel in own if task.flow.library_calls.isdisjoint(kernel.nodes)]
    return saved_us >= LEAST_SHARE_OF_GRAPH * fsum(task.caches[-1].times(generated))


def amend(task: Task, plan: OwnPlan, confidence: float, is_bold: bool = False) -> None:
    """A bold plan takes any predicted gain. It is only for timings to confirm."""
    mean_kernel_us = fsum(task.caches[-1].times(list(plan.at.values()))) / max(len(plan.at), 1)
    cost = Predicted(task, plan, mean_kernel_us, confidence, is_bold)
    climber = Climber(plan, cost)
    for edits in _leaps(task, plan, cost, mean_kernel_us):
        climber.try_parts(edits)
    climber.run(MOST_ROUNDS)


def _leaps(task: Task, plan: OwnPlan, cost: Predicted, mean_kernel_us: float) -> Iterator[list[Edit]]:
    """Where edits gain only together: makes all that might matter, and undoes each again where that is no slower."""
    kinds = [kind for kind in plan.kinds if kind.gains_together]
    for part in plan.parts(_promising(plan, cost.places() if kinds else ())):
        if task.budget.is_over():
            return
        apart = OwnPlan(task.graph, [plan.at[place] for place in plan.touched(part)], kinds)
        apart.make_all(part)
        apart.make_all(_promising(apart, list(apart.at)))  # those that the first have made possible
        Climber(apart, Predicted(task, apart, mean_kernel_us, None)).run(MOST_ROUNDS_OF_UNDOING, tries_pairs=False)
        yield [edit._replace(undoes=False) for edit in apart.edits_to({})]


def _promising(plan: OwnPlan, places: Iterable[int]) -> list[Edit]:
    edits = dict.fromkeys(edit for place in places for edit in plan.edits_in(place) if edit.kind.gains_together)
    return [edit for edit in edits if not edit.undoes and edit.kind.might_matter(plan, edit)]
