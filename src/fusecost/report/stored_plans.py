"""Takes up a plan that was made elsewhere. Nothing in it is trusted: what is written from it must compute the same."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import chain
from typing import Any

from pydantic import TypeAdapter, ValidationError

from fusecost.graph.cycles import schedule_partition
from fusecost.graph.dataflow import Dataflow, Group, dataflow_of
from fusecost.graph.ops.table import UNKNOWN
from fusecost.graph.refusal import Refusal
from fusecost.graph.trans_ops import cancel_trans_ops
from fusecost.graph.types import Graph
from fusecost.model.scorer import Scorer, on_device
from fusecost.report.plan_diff import named_in
from fusecost.search.options import Options
from fusecost.search.origin import OWN_RULES
from fusecost.search.plan import VERSION, Plan, PlannedGroup
from fusecost.search.planning import Outcome
from fusecost.search.task import Task
from fusecost.support.errors import InputError, show
from fusecost.support.options import options_of


def checked_plan(document: Any) -> Plan:
    if not isinstance(document, dict) or not {"model", "groups"} <= document.keys():
        raise InputError("it is not a plan; `fusecost plan --json` writes one")
    if document.get("version", VERSION) != VERSION:
        raise InputError(f"its version is {show(document['version'])}, and this release reads {VERSION}")
    named_in(document)
    try:
        return TypeAdapter(Plan).validate_python(asdict(Plan.from_json(document)))
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    except (KeyError, TypeError, AttributeError, RecursionError):
        raise InputError("it is not a whole plan; `fusecost plan --json` writes one") from None


def options_in(plan: Plan) -> Options:
    """Without rules of the user's own, which it does not hold, or any option of a later release."""
    known = {option.name for option in options_of(Options)}
    return Options(**{name: value for name, value in plan.options.items() if name in known and value != OWN_RULES})


def restored(plan: Plan, graph: Graph, scorer: Scorer, options: Options) -> Outcome:
    """As if a search had found it. Raises InputError unless it is a partition of the graph that can run."""
    if plan.removed:
        graph, removed = cancel_trans_ops(graph, bool(plan.options.get("allow_lossy")))
        if {each.node for each in removed} != {each.node for each in plan.removed}:
            raise InputError("the trans ops that it removed are not those that cancel in this graph")
    flow = dataflow_of(graph)
    _check_members(flow, plan.groups)
    groups = _running(flow, plan.groups)
    planned = [_with_tensors(flow, *pair, f"kernel_{at}") for at, pair in enumerate(zip(plan.groups, groups), start=1)]
    marks = {tensor: mark for group in planned for tensor, mark in group.marks.items()}
    task = Task(graph, on_device(scorer, options.device_fields), options)
    return Outcome(task, [flow.marked(group, marks) for group in groups], replace(plan, groups=tuple(planned)))


def _check_members(flow: Dataflow, groups: Sequence[PlannedGroup]) -> None:
    owned = Counter(name for group in groups for name in group.nodes)
    again = [name for group in groups for name in group.recomputed]
    if unknown := [name for name in chain(owned, again) if name not in flow.number]:
        raise InputError(f"the graph has no working node {show(unknown[0])}")
    if missing := [name for name in flow.number if name not in owned]:
        raise InputError(f"the node {show(missing[0])} is in no group")
    if twice := [name for name, count in owned.items() if count > 1]:
        raise InputError(f"the node {show(twice[0])} is in the 'nodes' of several groups")
    if not all(group.nodes or group.recomputed for group in groups):
        raise InputError("it has a group with no nodes")
    for name in again:
        if flow.number[name] in flow.unrepeatable or flow.ops[flow.number[name]] is UNKNOWN:
            raise InputError(f"it recomputes {show(name)}, which may not give the same result twice")


def _running(flow: Dataflow, planned: Sequence[PlannedGroup]) -> list[Group]:
    groups = schedule_partition(flow, [flow.named(group.nodes + group.recomputed) for group in planned])
    if isinstance(groups, Refusal):
        raise InputError(groups.message)
    if any(group.recomputed for group in planned):  # then only the plan can say which copy is stored
        stated = [Group(group.nodes, frozenset(its.outputs)) for group, its in zip(groups, planned)]
        if _first_fault(flow, stated) is None:
            return stated
    if fault := _first_fault(flow, groups):
        raise InputError(f"its groups cannot run in their order: {fault}")
    return groups


def _first_fault(flow: Dataflow, groups: Sequence[Group]) -> str | None:
    stored: set[str] = set()
    for number, group in enumerate(groups, start=1):
        if late := [tensor for tensor in flow.loads(group) if tensor in flow.writer and tensor not in stored]:
            return f"group {number} reads {show(late[0])} before that is written"
        if twice := stored.intersection(written := flow.stores(group)):
            return f"{show(min(twice))} is written twice"
        stored.update(written)
    unwritten = (flow.results & flow.writer.keys()) - stored
    return f"{show(min(unwritten))} is never written" if unwritten else None


def _with_tensors(flow: Dataflow, planned: PlannedGroup, group: Group, kernel: str) -> PlannedGroup:
    """Its own lists stand if they are right. They are empty in an old plan, and stale in one that was edited."""
    loads, stores = flow.loads(group), flow.stores(group)
    if not (set(loads) <= set(planned.inputs) and set(stores) == set(planned.outputs)):
        planned = replace(planned, inputs=tuple(loads), outputs=tuple(stores))
    return planned if planned.kernel else replace(planned, kernel=kernel)
