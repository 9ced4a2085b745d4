"""The classes that the op table sorts ops into, and the two ways in which an op picks elements of its input."""

from enum import StrEnum, auto
from typing import NamedTuple

from fusecost.graph.types import Shape


class Compute(StrEnum):
    RESHAPE = auto()
    ELEMENTWISE = auto()
    BROADCAST = auto()
    REDUCE = auto()
    OPAQUE = auto()


class Category(StrEnum):
    CUBE = auto()
    ACCUMULATE = auto()
    SIMPLE = auto()
    BROADCAST = auto()
    REDUCE = auto()
    RESHAPE = auto()
    CONCAT_SLICE = auto()
    COMPLEX = auto()


class Work(StrEnum):
    """Ops whose speeds go together from one device to the next."""

    SIMPLE = auto()
    COMPARE = auto()
    SELECT = auto()
    CONVERT = auto()
    INDEX = auto()
    DIVIDE = auto()
    EXP = auto()
    LOG = auto()
    TRIG = auto()
    TANH = auto()
    ERF = auto()
    SPECIAL = auto()


class Form(StrEnum):
    """The loop that computes an op."""

    POINTWISE = auto()
    FILL = auto()
    VIEW = auto()
    CONCAT = auto()
    INSERT = auto()  # a tensor written into part of a larger one
    LOOKUP = auto()
    WINDOW = auto()
    SPREAD = auto()  # the gradient of a window
    REDUCE = auto()
    SCAN = auto()
    COMPOSITE = auto()  # costs what its decomposition costs
    LIBRARY = auto()  # no generated loop computes it
    SCATTER = auto()  # of a step alone: it writes only some elements of its result


class View(NamedTuple):
    shape: Shape
    axes: tuple[tuple[int, int], ...]  # (size, stride), outermost first; they walk the result in row-major order
    offset: int = 0


class Lookup(NamedTuple):
    """The result walks the axes `before` of input 0, then `found`, whose elements are looked up, then `after`."""

    before: Shape
    found: Shape
    after: Shape
    taps: int = 1  # elements of input 0 behind each result

    def shape(self, source: Shape) -> Shape:
        return (*(source[axis] for axis in self.before), *self.found, *(source[axis] for axis in self.after))
