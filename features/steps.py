"""A graph's nodes as primitive steps that read values through index maps. Composites and free views are gone.

Moves and evaluations are made once and then shared, so that equal ones are the same object: they are cheap to put in
sets, and what is worked out about one serves every candidate that holds it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fusecost.features.access import Access, compose, distinct, with_lines
from fusecost.graph.ops import Op, Work

LINE_BYTES = 64  # the least that a read fetches


@dataclass(slots=True, eq=False)
class Value:
    """A tensor that can be in memory."""

    name: str
    size: int
    dtype: str
    item_bytes: float
    format: str
    own: Access  # the identity on its elements
    layout: Access  # from its elements to their addresses
    signature: int  # equal for values that differ only by name
    is_immediate: bool  # a constant scalar, which a compiler builds into the code
    readers: Sequence[int] = ()  # the nodes that read it
    is_result: bool = False  # written whatever is fused
    _moves: dict[Access, "Move"] = field(default_factory=dict)

    def move(self, access: Access) -> "Move":
        return self._moves.get(access) or self._moves.setdefault(access, Move(self, access))


class Move:
    """A loop's load or store of a value."""

    __slots__ = ("access", "address", "copies", "is_whole", "line_bytes", "used_bytes", "value", "whole")

    def __init__(self, value: Value, access: Access) -> None:
        self.value, self.access, self.copies = value, access, access.copies
        self.is_whole = access == value.own
        self.whole: Move = self if self.is_whole else value.move(value.own)
        self.address = access if value.layout == value.own else compose(access, value.layout)
        self.used_bytes = min(distinct(self.address), value.size) * value.item_bytes
        self.line_bytes = with_lines(self.address, int(LINE_BYTES / value.item_bytes)) * value.item_bytes


class Read(NamedTuple):
    value: Value
    access: Access  # from the step's iterations to the value's elements
    repeated: bool = False  # a broadcast or an overlapping view visits some elements again


class Product(NamedTuple):
    """A matmul, convolution or attention, as the matrix product that it amounts to."""

    kind: str
    rows: int
    columns: int
    depth: int


@dataclass(slots=True, eq=False)
class Step:
    op: Op
    outputs: list[Value]
    size: int  # iterations
    own: Access  # the identity on its iterations, with a copy per unrolled element
    work: Work
    cost: float  # per iteration
    reads: list[Read] = field(default_factory=list)
    extent: int = 1  # iterations that fold into each result
    to_result: Access | None = None  # set if it keeps a loop over `extent`: from iterations to results
    guard: Access | None = None  # moves along the axes whose position it tests, as a pad or a concatenation does
    pieces: list[Read] = field(default_factory=list)  # of a concatenation: each input, read whole
    places: list[Access] = field(default_factory=list)  # and where each lies in the result
    operations: int = 0  # of a library op, in all
    product: Product | None = None
    is_wide: bool = False  # it takes or gives 64-bit elements, for which vector units have few instructions
    _evaluations: dict[Access, "Evaluation"] = field(default_factory=dict)

    def evaluation(self, access: Access) -> "Evaluation":
        return self._evaluations.get(access) or self._evaluations.setdefault(access, Evaluation(self, access))


class Evaluation:
    """A step inlined into a loop."""

    __slots__ = ("access", "copies", "cost", "is_broadcast", "mask", "step")

    def __init__(self, step: Step, access: Access) -> None:
        self.step, self.access, self.copies = step, access, access.copies
        self.cost = step.cost * access.copies
        self.mask = step.guard and compose(access, step.guard)
        self.is_broadcast = any(stride == 0 for _, stride in access.axes)
