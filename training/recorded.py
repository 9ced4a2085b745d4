"""A program with the timings of changes to it, in which a search's own changes can be looked up."""

from collections.abc import Iterable, Sequence
from statistics import fmean

from fusecost.features.program import program_of
from fusecost.graph.changes.plan import Change, OwnPlan
from fusecost.graph.dataflow import Group
from fusecost.graph.types import Graph, Mark
from fusecost.search.cache import weight_of
from fusecost.search.climbing.timed import Structures, Timed, timed_either_way
from fusecost.training.dataset import TimedPair


class Recorded:
    def __init__(self, graph: Graph, pairs: Sequence[TimedPair]) -> None:
        """The sides of the pairs are kernels of the graph."""
        self.graph, self.pairs = graph, pairs
        self.first: dict[Structures, Timed] = {}
        self.later: dict[Structures, list[Timed]] = {}
        self._by_marks: dict[frozenset[tuple[str, Mark]], list[tuple[Group, Group]]] = {}  # that differ
        for pair in pairs:
            sides, timed = (
                (pair.before.group, pair.after.group),
                Timed(pair.before.time_us, pair.after.time_us, pair.noise),
            )
            if self.first.setdefault(key := self._structures(sides), timed) is not timed:
                self.later.setdefault(key, []).append(timed)
            self._by_marks.setdefault(sides[0].marks ^ sides[1].marks, []).extend([sides, sides[::-1]])
        self._again = self.first | {key: Timed(*map(fmean, zip(*timings))) for key, timings in self.later.items()}

    def as_first_timed(self, plan: OwnPlan, change: Change) -> Timed | None:
        """Over one run of the program."""
        return self._timed(plan, change, self.first)

    def as_timed_again(self, plan: OwnPlan, change: Change) -> Timed | None:
        """Or as it was first timed, if only once."""
        return self._timed(plan, change, self._again)

    def _timed(self, plan: OwnPlan, change: Change, timings: dict[Structures, Timed]) -> Timed | None:
        """Another model may draw a kernel's bounds elsewhere. The same marks under the same others are one change."""
        before, after = plan.sides(change)
        alike = self._by_marks.get(before.marks ^ after.marks, [])
        alike = [sides for sides in alike if plan.flow.marked(sides[0], plan.marks) == sides[0]]
        for sides in [(before, after), *alike] if before.writes else alike:
            if timed := timed_either_way(timings, self._structures(sides)):
                runs = weight_of(plan.flow.runs_of(before.nodes))
                return Timed(timed.before_us * runs, timed.after_us * runs, timed.noise)
        return None

    def _structures(self, sides: Sequence[Group]) -> Structures:
        before, after = program_of(self.graph).structures(sides)
        return (before,), (after,)


def recorded_programs(pairs: Iterable[TimedPair]) -> list[Recorded]:
    """Only a pair whose sides are kernels of its program can be found again in a search."""
    found: dict[Graph, list[TimedPair]] = {}
    for pair in pairs:
        if pair.is_in_program:
            found.setdefault(pair.program, []).append(pair)
    return [Recorded(program, its) for program, its in found.items()]
