"""Writes a decomposition as a run of ATen calls, inferring each result."""

from dataclasses import replace
from typing import Any, NamedTuple

from fusecost.graph.call import Call
from fusecost.graph.dtypes import HALF
from fusecost.graph.ops import find_op
from fusecost.graph.types import Node, Shape, Tensor


class Value(NamedTuple):
    name: str
    tensor: Tensor


class Emitter:
    def __init__(self, call: Call) -> None:
        self.call = call
        self.emitted: list[Call] = []

    def input(self, position: int = 0, min_rank: int = 0) -> Value:
        tensor = self.call.input(position, min_rank)
        return Value(self.call.node.inputs[position], tensor)

    def optional(self, position: int) -> Value | None:
        return self.input(position) if self.call.has_input(position) else None

    def widened(self, value: Value) -> Value:
        """Half precision is computed in float32."""
        return self.cast(value, "float32") if value.tensor.dtype in HALF else value

    def cast(self, value: Value, dtype: str) -> Value:
        return value if value.tensor.dtype == dtype else self("convert_element_type", value, dtype=dtype)

    def view(self, value: Value, shape: Shape) -> Value:
        return self("view", value, size=list(shape))

    def __call__(self, op: str, *operands: Value | float, **attrs: Any) -> Value:
        return self.several(op, *operands, **attrs)[0]

    def several(self, op: str, *operands: Value | float, **attrs: Any) -> list[Value]:
        values = [operand for operand in operands if isinstance(operand, Value)]
        attrs.update(("other", operand) for operand in operands if not isinstance(operand, Value))
        node = Node(self.call.node.name, f"aten.{op}", tuple(value.name for value in values), (), attrs)
        inputs: list[Tensor | None] = [value.tensor for value in values]
        results = find_op(node.op).infer(Call(node, inputs, []))
        # The NUL keeps these apart from the graph's own tensors.
        names = tuple(f"\0{len(self.emitted)}.{index}" for index in range(len(results)))
        self.emitted.append(Call(replace(node, outputs=names), inputs, list(results)))
        return [Value(name, tensor) for name, tensor in zip(names, results)]

    def finish(self, results: list[Value]) -> list[Call]:
        """Hands the results to the node's own outputs. An output with no result is a constant fill."""
        for position, (name, declared) in enumerate(zip(self.call.node.outputs, self.call.outputs)):
            if declared is None:
                continue
            if position < len(results) and results[position].tensor.numel == declared.numel:
                value = self.cast(results[position], declared.dtype)
            else:
                value = self("full", size=list(declared.shape), dtype=declared.dtype)
            if not self._rename(value, name, declared):
                alias = Node(self.call.node.name, "Reshape", (value.name,), (name,))
                self.emitted.append(Call(alias, [value.tensor], [declared]))
        return self.emitted

    def _rename(self, value: Value, name: str, declared: Tensor) -> bool:
        maker = next((call for call in self.emitted if value.name in call.node.outputs), None)
        if maker is None or find_op(maker.node.op).view or value.tensor.shape != declared.shape:
            return False
        maker.outputs[maker.node.outputs.index(value.name)] = declared
        for call in self.emitted:
            inputs, outputs = call.node.inputs, call.node.outputs
            call.node = replace(
                call.node,
                inputs=tuple(name if old == value.name else old for old in inputs),
                outputs=tuple(name if old == value.name else old for old in outputs),
            )
        return True
