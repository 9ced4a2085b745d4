"""A rule set that allows only what it lists. Learned rules are of this form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fusecost.graph.dataflow import Group, Nodes, dataflow_of
from fusecost.graph.ops.table import UNKNOWN
from fusecost.graph.refusal import Refusal
from fusecost.graph.types import Graph
from fusecost.model.targets.rules import Rules, unknown_op_refusal, unlinked_refusal
from fusecost.search.legality.facts import Fact, Facts
from fusecost.search.legality.makeup import COUNT, Link, Makeup, Pairing, Sort, is_named
from fusecost.support.errors import show

BASE = "listed"
_IN_WORDS = {"edge": "feeds", "path": "leads to", "beside": "is beside"}


@dataclass(frozen=True)
class Listing:
    """A verdict on pairs of nodes."""

    first: str
    seconds: Sequence[str]
    links: Sequence[Link] = ("edge", "path")
    merge: bool = True
    reason: str = "the rule set forbids it"

    def matches(self, link: Link, first: Sort, second: Sort) -> bool:
        if link not in self.links:
            return False
        return self._names(first, second) or (link == "beside" and self._names(second, first))

    def _names(self, first: Sort, second: Sort) -> bool:
        return is_named(first, self.first) and any(is_named(second, name) for name in self.seconds)


@dataclass(frozen=True)
class RuleLimits:
    most: Mapping[str, int]  # by measure
    holding: str = "*"  # they are for the groups that hold this kind or op

    def excess(self, makeup: Makeup) -> str | None:
        held = sum([count for sort, count in makeup.sorts.items() if is_named(sort, self.holding)])
        for measure, most in self.most.items() if held else ():
            if (amount := held if measure == COUNT else makeup.measures[measure]) > most:
                kind = "a group" if self.holding == "*" else f"a group with {self.holding}"
                return f"for {kind} the rules limit {measure!r} to {most}, and it is {amount}"
        return None


@dataclass(frozen=True)
class Condition:
    """It refuses a whole group, whatever its pairs."""

    true: tuple[Fact, ...]  # if all of these hold,
    false: tuple[Fact, ...]  # and none of these
    reason: str = field(default=Listing.reason, compare=False)

    def applies(self, facts: Facts) -> bool:
        return all(fact in facts for fact in self.true) and not any(fact in facts for fact in self.false)

    def in_words(self) -> str:
        true, false = ([repr(str(fact)) for fact in facts] for facts in (self.true, self.false))
        clauses = [f" if {' and '.join(true)}"] * bool(true) + [f" unless {' or '.join(false)}"] * bool(false)
        return f"the rules refuse a group{','.join(clauses)}: {self.reason}"


@dataclass(frozen=True, eq=False)
class ListedRules(Rules):
    listings: Sequence[Listing]
    limits: Sequence[RuleLimits]
    alone: Mapping[str, str]  # by op, the reason
    conditions: Sequence[Condition] = ()
    _verdicts: dict[Pairing, Listing | None] = field(default_factory=dict, repr=False)
    looks_only_inside = False

    def refusal(self, graph: Graph, numbers: Nodes) -> Refusal | None:
        flow = dataflow_of(graph)
        for number in flow.library_calls.intersection(numbers):
            if flow.ops[number] is UNKNOWN:
                return unknown_op_refusal(flow.nodes[number])
        for pairing, pair in Makeup(graph, Group(numbers)).pairings.items():
            listing = self._verdict(pairing)
            if not (listing and listing.merge):
                first, second = (f"{show(flow.nodes[number].name)} ({flow.nodes[number].op})" for number in pair)
                lying = f"{first} {_IN_WORDS[pairing[0]]} {second}"
                if listing:
                    return Refusal("rule", f"{lying}: {listing.reason}")
                return Refusal("unlisted", f"{lying}, and the rules list no such pair as one that can be built")
        return unlinked_refusal(flow, numbers)

    def size_refusal(self, graph: Graph, group: Group) -> Refusal | None:
        """Conditions belong here, since another merge may bring the context that is missing."""
        facts = Facts(Makeup(graph, group))
        for limits in self.limits:
            if excess := limits.excess(facts.makeup):
                return Refusal("limit", excess)
        for condition in self.conditions:
            if condition.applies(facts):
                return Refusal("condition", condition.in_words())
        return None

    def _verdict(self, pairing: Pairing) -> Listing | None:
        if pairing not in self._verdicts:
            loners = [name for name in self.alone if any(is_named(sort, name) for sort in pairing[1:])]
            bans = [Listing(name, (), merge=False, reason=f"{name} runs alone; {self.alone[name]}") for name in loners]
            self._verdicts[pairing] = next(iter(bans or [x for x in self.listings if x.matches(*pairing)]), None)
        return self._verdicts[pairing]
