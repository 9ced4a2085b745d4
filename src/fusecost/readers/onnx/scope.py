"""What is known of the values of one ONNX graph: their types, the contents of small constants, and what was guessed."""

from collections import ChainMap
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from math import prod
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper

from fusecost.graph.build import MAX_RANK
from fusecost.graph.types import Shape, Tensor
from fusecost.readers.onnx.dialect import ONNX_DTYPES
from fusecost.readers.source import Dims
from fusecost.support.diagnostics import Diagnostic, assumed_count
from fusecost.support.errors import GraphError, show

MAX_VALUE_ELEMENTS = 4096  # values matter only where they can decide a shape
NOT_A_NUMBER = ""  # the dtype of strings and the like, which may be in a model as long as no work needs them
Sizes = Sequence[int | None]  # a shape that is known in part


def standard_domain(domain: str) -> str:
    return "" if domain == "ai.onnx" else domain


def opsets_of(entries: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    opsets = {standard_domain(entry.domain): entry.version for entry in entries}
    for domain, version in opsets.items():
        if abs(version) >= 2**31:  # ONNX's own functions take no more
            raise GraphError(f"the opset of the domain {show(domain)} has the impossible version {version}")
    return opsets


def stated_sizes(kind: onnx.TypeProto.Tensor) -> list[int | str]:
    """Each is a number or a symbol, or "" if it is neither."""
    return [
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else size.dim_param
        for size in kind.shape.dim
    ]


def small_value(tensor: onnx.TensorProto) -> NDArray[Any] | None:
    if prod(tensor.dims) <= MAX_VALUE_ELEMENTS and tensor.data_location != tensor.EXTERNAL:
        with suppress(ValueError, TypeError, KeyError):  # stripped of its data, or of an unknown type
            return numpy_helper.to_array(tensor)
    return None


class Scope:
    def __init__(self, opsets: dict[str, int], dims: Dims) -> None:
        self.opsets, self.dims = opsets, dims
        self.tensors: dict[str, Tensor] = {}
        self.element_types: dict[str, int] = {}  # ONNX's, which tell more encodings apart than our dtypes
        self.values: dict[str, NDArray[Any]] = {}
        self.sequences: dict[str, tuple[str, ...]] = {}  # each as the tensors that it holds
        self.empty_optionals: set[str] = set()  # these are among the sequences
        self._recorded: dict[str, onnx.TypeProto] = {}
        self.guessed: set[str] = set()
        self.warnings: list[Diagnostic] = []

    @property
    def names(self) -> Collection[str]:
        return ChainMap[str, Any](self.tensors, self.sequences)

    def enter(self, graph: onnx.GraphProto) -> None:
        self._recorded.update((info.name, info.type) for info in (*graph.value_info, *graph.output))
        for weight in graph.initializer:
            self.declare_constant(weight.name, weight)
        for sparse in graph.sparse_initializer:
            self.declare(sparse.values.name, tuple(sparse.dims), sparse.values.data_type, constant=True)

    def declare(self, name: str, shape: Shape, element_type: int, constant: bool = False) -> None:
        if not all(0 <= size < 2**63 for size in shape) or len(shape) > MAX_RANK:
            raise GraphError(f"tensor {show(name)} has the impossible shape {show(list(shape))}")
        self.tensors[name] = Tensor(shape, ONNX_DTYPES.get(element_type, NOT_A_NUMBER), constant=constant)
        self.element_types[name] = element_type
        self.values.pop(name, None)

    def declare_constant(self, name: str, tensor: onnx.TensorProto) -> None:
        self.declare(name, tuple(tensor.dims), tensor.data_type, constant=True)
        if (value := small_value(tensor)) is not None:
            self.values[name] = value

    def declare_value(self, name: str, value: ArrayLike) -> None:
        self.declare_constant(name, numpy_helper.from_array(np.asarray(value)))

    def pass_on_guess(self, sources: Iterable[str], results: Iterable[str]) -> None:
        """What follows from a guess is one too."""
        if not self.guessed.isdisjoint(sources):
            self.guessed.update(results)

    def adopt(self, name: str, source: "Scope", its_name: str, with_value: bool = True) -> None:
        """Makes `name` what a tensor or a sequence of another scope is."""
        if its_name in source.guessed:
            self.guessed.add(name)
        if its_name in source.empty_optionals:
            self.empty_optionals.add(name)
        if its_name in source.sequences:
            items = self.new_sequence(name, len(source.sequences[its_name]))
            for item, its_item in zip(items, source.sequences[its_name]):
                self.adopt(item, source, its_item, with_value)
            return
        tensor = source.tensors[its_name]
        self.declare(name, tensor.shape, source.element_types[its_name], tensor.constant and with_value)
        if with_value and its_name in source.values:
            self.values[name] = source.values[its_name]

    def new_sequence(self, name: str, length: int) -> tuple[str, ...]:
        self.sequences[name] = tuple(f"{name}:{index}" for index in range(length))
        return self.sequences[name]

    def flat(self, names: Iterable[str]) -> list[str]:
        """With each sequence as its tensors."""
        return [item for name in names for item in self.sequences.get(name, (name,))]

    def type_of(self, name: str) -> onnx.TypeProto:
        if name in self.tensors:
            return helper.make_tensor_type_proto(self.element_types[name], self.tensors[name].shape)
        items = self.sequences.get(name)
        element = helper.make_tensor_type_proto(self.element_types[items[0]], None) if items else onnx.TypeProto()
        return onnx.TypeProto() if items is None else helper.make_sequence_type_proto(element)

    def integer(self, name: str) -> int | None:
        """The value of a constant that is one integer or truth value."""
        value = self.values.get(name)
        return int(value.item()) if value is not None and value.size == 1 and value.dtype.kind in "biu" else None

    def sizes(self, kind: onnx.TypeProto.Tensor) -> Sizes | None:
        """None where not even its rank is stated."""
        sizes = [self.dims.get(size) if isinstance(size, str) else size for size in stated_sizes(kind)]
        return sizes if kind.HasField("shape") else None

    def recorded_type(self, name: str) -> onnx.TypeProto.Tensor:
        return self._recorded.get(name, onnx.TypeProto()).tensor_type

    def assume(self, name: str, known: Sizes | None, likely: Shape = ()) -> Shape:
        """A shape for a tensor of which only this is known, if even its rank. `--dim` has the last word."""
        given = self.given_axes(name)
        sizes = list(known) if known is not None else [None] * len(likely)
        rank = self.dims.get(f"{name}:rank", max(len(sizes), max(given, default=-1) + 1))
        if rank > MAX_RANK:
            raise GraphError(f"{show(name)} is given rank {rank}, and the limit is {MAX_RANK}")
        sizes = [given.get(axis, size) for axis, size in enumerate((sizes + [None] * rank)[:rank])]
        defaults = (*likely, *(1,) * rank)
        shape = tuple(default if size is None else size for size, default in zip(sizes, defaults))
        self.guessed.add(name)
        if None in sizes or (known is None and not given and f"{name}:rank" not in self.dims):
            axis = sizes.index(None) if None in sizes else "AXIS"
            self.warnings.append(_assumed_shape(name, shape, f"{name}:{axis}", knows_rank=known is not None))
        return shape

    def given_axes(self, name: str) -> dict[int, int]:
        suffixes = {key.removeprefix(f"{name}:"): size for key, size in self.dims.items() if key.startswith(f"{name}:")}
        return {int(axis): size for axis, size in suffixes.items() if axis.isdecimal() and len(axis) < 10}

    def warn(self, code: str, message: str, subject: str) -> None:
        self.warnings.append(Diagnostic(code, message, (subject,)))

    def assume_count(self, code: str, what: str, subject: str, likely: int, dim: str) -> int:
        if dim not in self.dims:
            self.warnings.append(assumed_count(code, what, subject, likely, dim))
        return self.dims.get(dim, likely)


def _assumed_shape(name: str, shape: Shape, dim: str, knows_rank: bool) -> Diagnostic:
    message = (
        f"the shape of {show(name)} is not known before it runs; assumed {' x '.join(map(str, shape)) or '()'}, "
        "which all that follows it depends on"
    )
    advice, rank = f"Set a size with --dim {dim}=SIZE", f"{name}:rank"
    if knows_rank:
        return Diagnostic("assumed_shape", message, (name,), advice, (dim,))
    return Diagnostic("assumed_rank", message, (name,), f"{advice}, and its rank with --dim {rank}=RANK", (dim, rank))
