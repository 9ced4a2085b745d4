"""What a strategy is asked about: two nodes of a group, each with its kind."""

from enum import Enum, IntEnum, StrEnum, auto
from typing import NamedTuple

from fusecost.features.program import Program
from fusecost.graph.dataflow import Dataflow
from fusecost.graph.ops.call import Call
from fusecost.graph.ops.kinds import Compute, Form
from fusecost.graph.ops.table import Op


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
    def is_ordered(self) -> bool:
        return self.link in (Link.EDGE, Link.PATH)


class Scene(NamedTuple):
    """The graph around a pair."""

    program: Program
    flow: Dataflow
    members: list[Member]  # by node number
    shares: dict[int | str, float]  # what the split strategy has worked out

    def readers(self, tensor: str) -> list[Member]:
        return [self.members[number] for number in self.flow.readers.get(tensor, ())]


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
