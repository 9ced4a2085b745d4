"""The values that a candidate is timed on."""

import torch

from fusecost.compilers.inductor.library.attributes import called_op
from fusecost.graph.dtypes import is_floating
from fusecost.graph.ops.call import Call
from fusecost.graph.ops.dialect import call_of
from fusecost.graph.ops.kinds import Form
from fusecost.graph.types import Graph, Tensor, row_major

_KEEP_VALUES = frozenset({"cast", "copy", "concat", "where", "maximum", "minimum", "clamp"})
_UP_TO_ONE = ("logit", "asin", "acos", "atanh", "erfinv")  # beyond it, ATen's kernels take a very slow path


def input_names(graph: Graph) -> list[str]:
    made = {name for node in graph.nodes for name in node.outputs}
    return [name for name in graph.tensors if name not in made and not graph.tensors[name].is_immediate]


def dtype_of(tensor: Tensor) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, tensor.dtype)
    return dtype


def empty_like(tensor: Tensor, device: str) -> torch.Tensor:
    strides = tensor.strides or row_major(tensor.shape)
    return torch.empty_strided(tensor.shape, strides, dtype=dtype_of(tensor), device=device)


def make_inputs(graph: Graph, device: str) -> list[torch.Tensor]:
    """Floats from 0.1 to 2 keep most ops off their slow paths. Indices are spread over all that they may pick."""
    limits, inputs = index_limits(graph), []
    span = 0.8 if any(called_op(node) in _UP_TO_ONE for node in graph.nodes) else 1.9
    for name in input_names(graph):
        tensor = graph.tensors[name]
        dtype, size = dtype_of(tensor), (tensor.extent,)
        if dtype is torch.bool:
            values = torch.rand(size, device=device) > 0.3
        elif dtype.is_floating_point or dtype.is_complex:
            values = torch.rand(size, device=device) * span + 0.1
        elif name in limits:
            values = torch.randint(min(limits[name], torch.iinfo(dtype).max), size, device=device)
        else:
            values = torch.ones(size, device=device)  # it may be a divisor
        inputs.append(values.to(dtype).as_strided(tensor.shape, tensor.strides or row_major(tensor.shape)))
    return inputs


def index_limits(graph: Graph) -> dict[str, int]:
    """For each integer tensor that leads to an index, what its values must be below."""
    limits: dict[str, int] = {}
    for node in reversed(graph.nodes):
        call = call_of(node, graph.tensors)
        by_position = _indexed_lengths(call)
        if later := [limits[name] for name in node.outputs if name in limits]:
            op = call.meaning.op
            # Where arithmetic makes an index, only zeros are likely to keep it in range.
            limit = min(later) if op.form is Form.VIEW or op.name in _KEEP_VALUES else 1
            by_position = dict.fromkeys(range(len(node.inputs)), limit)
        for position, (name, tensor) in enumerate(zip(node.inputs, call.inputs)):
            if position in by_position and tensor and tensor.dtype != "bool" and not is_floating(tensor.dtype):
                limit = max(by_position[position], 1)
                limits[name] = min(limit, limits.get(name, limit))
    return limits


def _indexed_lengths(call: Call) -> dict[int, int]:
    """By the position of each input that may hold indices, the length of the axis that they pick from."""
    op = call.meaning.op.name
    if op in ("take", "take_elements"):
        shape = call.input(min_rank=1).shape
        return {1: shape[call.axis(len(shape), default=0)]}
    if op == "index" or call.get("indexes_by_place"):
        return dict(enumerate(call.input().shape, start=1))
    if op in ("take_nd", "masked_index", "pool_indices", "pool_backward", "scatter"):
        shape = (call.result.shape if op == "scatter" else call.input().shape) or (1,)
        length = 1 if op.startswith("pool") else min(shape)  # which suits any axis
        if op == "scatter" and call.get("axis") is not None:
            length = shape[call.axis(len(shape))]
        return dict.fromkeys(range(len(call.inputs)), length)
    return {}
