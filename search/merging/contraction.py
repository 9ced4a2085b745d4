"""A directed acyclic graph whose vertices can be merged for as long as it stays acyclic.

It keeps a topological order up to date as in Pearce and Kelly, "A dynamic topological sort algorithm for directed
acyclic graphs" (2006). The invariant: every edge climbs in rank. So a path between two vertices stays between their
ranks, and only that stretch is searched or reordered.

    norm ---------> add     Merging norm with add traps sort:
       \\--> sort --/        it would both follow and feed the merged vertex.
"""

from collections.abc import Iterable, Mapping
from heapq import heappop, heappush
from math import inf


class ContractedGraph:
    def __init__(self, producers: Mapping[int, Iterable[int]]) -> None:
        """Producers must come before their consumers."""
        self.predecessors = {vertex: set(sources) for vertex, sources in producers.items()}
        self.successors: dict[int, set[int]] = {vertex: set() for vertex in self.predecessors}
        for vertex, sources in self.predecessors.items():
            for source in sources:
                self.successors[source].add(vertex)
        self.rank = {vertex: rank for rank, vertex in enumerate(producers)}

    def can_merge(self, a: int, b: int, most: float = inf) -> bool:
        """Whether no path joins the two through other vertices. If it takes over `most` of them to tell, it says no."""
        first, last = (a, b) if self.rank[a] < self.rank[b] else (b, a)
        leaving, entering = self.successors[first], self.predecessors[last]
        if (len(leaving) == 1 and last in leaving) or (len(entering) == 1 and first in entering):
            return True
        if len(leaving) <= len(entering):
            return self._between(first, last, self.successors, most) is not None
        return self._between(last, first, self.predecessors, most) is not None

    def merge(self, kept: int, absorbed: int) -> bool:
        """Merges `absorbed` into `kept`, unless that would close a loop: then nothing changes."""
        first, last = (kept, absorbed) if self.rank[kept] < self.rank[absorbed] else (absorbed, kept)
        if not self._reorder(kept, first, last):
            return False
        del self.rank[absorbed]
        for edges, opposite in ((self.successors, self.predecessors), (self.predecessors, self.successors)):
            for neighbour in edges.pop(absorbed):
                opposite[neighbour].discard(absorbed)
                if neighbour != kept:
                    opposite[neighbour].add(kept)
                    edges[kept].add(neighbour)
        return True

    def order(self) -> list[int]:
        return sorted(self.rank, key=self.rank.__getitem__)

    def _reorder(self, kept: int, first: int, last: int) -> bool:
        """Gives `kept` a rank that suits the edges of both, and moves what is in the way."""
        rank = self.rank
        if max(map(rank.__getitem__, self.predecessors[last]), default=-1) <= rank[first]:
            rank[kept] = rank[first]
        elif (after := self._between(first, last, self.successors)) is None:
            return False
        else:
            before: set[int] = set()
            if after:  # or else nothing has to make room
                before = self._between(last, first, self.predecessors) or set()
            ranks = sorted(rank[vertex] for vertex in (*before, first, last, *after))
            del ranks[len(before)]
            rank.update(zip([*sorted(before, key=rank.__getitem__), kept, *sorted(after, key=rank.__getitem__)], ranks))
        return True

    def _between(self, start: int, goal: int, edges: dict[int, set[int]], most: float = inf) -> set[int] | None:
        """What `start` reaches short of the goal's rank. None if one leads to the goal, or they are over `most`."""
        rank, sign = self.rank, -1 if edges is self.successors else 1
        low, high = (rank[start], rank[goal]) if sign < 0 else (rank[goal], rank[start])
        reached = {vertex for vertex in edges[start] if low < rank[vertex] < high}
        pending = sorted([(sign * rank[vertex], vertex) for vertex in reached])  # a heap: the nearest to the goal first
        while pending:
            neighbours = edges[heappop(pending)[1]]
            if goal in neighbours or len(reached) > most:
                return None
            for vertex in neighbours:
                if vertex not in reached and low < rank[vertex] < high:
                    reached.add(vertex)
                    heappush(pending, (sign * rank[vertex], vertex))
        return reached
