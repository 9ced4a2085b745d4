"""A node with its tensors, and checked access to arguments that each dialect names in its own way."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod
from typing import Any

from fusecost.graph.dtypes import GE_RUNTIME_DTYPES, ONNX_DTYPES, canonical_dtype
from fusecost.graph.errors import GraphError, show
from fusecost.graph.types import Node, Shape, Tensor

ATEN_PREFIXES = ("aten.", "prims.", "aten::", "prims::", "torch.ops.")
# GE and MindSpore describe a tensor anew at each reader, which spares them a Reshape. These attributes keep that.
INPUT_SHAPES, INPUT_FORMATS = "input_shapes", "input_formats"


class UndeterminedError(GraphError):
    """The node does not say enough to work out its result. That is no fault where the graph declares the result."""


@dataclass(slots=True)
class Call:
    node: Node
    inputs: list[Tensor | None]
    outputs: list[Tensor | None]  # None until declared or inferred

    @classmethod
    def of(cls, node: Node, tensors: Mapping[str, Tensor]) -> "Call":
        call = cls(node, [*map(tensors.get, node.inputs)], [*map(tensors.get, node.outputs)])
        if node.dialect and (INPUT_SHAPES in node.attrs or INPUT_FORMATS in node.attrs):
            call._relabel_inputs()
        return call

    def _relabel_inputs(self) -> None:
        shapes, formats = (self.attr(name) or [None] * len(self.inputs) for name in (INPUT_SHAPES, INPUT_FORMATS))
        if not all(isinstance(each, list) and len(each) == len(self.inputs) for each in (shapes, formats)):
            raise self.error(f"{INPUT_SHAPES!r} and {INPUT_FORMATS!r} must have an entry or null for each input")
        for position, (tensor, shape, format_) in enumerate(zip(self.inputs, shapes, formats)):
            if tensor and shape is not None:
                is_shape = isinstance(shape, list) and all([type(size) is int and size >= 0 for size in shape])
                if not is_shape or prod(shape) != tensor.numel:
                    raise self.error(f"it cannot read shape {show(list(tensor.shape))} as {show(shape)}")
                self.inputs[position] = tensor = replace(tensor, shape=tuple(shape), strides=None, origin=None)
            if tensor and format_:
                self.inputs[position] = replace(tensor, format=str(format_))

    @property
    def is_aten(self) -> bool:
        return self.node.op.startswith(ATEN_PREFIXES)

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

    def error(self, problem: str) -> GraphError:
        return GraphError(f"node {show(self.node.name)} ({show(self.node.op)}): {problem}")

    def undetermined(self, problem: str) -> UndeterminedError:
        return UndeterminedError(str(self.error(problem)))

    def input(self, position: int = 0, min_rank: int = 0) -> Tensor:
        tensor = self.inputs[position] if position < len(self.inputs) else None
        if tensor is None:
            raise self.error(f"input {position} is missing")
        if len(tensor.shape) < min_rank:
            raise self.error(f"input {position} has shape {show(list(tensor.shape))}, and needs rank {min_rank}")
        return tensor

    def attr(self, *names: str) -> Any:
        """The first of these attributes that is set, or None."""
        for name in names:
            if (value := self.node.attrs.get(name)) is not None:
                return value
        return None

    def has_input(self, position: int) -> bool:
        return any(self.inputs[position : position + 1])

    def require_known(self, position: int, *names: str) -> None:
        """A parameter that comes as a tensor has no value here, so no default may stand in for it."""
        if self.has_input(position) and self.attr(*names) is None:
            raise self.undetermined(f"its {names[0]!r} comes as a tensor; give it in `attrs`, or declare the output")

    def integers(self, *names: str, default: Shape | None = None) -> Shape:
        value = self.attr(*names)
        if value is None:
            if default is None:
                raise self.undetermined(f"attribute {show(names[0])} is missing")
            return default
        values = tuple(value) if isinstance(value, list | tuple) else (value,)
        if not all(isinstance(item, int) and abs(item) <= 2**63 for item in values):
            name = next(name for name in names if self.attr(name) is not None)
            raise self.error(f"attribute {show(name)} must hold integers, not {show(value)}")
        return values

    def integer(self, *names: str, default: int | None = None) -> int:
        values = self.integers(*names, default=None if default is None else (default,))
        if len(values) != 1:
            raise self.error(f"attribute {show(names[0])} must be one integer, not {show(list(values))}")
        return values[0]

    def wrap(self, axis: int, rank: int) -> int:
        """An axis counted from the front. A scalar takes 0 and -1, as in ATen."""
        if not -max(rank, 1) <= axis < max(rank, 1):
            raise self.error(f"axis {axis} is out of range for rank {rank}")
        return axis % max(rank, 1)

    def axis(self, rank: int, default: int | None = None) -> int:
        return self.wrap(self.integer("dim", "axis", "concat_dim", "split_dim", "dimension", default=default), rank)

    def dtype(self, default: str | None = None) -> str:
        value = self.attr("dtype", "to", "dst_type")
        if value is None:
            if default is None:
                raise self.undetermined("attribute 'dtype' is missing")
            return default
        numbered = ONNX_DTYPES if self.attr("dst_type") is None else GE_RUNTIME_DTYPES
        if isinstance(value, int) and numbered is GE_RUNTIME_DTYPES and self.node.dialect != "ge":
            raise self.undetermined("a numeric 'dst_type' needs the output in `tensors`, or the dialect 'ge'")
        dtype = numbered.get(value) if isinstance(value, int) else canonical_dtype(str(value))
        if dtype is None:
            raise self.error(f"unknown dtype {show(value)}")
        return dtype


def aten_path(spelling: str) -> str:
    """As `namespace.name.overload`, however an ATen op is spelled."""
    return spelling.removeprefix("torch.ops.").replace("::", ".")
