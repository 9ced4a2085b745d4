"""Chooses for a compiler of unknown habits: by what each label would teach of its costs and rules, for its price."""

import random
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from time import monotonic
from typing import NamedTuple

import numpy as np

from fusecost.features.featurizer import Rows
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.types import Graph
from fusecost.measure.choosing.candidates import Candidate
from fusecost.measure.choosing.chooser import Chooser, weighted_shuffle
from fusecost.measure.choosing.committee import Committee
from fusecost.measure.choosing.contexts import Contexts
from fusecost.measure.choosing.sources import PRODUCTS, Sources
from fusecost.measure.runner import USERS
from fusecost.model.analytical import Vector
from fusecost.model.targets.target import Target
from fusecost.search.legality.facts import Facts
from fusecost.search.legality.listed import ListedRules
from fusecost.search.legality.makeup import Makeup, sorts_of
from fusecost.search.legality.pairs import Kind
from fusecost.search.legality.rule_files import listed_rules
from fusecost.training.dataset import Refused, Timing
from fusecost.training.evidence import AtLeast, Evidence, PairTrait, Trait, Traits, exact_pair
from fusecost.training.learned_rules import rule_settings

POOL = 3  # candidates of each source, for each answer that a round wants
RUNS_PER_LABEL = 10  # a guess at how often a runner runs a kernel to time it
_SURE_DOUBT = 0.05  # in log time: what the committee agrees on may still be wrong
_UNTRIED_WEIGHT = 30  # for the smallest group with a pair that has never been asked about, or past a limit
_URGENT_WEIGHT = 10  # times that, for what nearly every plan needs: an epilogue, or a group of a usual size
_DOUBTFUL_WEIGHT = 10  # for the first group of a structure about which the rules may well be wrong
_USUAL_SIZE = 8  # in nodes or inputs
_LEAST_PER_GRAPH, _MOST_PER_NODE = 12, 20
_MOST_BYTES = 2 << 30
_FAILED = "\0"  # in place of the words of a refusal


class Choice(NamedTuple):
    candidate: Candidate
    traits: Traits
    facts: list[Facts]  # of the whole and of its sides
    kinds: list[Hashable]  # of the same: equal for groups that would teach the same


class ByCommittee(Chooser):
    learns = True

    def __init__(self, graphs: Sequence[Graph]) -> None:
        self._graphs = [replace(graph, fused={}) for graph in graphs]
        self._fused = {ours: graph for ours, graph in zip(self._graphs, graphs) if graph.fused}
        self._target, self._rng = Target(USERS.target), random.Random(0)
        self._breadth = sum([len(graph.nodes) ** 0.5 for graph in graphs]) or 1  # large graphs repeat themselves
        self._edges = Counter[Trait](pair for graph in graphs for pair in _edges(graph))
        self._timings: list[Timing] = []
        self._committee, self._fitted_on = Committee(self._target, []), 0
        self._evidence, self._contexts = Evidence(), Contexts()
        self._rules: ListedRules | None = None  # once anything is refused
        self._blames: dict[Trait, list[str]] = {}
        self._blamed_on = 0  # that many refusals
        self._asked: set[Hashable] = set()  # kinds of groups
        self._refused: set[Hashable] = set()
        self._tried_pairs: set[Trait] = set()

    def learn_time(self, timing: Timing) -> None:
        self._timings.append(timing)
        makeup = self._note(timing.graph, timing.group)
        if len(timing.group.nodes) > 1:
            self._evidence.add_built(makeup)
            self._contexts.add_built(makeup)

    def learn_refusal(self, refused: Refused) -> None:
        makeup = self._note(refused.graph, refused.group, is_refused=True)
        self._evidence.add_refused(makeup, refused.why)
        if len(refused.group.nodes) > 1:
            self._contexts.add_refused(refused)

    def note_failure(self, graph: Graph, group: Group) -> None:
        """Its like is tried less for the rest of this run, so that one fault does not take the whole budget."""
        self._evidence.add_refused(self._note(graph, group, is_refused=True), _FAILED)

    def _note(self, graph: Graph, group: Group, is_refused: bool = False) -> Makeup:
        makeup = Makeup(graph, group)
        kind = _kind(self._target.featurize(graph, [group])[0], makeup)
        self._asked.add(kind)
        if is_refused:
            self._refused.add(kind)
        if not is_refused or len(group.nodes) == 2:
            self._tried_pairs.update(map(exact_pair, makeup.pairings))
        return makeup

    def choices(self, wanted: float, seconds_per_label: float, seconds: float) -> Iterator[Candidate]:
        """Refits, and looks at graphs for about `seconds`. What is learned meanwhile still prunes the choices."""
        if len(self._timings) > 1.2 * self._fitted_on:
            self._committee, self._fitted_on = Committee(self._target, self._timings), len(self._timings)
        if self._evidence.refused:
            self._rules = self._rules_without_limits()
        deadline, ranked = monotonic() + seconds, list[tuple[float, Choice]]()
        self._rng.shuffle(self._graphs)
        for graph in self._graphs:
            ranked += self._weighed(graph, self._candidates(graph, POOL * wanted), seconds_per_label)
            if len(ranked) > POOL * wanted and monotonic() > deadline:
                break
        return self._worth_asking(self._shuffled(ranked))

    def _worth_asking(self, choices: list[Choice]) -> Iterator[Candidate]:
        """A promising one that had no luck is still asked about when nothing else is left."""
        yield from (choice.candidate for choice in choices if self._is_worth_asking(choice))
        yield from (choice.candidate for choice in choices if self._rules and self._is_promising(choice))

    def _candidates(self, graph: Graph, in_all: float) -> list[Candidate]:
        sources = Sources(graph, self._committee, self._rng)
        share = len(graph.nodes) ** 0.5 / self._breadth
        most = min(max(round(share * in_all), _LEAST_PER_GRAPH), _MOST_PER_NODE * len(graph.nodes))
        # Under the rules so far it finds what a plan will weigh; under none, what those may be wrong to refuse.
        rules = self._rules
        searched = sources.searched(self._rng.choice([rules, None]), most)
        grown = [*sources.grown(None, most // 2), *sources.grown(rules, most // 2)]
        changes = sources.changes(self._fused[graph], most) if graph in self._fused else []
        candidates = [*changes, *sources.smallest(), *sources.epilogues(), *searched, *grown]
        if rules is None:
            return candidates
        steps = sources.steps(lambda group: self._contexts.is_built(Facts(Makeup(graph, group))), most)
        return [*sources.diamonds(), *candidates, *steps]

    def _rules_without_limits(self) -> ListedRules:
        """A limit rises only when a group past it is asked about."""
        settings = rule_settings(self._evidence, self._current_blames())
        self._contexts.refit(settings)
        return replace(listed_rules(settings), limits=(), conditions=list(self._contexts.conditions))

    def _weighed(
        self, graph: Graph, candidates: list[Candidate], seconds_per_label: float
    ) -> Iterator[tuple[float, Choice]]:
        met = set[Hashable]()
        sides = [[candidate.whole, *candidate.sides] for candidate in candidates]
        rows = self._target.featurize(graph, [group for groups in sides for group in groups])
        times, end = self._committee.times(rows), 0
        for candidate, groups in zip(candidates, sides):
            start, end = end, end + len(groups)
            makeups = [Makeup(graph, group) for group in groups]
            kinds = list(map(_kind, rows[start:end], makeups))
            is_new = np.array([kind not in self._asked for kind in kinds])
            if not is_new.any() or tuple(kinds) in met or not 0 < candidate.bytes_moved <= _MOST_BYTES:
                continue
            met.add(tuple(kinds))
            its_times = times[start:end]
            seconds = seconds_per_label + RUNS_PER_LABEL * 1e-6 * its_times.mean(axis=1)
            choice = Choice(candidate, Traits(makeups[0]), list(map(Facts, makeups)), kinds)
            yield _lesson(its_times) / seconds[is_new].sum(), choice

    def _shuffled(self, weighed: list[tuple[float, Choice]]) -> list[Choice]:
        """What would tell most about the rules goes ahead."""
        weights = [weight for weight, _ in weighed]
        usual, introduced = float(np.median(weights or [0])), set[Trait]()
        doubted = set[str]()  # structures
        for at in sorted(range(len(weighed)), key=lambda at: (len(weighed[at][1].candidate.whole.nodes), -weights[at])):
            choice = weighed[at][1]
            if untried := (self._untried(choice) | self._past_limits(choice)) - introduced:
                introduced |= untried
                commonness = max(1, *(self._edges[trait] for trait in untried)) ** 0.5
                weights[at] = max(weights[at], usual) * _UNTRIED_WEIGHT * commonness
                weights[at] *= _URGENT_WEIGHT if any(map(_is_urgent, untried)) else 1
            elif self._is_doubtful(choice) and choice.facts[0].structure not in doubted:
                doubted.add(choice.facts[0].structure)
                weights[at] = max(weights[at], usual) * _DOUBTFUL_WEIGHT
        return weighted_shuffle([choice for _, choice in weighed], weights, self._rng)

    def _is_doubtful(self, choice: Choice) -> bool:
        """Where pairs have failed to tell what is built, neither does one structure tell much of another."""
        whole = choice.facts[0]
        if not (self._rules and self._contexts.conditions) or self._contexts.is_tried(whole):
            return False
        graph, group = choice.candidate.graph, choice.candidate.whole
        return self._is_promising(choice) or not (self._rules.refusal(graph, group.nodes) or self._contexts.met(whole))

    def _is_promising(self, choice: Choice) -> bool:
        """A structure that was never tried, and that may give a culprit the context in which it is built."""
        whole, *sides = choice.facts
        if len(sides) < 2 or self._contexts.is_tried(whole) or choice.kinds[0] in self._refused:
            return False
        smaller, larger = sorted(sides, key=lambda side: len(side.makeup.nodes))
        is_step = len(smaller.makeup.nodes) == 1 and bool(self._contexts.is_built(larger))
        is_avoided = any(_FAILED in self._blames[trait] for trait in self._culprits(choice))
        return (is_step or choice.candidate.is_pattern) and not is_avoided

    def _untried(self, choice: Choice) -> set[Trait]:
        """Pairs of families; but of ops where a library's is one, or where refusals have told ops apart."""
        untried = set[Trait]()
        for pairing in choice.traits.makeup.pairings:
            exact = exact_pair(pairing)
            is_picky = any(sort.is_library for sort in pairing[1:]) or bool(self._evidence.refused)
            is_built = self._evidence.is_built(exact.general)
            is_by_op = is_picky if pairing[0] == "edge" else is_built and _is_epilogue(exact)
            if is_by_op and exact not in self._tried_pairs:
                untried.add(exact)
            elif not is_built and exact.general not in self._blames:
                untried.add(exact.general)
        return untried

    def _past_limits(self, choice: Choice) -> set[Trait]:
        """Its sizes that are past the limits, if nothing else speaks against it."""
        pairs = [exact_pair(pairing).general for pairing in choice.traits.makeup.pairings]
        if not pairs or not all(map(self._evidence.is_built, pairs)) or self._culprits(choice):
            return set()
        amounts = choice.traits.amounts
        return {
            step._replace(amount=amounts[step.family, step.measure]) for step in self._evidence.excesses(choice.traits)
        }

    def _culprits(self, choice: Choice) -> list[Trait]:
        blamed = self._current_blames()
        return [trait for trait in blamed if trait in choice.traits and not self._evidence.is_built(trait)]

    def _is_worth_asking(self, choice: Choice) -> bool:
        """The more often a trait was to blame, the less often it gets another chance."""
        if self._asked.issuperset(choice.kinds) or choice.kinds[0] in self._refused:
            return False
        size, pairs = len(choice.candidate.whole.nodes), map(exact_pair, choice.traits.makeup.pairings)
        if size == 1 or (size == 2 and self._untried(choice) and self._tried_pairs.isdisjoint(pairs)):
            return True  # an op that was refused with many others may still be built with this one
        whole, culprits = choice.facts[0], self._culprits(choice)
        conditions = self._contexts.met(whole)
        if (culprits or conditions) and self._is_promising(choice):
            return self._contexts.gives_chance([*culprits, *conditions], whole, self._rng)
        refusals = sum([len(self._blames[trait]) for trait in culprits]) + sum(conditions.values())
        return self._rng.random() < (1 + refusals / 2) ** -2

    def _current_blames(self) -> dict[Trait, list[str]]:
        if len(self._evidence.refused) > 1.05 * self._blamed_on:
            self._blames, self._blamed_on = self._evidence.blames(), len(self._evidence.refused)
        return self._blames


def _edges(graph: Graph) -> Iterator[PairTrait]:
    sorts = sorts_of(graph)
    for number, producers in enumerate(dataflow_of(graph).producers):
        yield from (exact_pair(("edge", sorts[producer], sorts[number])) for producer in producers)


def _is_urgent(trait: Trait) -> bool:
    if isinstance(trait, AtLeast):
        return trait.measure in ("nodes", "inputs") and trait.amount <= _USUAL_SIZE
    return isinstance(trait, PairTrait) and _is_epilogue(trait)


def _is_epilogue(pair: PairTrait) -> bool:
    first, second = pair.families
    return pair.link != "beside" and first in PRODUCTS and second == Kind.POINTWISE


def _kind(row: Rows, makeup: Makeup) -> Hashable:
    return hash((row.tobytes(), frozenset(makeup.pairings), frozenset(makeup.sorts)))


def _lesson(times: Vector) -> float:
    """From each member's times for the whole and its sides: the doubt of those and of the gain, by their length."""
    logs = np.log(times)
    doubt = logs.std(axis=1).mean() + _SURE_DOUBT
    if len(times) > 1:
        gains = np.log(times[1:].sum(axis=0)) - logs[0]
        doubt += gains.std()
    return float(min(doubt, 1) ** 2 * np.log1p(times.mean(axis=1).max()))
