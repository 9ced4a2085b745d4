"""A strategy for one kind of node, and what it is asked about: two nodes of a group, each with its kind."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum, StrEnum, auto
from typing import NamedTuple

from fusecost.features.program import Program
from fusecost.graph.dataflow import Dataflow, Nodes
from fusecost.graph.ops.call import Call, Op
from fusecost.graph.ops.kinds import Compute, Form
from fusecost.graph.refusal import Refusal
from fusecost.support.errors import show


class Kind(StrEnum):
    POINTWISE = auto()
    REDUCE = auto()
    RESHAPE = auto()
    SPLIT = auto()
    CONCAT = auto()
    CUBE = auto()
    OPAQUE = auto()


class Priority(IntEnum):
    """Merges of a higher one are made first, whatever they gain."""

    DEFAULT = 0
    HIGH = 1
    HIGHEST = 2


class Link(Enum):
    """How the first node leads to the second, within the group."""

    EDGE = auto()
    PATH = auto()
    NONE = auto()
    ENDS = auto()  # not at all, and both give results of the group


class Member(NamedTuple):
    number: int
    kind: Kind
    call: Call


class Pair(NamedTuple):
    first: Member
    second: Member  # it comes later in the graph
    link: Link

    def around(self, kind: Kind) -> tuple[Member, Member]:
        """A member of that kind, and the other."""
        return (self.first, self.second) if self.first.kind is kind else (self.second, self.first)

    @property
    def names(self) -> str:
        """As a message has them."""
        return " and ".join(f"{show(member.call.node.name)} ({member.call.node.op})" for member in self[:2])

    @property
    def is_ordered(self) -> bool:
        return self.link in (Link.EDGE, Link.PATH)


class Scene(NamedTuple):
    """The graph around a pair."""

    program: Program
    flow: Dataflow
    members: list[Member]  # by node number
    shares: dict[int | str, float]  # what a strategy has worked out, by node or by tensor

    def readers(self, tensor: str) -> list[Member]:
        return [self.members[number] for number in self.flow.readers.get(tensor, ())]


@dataclass(frozen=True)
class Strategy:
    """What one kind of node may merge with. This one allows everything."""

    max_nodes: int | None

    def objection(self, scene: Scene, pair: Pair) -> str | None:
        """Why the pair may not merge; None if it may."""
        return None

    def priority(self, pair: Pair) -> int:
        return Priority.DEFAULT

    def node_limit(self, pair: Pair) -> int | None:
        """For a group that holds the pair."""
        return self.max_nodes

    def group_refusal(self, scene: Scene, members: Sequence[Member]) -> Refusal | None:
        """For what no one pair shows."""
        return None

    def is_lifted(self, kernel: Sequence[Member]) -> bool:
        """Whether a kernel that starts with this kind gained nothing by fusion, and goes back to the library's op."""
        return False


_BY_NAME = {
    **dict.fromkeys(("split", "slice", "unbind"), Kind.SPLIT),
    **dict.fromkeys(("concat", "stack"), Kind.CONCAT),
    **dict.fromkeys(("matmul", "convolution", "convolution_backward"), Kind.CUBE),
}
_BY_COMPUTE = {
    Compute.ELEMENTWISE: Kind.POINTWISE,
    Compute.BROADCAST: Kind.POINTWISE,
    Compute.REDUCE: Kind.REDUCE,
    Compute.RESHAPE: Kind.RESHAPE,
}


def kind_of(op: Op, call: Call) -> Kind:
    if not any(call.outputs) or (op.form is Form.LIBRARY and op.name not in _BY_NAME):
        return Kind.OPAQUE
    return _BY_NAME.get(op.name) or _BY_COMPUTE.get(op.compute, Kind.OPAQUE)


def sources_within(flow: Dataflow, numbers: Nodes) -> list[set[int]]:
    """For each node of a group, the places in the group of those whose results it reads."""
    place = {number: at for at, number in enumerate(numbers)}
    return [{place[feeder] for feeder in flow.feeders[number] if feeder in place} for number in numbers]


def leading_to(sources: Sequence[set[int]]) -> list[int]:
    """For each node of a group, those that lead to it, as an integer with a bit for each."""
    above = [0] * len(sources)
    for at, its_sources in enumerate(sources):
        for source in its_sources:
            above[at] |= above[source] | 1 << source
    return above
