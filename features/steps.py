"""A primitive step: one loop that reads tensors through index maps."""

from dataclasses import dataclass, field
from typing import NamedTuple

from fusecost.features.access import ABSENT, Access
from fusecost.graph.ops.call import Op
from fusecost.graph.ops.kinds import Work

Read = tuple[int, Access]  # an input of the call, by position, and the map from the step's iterations to its elements


class Product(NamedTuple):
    """A matmul, convolution or attention, as the matrix product that it amounts to."""

    kind: str
    rows: int
    columns: int
    depth: int


@dataclass(slots=True, eq=False)
class Step:
    op: Op
    size: int  # iterations
    work: Work
    cost: int  # per iteration
    reads: list[Read] = field(default_factory=list)
    copies: int = 1  # elements that each iteration works on, where a fold is unrolled
    is_wide: bool = False  # it takes or gives 64-bit elements, for which vector units have few instructions
    extent: int = 1  # iterations that fold into each result
    to_result: Access = ABSENT  # from iterations to results: set if it scatters, or keeps a loop over `extent`
    guard: Access = ABSENT  # moves along the axes whose position it tests, as a pad or a concatenation does
    pieces: tuple[tuple[Read, Access], ...] = ()  # inputs that are copied whole, each with its place in the result
    operations: int = 0  # of a library op, in all
    product: Product | None = None
