"""Carries what one set of learned rules forbids into another, for when the refusals behind it are not at hand."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fusecost.search.legality.facts import Facts
from fusecost.search.legality.listed import RuleLimits
from fusecost.search.legality.makeup import is_named
from fusecost.search.legality.rule_files import VERSION, listed_rules

Table = dict[str, Any]


def has_prohibitions(settings: Table) -> bool:
    """Whether it shows that anything was refused. Limits come from built groups too."""
    bans = [table for table in settings.get("pairs", ()) if not table.get("merge", True)]
    return bool(bans or settings.get("alone") or settings.get("refuse"))


def with_prohibitions(settings: Table, others: Iterable[Table], built: Sequence[Facts] = ()) -> Table:
    """But for those that a built group goes against."""
    for other in others:
        for key, table in _upheld(other, built):
            tables = settings.get(key, [])
            if table not in tables:  # the first entry that applies to a pair decides
                settings = settings | {key: [table, *tables] if key == "pairs" else [*tables, table]}
    return settings | {"version": VERSION} if settings.get("refuse") else settings


def _upheld(settings: Table, built: Sequence[Facts]) -> Iterator[tuple[str, Table]]:
    rules = listed_rules(settings)
    sorts = {sort for facts in built for sort in facts.makeup.sorts}
    pairings = {pairing for facts in built for pairing in facts.makeup.pairings}
    for table in settings.get("alone", ()):
        if not any(is_named(sort, table["op"]) for sort in sorts):
            yield "alone", table
    for table, listing in zip(settings.get("pairs", ()), rules.listings):
        if not listing.merge and not any(listing.matches(*pairing) for pairing in pairings):
            yield "pairs", table
    for table, condition in zip(settings.get("refuse", ()), rules.conditions):
        if not any(map(condition.applies, built)):
            yield "refuse", table
    for limits in rules.limits:
        each = {measure: RuleLimits({measure: most}, limits.holding) for measure, most in limits.most.items()}
        kept = [measure for measure in each if not any(each[measure].excess(facts.makeup) for facts in built)]
        if kept:
            yield "limits", {"holding": limits.holding} | {measure: limits.most[measure] for measure in kept}
