"""Changes for a compiler that takes whole partitions, besides splitting: merging, moving a node, and exchanging."""

from collections.abc import Iterable, Iterator, Sequence, Set

from fusecost.graph.changes.kernels import Kernels
from fusecost.graph.changes.kinds import ChangeKind, Edit
from fusecost.graph.dataflow import Dataflow, Group

NEAREST_READERS = 4  # whose kernels one is joined with; a tensor may have thousands
MOST_EXCHANGED = 256  # nodes


class _Regrouping(ChangeKind):
    """It leaves alone the kernels that recompute, and those that a mark has made."""

    may_close_cycle = True

    def touched(self, plan: Kernels, edit: Edit) -> Set[int]:
        places = plan.holders[edit.node] | plan.holders[edit.node if edit.joins is None else edit.joins]
        kernels = [plan.at[place] for place in places]
        is_shared = any([len(plan.holders[number]) > 1 for kernel in kernels for number in kernel.nodes])
        return set() if is_shared or any([kernel.marks for kernel in kernels]) else places

    def applied(self, plan: Kernels, kernels: list[Group], edits: Sequence[Edit]) -> list[Group] | None:
        if set(kernels) != {plan.at[place] for edit in edits for place in self.touched(plan, edit)}:
            return None  # an edit of another kind has come first
        parts = [set(kernel.nodes) for kernel in kernels]
        for edit in edits:
            source = next(part for part in parts if edit.node in part)
            destination = next((part for part in parts if edit.joins in part), None)
            if destination is source:
                return None
            if destination is None:
                parts.append(destination := set())
            going = self.going(source, edit.node)
            destination |= going
            source -= going
        return [Group(tuple(sorted(part))) for part in parts if part]

    def going(self, kernel: set[int], node: int) -> set[int]:
        raise NotImplementedError


class Merge(_Regrouping):
    name = "merge"

    def edits(self, plan: Kernels, node: int) -> Iterable[Edit]:
        return [Edit(self, node, reader) for reader in _elsewhere(plan, node, _readers(plan.flow, node))]

    def going(self, kernel: set[int], node: int) -> set[int]:
        return set(kernel)


class Move(_Regrouping):
    """A node at the start or the end of its kernel goes to a neighbour's, or to one of its own."""

    name = "move"

    def edits(self, plan: Kernels, node: int) -> Iterator[Edit]:
        flow, its = plan.flow, plan.holders[node]
        is_first, is_last = (
            all([its.isdisjoint(plan.holders[other]) for other in side])
            for side in (flow.producers[node], flow.consumers[node])
        )
        if is_first != is_last:
            outwards = flow.producers[node] if is_first else _readers(flow, node)
            yield from (Edit(self, node, other) for other in (None, *_elsewhere(plan, node, outwards)))

    def going(self, kernel: set[int], node: int) -> set[int]:
        return {node}


class Exchange(ChangeKind):
    """Some kernels become those that another partition has for the same nodes."""

    name = "exchange"
    may_close_cycle = True

    def __init__(self, groups: Sequence[Group]) -> None:
        self._holders: dict[int, list[Group]] = {}
        for group in groups:
            for node in group.nodes:
                self._holders.setdefault(node, []).append(group)

    def edits(self, plan: Kernels, node: int) -> Iterable[Edit]:
        """One for each region, on its last node."""
        if any([plan.at[place].nodes[-1] != node for place in plan.holders[node]]):
            return []
        nodes = self._region(plan, node)
        ours = {plan.at[place].nodes for each in nodes for place in plan.holders[each]}
        is_new = ours != {group.nodes for group in self._groups(nodes)}
        return [Edit(self, node)] if is_new and node == max(nodes, default=None) else []

    def touched(self, plan: Kernels, edit: Edit) -> Set[int]:
        places = {place for node in self._region(plan, edit.node) for place in plan.holders[node]}
        return set() if any([plan.at[place].marks for place in places]) else places

    def applied(self, plan: Kernels, kernels: list[Group], edits: Sequence[Edit]) -> list[Group] | None:
        if set(kernels) != {plan.at[place] for edit in edits for place in self.touched(plan, edit)}:
            return None  # an edit of another kind has come first
        return self._groups({node for kernel in kernels for node in kernel.nodes})

    def _groups(self, nodes: Set[int]) -> list[Group]:
        return list(dict.fromkeys(group for node in sorted(nodes) for group in self._holders[node]))

    def _region(self, plan: Kernels, node: int) -> Set[int]:
        """The fewest nodes with this one that both partitions cover exactly. Empty if those are too many."""
        found, waiting = {node}, [node]
        while waiting and len(found) <= MOST_EXCHANGED:
            each = waiting.pop()
            for group in (*self._holders[each], *map(plan.at.__getitem__, plan.holders[each])):
                waiting += [other for other in group.nodes if other not in found]
                found.update(group.nodes)
        return set() if waiting else found


def _readers(flow: Dataflow, node: int) -> Sequence[int]:
    return flow.consumers[node][:NEAREST_READERS]


def _elsewhere(plan: Kernels, node: int, others: Iterable[int]) -> list[int]:
    return [other for other in others if plan.holders[node].isdisjoint(plan.holders[other])]
