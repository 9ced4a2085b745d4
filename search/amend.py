"""Starts from the compiler's own fusion, and marks a value only where the model is confident of a gain.

Left alone, the compiler inlines a value into every kernel that reads it. A mark has it computed once instead. Each
round tries each mark on the few groups that it touches, and keeps the best ones that touch no group in common.
"""

from collections.abc import Iterator
from itertools import islice
from math import fsum
from typing import NamedTuple

from fusecost.graph.dataflow import Dataflow, Group, Mark, dataflow_of
from fusecost.graph.ops import Form
from fusecost.graph.types import Graph
from fusecost.model.cost_model import CostModel
from fusecost.search.cache import EstimateCache
from fusecost.search.default_fusion import default_groups, inlined_into
from fusecost.search.plan import Plan, PlannedGroup
from fusecost.search.warnings import estimate_warnings, graph_warnings

MAX_ROUNDS = 8
MAX_GROUP_NODES = 128  # trying every mark takes the square of this
MIN_GAIN_US = 1.0
# Marking what the compiler may turn into an update in place would hide that from it.
_UNMARKABLE = (Form.INSERT, Form.VIEW, Form.FILL)


class Amendment(NamedTuple):
    tensor: str
    mark: Mark
    before: list[Group]
    after: list[Group]


def plan(graph: Graph, model: CostModel, confidence: float) -> Plan:
    flow, cache = dataflow_of(graph), EstimateCache(graph, model)
    marks: dict[str, Mark] = {}
    groups = default_groups(graph, marks, model.target.codegen)
    settled: set[Group] = set()
    for _ in range(MAX_ROUNDS):
        chosen = _choose(list(amendments(flow, groups, settled)), cache, model, confidence)
        if not chosen:
            break
        marks |= {amendment.tensor: amendment.mark for amendment in chosen}
        settled = set(groups).difference(*(amendment.before for amendment in chosen))
        groups = default_groups(graph, marks, model.target.codegen)

    alone = cache.estimate([Group((number,)) for number in range(len(flow.nodes))])
    planned, placed = [], set[int]()
    for group, estimate in zip(groups, cache.estimate(groups)):
        own = [number for number in group.nodes if number not in placed]
        again = tuple(flow.nodes[number].name for number in group.nodes if number in placed)
        placed.update(own)
        names, baseline_us = tuple(flow.nodes[n].name for n in own), fsum(alone[n].time_us for n in own)
        its_marks = {tensor: mark for tensor, mark in sorted(group.marks) if tensor in marks}
        planned.append(PlannedGroup(names, estimate.time_us, baseline_us, *estimate[1:4], again, its_marks))
    warnings = graph_warnings(graph) + estimate_warnings(alone)
    return Plan(model.info.name, model.info.digest, tuple(planned), tuple(warnings))


def amendments(flow: Dataflow, groups: list[Group], settled: set[Group]) -> Iterator[Amendment]:
    """Every mark on an inlined value, except where all the groups that it touches are settled."""
    holders: dict[int, list[Group]] = {}
    for group in groups:
        stored = {flow.writer[tensor] for tensor, _ in group.marks}
        for number in group.nodes:
            if number not in stored and flow.ops[number].form not in _UNMARKABLE:
                holders.setdefault(number, []).append(group)
    for number, before in holders.items():
        outputs = [tensor for tensor in flow.nodes[number].outputs if tensor in flow.readers]
        if len(outputs) != 1 or settled.issuperset(before) or max(len(g.nodes) for g in before) > MAX_GROUP_NODES:
            continue
        first, *others = before
        after = [_reading(flow, group, number) for group in others]
        writes = (first.writes or frozenset()).union(outputs if others else ())
        # Storing differs from cutting only if there are readers that it could share a loop with.
        options: tuple[Mark, ...] = ("cut", "store") if len(flow.consumers[number]) > 1 else ("cut",)
        for mark in options:
            yield Amendment(
                outputs[0], mark, before, [Group(first.nodes, writes, first.marks | {(outputs[0], mark)}), *after]
            )


def _reading(flow: Dataflow, group: Group, number: int) -> Group:
    """The group once it loads this node's result instead of computing it."""
    inside = set(group.nodes) - {number}
    outside = {producer for node in inside for producer in flow.producers[node]} - inside
    roots = {flow.writer[tensor] for tensor, _ in group.marks} or {group.nodes[-1]}
    return group._replace(nodes=tuple(sorted(inlined_into(flow, roots, outside))))


def _choose(options: list[Amendment], cache: EstimateCache, model: CostModel, confidence: float) -> list[Amendment]:
    estimates = iter(cache.estimate([group for option in options for group in option.before + option.after]))
    gains = []
    for position, option in enumerate(options):
        before, after = (list(islice(estimates, len(side))) for side in (option.before, option.after))
        before_us, after_us = (fsum(estimate.time_us for estimate in side) for side in (before, after))
        measured = all(estimate.basis == "learned" for estimate in before + after)
        if (
            measured
            and before_us - after_us > MIN_GAIN_US
            and model.calibration.p_gain(before_us, after_us) >= confidence
        ):
            gains.append((after_us - before_us, position))
    chosen, touched = [], set[Group]()
    for _, position in sorted(gains):
        if touched.isdisjoint(options[position].before):
            chosen.append(options[position])
            touched.update(options[position].before)
    return chosen
