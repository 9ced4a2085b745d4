"""Why two groups of a plan are apart, or two nodes are together."""

from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import islice, pairwise
from math import fsum
from typing import Any

from fusecost.graph.dataflow import Group
from fusecost.graph.order import describe_path
from fusecost.graph.refusal import Refusal
from fusecost.model.cost_model import CostModel
from fusecost.report.reasons import reasons
from fusecost.search.planning import Outcome

_UNLINKED = ("disconnected", "horizontal")
_TIE = 0.02  # far below any model's error


def time_text(time_us: float) -> str:
    return f"{time_us:,.0f} us" if abs(time_us) >= 1000 else f"{time_us:.3g} us".replace("1e+03", "1,000")


def runs_text(runs: float) -> str:
    return f"{runs:,.0f}" if runs >= 100 else f"{runs:.3g}"


@dataclass
class Judge:
    """A verdict has a `cause`: `rule`, `loop` (a cycle), `forced`, `faster`, `slower`, `tie` or `missed`."""

    outcome: Outcome
    model: CostModel
    with_trees: bool  # LightGBM's own contributions are too slow for every pair of a large plan
    max_visits: int | None = None  # groups that the search for a cycle may visit
    home: dict[int, int] = field(default_factory=dict)  # by node, its group's place in the plan

    def __post_init__(self) -> None:
        self.task, self.flow, self.groups = self.outcome.task, self.outcome.task.flow, self.outcome.groups
        for place, group in enumerate(self.groups):
            for number in group.nodes:
                self.home.setdefault(number, place)
        self.loads = [self.flow.loads(group) for group in self.groups]
        self.stores = [self.flow.stores(group) for group in self.groups]
        self._loaders = Counter(tensor for tensors in self.loads for tensor in tensors)
        stored_by = {tensor: place for place, tensors in enumerate(self.stores) for tensor in tensors}
        # For each group, the groups that wait for it, each with one edge between them.
        self.followers: list[dict[int, tuple[int, int]]] = [{} for _ in self.groups]
        for place, group in enumerate(self.groups):
            inside = set(group.nodes)
            for number in group.nodes:
                for producer in self.flow.producers[number]:
                    if producer not in inside:
                        writers = (stored_by[t] for t in self.flow.nodes[producer].outputs if t in stored_by)
                        self.followers[next(writers, self.home[producer])].setdefault(place, (producer, number))
        self.sources: list[list[int]] = [[] for _ in self.groups]
        for place, followers in enumerate(self.followers):
            for follower in followers:
                self.sources[follower].append(place)

    def on_groups(self, first: int, second: int) -> dict[str, Any]:
        first, second = sorted((first, second))
        sides = [self.groups[first], self.groups[second]]
        nodes = tuple(sorted({*sides[0].nodes, *sides[1].nodes}))
        taken = set(self.loads[second])
        still_needed = (t for t in self.stores[first] if self._loaders[t] > (t in taken) or t in self.flow.results)
        writes = frozenset(still_needed).union(self.stores[second])
        whole = Group(nodes, writes, frozenset(mark for side in sides for mark in side.marks if mark[0] in writes))
        refusal = self._refusal(whole)
        if (not refusal or refusal.code in _UNLINKED) and (path := self._detour(first, second)):
            why = "a path between their groups runs through others, so fusing them would close a cycle"
            return {"cause": "loop", "text": f"{why}: {describe_path(path)}", "path": path}
        if refusal:
            return {"cause": "rule", "text": refusal.message, "code": refusal.code}
        return self._priced(sides, whole, is_fused=False)

    def on_nodes(self, place: int, first: int, second: int) -> dict[str, Any]:
        """For two nodes of one group: against the better of two ways to part them."""
        group, (first, second) = self.groups[place], sorted((first, second))
        if second in self.task.forced.get(first, ()):
            return {"cause": "forced", "text": "they are forced into one group"}
        heads = (
            self._linked(first, group, self.flow.producers),
            {*group.nodes} - self._linked(second, group, self.flow.consumers),
        )
        ways = [self._parted(place, head) for head in heads]
        sides = min(ways, key=lambda sides: fsum(each.time_us for each in self.task.caches[-1].estimate(sides)))
        return self._priced(sides, group, is_fused=True)

    def _refusal(self, whole: Group) -> Refusal | None:
        task = self.task
        if refusal := task.legality.refusal(whole) or task.unknown_op_refusal(whole.nodes):
            return refusal
        if len(whole.nodes) > task.max_nodes:
            return Refusal(
                "max_nodes", f"the group would have {len(whole.nodes)} nodes, and the search stops at {task.max_nodes}"
            )
        if task.legality.is_lifted(whole.nodes):
            return Refusal("split", "pieces of a split gain nothing by themselves, and go back to the library")
        return None

    def _detour(self, first: int, second: int) -> list[str]:
        """The shortest way from one group to the other through a third, by its nodes."""
        if not any(first < place for place in self.sources[second][-1:]):  # as for each reader of a much-read tensor
            return []
        came_from = {place: first for place in islice(self.followers[first], self.max_visits) if place < second}
        pending = deque(came_from)
        while pending and len(came_from) <= (self.max_visits or len(self.groups)):
            if second in self.followers[place := pending.popleft()]:
                places = [second, place]
                while places[-1] != first:
                    places.append(came_from[places[-1]])
                edges = (self.followers[a][b] for a, b in pairwise(reversed(places)))
                return list(dict.fromkeys(self.flow.nodes[number].name for edge in edges for number in edge))
            fresh = [other for other in self.followers[place] if other < second and other not in came_from]
            came_from.update(dict.fromkeys(fresh, place))
            pending += fresh
        return []

    def _linked(self, start: int, group: Group, edges: Any) -> set[int]:
        found, inside = [start], set(group.nodes) - {start}
        for number in found:  # grows as it goes
            found += (fresh := inside.intersection(edges[number]))
            inside -= fresh
        return set(found)

    def _parted(self, place: int, head: set[int]) -> list[Group]:
        group, tail = self.groups[place], {*self.groups[place].nodes} - head
        needed = {*self.stores[place], *(tensor for number in tail for tensor in self.flow.reads[number])}
        sides = []
        for nodes, wanted in ((head, needed), (tail, {*self.stores[place]})):
            made = {tensor for number in nodes for tensor in self.flow.nodes[number].outputs}
            marks = frozenset(mark for mark in group.marks if mark[0] in made)
            sides.append(Group(tuple(sorted(nodes)), frozenset(made & wanted), marks))
        return sides

    def _priced(self, sides: list[Group], whole: Group, is_fused: bool) -> dict[str, Any]:
        *parts, fused = estimates = self.task.caches[-1].estimate([*sides, whole])
        apart_us = fsum(part.time_us for part in parts)
        runs = self.flow.runs_of(whole.nodes)
        remark = f", over {runs_text(runs)} runs" if runs != 1 else ""
        if (fused.time_us < apart_us) == is_fused:
            cause = "faster" if is_fused else "slower"
        elif abs(fused.time_us - apart_us) <= _TIE * apart_us:
            cause, remark = "tie", f"{remark}, which is too close to matter"
        else:
            cause, remark = "missed", f"{remark}, but {self._why_missed('part' if is_fused else 'merge')}"
        times = f"the predicted time is {time_text(fused.time_us)} fused, against {time_text(apart_us)} apart"
        return {
            "cause": cause,
            "text": times + remark,
            "remark": remark,  # for the page, which writes times in its own way
            "apart_us": apart_us,
            "fused_us": fused.time_us,
            "p_gain": self.model.calibration.p_gain(apart_us, fused.time_us),
            "basis": fused.basis,
            "note": fused.note and fused.note.text,
            "reasons": reasons(self.task.graph, self.model, [*sides, whole], estimates, self.with_trees),
        }

    def _why_missed(self, verb: str) -> str:
        options = self.task.options
        if options.strategy == "amend":
            return "this plan changes the compiler's own fusion only by marks, and where it is confident"
        if options.max_memory or self.task.graph.smaller:
            return f"the plan also has to suit its {'cap on memory' if options.max_memory else 'smaller sizes'}"
        return f"the search did not {verb} them: it did not get that far, or that would undo a gain nearby"
