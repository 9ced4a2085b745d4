"""Other values for a graph's inputs. On zeros or constants, such as a warm-up has, a wrong plan can look right."""

from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import fx
from torch._ops import OpOverload

_DIVISIONS = frozenset({"div", "floor_divide", "remainder", "fmod"})  # of integers by zero, they end the process


def variable_inputs(graph: fx.Graph) -> list[int]:
    """The places of the floats that lead to no index, size, divisor, assertion or branch, so that any will do."""
    fixed: set[fx.Node] = set()
    for node in reversed(graph.nodes):
        if node in fixed:
            fixed.update(node.all_input_nodes)
        elif node.op == "call_function":
            fixed.update(_fixed_operands(node))
    inputs = enumerate(graph.find_nodes(op="placeholder"))
    return [place for place, node in inputs if _is_float(node.meta.get("val")) and node not in fixed]


def vary(arguments: Sequence[Any], places: Collection[int]) -> None:
    """In place, and alike each time. Signs and sizes stay much as they are, or deep networks would overflow."""
    tensors = {place: each for place, each in enumerate(arguments) if _is_dense(each)}
    fixed = {each.untyped_storage().data_ptr() for place, each in tensors.items() if place not in places}
    for place, tensor in tensors.items():
        if tensor.untyped_storage().data_ptr() not in fixed:
            values = tensor.new_empty(0, dtype=tensor.dtype.to_real()).set_(tensor.untyped_storage())
            generator = torch.Generator(tensor.device).manual_seed(place)
            noise = torch.rand(values.shape, generator=generator, device=tensor.device) + 0.5
            wide = values.to(torch.float64 if values.itemsize == 8 else torch.float32)
            values.copy_(torch.where(wide == 0, noise, wide * noise))


def _fixed_operands(node: fx.Node) -> list[fx.Node]:
    op, operands = node.target, node.all_input_nodes
    if isinstance(op, torch._ops.HigherOrderOperator):
        return operands
    if isinstance(op, OpOverload) and op.overloadpacket.__name__ in _DIVISIONS and _is_integer(node.meta.get("val")):
        return [each for each in node.args[1:2] if isinstance(each, fx.Node)]
    if not isinstance(op, OpOverload) or torch.Tag.pointwise in op.tags or op.is_view:
        return []
    gives_tensors = any("Tensor" in str(result.type) for result in op._schema.returns)
    if not gives_tensors and "sym_" in op.name():  # it reads a shape
        return []
    if not gives_tensors or torch.Tag.nondeterministic_seeded in op.tags:
        return operands
    return [operand for operand in operands if _is_integer(operand.meta.get("val"))]


def _is_dense(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.layout is torch.strided


def _is_float(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex())


def _is_integer(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and not (_is_float(value) or value.dtype is torch.bool)
