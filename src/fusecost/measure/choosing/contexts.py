"""What the answers so far say of whole groups, where a compiler builds an op in one context and not in another."""

import random
from collections import Counter
from collections.abc import Hashable, Sequence

from fusecost.search.legality.facts import Facts
from fusecost.search.legality.listed import Condition
from fusecost.search.legality.makeup import Makeup
from fusecost.training.conditions import find_conditions
from fusecost.training.dataset import Refused
from fusecost.training.learned_rules import allowed_by
from fusecost.training.prohibitions import Table

MOST_CONDITIONS = 16  # more would only slow the choice
_EVEN_CHANCES = 4  # after so many, a culprit gets a quarter of those in that context


class Contexts:
    def __init__(self) -> None:
        self.conditions: dict[Condition, int] = {}  # each with the number of refusals that it explains
        self._built: list[Makeup] = []
        self._refusals: list[Refused] = []
        self._built_structures: set[str] = set()
        self._refused_structures: set[str] = set()
        self._chances = Counter[Hashable]()  # by culprit and context

    def add_built(self, makeup: Makeup) -> None:
        self._built.append(makeup)
        self._built_structures.add(Facts(makeup).structure)

    def add_refused(self, refused: Refused) -> None:
        self._refusals.append(refused)
        self._refused_structures.add(Facts(Makeup(refused.graph, refused.group)).structure)

    def refit(self, settings: Table) -> None:
        """To the refusals that these rules would allow."""
        surprises = [Facts(Makeup(each.graph, each.group)) for each in allowed_by(settings, self._refusals)]
        found = find_conditions(list(map(Facts, self._built)), surprises, MOST_CONDITIONS)
        self.conditions = {each.condition: len(each.explained) for each in found[:MOST_CONDITIONS]}

    def is_built(self, facts: Facts) -> bool | None:
        """Whether any group of this structure was; None if none was tried."""
        if facts.structure in self._built_structures:
            return True
        return False if facts.structure in self._refused_structures else None

    def is_tried(self, facts: Facts) -> bool:
        return self.is_built(facts) is not None

    def met(self, facts: Facts) -> dict[Condition, int]:
        return {condition: count for condition, count in self.conditions.items() if condition.applies(facts)}

    def gives_chance(self, culprits: Sequence[Hashable], facts: Facts, rng: random.Random) -> bool:
        """A culprit starts afresh with each set of families, however often it was refused with others."""
        keys = [(culprit, frozenset(sort.family for sort in facts.makeup.sorts)) for culprit in culprits]
        if rng.random() >= (1 + max(map(self._chances.__getitem__, keys)) / _EVEN_CHANCES) ** -2:
            return False
        self._chances.update(keys)
        return True
