"""Greedy merging by predicted gain.

Every node starts as a group, and every legal pair of neighbours waits in a queue by its gain. A merge outdates the
pairs around it. They keep their places, and are scored again only when they come to the top. A round goes once through
the queue, and lets each group take part in one pair; then all the outdated pairs that it took are scored in one batch.
When the queue is empty, the groups that have changed are offered to all their neighbours, and at last to their
siblings, until nothing changes.
"""

import heapq
from collections.abc import Iterable

from fusecost.graph.dataflow import Group, Nodes, plain_group
from fusecost.search.merging.contraction import ContractedGraph
from fusecost.search.partition import Priced
from fusecost.search.task import Task

# These keep a tensor with thousands of readers from making the search quadratic.
SIBLING_REACH = 2
MAX_NEIGHBOURS = 24
MAX_BETWEEN = 64  # groups that the loop check visits; the ends of a longer skip stay apart
WIDE_NODE_BUDGET = 32768  # a very wide node is priced only so often: this many tensors, over all its pricings


# The rules' priority negated, and the loss, which order the queue; the two groups; and their union with its cost.
_Merge = tuple[int, float, int, int, Nodes, float]


def merge(task: Task, start: list[Nodes], scored: list[tuple[Group, Group]] | None = None) -> list[Priced]:
    """Groups come and go in an order in which they can run. `scored` gains one side and the union of each pair."""
    search = _Search(task, start, scored)
    search.merge_all(siblings=False)
    if task.options.horizontal:
        search.merge_all(siblings=True)
    return [(search.members[group], search.costs[group]) for group in search.dag.order()]


class _Search:
    """A group goes by the lowest number among its nodes."""

    def __init__(self, task: Task, start: list[Nodes], scored: list[tuple[Group, Group]] | None) -> None:
        self._task, self._flow, self._scored = task, task.flow, scored
        self._queue: list[_Merge] = []
        self._offered: set[tuple[int, int, int]] = set()  # pairs, with their size then
        self._changed: set[int] = set()
        loners = task.legality.loners()
        self._loners, self._all_else_is_legal = task.unknown.union(loners or ()), loners is not None
        self._group_of = {number: nodes[0] for nodes in start for number in nodes}
        self._tries_left = {number: WIDE_NODE_BUDGET // width for number, width in task.wide.items()}
        self.members = {nodes[0]: nodes for nodes in start}
        self.costs = {number: cost for number, cost in enumerate(task.costs_alone) if number in self.members}
        forced = [Group(nodes) for nodes in start if len(nodes) > 1]
        self.costs.update(zip((group.nodes[0] for group in forced), task.costs(forced)))
        self.dag = ContractedGraph(
            {
                group: {self._group_of[producer] for n in nodes for producer in self._flow.producers[n]} - {group}
                for group, nodes in self.members.items()
            }
        )

    def merge_all(self, siblings: bool) -> None:
        nearby, budget = self._siblings() if siblings else {}, self._task.budget
        self._changed = set(nearby if siblings else self.members)  # the others have been offered all that they can take
        while not budget.is_spent:
            changed = [group for group in self._changed - self._loners if group in self.members]
            if not changed:
                break
            self._changed.clear()
            self._offer([(group, other) for group in changed for other in self._neighbours(group, nearby)])
            while self._queue:
                self._offer(self._take_round())

    def _siblings(self) -> dict[int, list[int]]:
        """For some nodes, nodes of nearby groups that read a tensor that they read too."""
        found: dict[int, list[int]] = {}
        for name, readers in self._flow.readers.items():
            if len(readers) == 1 or self._task.graph.tensors[name].numel <= 1:
                continue
            groups = list(dict.fromkeys(map(self._group_of.__getitem__, readers)))
            if len(groups) > 1:
                for at, group in enumerate(groups):
                    found.setdefault(group, []).extend(groups[max(at - SIBLING_REACH, 0) : at + SIBLING_REACH + 1])
        return found

    def _neighbours(self, group: int, siblings: dict[int, list[int]]) -> Iterable[int]:
        dag, room = self.dag, self._task.max_nodes - len(self.members[group])
        nearby = dag.predecessors[group] | dag.successors[group]
        if siblings:
            for node in self.members[group]:
                nearby.update(map(self._group_of.__getitem__, siblings.get(node, ())))
        if len(nearby) <= MAX_NEIGHBOURS:
            return nearby
        fitting = (other for other in nearby if len(self.members[other]) <= room)
        return heapq.nsmallest(
            MAX_NEIGHBOURS, fitting, key=lambda other: (abs(dag.rank[other] - dag.rank[group]), other)
        )

    def _offer(self, pairs: Iterable[tuple[int, int]]) -> None:
        """Scores the pairs that may merge, and queues those that gain."""
        task, members, costs, legal = self._task, self.members, self.costs, list[tuple[int, int, Group]]()
        for a, b in sorted({(a, b) if a < b else (b, a) for a, b in pairs if a != b}):
            if task.budget.is_set and task.budget.is_over():
                break
            size = len(members[a]) + len(members[b])
            if size > task.max_nodes or (a, b, size) in self._offered or a in self._loners or b in self._loners:
                continue
            self._offered.add((a, b, size))
            group = plain_group(tuple(sorted(members[a] + members[b])))
            if self._tries_left and not self._may_try(group.nodes):
                continue
            if (self._all_else_is_legal or task.allows(group)) and self.dag.can_merge(a, b, MAX_BETWEEN):
                legal.append((a, b, group))
        if self._scored is not None:
            self._scored += [(Group(members[a]), group) for a, _, group in legal]
        if task.budget.is_set:  # it may run out, so the costliest go first
            legal.sort(key=lambda pair: -costs[pair[0]] - costs[pair[1]])
        for (a, b, group), cost in zip(legal, task.costs_in_budget([group for _, _, group in legal])):
            if (loss := cost - costs[a] - costs[b]) < 0:
                self._queue.append((-task.legality.priority(members[a], members[b]), loss, a, b, group.nodes, cost))

    def _may_try(self, nodes: Nodes) -> bool:
        wide = self._tries_left.keys() & nodes
        for number in wide:
            self._tries_left[number] -= 1
        return all([self._tries_left[number] >= 0 for number in wide])

    def _take_round(self) -> list[tuple[int, int]]:
        """Makes the merges that are the best for both their groups, and returns the pairs to score again."""
        outdated: list[tuple[int, int]] = []
        waiting: list[_Merge] = []
        spoken_for: dict[int, int] = {}  # with how many of its merges wait
        members, group_of = self.members, self._group_of
        for merge in sorted(self._queue):
            _, _, a, b, nodes, cost = merge
            a, b = group_of[a], group_of[b]
            if a == b:
                continue
            if a in spoken_for or b in spoken_for:
                busy = a if a in spoken_for else b
                spoken_for[busy] += 1
                if spoken_for[busy] <= MAX_NEIGHBOURS:
                    waiting.append(merge)
            elif len(members[a]) + len(members[b]) != len(nodes):
                outdated.append((a, b))
                spoken_for[a] = spoken_for[b] = 0
            elif self.dag.merge(a, b):
                for node in members.pop(b):
                    group_of[node] = a
                del self.costs[b]
                members[a], self.costs[a] = nodes, cost
                self._changed.add(a)
        self._queue = waiting
        return outdated
