"""The matrix product behind a GE or MindSpore op, from its device shapes alone: profiles record no attributes."""

from math import isqrt, prod

from fusecost.features.steps import Product
from fusecost.graph.call import Call
from fusecost.graph.layouts import from_fractal_nz, lettered
from fusecost.graph.ops import Op
from fusecost.graph.types import Shape, Tensor


def vendor_product(op: Op, call: Call) -> tuple[Product, int] | None:
    """With its multiplications. The padding of tiled formats is multiplied too."""
    # A gradient also takes the shape of its result, as a vector.
    operands = [tensor for tensor in call.inputs if tensor and len(tensor.shape) > 1 and tensor.numel]
    if len(operands) < 2 or not call.result.numel:
        return None
    first, second, result = *operands[:2], call.result
    if op.name == "matmul":
        batch = min(prod(_matrix(tensor)[:-2]) for tensor in (first, second))
        count = isqrt(first.numel * second.numel * result.numel // batch)  # whichever way the factors are transposed
        columns = _channels(result) if result.format == "NC1HWC0" else prod(_matrix(result)[-1:])
        return Product(op.name, result.numel // columns // batch, columns, count // result.numel), count
    if op.name.startswith("attention"):  # the layout is an attribute, but the sequence is the longest axis
        length = max(second.shape[:-1])
        return Product("attention", max(first.shape[:-1]), length, first.shape[-1]), first.numel * length
    if not op.name.startswith("convolution"):
        return None
    if "Filter" in call.node.op:
        weights, side = result, second
    elif "Backprop" in call.node.op:
        weights, side = first, second
    else:
        weights, side = second, first if "Transpose" in call.node.op or call.node.op == "Deconvolution" else result
    rows, columns = side.numel // _channels(side), _channels(side)
    return Product(op.name, rows, columns, weights.numel // columns), rows * weights.numel


def _matrix(tensor: Tensor) -> Shape:
    if tensor.format == "FRACTAL_NZ" and len(tensor.shape) >= 4:
        return from_fractal_nz(tensor.shape)
    return (1, tensor.numel) if tensor.format in ("NC1HWC0", "FRACTAL_Z") else tensor.shape


def _channels(tensor: Tensor) -> int:
    if tensor.format.endswith("C1HWC0") and len(tensor.shape) >= 5:
        return tensor.shape[-4] * tensor.shape[-1]
    return lettered(tensor).get("C") or prod(tensor.shape[1:2])
