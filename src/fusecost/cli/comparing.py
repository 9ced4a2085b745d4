"""`plan --compare`, and `--check`, which fails a build when the plan has changed."""

from pathlib import Path
from typing import Any

from fusecost.cli.other_partitions import other_partition, partition_document
from fusecost.cli.output import note, print_table, warn
from fusecost.graph.types import Graph
from fusecost.readers.source import GraphSource
from fusecost.report.plan_changes import other_groups, other_means, other_subject
from fusecost.report.plan_diff import diff_from_named
from fusecost.search.plan import Plan
from fusecost.search.planning import Outcome
from fusecost.support.errors import InputError
from fusecost.support.prose import counted, printable


class Comparison:
    def __init__(self, path: Path, source: GraphSource, graph: Graph, is_check: bool) -> None:
        """Refuses now, before the search, a file that cannot be read."""
        self._path, self._named = path, other_partition(path, source, graph)
        self._old: Plan | None = None
        if is_check and "model" in (partition_document(path) or ()):
            from fusecost.cli.stored_plans import read_plan

            self._old = read_plan(path)

    def diff(self, outcome: Outcome) -> dict[str, Any] | None:
        """To a check, a plan that does not fit the graph is a change and no error. It then has no price."""
        try:
            return diff_from_named(outcome, self._named, self._path.name)
        except InputError:
            if self._old is None or not any(other_groups(self._old, outcome.plan)):
                raise
            return None

    def has_changed(self, new: Plan, diff: dict[str, Any] | None) -> bool:
        """Says how. Other options, or another model or release, are no change if they give the same groups."""
        if self._old is None:
            if places := len(diff["differences"] if diff else ()):
                note(f"the plan differs from {self._path} in {counted(places, 'place')}")
            return bool(places)
        subject, groups = other_subject(self._old, new.graph_hash, new.dims), list(other_groups(self._old, new))
        lines = [*filter(None, [subject]), *other_means(self._old, new), *groups]
        if subject or groups:
            note(f"{self._path} is no longer the plan:")
        elif lines:
            note(f"{self._path} still has the plan's groups, although:")
        for line in lines:
            note(f"  {line}")
        return bool(subject or groups)


def print_diff(diff: dict[str, Any], found: Plan) -> None:
    def shown(difference: dict[str, Any], side: str) -> str:
        marks = [f"({mark} {tensor})" for tensor, mark in difference[f"{side}_marks"].items()]
        return " ".join([" | ".join(map(" ".join, difference[side])) or "nothing", *marks])

    rows = [
        (f"{each['ours_us']:,.1f}", f"{each['theirs_us']:,.1f}", f"{shown(each, 'ours')}  ->  {shown(each, 'theirs')}")
        for each in diff["differences"]
    ]
    other, times = printable(diff["other"]), f"{diff['time_us']:,.1f} us, against {found.time_us:,.1f} us"
    print(f"\n{other} differs in {counted(len(rows), 'place')}: {times}")
    if rows:
        print_table([("ours us", "theirs us", "ours  ->  theirs"), *rows], ">><")
    refusals = dict.fromkeys(each["refusal"] for each in diff["differences"] if each["refusal"])
    warn(f"our rules refuse a group of {diff['other']}: {refusal}" for refusal in refusals)
