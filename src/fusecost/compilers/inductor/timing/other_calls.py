"""Runs a node of a dialect other than ATen as the PyTorch ops that do the same work.

Only the work matters, so scalars such as a slope or an epsilon are not always the node's own.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fusecost.compilers.inductor.timing import windows
from fusecost.compilers.inductor.timing.attention import attend
from fusecost.compilers.inductor.timing.inputs import dtype_of
from fusecost.graph import types
from fusecost.graph.ops import geometry
from fusecost.graph.ops.call import Call
from fusecost.graph.ops.decompositions import decompose
from fusecost.graph.ops.expansion import expand
from fusecost.graph.ops.inference import normalized_axes
from fusecost.graph.ops.kinds import Form
from fusecost.readers.torch.dialect import ATEN
from fusecost.support.errors import GraphError

Runner = Callable[..., Any]  # of a Call, then its inputs


def run_other(call: Call, inputs: list[Any], device: str) -> list[Any]:
    op = call.meaning.op
    runner = _BY_OP.get(op.name) or _BY_FORM.get(op.form)
    result: Any
    with torch.device(device):
        if op.name == "einsum" and "equation" in call.node.attrs:
            result = torch.einsum(call.node.attrs["equation"], *inputs)
        elif call.meaning.is_expanded:
            result = _run_parts(call, expand(call, call.node.outputs), inputs, device)
        elif runner:
            result = runner(call, *inputs)
        elif op.form is Form.COMPOSITE:
            result = _run_parts(call, decompose(op, call), inputs, device)
        else:
            raise _cannot_run(call)
    results = result if isinstance(result, list | tuple) else [result]
    return [_as_declared(call, value, tensor) if tensor else None for value, tensor in zip(results, call.outputs)]


def _cannot_run(call: Call) -> GraphError:
    return call.error("the profiler cannot run this op")


def _as_declared(call: Call, value: Tensor, declared: types.Tensor) -> Tensor:
    if value.numel() != declared.numel:  # PyTorch's op is not the same one after all
        raise _cannot_run(call)
    return value.reshape(declared.shape).to(dtype_of(declared))


def _run_parts(call: Call, parts: Sequence[Call], inputs: list[Any], device: str) -> list[Any]:
    values = dict(zip(call.node.inputs, inputs))
    for part in parts:
        if call.node.attrs.get("is_causal"):  # no model asks for it, so no part carries it
            part.node = replace(part.node, attrs={**part.node.attrs, "is_causal": True})
        operands = [values[name].reshape(t.shape) if t else None for name, t in zip(part.node.inputs, part.inputs)]
        values.update(zip(part.node.outputs, run_other(part, operands, device)))
    return [values.get(name) for name in call.node.outputs]


def _pointwise(call: Call, *inputs: Any) -> Any:
    op, spelled = call.meaning.op, call.node.op.lower().removeprefix("logical")
    name = _TORCH_NAMES.get(spelled, spelled)
    if ATEN.op_by_name.get(name) is not op or not hasattr(torch, name):
        name = _STANDS_FOR.get(op.name, op.name)
    function, operands = getattr(torch, name), [each for each in inputs if each is not None]
    if name == "pow" and len(operands) == 1:
        return function(operands[0], call.get("exponent") or 2.5)
    count = 1 if name in _UNARY else _OPERANDS.get(op.name, 1)
    operands += [operands[-1].new_full((), 2)] * (count - len(operands))  # a scalar operand is not among the inputs
    if op.name in ("add", "maximum", "minimum"):
        return reduce(function, operands)
    return function(*operands[:count])


def _reduction(call: Call, x: Tensor, *_: Any) -> Any:
    name, axes = call.meaning.op.name, geometry.reduced_axes(call)
    if not axes:
        return x.clone()
    if name in ("prod", "argmax", "extremum_with_index"):  # these take one axis
        flat = x.movedim(axes, tuple(range(-len(axes), 0))).flatten(-len(axes))
        results = getattr(torch, _STANDS_FOR.get(name, name))(flat, -1)
        is_index_first = name == "extremum_with_index" and dtype_of(call.result) is not x.dtype
        return results[::-1] if is_index_first else results
    return getattr(torch, _STANDS_FOR.get(name, name))(x, axes)


def _matmul(call: Call, *inputs: Any) -> Any:
    if call.get("product"):  # its work is stated, and is not that of multiplying its inputs
        raise _cannot_run(call)
    places = call.integers("factors", (0, 1))
    left, right = (inputs[place] for place in places)
    left = left.mT if call.get("transposes_left") else left
    right = right.mT if call.get("transposes_right") else right
    addends = [each for place, each in enumerate(inputs) if each is not None and place not in places]
    if left.dtype.itemsize == right.dtype.itemsize == 1 and right.ndim == 2 and not addends:
        return torch._int_mm(left.flatten(0, -2).view(torch.int8), right.view(torch.int8))
    if len(addends) > 1 or any(each.dtype is not left.dtype for each in (right, *addends)):
        raise call.error("the profiler cannot run a quantized product of this kind")
    if addends and left.ndim == right.ndim == 2:
        return torch.addmm(addends[0], left, right)
    return reduce(torch.add, addends, left @ right)


def _attention(call: Call, query: Tensor, key: Tensor, value: Tensor, *others: Any) -> Tensor:
    given = [each for each in others if each is not None]
    if {query.ndim, key.ndim, value.ndim} != {4} or len(given) > 3:
        raise call.error("the profiler cannot run attention of this kind")
    if len(given) > 1:  # the cache comes first
        past_key, past_value, *given = given
        key, value = torch.cat([past_key, key], 2), torch.cat([past_value, value], 2)
    mask = given[0] if given else None
    if mask is not None and (mask.ndim < 2 or mask.shape[-1] not in (1, key.shape[2])):
        raise call.error("the profiler cannot run attention with this kind of mask")
    if mask is not None and not mask.is_floating_point():
        mask = torch.where(mask.bool(), 0, -torch.inf).to(query.dtype)
    if mask is not None:
        mask = mask[(None,) * (4 - mask.ndim)]
    return attend(query, key, value, mask, bool(call.node.attrs.get("is_causal")))[0]


def _slice(call: Call, x: Tensor, *_: Any) -> Tensor:
    starts, ends = call.integers("starts"), call.integers("ends")
    steps = call.integers("steps", default=(1,) * len(starts))
    for axis, start, end, step in zip(call.integers("axes", default=tuple(range(len(starts)))), starts, ends, steps):
        if step < 0:  # PyTorch slices only forwards
            x, start, end, step = x.flip(axis), -1 - start, -1 - end, -step
        x = torch.ops.aten.slice(x, axis, start, end, step)
    return x


def _split(call: Call, x: Tensor, *_: Any) -> Any:
    axis = call.axis(x.ndim, default=0)
    return torch.split(x, [tensor.shape[axis] for tensor in call.outputs if tensor], axis)


def _pad(call: Call, x: Tensor, *_: Any) -> Tensor:
    """The ends get equal shares of what the result has more, wherever the node puts it."""
    growth = [want - have for have, want in zip(x.shape, call.result.shape)]
    while growth and not growth[0]:
        del growth[0]
    amounts = [amount for more in reversed(growth) for amount in (more // 2, more - more // 2)]
    mode = _PAD_MODES.get(str(call.get("interpolation")).lower(), "constant")
    return functional.pad(x, amounts, "reflect" if call.meaning.op.name == "mirror_pad" else mode)


def _resize(call: Call, x: Tensor, *others: Any) -> Any:
    if call.depth or any(each is not None and each.ndim > 1 for each in others):  # it is only costed as a resize
        raise _cannot_run(call)
    method, sizes = str(call.get("interpolation")).lower(), call.result.shape[2:]
    if "cubic" in method:
        return functional.interpolate(x, sizes, mode="bicubic")
    if "linear" in method:
        return functional.interpolate(x, sizes, mode=("linear", "bilinear", "trilinear")[len(sizes) - 1])
    return functional.interpolate(x, sizes)


def _depth_to_space(call: Call, x: Tensor, *_: Any) -> Any:
    block = call.integer("block")
    if call.get("is_depth_first"):
        return functional.pixel_shuffle(x, block)
    return x.unflatten(1, (block, block, -1)).permute(0, 3, 4, 1, 5, 2)


def _space_to_depth(call: Call, x: Tensor, *_: Any) -> Any:
    block = call.integer("block")
    return x.unflatten(3, (-1, block)).unflatten(2, (-1, block)).permute(0, 3, 5, 1, 2, 4)


def _scatter(call: Call, x: Tensor, *others: Any) -> Tensor:
    if len(others) != 2 or x.shape != call.result.shape:
        raise _cannot_run(call)
    ids, updates = others[0].long(), others[1]
    adds = call.node.attrs.get("reduction") == "add" or call.node.op.endswith("Add")
    if ids.shape == updates.shape and ids.ndim == x.ndim and not call.node.op.upper().endswith("ND"):
        return (x.scatter_add if adds else x.scatter)(call.axis(x.ndim, default=0), ids, updates)
    return x.index_put(ids.unbind(-1), updates, accumulate=adds)


def _random(call: Call, *inputs: Any) -> Any:
    if call.meaning.op.name == "dropout":
        return torch.native_dropout(inputs[0], 0.1, True) if call.get("is_training") else [inputs[0], _fill(call) > 0]
    if "Multinomial" in call.node.op or "Mask" in call.node.op:
        raise _cannot_run(call)
    draws = (torch.randn if "Normal" in call.node.op else torch.rand)(call.result.shape)
    return draws < inputs[0] if call.node.op == "Bernoulli" else draws


def _fill(call: Call, *_: Any) -> Tensor:
    return torch.ones(call.result.shape, dtype=dtype_of(call.result))


def _layer_norm(call: Call, x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None) -> Any:
    shape = [x.shape[axis] for axis in normalized_axes(call)]
    weight, bias = (None if each is None else each.expand(shape) for each in (weight, bias))
    return torch.native_layer_norm(x, shape, weight, bias, 1e-5)


def _gelu(call: Call, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return functional.gelu(x if bias is None else x + bias, approximate=call.get("approximation") or "none")


def _clamp(call: Call, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    if low is not None or high is not None:
        return x.clamp(low, high)
    least, most = call.get("least"), call.get("most")
    return x.clamp(0, 6) if least is None and most is None else x.clamp(least, most)


def _take(call: Call, x: Tensor, ids: Tensor, *_: Any) -> Tensor:
    return x.index_select(call.axis(x.ndim, default=0), ids.flatten())


def _take_nd(call: Call, x: Tensor, ids: Tensor) -> Tensor:
    if call.get("batch_axes"):
        raise _cannot_run(call)
    return x[ids.long().unbind(-1)]


def _cumsum(call: Call, x: Tensor, *_: Any) -> Tensor:
    return x.cumsum(call.axis(x.ndim, default=-1))


_TORCH_NAMES = {"equal": "eq", "notequal": "ne", "less": "lt", "greater": "gt", "mod": "remainder"}
_TORCH_NAMES |= {"lessorequal": "le", "lessequal": "le", "greaterorequal": "ge", "greaterequal": "ge"}
_TORCH_NAMES |= {name: f"logical_{name}" for name in ("and", "or", "xor", "not")}
_TORCH_NAMES |= {f"bitwise{name}": f"bitwise_{name}" for name in ("and", "or", "xor", "not")}
# For an op of ours that PyTorch has no function of that name for.
_STANDS_FOR = {"compare": "gt", "logical": "logical_and", "bitwise": "bitwise_and", "mod": "remainder"}
_STANDS_FOR |= {"fma": "addcmul", "copy": "clone", "hyperbolic": "sinh", "special": "lgamma"}
_STANDS_FOR |= {"extremum": "amax", "extremum_with_index": "max"}
_OPERANDS = dict.fromkeys(("add", "sub", "mul", "div", "mod", "pow", "maximum", "minimum"), 2)
_OPERANDS |= {"compare": 2, "logical": 2, "bitwise": 2, "fma": 3, "where": 3}
_UNARY = frozenset({"isnan", "isinf", "isfinite", "logical_not", "bitwise_not"})
_PAD_MODES = {"reflect": "reflect", "edge": "replicate", "wrap": "circular"}

_BY_FORM: dict[Form, Runner] = {Form.POINTWISE: _pointwise, Form.REDUCE: _reduction}
# A composite that is not here runs as its decomposition.
_BY_OP: dict[str, Runner] = {
    "fill": _fill,
    "iota": lambda call, *_: torch.arange(call.result.numel),
    "permute": lambda call, x, *_: x.permute(call.integers("order", default=tuple(reversed(range(x.ndim))))),
    "depth_to_space": _depth_to_space,
    "space_to_depth": _space_to_depth,
    "expand": lambda call, x, *_: x.expand(call.result.shape),
    "tile": lambda call, x, *_: x.tile([want // have for have, want in zip(x.shape, call.result.shape)]),
    "slice": _slice,
    "select": lambda call, x, *_: x.select(call.axis(x.ndim), call.integer("index")),
    "split": _split,
    "unbind": lambda call, x, *_: x.unbind(call.axis(x.ndim, default=0)),
    "concat": lambda call, *pieces: torch.cat(pieces, call.axis(pieces[0].ndim)),
    "pad": _pad,
    "mirror_pad": _pad,
    "resize": _resize,
    "take": _take,
    "take_elements": lambda call, x, ids, *_: x.gather(call.axis(x.ndim, default=0), ids.long()),
    "take_nd": _take_nd,
    "cumsum": _cumsum,
    "max_pool": windows.max_pool,
    "avg_pool": windows.avg_pool,
    "softmax": lambda call, x, *_: x.softmax(call.integer("axes", default=-1)),
    "log_softmax": lambda call, x, *_: x.log_softmax(call.integer("axes", default=-1)),
    "layer_norm": _layer_norm,
    "gelu": _gelu,
    "clamp": _clamp,
    "dropout": _random,
    "matmul": _matmul,
    "convolution": windows.convolution,
    "attention": _attention,
    "scatter": _scatter,
    "random": _random,
    "local_response_norm": lambda call, x, *_: functional.local_response_norm(x, call.attribute_integers("size")[0]),
}
# Every result is reshaped and cast anyway.
_BY_OP |= dict.fromkeys(("identity", "reshape", "flatten", "squeeze", "unsqueeze", "cast"), lambda call, x, *_: x)
