"""The in-memory graph. It knows nothing of files, and every size in it is a number."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

from fusecost.support.diagnostics import Diagnostic

Shape = tuple[int, ...]
# inline: computed again inside each reader, where the compiler can. store: computed once, but it may share a loop
# with its readers. cut: written to memory, and never in one loop with its readers.
# loop: the kernel that it ends is a loop, and not a library's. library: computed by a library's own kernel.
# whole: the `while` that gives it is one kernel.
Mark = str
MARKS = ["inline", "store", "cut", "loop", "whole", "library"]  # any other kind of change adds the name of its mark
Marks = Mapping[str, Mark]  # by tensor

# Formats that only name the axes. The others are tiled, so their shapes do not follow the ops' shape rules.
PLAIN_FORMATS = frozenset({"ND", "NCHW", "NHWC", "HWCN", "NCL", "NCDHW", "NDHWC"})

MOST_RUNS = 1e30  # of a block, so that times stay finite

# Attributes of our own, which a reader may put on a node.
ASSUMED_SHAPES = "assumed_shapes"  # its shapes follow from a guess
ORIGINAL_OPS = "original_ops"  # the framework's ops that a compiler has already fused into it
BY_LIBRARY = "by_library"  # it ends a kernel that the compiler hands to a library, unless a mark makes that a loop
IN_LIBRARY = "in_library"  # it is a reduction in such a kernel
TALLY = "tally"  # it stands for a loop whose kernels are not in the graph, and this is what they do, by kind of work
IN_WHOLE = "in_whole"  # of a node inside a loop that XLA has made one kernel
ALREADY_WHOLE = "already_whole"  # the compiler makes one kernel of that loop by itself
INPUT_SHAPES = "input_shapes"  # how it sees each input, where that is not how the tensor is described
INPUT_FORMATS = "input_formats"


@dataclass(frozen=True, slots=True)
class Tensor:
    """A value in a graph, with the fields that it has in graph JSON."""

    shape: Shape
    dtype: str
    strides: Shape | None = None  # in elements; None is row-major
    format: str = "ND"
    constant: bool = False
    origin: "Tensor | None" = None  # its shape and format as the framework sees it, where the device's differ
    value: str = ""  # of a constant scalar, as its source spells it, where that is known

    @property
    def numel(self) -> int:
        return prod(self.shape)

    @property
    def extent(self) -> int:
        """How many elements lie from its first to its last."""
        strides = self.strides or row_major(self.shape)
        return 1 + sum([max(size - 1, 0) * abs(stride) for size, stride in zip(self.shape, strides)])

    @property
    def is_immediate(self) -> bool:
        """A constant scalar, which a compiler builds into the code."""
        return self.constant and self.numel == 1


@dataclass(frozen=True, slots=True)
class Body:
    """The graph that a loop, a branch or a function runs. Its tensors' names are its own."""

    graph: "Graph"
    inputs: tuple[str, ...]  # its name for each input of the node, or "". One that is smaller is a slice of that input
    outputs: tuple[str, ...]  # the same for each output
    trips: int = 1


@dataclass(frozen=True, slots=True)
class Node:
    """One op of a graph. Its `inputs` and `outputs` are names in the graph's `tensors`."""

    name: str
    op: str  # as the source spells it
    inputs: tuple[str, ...]  # "" is an absent tensor, here and in the outputs
    outputs: tuple[str, ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    after: tuple[str, ...] = ()  # control edges: nodes that must run before it, though it reads nothing of theirs
    dialect: str = ""  # whose rules its op follows, where its graph states that
    bodies: tuple[Body, ...] = ()  # if it has any, its work is to run one of them


class Block(NamedTuple):
    """The body of a loop, its condition, or a branch. Nothing fuses across its edge."""

    nodes: tuple[str, ...]  # without those of the blocks inside it
    runs: float  # on average, for one run of the whole graph


class Source(NamedTuple):
    """Where in its user's program a node comes from. Any of it may be unknown."""

    file: str = ""
    line: int = 0
    op_name: str = ""  # the framework's name for the op, with the scopes around it

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.file and self.line else self.file


class Original(NamedTuple):
    """What a graph's file says, where the graph says otherwise or nothing. Only a runner's candidates need it."""

    # By name, fields of graph JSON: `op`, `domain`, `attrs`, and in their places the `inputs` that became attributes.
    nodes: Mapping[str, Mapping[str, Any]] = {}
    constants: Mapping[str, Mapping[str, Any]] = {}  # by name, each as a tensor of graph JSON, with its `value`
    opsets: Mapping[str, int] = {}  # by domain, the version that says what its ops mean


@dataclass(frozen=True, eq=False)
class Graph:
    """A checked graph, as `load_graph` returns it: producers come first and every tensor is described."""

    name: str
    tensors: Mapping[str, Tensor] = field(repr=False)
    nodes: tuple[Node, ...] = field(repr=False)
    outputs: tuple[str, ...]
    diagnostics: tuple[Diagnostic, ...] = ()  # what its reader had to assume
    # The sizes that it was bound with. Of a range, this is the graph at the largest, and `smaller` has the others.
    dims: Mapping[str, int] = field(default_factory=dict)
    smaller: tuple["Graph", ...] = field(default=(), repr=False)
    compiled_for: str = ""  # the kind of device that its file names, which chooses the default model
    folded: tuple[str, ...] = ()  # nodes of its file that are not in `nodes`: computed ahead of time, or never needed
    # Those of them that were calls of functions, each with the nodes that stand in its place.
    inlined: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False)
    # Names in its file that no node or tensor has, each with the tensors that it stands for. Graph JSON keeps none.
    aliases: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False)
    # By node, constants that its file has as inputs, and that are attributes here: a Reshape's shape, for one.
    parameters: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False)
    original: Original = field(default_factory=Original, repr=False)
    # If its compiler has already fused it: the nodes of each kernel. A node may be in several; one in none is alone.
    fused: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False)
    threads: int = 1  # that its compiler may share one kernel out to
    compiler_version: str = ""  # where that is known, since releases differ in the code that they generate
    blocks: Mapping[str, Block] = field(default_factory=dict, repr=False)  # a node that is in none runs once
    sources: Mapping[str, Source] = field(default_factory=dict, repr=False)  # by node
    marks: Mapping[str, Mark] = field(default_factory=dict, repr=False)  # by tensor, those that it is timed under

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(diagnostic.text for diagnostic in self.diagnostics)


@lru_cache(maxsize=4096)
def row_major(shape: Shape) -> Shape:
    strides, stride = [], 1
    for size in reversed(shape):
        strides.append(stride)
        stride *= max(size, 1)
    return tuple(reversed(strides))
