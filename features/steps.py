"""A graph's nodes as primitive steps that read values through index maps. Composites and free views are gone."""

from dataclasses import dataclass, field
from typing import NamedTuple

from fusecost.features.access import Access
from fusecost.graph.ops import Op, Work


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
    readers: int = 0  # nodes that read it
    is_result: bool = False  # written whatever is fused
    is_immediate: bool = False  # a constant scalar, which a compiler builds into the code


class Read(NamedTuple):
    value: Value
    access: Access  # from the step's iterations to the value's elements
    repeated: bool = False  # a broadcast or an overlapping view visits some elements again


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
