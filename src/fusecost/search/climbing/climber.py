"""Makes the changes that a cost finds to win, round by round, until none is left.

A round asks the cost about every change that is new or still open, and makes the winners, the best first. Once no
single edit wins, it tries pairs of those that came nearest.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, combinations, takewhile
from math import inf
from typing import NamedTuple, Protocol

from fusecost.graph.changes.kinds import Edit
from fusecost.graph.changes.plan import Change, OwnPlan
from fusecost.graph.types import Marks

MAX_KERNEL_WORK = 2**17  # a kernel's nodes times the edits that are tried on it
PAIRED = 5  # edits to one kernel, of which each two are tried together
MOST_PAIRED_KERNELS = 8  # in which one edit is paired; it may touch thousands, and then so does each of its pairs
MOST_MAKINGS = 2  # of one edit; a cost that disagrees with itself could lead in circles


class Verdict(NamedTuple):
    gain_us: float
    wins: bool


FAILED = Verdict(-inf, wins=False)


class Cost(Protocol):
    def places(self) -> Iterable[int]:
        """Those of the plan's kernels that are worth a look, the slowest first."""
        ...

    def looks_at(self, edit: Edit) -> bool: ...

    def judge(self, changes: Sequence[Change]) -> list[Verdict | None]:
        """None leaves a change open. It must decide at least one, unless none is worth its while."""
        ...

    def recall(self, change: Change) -> Verdict | None:
        """What it can say at once."""
        ...

    def is_spent(self) -> bool: ...


class Climber:
    def __init__(self, plan: OwnPlan, cost: Cost, hints: Sequence[Marks] = ()) -> None:
        """`hints` are other marks, whose differences from the plan's are tried as wholes."""
        self._plan, self._cost, self._hints = plan, cost, hints
        self._edits: dict[int, list[Edit]] = {}  # by place
        self._asked: set[tuple[frozenset[Edit], frozenset[int]]] = set()  # with the places that they touch
        self._made = Counter[Edit]()
        self._history: list[Change] = []
        self._lost: list[tuple[float, Change]] = []
        self._runners_up: list[Edit] = []  # they have won, but a better change has taken their kernels

    def run(self, most_rounds: float = inf, tries_pairs: bool = True) -> list[Change]:
        """Returns the changes that it has made, in order. Only the rounds that make one are counted."""
        waiting, rounds = self._new(self._proposed()), 0
        while True:
            verdicts = self._cost.judge(waiting)
            has_changed = self._make_winners(waiting, verdicts)
            waiting = [each for each, verdict in zip(waiting, verdicts) if verdict is None and self._plan.holds(each)]
            if (rounds := rounds + has_changed) >= most_rounds:
                return self._history
            if has_changed:
                waiting += self._new(self._proposed())
            elif not any(verdicts):
                if not (tries_pairs and (pairs := self._new(self._pairs()))):
                    return self._history
                waiting += pairs

    def try_parts(self, edits: Iterable[Edit]) -> None:
        """Makes those parts of the edits that win."""
        changes = self._new(self._plan.parts(edits))
        self._make_winners(changes, self._cost.judge(changes))

    def _new(self, proposed: Iterable[Sequence[Edit]]) -> list[Change]:
        changes = []
        for edits in takewhile(lambda _: not self._cost.is_spent(), proposed):
            if (key := (frozenset(edits), self._plan.touched(edits))) not in self._asked:
                self._asked.add(key)
                changes.append(self._plan.change(edits))
        return list(filter(None, changes))

    def _proposed(self) -> Iterator[Sequence[Edit]]:
        yield from self._plan.parts(filter(self._plan.offers, self._runners_up))
        yield from chain.from_iterable(map(self._hinted, self._hints))
        looks_at, seen = cache(self._cost.looks_at), set[Edit]()  # many kernels may have one edit
        for edit in chain.from_iterable(self._edits_in(place, looks_at) for place in self._cost.places()):
            if edit not in seen:
                seen.add(edit)
                yield [edit]

    def _hinted(self, marks: Marks) -> Iterator[Sequence[Edit]]:
        """What the cost has chosen stays."""
        plan, chosen = self._plan, {edit.node for edit in self._made}
        yield from plan.parts(edit for edit in plan.edits_to(marks) if edit.node not in chosen)

    def _edits_in(self, place: int, looks_at: Callable[[Edit], bool]) -> list[Edit]:
        plan = self._plan
        if place not in self._edits:
            edits = list(filter(looks_at, plan.edits_in(place)))
            if len(edits) > (most := MAX_KERNEL_WORK // len(plan.at[place].nodes)):
                edits = sorted(edits, key=lambda edit: not edit.kind.might_matter(plan, edit))[:most]
            self._edits[place] = edits
        return self._edits[place]

    def _pairs(self) -> Iterator[Sequence[Edit]]:
        plan, nearest = self._plan, dict[int, list[Edit]]()
        self._lost = [(gain_us, change) for gain_us, change in self._lost if plan.holds(change)]
        for _, change in sorted(self._lost, key=lambda pair: -pair[0]):
            [edit] = change.edits
            for place in change.places if edit.kind.might_matter(plan, edit) else ():
                nearest.setdefault(place, []).append(edit)
        paired = Counter[Edit]()
        for place in self._cost.places():
            edits = [edit for edit in nearest.get(place, ()) if paired[edit] < MOST_PAIRED_KERNELS][:PAIRED]
            paired.update(edits)
            yield from (pair for pair in combinations(edits, 2) if pair[0].node != pair[1].node)

    def _make_winners(self, changes: Sequence[Change], verdicts: Sequence[Verdict | None]) -> bool:
        """Tells whether it made any."""
        winners, runners_up, has_changed = [], dict[int, Edit](), False
        for change, verdict in zip(changes, verdicts):
            if verdict and verdict.wins:
                winners.append((verdict.gain_us, change))
            elif verdict and verdict is not FAILED and len(change.edits) == 1:
                self._lost.append((verdict.gain_us, change))
        for _, change in sorted(winners, key=lambda pair: -pair[0]):
            if self._make(change):
                has_changed = True
            elif len(change.edits) == 1:
                runners_up.setdefault(change.edits[0].node, change.edits[0])
        self._plan.settle()
        self._runners_up = list(runners_up.values())
        return has_changed

    def _make(self, change: Change) -> bool:
        """If a better change has taken its kernels, it must win on the new ones too."""
        plan = self._plan
        if any([self._made[edit] >= MOST_MAKINGS for edit in change.edits]):
            return False
        if not plan.holds(change):
            anew = plan.change(change.edits) if all(map(plan.offers, change.edits)) else None
            if not (anew and (verdict := self._cost.recall(anew)) and verdict.wins):
                return False
            change = anew
        if is_made := plan.make(change):
            self._made.update(change.edits)
            self._history.append(change)
        return is_made
