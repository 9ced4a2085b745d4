"""What a caller should know before trusting an answer. Like warnings are folded into one."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from math import floor, fsum, inf
from typing import NamedTuple

from fusecost.graph.dataflow import Dataflow, Group, dataflow_of
from fusecost.graph.ops.dialect import is_boundary
from fusecost.graph.ops.table import UNKNOWN
from fusecost.graph.types import BY_LIBRARY, Graph
from fusecost.model.notes import NoteReason, joined_text
from fusecost.model.scorer import BACKED, Estimate, ModelInfo
from fusecost.model.targets.registry import compiler_for_device
from fusecost.model.timed_range import in_words
from fusecost.support.diagnostics import UNTIMED_DEVICE, Diagnostic, by_kind, folded_text
from fusecost.support.errors import show
from fusecost.support.prose import counted, listed, quoted

MAX_PLACES = 2  # that are named for each unknown op, and of the bodies that are not planned
_DEVICE_KINDS = {"xla": "XLA on a CPU", "cpu": "a CPU", "cuda": "a GPU", "tpu": "a TPU", "ascend": "Ascend"}


class _Weighed(NamedTuple):
    text: str
    time_us: float  # that it affects


def graph_warnings(graph: Graph) -> list[str]:
    """Those that need no model."""
    unknown = _unknown_ops(dataflow_of(graph))
    return list(map(folded_text, by_kind(graph.diagnostics))) + ([unknown] if unknown else [])


def model_mismatch(graph: Graph, model: ModelInfo) -> str | None:
    """If the graph's file names one kind of device or compiler, and the model is known to be for another."""
    kind, compiler = graph.compiled_for, model.target and model.target.compiler
    if not kind or not compiler or compiler.device_kind in ("", kind) or untimed_device(graph):
        return None
    own = compiler_for_device(kind)
    advice = f"; the shipped model for it is {own.default_model}" if own else ""
    subject = _DEVICE_KINDS.get(kind, show(kind))
    return f"the graph is for {subject}, but {model.name} predicts for {compiler.title or compiler.name}{advice}"


def untimed_device(graph: Graph) -> str | None:
    """Its reader's warning that no shipped model suits it."""
    return next((each.text for each in graph.diagnostics if each.code == UNTIMED_DEVICE), None)


def plan_warnings(graph: Graph, groups: Sequence[Group], estimates: Sequence[Estimate]) -> list[str]:
    """Those that affect the most time come first."""
    total_us = _time_of(estimates)
    with_shares = [
        _Weighed(f"{text} ({share_text(time_us / (total_us or inf))} of the time)", time_us)
        for text, time_us in (*_of_bodies(dataflow_of(graph), groups, estimates), *_of_estimates(estimates))
    ]
    return _ranked([*_of_graph(graph, groups, estimates), *with_shares])


def unplanned_nodes(flow: Dataflow) -> set[int]:
    """Those that run a body as a whole. A body of plain loops that defines an op fuses as any other op does."""
    nodes = [(number, flow.nodes[number]) for number in flow.library_calls]
    return {number for number, node in nodes if node.bodies and BY_LIBRARY not in node.attrs}


def backed_text(share: float) -> str:
    """Rounded down, so that it never claims too much."""
    return f"{floor(100 * share)}%"


def share_text(share: float) -> str:
    """It never rounds a part to none or to all."""
    if 0 < share < 0.01:
        return "under 1%"
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"


def _ranked(warnings: Iterable[_Weighed]) -> list[str]:
    return [warning.text for warning in sorted(warnings, key=lambda warning: -warning.time_us)]


def _time_of(estimates: Iterable[Estimate]) -> float:
    return fsum([estimate.time_us for estimate in estimates])


def _unknown_ops(flow: Dataflow) -> str | None:
    if UNKNOWN not in flow.ops:
        return None
    nodes: dict[str, list[str]] = {}
    for node, op in zip(flow.nodes, flow.ops):
        if op is UNKNOWN:
            nodes.setdefault(node.op, []).append(node.name)
    ops = listed(f"{show(op)} (at {quoted(names, MAX_PLACES)})" for op, names in nodes.items())
    if len(nodes) == 1:
        return f"unknown op {ops} stays a kernel of its own, at a guessed cost"
    return f"unknown ops {ops} stay kernels of their own, at guessed costs"


def _of_graph(graph: Graph, groups: Sequence[Group], estimates: Sequence[Estimate]) -> Iterator[_Weighed]:
    flow = dataflow_of(graph)
    if graph.diagnostics:
        place_of = {number: place for place, group in enumerate(groups) for number in group.nodes}
        times = [estimate.time_us for estimate in estimates]
        times_from = [*accumulate(reversed(times), initial=0.0)][::-1]
        for alike in by_kind(graph.diagnostics):
            names = {name for diagnostic in alike for name in diagnostic.subjects}
            yield _Weighed(folded_text(alike), _time_affected(names, flow, place_of, times, times_from))
    if unknown := _unknown_ops(flow):
        held = (any(flow.ops[number] is UNKNOWN for number in group.nodes) for group in groups)
        yield _Weighed(unknown, _time_of(estimate for estimate, holds in zip(estimates, held) if holds))


def _of_bodies(flow: Dataflow, groups: Sequence[Group], estimates: Sequence[Estimate]) -> Iterator[_Weighed]:
    if unplanned := unplanned_nodes(flow):
        held = [(estimate, unplanned.intersection(group.nodes)) for group, estimate in zip(groups, estimates)]
        held = sorted([pair for pair in held if pair[1]], key=lambda pair: -pair[0].time_us)
        nodes = [flow.nodes[number] for _, numbers in held for number in sorted(numbers)]
        names = listed([f"{show(node.name)} ({node.op})" for node in nodes], MAX_PLACES)
        bodies = "body" if len(nodes) == 1 else "bodies"
        yield _Weighed(f"nothing is planned in the {bodies} of {names}", _time_of(estimate for estimate, _ in held))


def _time_affected(
    names: set[str], flow: Dataflow, place_of: Mapping[int, int], times: list[float], times_from: list[float]
) -> float:
    """A doubt of a node affects its group, and one of a tensor all that runs from there on. Any other affects all."""
    nodes = [flow.number[name] for name in names if name in flow.number]
    if nodes and not any([is_boundary(flow.nodes[number]) for number in nodes]):
        return fsum([times[place] for place in {place_of[number] for number in nodes}])
    writers = [flow.writer[name] for name in names if name in flow.writer]
    return times_from[min((place_of[number] for number in writers), default=0)]


def _of_estimates(estimates: Sequence[Estimate]) -> Iterator[_Weighed]:
    unbacked = [estimate for estimate in estimates if estimate.basis not in BACKED]
    yield from _folded_notes((note, estimate.time_us) for estimate in unbacked if (note := _note_of(estimate)))
    if by_analogy := [estimate for estimate in estimates if estimate.untimed_ops and estimate.is_backed]:
        ops = listed(sorted({name for estimate in by_analogy for name in estimate.untimed_ops}))
        yield _Weighed(f"the model has no timings of {ops}; the cost is learned from similar ops", _time_of(by_analogy))
    if far := [estimate for estimate in estimates if estimate.unfamiliar and estimate.is_backed]:
        ways = listed(in_words(sorted({column for estimate in far for column in estimate.unfamiliar})))
        yield _Weighed(f"the model's timings fall far short of {counted(len(far), 'group')}, in {ways}", _time_of(far))


def _note_of(estimate: Estimate) -> Diagnostic | None:
    """Not every scorer gives notes. An unknown op has a warning of its own."""
    untimed = [name for name in estimate.untimed_ops if name != UNKNOWN.name]
    if estimate.untimed_ops and not untimed:
        return None
    return estimate.note or (NoteReason.UNTIMED.about(untimed) if untimed else None)


def _folded_notes(notes: Iterable[tuple[Diagnostic, float]]) -> Iterator[_Weighed]:
    """One for each reason, with its costliest subjects first."""
    times: dict[Diagnostic, list[float]] = {}
    for note, time_us in notes:
        times.setdefault(note, []).append(time_us)
    for alike in by_kind(times):
        time_of = {note: fsum(times[note]) for note in alike}
        yield _Weighed(joined_text(sorted(alike, key=lambda note: -time_of[note])), fsum(time_of.values()))
