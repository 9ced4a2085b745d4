"""A Call is a node with its tensors, and checked access to its parameters under our own names for them.

It knows its op, whose rules in turn take a Call, so the two are defined together.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from fusecost.graph.dtypes import canonical_dtype
from fusecost.graph.ops.kinds import Category, Compute, Form, Lookup, View, Work
from fusecost.graph.types import Node, Shape, Tensor
from fusecost.support.errors import GraphError, show
from fusecost.support.prose import listed

MOST_SHOWN_INPUTS = 4

Rule = Callable[["Call"], list[Tensor]]  # gives its results
ViewRule = Callable[["Call"], list[View]]
LookupRule = Callable[["Call"], Lookup]
AttributeSource = str | Callable[["Call"], Any]  # its name, or what reads a value from several; None is unset
Implied = Mapping[str, Any]  # by parameter, a value or a function of the Call


@dataclass(frozen=True, slots=True, eq=False)
class Op:
    name: str
    form: Form
    compute: Compute
    category: Category
    infer: Rule
    work: Work = Work.SIMPLE
    cost: int = 1
    view: ViewRule | None = None
    lookup: LookupRule | None = None
    keeps_floats: bool = False  # given floating tensors that are all alike, it gives another such


@dataclass(frozen=True, slots=True, eq=False)
class Meaning:
    """What one spelling of an op stands for."""

    op: Op
    sources: Mapping[str, tuple[AttributeSource, ...]]  # these two have every parameter
    implied: Implied
    dialect: str = ""  # by name
    rule: Callable[["Call"], Rule | None] = lambda call: None  # its dialect's
    is_free_view: bool = False  # it costs nothing, and belongs to no group
    short_names: tuple[str, ...] = ()  # its spelling without a namespace or an overload
    is_expanded: bool = False  # its dialect has an Expansion for it


class UndeterminedError(GraphError):
    """The node does not say enough to work out its result. That is no fault where the graph declares the result."""


@dataclass(slots=True)
class Call:
    node: Node
    meaning: Meaning
    inputs: list[Tensor | None]
    outputs: list[Tensor | None]  # None until declared or inferred
    depth: int = 0  # how many decompositions it is a part of

    @property
    def operands(self) -> list[Tensor]:
        """The inputs that are present: at least one."""
        return [tensor for tensor in self.inputs if tensor] or [self.input()]

    @property
    def result(self) -> Tensor:
        """The first output that is present."""
        for tensor in self.outputs:
            if tensor:
                return tensor
        raise self.undetermined("its output is not in `tensors` and cannot be inferred")

    def infer(self) -> list[Tensor]:
        """Its results, by its dialect's rule or else by the op table's."""
        rule = self.meaning.rule(self) or self.meaning.op.infer
        return rule(self)

    def error(self, problem: str) -> GraphError:
        error = GraphError(f"node {show(self.node.name)} ({show(self.node.op)}): {problem}")
        given = [(name, tensor) for name, tensor in zip(self.node.inputs, self.inputs) if tensor]
        error.inputs = listed((f"{show(name)} {show(list(tensor.shape))}" for name, tensor in given), MOST_SHOWN_INPUTS)
        return error

    def undetermined(self, problem: str) -> UndeterminedError:
        return UndeterminedError(str(self.error(problem)))

    def has_input(self, position: int) -> bool:
        return any(self.inputs[position : position + 1])

    def input(self, position: int = 0, min_rank: int = 0) -> Tensor:
        tensor = self.inputs[position] if position < len(self.inputs) else None
        if tensor is None:
            raise self.error(f"input {position} is missing")
        if len(tensor.shape) < min_rank:
            raise self.error(f"input {position} has shape {show(list(tensor.shape))}, and needs rank {min_rank}")
        return tensor

    def get(self, parameter: str) -> Any:
        """One of PARAMETERS: as an attribute gives it, else as the op's name or dialect implies it, else None."""
        if attrs := self.node.attrs:
            for source in self.meaning.sources[parameter]:
                value = attrs.get(source) if isinstance(source, str) else source(self)
                if value is not None:
                    return value
        implied = self.meaning.implied[parameter]
        return implied(self) if callable(implied) else implied

    def require_known(self, position: int, parameter: str) -> None:
        """A parameter that comes as a tensor has no value here, so no default may stand in for it."""
        if self.has_input(position) and self.get(parameter) is None:
            name = self._spelling(parameter)
            raise self.undetermined(f"its {name!r} comes as a tensor; give it in `attrs`, or declare the output")

    def integers(self, parameter: str, default: Shape | None = None) -> Shape:
        value = self.get(parameter)
        if value is None and default is not None:
            return default
        return _as_integers(value) or self._checked(value, self._spelling(parameter))

    def integer(self, parameter: str, default: int | None = None) -> int:
        values = self.integers(parameter, None if default is None else (default,))
        if len(values) != 1:
            name = self._spelling(parameter)
            raise self.error(f"attribute {show(name)} must be one integer, not {show(list(values))}")
        return values[0]

    def attribute_integers(self, *names: str, default: Shape | None = None) -> Shape:
        """For a dialect's own code: the first of these attributes that is set."""
        for name in names:
            if (value := self.node.attrs.get(name)) is not None:
                return self._checked(value, name)
        return self._checked(default, names[0])

    def wrap(self, axis: int, rank: int) -> int:
        """An axis counted from the front. A scalar takes 0 and -1."""
        if not -max(rank, 1) <= axis < max(rank, 1):
            raise self.error(f"axis {axis} is out of range for rank {rank}")
        return axis % max(rank, 1)

    def axis(self, rank: int, default: int | None = None) -> int:
        return self.wrap(self.integer("axis", default), rank)

    def dtype(self, default: str | None = None) -> str:
        value = self.get("dtype")
        if value is None:
            if default is None:
                raise self.undetermined("attribute 'dtype' is missing")
            return default
        dtype = canonical_dtype(str(value))
        if dtype is None:
            raise self.error(f"unknown dtype {show(value)}")
        return dtype

    def _checked(self, value: Any, name: str) -> Shape:
        if value is None:
            raise self.undetermined(f"attribute {show(name)} is missing")
        values = _as_integers(value)
        if values is None:
            raise self.error(f"attribute {show(name)} must hold integers, not {show(value)}")
        return values

    def _spelling(self, parameter: str) -> str:
        """As a message names it: by the attribute that the node has, or else the one that it should have."""
        names = [source for source in self.meaning.sources[parameter] if isinstance(source, str)]
        given = [name for name in names if self.node.attrs.get(name) is not None]
        return (given or names or [parameter])[0]


def _as_integers(value: Any) -> Shape | None:
    values = tuple(value) if isinstance(value, list | tuple) else (value,)
    return values if all([isinstance(item, int) and abs(item) <= 2**63 for item in values]) else None
