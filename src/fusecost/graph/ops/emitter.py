"""Writes a decomposition as a run of calls of our own ops, inferring each result."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

from fusecost.graph.dtypes import HALF
from fusecost.graph.ops.call import Call, Meaning
from fusecost.graph.ops.parameters import PARAMETERS
from fusecost.graph.ops.table import OPS
from fusecost.graph.types import Node, Shape, Tensor

_SOURCES = {parameter: (parameter,) for parameter in PARAMETERS}
_CONVENTIONS = dict.fromkeys(("promotes_to_float", "widens_integers", "keeps_strides", "allows_zero"), True)


@cache
def _meaning(op: str, is_free_view: bool) -> Meaning:
    return Meaning(OPS[op], _SOURCES, dict.fromkeys(PARAMETERS) | _CONVENTIONS, is_free_view=is_free_view)


class Value(NamedTuple):
    name: str
    tensor: Tensor

    @property
    def shape(self) -> Shape:
        return self.tensor.shape

    def seen_as(self, shape: Shape) -> "Value":
        """The same memory, for a library that reads or writes it in whichever order it lies."""
        return Value(self.name, Tensor(shape, self.tensor.dtype))


Operand = Value | float | None  # None stands for an absent tensor
Results = Sequence[Value | None]  # by output


class Emitter:
    def __init__(self, call: Call) -> None:
        self.call = call
        self.emitted: list[Call] = []
        self._makers: dict[str, Call] = {}  # by the name of each value
        self._renamed: dict[str, str] = {}

    def input(self, position: int = 0, min_rank: int = 0) -> Value:
        tensor = self.call.input(position, min_rank)
        return Value(self.call.node.inputs[position], tensor)

    def optional(self, position: int) -> Value | None:
        return self.input(position) if self.call.has_input(position) else None

    def widened(self, value: Value) -> Value:
        """Half precision is computed in float32."""
        return self.cast(value, "float32") if value.tensor.dtype in HALF else value

    def cast(self, value: Value, dtype: str) -> Value:
        return value if value.tensor.dtype == dtype else self("cast", value, dtype=dtype)

    def view(self, value: Value, shape: Shape) -> Value:
        return self("reshape", value, shape=shape)

    def __call__(self, op: str, *operands: Operand, **parameters: Any) -> Value:
        return self.several(op, *operands, **parameters)[0]

    def giving(self, result: Tensor, op: str, *operands: Operand, **parameters: Any) -> Value:
        """For a result that the op cannot infer."""
        return self._emit(op, operands, parameters, [result])[0]

    def several(self, op: str, *operands: Operand, **parameters: Any) -> list[Value]:
        return self._emit(op, operands, parameters, [])

    def _emit(
        self, op: str, operands: Sequence[Operand], parameters: dict[str, Any], results: list[Tensor]
    ) -> list[Value]:
        values = [operand for operand in operands if isinstance(operand, Value | None)]
        parameters["has_fraction"] = any([isinstance(each, float) for each in (*operands, parameters.get("exponent"))])
        read = tuple(value.name if value else "" for value in values)
        node = Node(self.call.node.name, self.call.node.op, read, (), parameters)
        meaning = _meaning(op, is_free_view=OPS[op].view is not None)
        inputs = [value.tensor if value else None for value in values]
        results = results or Call(node, meaning, inputs, []).infer()
        depth = self.call.depth + 1
        # The NUL keeps these apart from the graph's own tensors.
        names = tuple(f"\0{depth}.{len(self.emitted)}.{index}" for index in range(len(results)))
        self.emitted.append(Call(replace(node, outputs=names), meaning, inputs, list(results), depth))
        self._makers.update(dict.fromkeys(names, self.emitted[-1]))
        return [Value(name, tensor) for name, tensor in zip(names, results)]

    def finish(self, results: Results) -> list[Call]:
        """Hands the results to the node's own outputs. An output with no result is a constant fill."""
        for position, (name, declared) in enumerate(zip(self.call.node.outputs, self.call.outputs)):
            if declared is None:
                continue
            result = results[position] if position < len(results) else None
            if result and result.tensor.numel == declared.numel:
                value = self.cast(result, declared.dtype)
            else:
                value = self("fill", shape=declared.shape, dtype=declared.dtype)
            if not self._rename(value, name, declared):
                alias = Node(self.call.node.name, self.call.node.op, (value.name,), (name,))
                self.emitted.append(Call(alias, _meaning("reshape", is_free_view=False), [value.tensor], [declared]))
        for call in self.emitted:
            inputs, outputs = call.node.inputs, call.node.outputs
            if not self._renamed.keys().isdisjoint(inputs + outputs):
                call.node = replace(call.node, inputs=self._new_names(inputs), outputs=self._new_names(outputs))
        return self.emitted

    def _new_names(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(self._renamed.get(name, name) for name in names)

    def _rename(self, value: Value, name: str, declared: Tensor) -> bool:
        maker = None if value.name in self._renamed else self._makers.get(value.name)
        if maker is None or maker.meaning.op.view or value.tensor.shape != declared.shape:
            return False
        position = maker.node.outputs.index(value.name)
        if (made := maker.outputs[position]) and made.shape == declared.shape:
            maker.outputs[position] = declared
        self._renamed[value.name] = name
        return True
