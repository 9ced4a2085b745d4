"""Has every reader of a tensor compute it again, where that costs less than writing it and reading it back.

    mask -> [where, softmax] -> mm -> [where, softmax]      Nothing can merge the two readers across mm,
        \\-----------------------------/                     but each can take a copy of `mask`.

A tensor is either in memory, written by one group, or computed in every group that needs it. So no order changes.
"""

from collections.abc import Iterable
from functools import cached_property
from math import fsum

from fusecost.features.boundaries import boundaries_of
from fusecost.features.program import program_of
from fusecost.graph.dataflow import Group
from fusecost.search.memory.liveness import bytes_of, bytes_over, live_bytes
from fusecost.search.refining.known_merges import losing_merges
from fusecost.search.refining.refinement import MIN_GAIN
from fusecost.search.task import Task

MAX_COPIED_NODES = 16
MAX_READERS = 128

Copying = dict[int, Group]  # by place in the order; a group left with no nodes is dropped
Live = dict[int, int]  # bytes, by the places at which they change


def recompute(task: Task, groups: list[Group], effort: float) -> list[Group]:
    """The groups must not recompute yet."""
    if task.budget.is_over():
        return groups
    plan, cache = _Plan(task, groups), task.caches[-1]
    effort += cache.work
    names, tensors, writer = plan.home.keys() - task.flow.results, task.graph.tensors, task.flow.writer
    if all(map(plan.is_known_to_lose, names)):
        return groups
    # The costliest first; and a tensor whose readers have changed gets another turn.
    pending = sorted(names, key=lambda name: (tensors[name].numel, writer[name], name))
    while pending and (plan.excess or cache.work < effort) and not task.budget.is_over():
        if plan.is_known_to_lose(name := pending.pop()) or (change := plan.copying(name)) is None:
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


class _Readers(dict[str, set[int]]):
    """By tensor in memory, the places of the groups that load it. Each is found when it is first asked for."""

    def __init__(self, task: Task, groups: list[Group]) -> None:
        self._flow, self._groups = task.flow, groups

    @cached_property
    def _place_of(self) -> dict[int, int]:
        return {number: place for place, group in enumerate(self._groups) for number in group.nodes}

    def __missing__(self, name: str) -> set[int]:
        places = {self._place_of[reader] for reader in self._flow.readers.get(name, ())}
        self[name] = places - {self._place_of[self._flow.writer[name]]}
        return self[name]


class _Plan:
    def __init__(self, task: Task, groups: list[Group]) -> None:
        self._task, self._flow = task, task.flow
        self.groups = list(groups)
        packed = program_of(task.graph).packed(groups)
        _, stores = boundaries = boundaries_of(task.graph, packed)
        names = list(task.graph.tensors)
        self.home = dict(zip(map(names.__getitem__, stores.tensors.tolist()), stores.groups().tolist()))
        self.readers = _Readers(task, groups)
        self._losing = losing_merges(task, groups, task.known_costs(packed), boundaries)
        self._changed: set[int] = set()  # places
        self._cap = task.options.max_memory
        self._live = live_bytes(task.graph, groups) if self._cap else []
        self.excess = bytes_over(self._live, self._cap)

    def is_known_to_lose(self, name: str) -> bool:
        return not self.excess and name in self._losing and self._changed.isdisjoint(self._losing[name])

    def live_after(self, change: Copying) -> Live:
        """The tensor is gone, but what it is made from is needed for longer."""
        live: Live = {}
        loads = {place: self._stored_inputs(group) for place, group in change.items()} if self._cap else {}
        touched = {other for place in loads for other in (*self._stored_inputs(self.groups[place]), *loads[place])}
        for other in touched - self._flow.results:
            readers = (self.readers[other] - loads.keys()) | {place for place in loads if other in loads[place]}
            before, after = max(self.readers[other]), max(readers, default=self.home[other] - 1)
            size = bytes_of(self._task.graph, other) * (1 if after > before else -1)
            for place in range(min(before, after) + 1, max(before, after) + 1):
                live[place] = live.get(place, self._live[place]) + size
        return live

    def excess_with(self, live: Live) -> int:
        before = bytes_over([self._live[place] for place in live], self._cap)
        return self.excess - before + bytes_over(list(live.values()), self._cap)

    def copying(self, name: str) -> Copying | None:
        """The groups once the tensor has left memory, if that is allowed."""
        task, flow, writer = self._task, self._flow, self._flow.writer[name]
        stored = [output for output in flow.nodes[writer].outputs if output in self.home]
        if stored != [name] or name in flow.results or len(self.readers[name]) > MAX_READERS:
            return None
        home = self.home[name]
        source = self.groups[home]
        copied = self._behind([writer], source)
        if len(copied) > MAX_COPIED_NODES or any(n in task.forced or n in flow.controlled for n in copied):
            return None
        if not flow.unrepeatable.isdisjoint(copied):
            return None
        if any(writer not in task.links(reader) for reader in flow.readers[name][:MAX_READERS]):
            return None
        if any(output in self.home for n in copied - {writer} for output in flow.nodes[n].outputs):
            return None  # a node with several results, of which another is in memory
        writes = frozenset(flow.stores(source)) - {name}
        roots = [flow.writer[output] for output in writes] + [n for n in source.nodes if n not in copied]
        change = {home: Group(tuple(sorted(self._behind(roots, source, through=name))), writes)}
        for place in sorted(self.readers[name]):
            reader = self.groups[place]
            change[place] = Group(tuple(sorted(copied.union(reader.nodes))), frozenset(flow.stores(reader)))
        remaining = [group for group in change.values() if group.nodes]
        return change if all(task.wide.keys().isdisjoint(g.nodes) and task.allows(g) for g in remaining) else None

    def apply(self, name: str, change: Copying, live: Live) -> list[str]:
        """Returns the tensors that have new readers."""
        self.excess = self.excess_with(live)
        for place, total in live.items():
            self._live[place] = total
        self._changed.update(change)
        touched: list[str] = []
        for place, group in change.items():
            before, after = self._stored_inputs(self.groups[place]), self._stored_inputs(group)
            for other in before:
                self.readers[other].discard(place)
            for other in after:
                self.readers[other].add(place)
            touched += [other for other in after if other not in before]
            self.groups[place] = group
        del self.home[name], self.readers[name]
        return list(dict.fromkeys(touched))

    def _stored_inputs(self, group: Group) -> list[str]:
        return [name for name in self._flow.loads(group) if name in self.home]

    def _behind(self, numbers: Iterable[int], group: Group, through: str = "") -> set[int]:
        """These nodes, and those of the group that they need for what is not in memory."""
        found = set(numbers)
        pending = list(found)
        while pending:
            for name in self._flow.reads[pending.pop()]:
                writer = self._flow.writer.get(name, -1)
                if (name == through or name not in self.home) and writer in group.nodes and writer not in found:
                    found.add(writer)
                    pending.append(writer)
        return found
