"""Tunes a graph for a user's own compiler, which takes a whole partition and builds each group as one kernel."""

from collections.abc import Sequence
from dataclasses import replace
from math import fsum
from statistics import median
from typing import Any, NamedTuple

from fusecost.features.program import program_of
from fusecost.graph.changes.plan import OwnPlan
from fusecost.graph.changes.regrouping import Exchange, Merge, Move
from fusecost.graph.changes.splitting import UnmarkedSplit
from fusecost.graph.dataflow import Dataflow, Group, dataflow_of
from fusecost.graph.types import Graph
from fusecost.measure.recording import Recording
from fusecost.measure.runner import AnyRunner
from fusecost.measure.tuning.confirmed import Confirmed
from fusecost.measure.tuning.kernel_trials import KernelTrials
from fusecost.measure.tuning.measured import Effort
from fusecost.measure.tuning.progress import showing_progress
from fusecost.model.cost_model import CostModel
from fusecost.model.scorer import Estimate
from fusecost.search import planning
from fusecost.search.climbing.climber import Climber
from fusecost.search.climbing.timed import Timed
from fusecost.search.options import Options
from fusecost.search.origin import with_origin
from fusecost.search.own_plan import stated_groups
from fusecost.search.partition import with_only_marks
from fusecost.search.plan import Plan
from fusecost.search.reporting import report
from fusecost.search.task import Task
from fusecost.support.errors import InputError
from fusecost.support.prose import counted

SMALLER_KERNELS = (8, 3)  # the most nodes in the groups of the model's further proposals
LEAST_SHARE = 0.0005  # of the graph's time, that a trial must promise. The model may be of another compiler
PLANNING_SHARE = 0.02  # of the seconds, for each proposal


class Made(NamedTuple):
    before: list[list[str]]  # the nodes of each kernel
    after: list[list[str]]
    timed: Timed


class ConfirmedPlan(NamedTuple):
    plan: Plan
    changes: list[Made]
    trials: int

    @property
    def saved_us(self) -> float:
        return fsum(each.timed.before_us - each.timed.after_us for each in self.changes)

    def to_json(self) -> dict[str, Any]:
        changes = [
            {"before": before, "after": after, "before_us": timed.before_us, "after_us": timed.after_us}
            for before, after, timed in self.changes
        ]
        return {"trials": self.trials, "saved_us": self.saved_us, "changes": changes}


def confirmed_plan(
    graph: Graph, model: CostModel, options: Options, runner: AnyRunner, seconds: float, recording: Recording, name: str
) -> ConfirmedPlan:
    """From the graph's `fused` kernels, or with none from each node alone. Only what the runner has timed changes."""
    if options.force or options.force_ops:
        raise InputError("tuning starts from the compiler's own kernels, so it cannot force others")
    task, flow = Task(graph, model, options), dataflow_of(graph)
    alone = [Group((number,)) for number in range(len(flow.nodes))]
    proposed = [*_proposals(graph, model, options, seconds * PLANNING_SHARE), alone]
    plan = OwnPlan(graph, stated_groups(graph) or alone, [*map(Exchange, proposed), UnmarkedSplit(), Merge(), Move()])
    trials = KernelTrials(task, runner, recording, name)
    with showing_progress(name, seconds) as show:
        cost = Confirmed(plan, model, trials, Effort(seconds, LEAST_SHARE, first_batch=1), show)
        made = Climber(plan, cost).run()
    if trials.failures and not (trials.times or trials.refusals):
        raise InputError(f"the runner answered nothing: {trials.failures.most_common(1)[0][0]}")
    changes = [
        Made(_names(flow, each.before), _names(flow, each.after), timed)
        for each in made
        if (timed := cost.timed_of(each))
    ]
    timed_task = Task(graph, _Overlaid(model, trials.times), options)
    found = report(timed_task, with_only_marks(plan.groups()), _warnings(graph, trials, len(cost.timed)))
    found = with_origin(found, graph, options)
    confirmed = ConfirmedPlan(replace(found, stopped_early=not cost.is_finished), changes, len(cost.timed))
    if graph.fused:  # the sides of a trial were timed together, so their difference is surer than any two sums
        return confirmed._replace(plan=replace(confirmed.plan, compiler_us=found.time_us + confirmed.saved_us))
    return confirmed


def _proposals(graph: Graph, model: CostModel, options: Options, seconds: float) -> list[list[Group]]:
    """The model's plan, and its plans of smaller kernels, since it may not know where large ones get slow."""
    unfused, plans = replace(graph, fused={}), []
    for most in (options.max_nodes, *(size for size in SMALLER_KERNELS if size < (options.max_nodes or size + 1))):
        its = replace(options, max_nodes=most, budget_seconds=seconds)
        plans.append(with_only_marks(planning.search(unfused, model, its).groups))
    return plans


def _names(flow: Dataflow, kernels: list[Group]) -> list[list[str]]:
    return [flow.names(kernel.nodes) for kernel in kernels]


def _warnings(graph: Graph, trials: KernelTrials, timed: int) -> list[str]:
    failures = trials.failures
    warnings = [f"the runner failed on {counted(count, 'kernel')}: {why}" for why, count in failures.most_common(3)]
    if not timed:
        why = (
            f"the runner refused {counted(len(trials.refusals), 'kernel')}"
            if trials.refusals
            else "none was found or timed"
        )
        warnings.append(f"no change was tried: {why}")
    if not graph.fused:
        warnings.append("the graph lists no kernels under 'fused', so tuning started from each node alone")
    return warnings


class _Overlaid:
    """A scorer: the runner's times where it has given any, and else the model's."""

    def __init__(self, model: CostModel, times: dict[int, list[float]]) -> None:
        self.info, self._model, self._times = model.info, model, times

    def estimate(self, graph: Graph, groups: Sequence[Group]) -> list[Estimate]:
        timed = map(self._times.get, program_of(graph).structures(groups))
        return [
            Estimate(median(times), min(times), max(times), "measured") if times else predicted
            for times, predicted in zip(timed, self._model.estimate(graph, groups))
        ]
