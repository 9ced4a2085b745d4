"""Tells a backend's user what was changed in their program, by source line."""

from collections.abc import Mapping
from math import fsum
from typing import NamedTuple

from fusecost.features.program import program_of
from fusecost.graph.changes.plan import Change, OwnPlan
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.types import Graph, Marks, Source
from fusecost.model.cost_model import CostModel
from fusecost.search.cache import EstimateCache, weight_of
from fusecost.search.climbing.timed import Structures, Timed, timed_either_way
from fusecost.search.own_plan import own_plan
from fusecost.support.prose import counted, listed

MOST_PLACES = 4  # that one change is named by


class _Entry(NamedTuple):
    what: str
    basis: str
    times: Timed


def account(graph: Graph, marks: Marks, model: CostModel, timed: Mapping[Structures, Timed]) -> list[str]:
    """Lines of text, with the greatest gain first. Changes that read alike, as in repeated layers, are added up."""
    own, estimates = own_plan(graph, model.target), EstimateCache(graph, model)
    subject = f"a graph of {counted(len(dataflow_of(graph).nodes), 'op')}"
    entries = [_entry(own, change, estimates, timed) for change in own.changes(own.edits_to(marks))] if own else []
    if not entries:
        return [f"fusecost left {subject} as its compiler fuses it"]
    alike: dict[tuple[str, str], list[Timed]] = {}
    for entry in entries:
        alike.setdefault((entry.what, entry.basis), []).append(entry.times)
    lines = []
    for (what, basis), times in alike.items():
        total = Timed(*map(fsum, zip(*times)))
        repeats = f", {len(times)} times" if len(times) > 1 else ""
        gain = f"{total.before_us:,.1f} us become {total.after_us:,.1f}, {total.speedup:.2f}x, {basis}"
        lines.append((total.after_us - total.before_us, f"  {what}{repeats}: {gain}"))
    saved_us = -fsum(loss for loss, _ in lines)
    title = f"fusecost made {counted(len(entries), 'change')} to {subject}"
    return [f"{title}, to save {saved_us:,.1f} us over its compiler's own plan:", *(line for _, line in sorted(lines))]


def _entry(own: OwnPlan, change: Change, estimates: EstimateCache, timed: Mapping[Structures, Timed]) -> _Entry:
    before, after = program_of(own.graph).structures(own.sides(change))
    runs = weight_of(own.flow.runs_of(change.before[0].nodes))
    if measured := timed_either_way(timed, (before, after)):
        return _Entry(_described(own.graph, change), "measured", Timed(*(time_us * runs for time_us in measured)))
    predicted = Timed(fsum(estimates.times(change.before)), fsum(estimates.times(change.after)))
    return _Entry(_described(own.graph, change), "predicted", predicted)


def _described(graph: Graph, change: Change) -> str:
    flow, found = dataflow_of(graph), []
    for edit in change.edits:
        source = graph.sources.get(flow.nodes[edit.node].name, Source())
        found.append((source._replace(op_name=""), edit.name, edit.node, edit.kind.op_name(flow, edit.node)))
    places = [f"{source.place or 'an unknown line'} ({kind} {op})" for source, kind, _, op in sorted(found)]
    return listed(dict.fromkeys(places), MOST_PLACES)
