"""Words for what a backend has changed in a user's function: by source line, or as a row of a table."""

from collections import Counter
from collections.abc import Mapping, Sequence
from math import fsum
from typing import NamedTuple, Protocol

from fusecost.graph.types import Graph, Source
from fusecost.search.climbing.steps import Step, marks_left, saved_us
from fusecost.support.prose import counted, listed, printable, table

MOST_PLACES = 4  # that one change is named by


class Race(Protocol):
    @property
    def speedup(self) -> float: ...


class Account(NamedTuple):
    function: str
    steps: Sequence[Step] = ()
    is_recalled: bool = False
    why: str = ""  # it has no steps, or they were not measured
    comparison: Race | None = None


class Row(NamedTuple):
    function: str
    changes: str
    gain: str
    basis: str


def account_lines(account: Account, graph: Graph | None) -> list[str]:
    """With the greatest gain first. Changes that read alike, as in repeated layers, are added up."""
    function, steps, _, why, comparison = account
    race = [f"  as a whole, {comparison}"] if comparison else []
    if not steps or graph is None:
        why = why or "the model sees no sure gain"
        return [
            printable(f"fusecost left {function} to its compiler: {why}{' (recalled)' * account.is_recalled}"),
            *race,
        ]
    sources = [graph.sources.get(node.name, Source()) for node in graph.nodes for _ in node.outputs]
    alike: dict[tuple[str, str], list[Step]] = {}
    for step in steps:
        alike.setdefault((_described(step, sources), _basis([step], account.is_recalled)), []).append(step)
    lines = [f"fusecost made {counted(len(steps), 'change')} to {function}, to save {saved_us(steps):,.1f} us:"]
    for (what, basis), its in sorted(alike.items(), key=lambda pair: -saved_us(pair[1])):
        before_us, after_us = fsum(step.before_us for step in its), fsum(step.after_us for step in its)
        repeats = f", {len(its)} times" if len(its) > 1 else ""
        gain = f"{before_us:,.1f} us become {after_us:,.1f}, {before_us / max(after_us, 1e-3):.2f}x"
        lines.append(f"  {what}{repeats}: {gain}, {basis}")
    return list(map(printable, [*lines, *race, *([f"  {why}"] if why else [])]))


def row_of(account: Account) -> Row:
    function, steps, is_recalled, why, comparison = account
    if not steps:
        return Row(function, f"none: {why or 'the model sees no sure gain'}", "", "recalled" * is_recalled)
    marks = Counter(marks_left(steps).values())
    changes = ", ".join(f"{count} {mark}" for mark, count in sorted(marks.items()))
    gain = f"{saved_us(steps):,.0f} us a call" + (f", {comparison.speedup:.2f}x" if comparison else "")
    basis = _basis(steps, is_recalled) if comparison is None else "recalled" if is_recalled else "measured"
    return Row(function, changes, gain, f"{basis}: {why}" if why else basis)


def summary_lines(rows: Mapping[Row, int]) -> list[str]:
    """A function has a row for each shape that it was compiled for, but like rows are counted."""
    cells = [(row.function, str(count), *row[1:]) for row, count in sorted(rows.items())]
    return [f"  {line}" for line in table([("function", "graphs", "changes", "gain", "basis"), *cells], "<><><")]


def _basis(steps: Sequence[Step], is_recalled: bool) -> str:
    timed = "recalled" if is_recalled else "measured"
    return " and ".join(sorted({timed if step.is_measured else "predicted" for step in steps}))


def _described(step: Step, sources: Sequence[Source]) -> str:
    places = []
    for each in step.marks:
        source = Source("the whole graph") if each.value is None else sources[each.value]
        places.append((source._replace(op_name=""), each.mark, each.op))
    named = [f"{source.place or 'an unknown line'} ({mark} {op})" for source, mark, op in sorted(places)]
    return listed(dict.fromkeys(named), MOST_PLACES)
