"""The windows around a part in which a better partition is looked for, each with the groups worth pricing there."""

from collections.abc import Callable, Iterator

from fusecost.search.partition import Part, Partition
from fusecost.search.refining.exact import possible_groups
from fusecost.search.refining.window import NodeSet, Window, bits, union
from fusecost.search.task import Task

MAX_REGION_NODES, MAX_REGION_GROUPS = 14, 4096  # a region this small is solved outright; any of 12 nodes is
MAX_REGROUPED_NODES, MAX_REGROUPED_GROUPS = 8, 128
LOOK_AHEAD_PARTS = 5
MOVE_TARGETS = 3
MAX_SPAN = 2000  # nodes that run between two parts of a window; finding its detours may visit them all

Regrouper = Callable[[Window], list[NodeSet]]
Neighbourhood = Callable[[Task, Partition, Part], Iterator[tuple[list[Part], Regrouper]]]


def can_seed(task: Task, part: Part) -> bool:
    """Whether it is cheap enough to price in pieces."""
    return task.wide.keys().isdisjoint(part.nodes) and len(part.nodes) <= 2 * task.max_nodes


def _is_in_reach(task: Task, seed: Part, other: Part) -> bool:
    return abs(other.start - seed.start) <= MAX_SPAN and task.wide.keys().isdisjoint(other.nodes)


def around(task: Task, partition: Partition, seed: Part, max_parts: int, max_nodes: int) -> tuple[list[Part], bool]:
    """The seed and the parts that are linked to it, nearest first; and whether those are all."""
    parts, nodes, is_all = [seed], len(seed.nodes), True
    for part in parts:  # grows as it goes
        for other in _linked(task, partition, part):
            if other not in parts:
                if _is_in_reach(task, seed, other) and len(parts) < max_parts and nodes + len(other.nodes) <= max_nodes:
                    parts.append(other)
                    nodes += len(other.nodes)
                else:
                    is_all = False
    return parts, is_all and nodes <= max_nodes


def _linked(task: Task, partition: Partition, part: Part) -> list[Part]:
    linked = dict.fromkeys([partition.part_of[other] for number in part.nodes for other in task.links(number)])
    return sorted([other for other in linked if other is not part], key=lambda other: abs(other.start - part.start))


def look_ahead(task: Task, partition: Partition, seed: Part) -> Iterator[tuple[list[Part], Regrouper]]:
    """Merges several parts at once, for where the first merge loses and the second wins."""
    parts, _ = around(task, partition, seed, LOOK_AHEAD_PARTS, 2 * task.max_nodes)
    if len(parts) > 1:
        yield parts, _merges


def splits(task: Task, partition: Partition, seed: Part) -> Iterator[tuple[list[Part], Regrouper]]:
    if len(seed.nodes) > 1:
        yield [seed], _cut_pieces


def moves(task: Task, partition: Partition, seed: Part) -> Iterator[tuple[list[Part], Regrouper]]:
    """Hands a piece of one part to its neighbour."""
    for other in _linked(task, partition, seed)[:MOVE_TARGETS]:
        if _is_in_reach(task, seed, other):
            yield [seed, other], cuts_and_moves


def regroup(task: Task, partition: Partition, seed: Part) -> Iterator[tuple[list[Part], Regrouper]]:
    """Forgets the groups of a few nodes, and tries all the others."""
    parts, is_all = around(task, partition, seed, MAX_REGION_NODES, MAX_REGION_NODES)
    if is_all and len(parts) + len(seed.nodes) > 2:
        yield parts, _whole_region
    parts, _ = around(task, partition, seed, MAX_REGROUPED_NODES, MAX_REGROUPED_NODES)
    if 2 < sum(len(part.nodes) for part in parts) <= MAX_REGROUPED_NODES:
        yield parts, _regrouped


def _merges(window: Window) -> list[NodeSet]:
    return possible_groups(window, window.groups, 2**LOOK_AHEAD_PARTS) or []


def _whole_region(window: Window) -> list[NodeSet]:
    return possible_groups(window, window.smallest_blocks(), MAX_REGION_GROUPS) or []


def _regrouped(window: Window) -> list[NodeSet]:
    return possible_groups(window, window.smallest_blocks(), MAX_REGROUPED_GROUPS) or []


def _cut_pieces(window: Window) -> list[NodeSet]:
    return cuts_and_moves(window, every_cut=True)


def cuts_and_moves(window: Window, every_cut: bool = False) -> list[NodeSet]:
    """The pieces of the cuts that free a piece to join another part, and each such piece with that part."""
    found: list[NodeSet] = []
    for group in window.groups:
        others = [other for other in window.groups if other != group and union(window.links, other) & group]
        for pieces in _cuts(window, group):
            joined = [piece | other for other in others for piece in pieces if union(window.links, other) & piece]
            joined = [members for members in joined if not window.closes_cycle(members)]
            if joined or every_cut:
                found += joined + pieces
    return found


def _cuts(window: Window, group: NodeSet) -> Iterator[list[NodeSet]]:
    """The ways to part a group after a node and all that it needs, or before a node and all that needs it."""
    above, below = ({index: 1 << index for index in bits(group)} for _ in range(2))
    for index in above:
        for follower in bits(window.followers[index] & group):
            above[follower] |= above[index]
    for index in reversed(below):
        for follower in bits(window.followers[index] & group):
            below[index] |= below[follower]
    forced = [block for block in window.smallest_blocks() if block.bit_count() > 1] if window.task.forced else []
    for head in dict.fromkeys([*above.values(), *(group ^ tail for tail in below.values())]):
        if 0 < head < group and not any([block & head and block & ~head for block in forced]):
            yield [*window.pieces(head), *window.pieces(group ^ head)]
