"""A compiler's own plan, and the changes that can be made to it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter

from fusecost.graph.changes.kernels import Kernels
from fusecost.graph.changes.kinds import ChangeKind, Edit, MarkKind
from fusecost.graph.dataflow import Group
from fusecost.graph.order import components
from fusecost.graph.running_order import in_running_order
from fusecost.graph.types import Graph, Mark, Marks


@dataclass(frozen=True, eq=False, slots=True)
class Change:
    """Some edits, with the kernels that they touch and what those become."""

    edits: tuple[Edit, ...]
    places: frozenset[int]
    before: list[Group]
    after: list[Group]


class OwnPlan(Kernels):
    def __init__(
        self,
        graph: Graph,
        kernels: Iterable[Group],
        kinds: Iterable[ChangeKind],
        fuse: Callable[[Marks], list[Group]] | None = None,
    ) -> None:
        """`fuse` predicts all kernels under some marks, for a compiler that has yet to fuse the graph."""
        super().__init__(graph)
        self.kinds = [kind for kind in kinds if kind.is_hint == bool(fuse)]
        self._fuse = fuse
        self.may_make: Callable[[Change], bool] = lambda _: True  # for one who must watch or limit a search
        self._guessed: set[int] = set()  # the places of what changes have left, until the compiler has fused anew
        self._edits: dict[int, list[Edit]] = {}  # by node, until the plan changes. Thousands of kernels may hold one
        self.add(kernels := list(kernels))
        self._order = kernels if fuse else None  # in which they can run, while that is known
        self._turns = {kernel: turn for turn, kernel in enumerate(self._order or ())}  # as `fuse` last had them

    def groups(self) -> list[Group]:
        """In an order in which they can run."""
        self.settle()
        if self._order is None:
            kernels = list(self.at.values())
            self._order = in_running_order(self.flow, kernels) or kernels
        return self._order

    def edits_in(self, place: int) -> list[Edit]:
        nodes = self.at[place].nodes
        for node in nodes:
            if node not in self._edits:
                self._edits[node] = [edit for kind in self.kinds for edit in kind.edits(self, node)]
        return [edit for node in nodes for edit in self._edits[node]]

    def offers(self, edit: Edit) -> bool:
        return edit in edit.kind.edits(self, edit.node)

    def edits_to(self, marks: Marks) -> Iterator[Edit]:
        """Those that lead from its marks to these."""
        kinds = {kind.name: kind for kind in self.kinds if isinstance(kind, MarkKind)}
        for tensor in sorted({*self.marks, *marks}):
            if marks.get(tensor) != self.marks.get(tensor):
                kind = kinds[marks.get(tensor) or self.marks[tensor]]
                yield Edit(kind, self.flow.writer[tensor], undoes=tensor not in marks)

    def touched(self, edits: Iterable[Edit]) -> frozenset[int]:
        """Empty if any of them cannot be made."""
        each_ones = [edit.kind.touched(self, edit) for edit in edits]
        return frozenset().union(*each_ones) if all(each_ones) else frozenset()

    def change(self, edits: Sequence[Edit]) -> Change | None:
        """None if the edits cannot be made, or not until the plan has settled."""
        places = self.touched(edits)
        if not places or not self._guessed.isdisjoint(places):
            return None
        before = sorted([self.at[place] for place in places], key=lambda each: self._turns.get(each, each.nodes[-1]))
        after: list[Group] | None = before
        for kind, its in groupby(sorted(edits, key=lambda edit: self.kinds.index(edit.kind)), attrgetter("kind")):
            after = after and kind.applied(self, after, list(its))
        return Change(tuple(edits), places, before, after) if after else None

    def parts(self, edits: Iterable[Edit]) -> list[list[Edit]]:
        """The edits that can be made, in as many parts as touch no kernel in common."""
        touching = [(edit, places) for edit in edits if (places := edit.kind.touched(self, edit))]
        first_at: dict[int, int] = {}
        links = [(index, first_at.setdefault(at, index)) for index, (_, its) in enumerate(touching) for at in its]
        return [[touching[index][0] for index in part] for part in components(range(len(touching)), links)]

    def changes(self, edits: Iterable[Edit]) -> list[Change]:
        return list(filter(None, map(self.change, self.parts(edits))))

    def holds(self, change: Change) -> bool:
        """Whether it still has the kernels that the change starts from."""
        return change.places <= self.at.keys()

    def make(self, change: Change) -> bool:
        """False, with nothing changed, if that would close a cycle."""
        if not self.may_make(change):
            return False
        if not self._may_close_cycle(change):
            self._order = None
        elif not self._reorder(change):
            return False
        self._edits.clear()
        self.remove(change.places)
        added = self.add(change.after)
        self._guessed.update(added if self._fuse else ())
        self.marks = self.marks_after(change.edits)
        return True

    def make_all(self, edits: Iterable[Edit]) -> None:
        """Whatever they cost."""
        for change in self.changes(edits):
            self.make(change)
        self.settle()

    def marks_after(self, edits: Iterable[Edit]) -> dict[str, Mark]:
        marks = dict(self.marks)
        for edit in edits:
            if isinstance(edit.kind, MarkKind) and (tensor := edit.kind.tensor_of(self, edit.node)):
                marks[tensor] = edit.kind.name
                if edit.undoes:
                    del marks[tensor]
        return marks

    def settle(self) -> None:
        """Has the compiler fuse anew around the changes. A kernel that stays as it is keeps its place."""
        if self._fuse and self._guessed:
            self._order = self._fuse(self.marks)
            self._turns = {kernel: turn for turn, kernel in enumerate(self._order)}
            kept = set(self._order).intersection([self.at[place] for place in self.at.keys() - self._guessed])
            self.remove([place for place, kernel in self.at.items() if place in self._guessed or kernel not in kept])
            self.add([kernel for kernel in self._order if kernel not in kept])
            self._guessed.clear()
            self._edits.clear()

    def sides(self, change: Change) -> tuple[Group, Group]:
        """A change of marks as it is timed: its kernels as one group, under the marks before it and after it."""
        flow, places = self.flow, change.places.union(*(e.kind.context(self, change.places) for e in change.edits))
        kernels = [self.at[place] for place in places]
        nodes = {number for kernel in kernels for number in kernel.nodes}
        written = {tensor for kernel in kernels for tensor in flow.stores(kernel)}
        writes = frozenset([name for name in written if name in flow.results or not self.loaders[name] <= places])
        joined = Group(tuple(sorted(nodes)), writes)
        # An edit may bring further marks with it. But the kernels that are guessed for a hint have every store marked.
        after = self.marks_after(change.edits) if self._fuse else {t: m for each in change.after for t, m in each.marks}
        return flow.marked(joined, self.marks), flow.marked(joined, after)

    def _may_close_cycle(self, change: Change) -> bool:
        """With a control edge even a split may. After a hint, the compiler finds an order anew."""
        is_controlled = any([not self.flow.controlled.isdisjoint(kernel.nodes) for kernel in change.before])
        return (is_controlled and not self._fuse) or any([edit.kind.may_close_cycle for edit in change.edits])

    def _reorder(self, change: Change) -> bool:
        """Any cycle would lie in the stretch of the order that the change's kernels span."""
        order = self.groups()
        positions = [order.index(kernel) for kernel in change.before]
        stretch = slice(min(positions), max(positions) + 1)
        others = [kernel for kernel in order[stretch] if kernel not in change.before]
        if (anew := in_running_order(self.flow, [*others, *change.after])) is not None:
            order[stretch] = anew
        return anew is not None
