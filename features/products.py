"""The arithmetic of an op that a library runs, and the matrix product that it amounts to."""

from math import isqrt, prod

from fusecost.features.steps import Product
from fusecost.graph.layouts import from_fractal_nz, lettered
from fusecost.graph.ops.call import Call, Op
from fusecost.graph.ops.inference import matrices
from fusecost.graph.ops.kinds import Category
from fusecost.graph.types import PLAIN_FORMATS, Shape, Tensor


def library_work(op: Op, call: Call) -> tuple[Product | None, int]:
    """Its product, if it is one, and its operations in all."""
    if stated := call.integers("product", default=()):
        batches, *sizes = stated
        return Product(_stated_kind(op, call), *sizes), op.cost * batches * prod(sizes)
    if operations := call.get("operations"):
        return None, operations
    if call.get("has_device_shapes") and (found := _device_product(op, call)):
        product, multiplications = found
        return product, op.cost * multiplications
    operations = op.cost * (_multiplications(op, call) or call.result.numel or 1)
    return _product(op, call, operations), operations


def _stated_kind(op: Op, call: Call) -> str:
    if call.get("is_depthwise"):
        return "depthwise"
    return op.name if op.name in ("attention", "convolution") else "matmul"


def _product(op: Op, call: Call, operations: int) -> Product | None:
    shapes, size = [tensor.shape for tensor in call.inputs if tensor], call.result.numel or 1
    if len(shapes) < 2 or not operations:
        return None
    if op.name == "matmul" and len(call.result.shape) >= 2:
        rows, columns = call.result.shape[-2:]
        return Product(op.name, rows, columns, int(operations / op.cost / size))
    if op.name == "attention" and min(map(len, shapes[:2])) >= 2:
        return Product(op.name, shapes[0][-2], shapes[1][-2], shapes[0][-1])
    weight = shapes[1] if op.name == "convolution" else shapes[-1]
    if not op.name.startswith("convolution") or len(weight) < 3:
        return None
    rows = max(int(operations / op.cost / max(prod(weight), 1)), 1)
    filters = size // rows
    if not call.get("has_filters_first") and weight[0] != filters and weight[-1] == filters:  # as in HWCN
        weight = weight[::-1]
    kind = op.name.replace("convolution", "depthwise") if weight[1] == 1 else op.name
    return Product(kind, rows, weight[0], prod(weight[1:]))


def _multiplications(op: Op, call: Call) -> int | None:
    shapes, result = [tensor.shape for tensor in call.inputs if tensor and tensor.shape], call.result
    if op.category is not Category.CUBE or len(shapes) < 2:
        return None
    has_factors = len(shapes) == len(call.inputs) >= call.integers("factors", (0, 1))[0] + 2
    if op.name == "matmul" and result.format in PLAIN_FORMATS and has_factors:
        return result.numel * matrices(call)[0][-1]
    if op.name == "convolution":
        side = call.input() if call.get("is_transposed") else result
        return side.numel * prod(shapes[1]) // max(_stated_channels(call, side), 1)
    if call.get("gradient_of") == "both":  # its inputs are the gradient, the data and the weights
        return prod(shapes[0]) * prod(shapes[-1][1:])
    if op.name.startswith("attention"):
        query, key = shapes[1:3] if op.name.endswith("backward") and len(shapes) > 2 else shapes[:2]
        return prod(query) * key[-2:][0]
    return isqrt(prod(shapes[0]) * prod(shapes[1]) * result.numel)  # exact for one plain matrix product


def _stated_channels(call: Call, tensor: Tensor) -> int:
    layout = call.get("layout") if tensor.format == "ND" else tensor.format
    if layout in ("NHWC", "NDHWC"):
        return prod(tensor.shape[-1:])
    if layout == "NC1HWC0":
        return prod(tensor.shape[1::3])
    return prod(tensor.shape[1:2])


def _device_product(op: Op, call: Call) -> tuple[Product, int] | None:
    """With its multiplications, from shapes alone: profiles record no attributes. Padding is multiplied too."""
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
    if call.get("gradient_of") == "weights":
        weights, side = result, second
    elif call.get("gradient_of") == "input":
        weights, side = first, second
    else:
        weights, side = second, first if call.get("is_transposed") else result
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
