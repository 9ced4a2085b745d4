"""Has every reader of a tensor compute it again, where that costs less than writing it and reading it back.

    mask -> [where, softmax] -> mm -> [where, softmax]      Nothing can merge the two readers across mm,
        \\-----------------------------/                     but each can take a copy of `mask`.

A tensor is either in memory, written by one group, or computed in every group that needs it. So no order changes.
"""

from collections.abc import Iterable
from math import fsum

from fusecost.graph.dataflow import Group
from fusecost.search.memory.liveness import bytes_of, bytes_over, live_bytes
from fusecost.search.refining.refinement import MIN_GAIN
from fusecost.search.task import Task

MAX_COPIED_NODES = 16
MAX_READERS = 128

Change = dict[int, Group]  # by place in the order; a group left with no nodes is dropped
Live = dict[int, int]  # bytes, by the places at which they change


def recompute(task: Task, groups: list[Group], effort: float) -> list[Group]:
    if task.budget.is_over():
        return groups
    plan, cache = _Plan(task, groups), task.caches[-1]
    effort += cache.work
    # The costliest first; and a tensor whose readers have changed gets another turn.
    pending = sorted(plan.readers, key=lambda name: (task.graph.tensors[name].numel, task.flow.writer[name], name))
    while pending and (plan.excess or cache.work < effort) and not task.budget.is_over():
        if (change := plan.copying(name := pending.pop())) is None:
            continue
        live = plan.live_after(change)
        excess = plan.excess_with(live)
        lowers = excess < plan.excess
        if excess > plan.excess or not (lowers or cache.work < effort):
            continue
        after = [group for group in change.values() if group.nodes]
        if len(costs := task.costs_in_budget(after)) < len(after):
            break
        before = fsum(task.costs([plan.groups[place] for place in change]))
        if lowers or fsum(costs) < before * (1 - MIN_GAIN):
            pending += plan.apply(name, change, live)
    return [group for group in plan.groups if group.nodes]


class _Plan:
    def __init__(self, task: Task, groups: list[Group]) -> None:
        self._task, self._flow = task, task.flow
        self.groups = [Group(group.nodes, frozenset(task.flow.stores(group))) for group in groups]
        self._home = {name: place for place, group in enumerate(self.groups) for name in group.writes or ()}
        self.readers: dict[str, set[int]] = {name: set() for name in self._home}
        for place, group in enumerate(self.groups):
            for name in self._stored_inputs(group):
                self.readers[name].add(place)
        self._cap = task.options.max_memory
        self._live = live_bytes(task.graph, groups) if self._cap else []
        self.excess = bytes_over(self._live, self._cap)

    def live_after(self, change: Change) -> Live:
        """The tensor is gone, but what it is made from is needed for longer."""
        live: Live = {}
        loads = {place: self._stored_inputs(group) for place, group in change.items()} if self._cap else {}
        touched = {other for place in loads for other in (*self._stored_inputs(self.groups[place]), *loads[place])}
        for other in touched - self._flow.results:
            readers = (self.readers[other] - loads.keys()) | {place for place in loads if other in loads[place]}
            before, after = max(self.readers[other]), max(readers, default=self._home[other] - 1)
            size = bytes_of(self._task.graph, other) * (1 if after > before else -1)
            for place in range(min(before, after) + 1, max(before, after) + 1):
                live[place] = live.get(place, self._live[place]) + size
        return live

    def excess_with(self, live: Live) -> int:
        before = bytes_over([self._live[place] for place in live], self._cap)
        return self.excess - before + bytes_over(list(live.values()), self._cap)

    def copying(self, name: str) -> Change | None:
        """The groups once the tensor has left memory, if that is allowed."""
        task, flow, writer = self._task, self._flow, self._flow.writer[name]
        stored = [output for output in flow.nodes[writer].outputs if output in self._home]
        if stored != [name] or name in flow.results or len(self.readers[name]) > MAX_READERS:
            return None
        home = self._home[name]
        source = self.groups[home]
        copied = self._behind([writer], source)
        if len(copied) > MAX_COPIED_NODES or any(n in task.forced or n in flow.controlled for n in copied):
            return None
        if not flow.unrepeatable.isdisjoint(copied):
            return None
        if any(writer not in task.links(reader) for reader in flow.readers[name][:MAX_READERS]):
            return None
        if any(output in self._home for n in copied - {writer} for output in flow.nodes[n].outputs):
            return None  # a node with several results, of which another is in memory
        writes = (source.writes or frozenset()) - {name}
        roots = [flow.writer[output] for output in writes] + [n for n in source.nodes if n not in copied]
        change = {home: Group(tuple(sorted(self._behind(roots, source, through=name))), writes)}
        for place in sorted(self.readers[name]):
            change[place] = self.groups[place]._replace(nodes=tuple(sorted(copied.union(self.groups[place].nodes))))
        remaining = [group for group in change.values() if group.nodes]
        return change if all(task.wide.keys().isdisjoint(g.nodes) and task.allows(g) for g in remaining) else None

    def apply(self, name: str, change: Change, live: Live) -> list[str]:
        """Returns the tensors that have new readers."""
        self.excess = self.excess_with(live)
        for place, total in live.items():
            self._live[place] = total
        touched: list[str] = []
        for place, group in change.items():
            before, after = self._stored_inputs(self.groups[place]), self._stored_inputs(group)
            for other in before:
                self.readers[other].discard(place)
            for other in after:
                self.readers[other].add(place)
            touched += [other for other in after if other not in before]
            self.groups[place] = group
        del self._home[name], self.readers[name]
        return list(dict.fromkeys(touched))

    def _stored_inputs(self, group: Group) -> list[str]:
        return [name for name in self._flow.loads(group) if name in self._home]

    def _behind(self, numbers: Iterable[int], group: Group, through: str = "") -> set[int]:
        """These nodes, and those of the group that they need for what is not in memory."""
        found = set(numbers)
        pending = list(found)
        while pending:
            for name in self._flow.reads[pending.pop()]:
                writer = self._flow.writer.get(name, -1)
                if (name == through or name not in self._home) and writer in group.nodes and writer not in found:
                    found.add(writer)
                    pending.append(writer)
        return found
