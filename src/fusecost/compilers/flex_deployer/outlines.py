"""The 93-column vector of the flex-deployer cost model; docs/formats.md has its layout.

It tells only a group's op types and inputs. A model that is trained on it sees every group as just that outline.
"""

from collections import defaultdict
from collections.abc import Sequence
from math import isqrt, prod
from typing import NamedTuple

from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.dtypes import ITEM_BYTES
from fusecost.graph.ops.call import Op
from fusecost.graph.ops.dialect import call_of, find_op
from fusecost.graph.ops.geometry import convolution_kernel
from fusecost.graph.ops.kinds import Category, Form
from fusecost.graph.types import Graph, Node, Tensor
from fusecost.support.errors import GraphError, InputError, show

MAX_OPS, SLOTS, RANK = 50, 5, 5
WIDTH = MAX_OPS + SLOTS * (RANK + 2) + len(Category)

# A code is a place in one of these, counted from 1.
_KERNELS = (1, 2, 3, 5, 7)
_TYPES = (
    *["Conv2D"] * len(_KERNELS),
    *("MatMul", "Relu", "LeakyRelu", "Sigmoid", "SoftmaxV2", "BiasAdd", "BatchNorm", "Pad", "Slice", "SplitV"),
    *("Concat", "Reshape", "Upsample", "Add", "Mul", "Exp", "Sub", "BNInference", "Scale", "Eltwise", "Conv2D"),
)
_LAYOUTS = ("NCHW", "NHWC", "ND", "HWCN", "NC1HWC0", "FRACTAL_Z")
_DTYPES = ("float32", "float16", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)))
# Three types share their row of the op table with others, and are told by name.
_CODE_BY_NAME = {name: _TYPES.index(name) + 1 for name in ("BNInference", "Scale", "Eltwise")} | {"BNInferenceD": 23}
_CODE_BY_OP = {find_op(name): code for code, name in enumerate(_TYPES, start=1) if name not in _CODE_BY_NAME}

Row = defaultdict[str, float]


class Member(NamedTuple):
    spelling: str
    code: int  # 0 if it has none


class Outline(NamedTuple):
    members: list[Member]
    inputs: list[Tensor]  # those that are not constant, and then as many constants as there is room for


def outline(graph: Graph, group: Group) -> Outline:
    flow = dataflow_of(graph)
    loaded = [graph.tensors[name] for name in flow.loads(group)]
    inputs = [tensor for tensor in loaded if not tensor.constant]
    for tensor in loaded:
        if not tensor.constant or len(inputs) >= SLOTS:
            continue
        repeats_the_last = inputs and inputs[-1].constant and _slot(inputs[-1]) == _slot(tensor)
        if not repeats_the_last:
            inputs.append(tensor)
    nodes = (flow.nodes[number] for number in group.nodes)
    return Outline([Member(node.op, _code(graph, node)) for node in nodes], inputs)


def _code(graph: Graph, node: Node) -> int:
    op = find_op(node.op)
    if op.name != "convolution":
        return _CODE_BY_NAME.get(node.op) or _CODE_BY_OP.get(op, 0)
    try:
        kernel = convolution_kernel(call_of(node, graph.tensors)) or ()
    except GraphError:
        kernel = ()
    is_square = len(kernel) == 2 and kernel[0] == kernel[1]
    return _KERNELS.index(kernel[0]) + 1 if is_square and kernel[0] in _KERNELS else len(_TYPES)


def _slot(tensor: Tensor) -> list[int]:
    layout = _LAYOUTS.index(tensor.format) + 1 if tensor.format in _LAYOUTS else 0
    dtype = _DTYPES.index(tensor.dtype) + 1 if tensor.dtype in _DTYPES else 0
    return [layout, *tensor.shape, *[1] * (RANK - len(tensor.shape)), dtype]


def encode(group: Outline) -> list[int]:
    """The value of each column. Raises InputError for a group that they cannot hold."""
    for member in group.members:
        if not member.code:
            raise InputError(f"the op {show(member.spelling)} has no type code")
    if len(group.members) > MAX_OPS:
        raise InputError(f"it has over {MAX_OPS} ops")
    if len(group.inputs) > SLOTS:
        raise InputError(f"it has over {SLOTS} inputs that are not constant")
    if any(len(tensor.shape) > RANK for tensor in group.inputs):
        raise InputError(f"an input has over {RANK} dimensions")
    codes = [member.code for member in group.members]
    slots = [value for tensor in group.inputs for value in _slot(tensor)]
    categories = [find_op(_TYPES[code - 1]).category for code in codes]
    counts = [categories.count(category) for category in Category]
    return [*codes, *[0] * (MAX_OPS - len(codes)), *slots, *[0] * (SLOTS * (RANK + 2) - len(slots)), *counts]


def decode(values: Sequence[float]) -> Outline:
    if not all(0 <= value < 2**40 and value == int(value) for value in values):
        raise InputError("its values must be whole numbers from 0 up")
    codes = [int(code) for code in values[:MAX_OPS] if code]
    if not codes or max(codes) > len(_TYPES):
        raise InputError(f"its first {MAX_OPS} columns must hold type codes from 1 to {len(_TYPES)}")
    inputs = []
    for start in range(MAX_OPS, MAX_OPS + SLOTS * (RANK + 2), RANK + 2):
        layout, *shape, dtype = map(int, values[start : start + RANK + 2])
        if layout > len(_LAYOUTS) or dtype > len(_DTYPES):
            raise InputError(f"the slot at column {start + 1} has an unknown layout or dtype code")
        if any(shape):
            inputs.append(_from_slot([layout, *shape, dtype]))
    return Outline([Member(_TYPES[code - 1], code) for code in codes], inputs)


def _from_slot(slot: list[int]) -> Tensor:
    layout, *shape, dtype = slot
    format_ = _LAYOUTS[layout - 1] if layout else "other"
    return Tensor(tuple(size or 1 for size in shape), _DTYPES[dtype - 1] if dtype else "bfloat16", format=format_)


def describe(group: Outline) -> Row:
    """Our own columns, as far as an outline tells them. Each op is taken to work on as much as the first input."""
    inputs = [_from_slot(_slot(tensor)) for tensor in group.inputs] or [_from_slot([0] * (RANK + 2))]
    sizes = [tensor.numel * ITEM_BYTES[tensor.dtype] for tensor in inputs]
    row: Row = defaultdict(float, kernels=1, loops=len(group.members), arguments=len(inputs))
    row.update({"bytes.read": sum(sizes), "bytes.written": sizes[0], "main.size": inputs[0].numel})
    row["main.item_bytes"] = ITEM_BYTES[inputs[0].dtype]
    for tensor in inputs:
        row[f"dtype.{tensor.dtype}"] += 1
        row[f"format.{tensor.format}"] += 1
    for spelling, code in group.members:
        op = find_op(_TYPES[code - 1] if code else spelling)
        row[f"category.{op.category}"] += 1
        if op.form is not Form.COMPOSITE:
            row[f"op.{op.name}"] += 1
        if op.category is Category.CUBE:
            _count_product(row, op, code, inputs)
        else:
            row["iterations"] += inputs[0].numel
            row[f"work.{op.work}.vector"] += inputs[0].numel * (8 if op.form is Form.COMPOSITE else op.cost)
    row["footprint"] = sum(sizes) + sizes[0]
    return row


def _count_product(row: Row, op: Op, code: int, inputs: list[Tensor]) -> None:
    source, *others = inputs
    shape, window = source.shape, _KERNELS[code - 1] ** 2 if 0 < code <= len(_KERNELS) else 1
    by_layout = {"NHWC": shape[3], "NC1HWC0": shape[1] * shape[4]}
    channels = by_layout.get(source.format, shape[1])
    weights = next((t.numel for t in others if t.numel != source.numel and prod(t.shape[1:]) > 1), channels**2 * window)
    row["library.matrix"] += op.cost * (source.numel // channels) * weights
    row["cube.rows"], row["cube.depth"] = source.numel // channels, channels * window
    row["cube.columns"], row["main.stride"] = weights // (channels * window), isqrt(window)
