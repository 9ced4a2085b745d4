"""Composite ops as the primitive ops that PyTorch decomposes them into, so that both spellings cost the same.

Only the shape of the computation matters here, so scalar operands are not always the op's true ones.
"""

from collections.abc import Callable
from math import prod

from fusecost.graph.ops.call import Call, Op
from fusecost.graph.ops.emitter import Emitter, Value
from fusecost.graph.ops.geometry import diagonal_order, named_axes, reduced_axes
from fusecost.graph.ops.inference import diagonal, normalized_axes
from fusecost.graph.types import Shape

EPSILON = 1e-5


def decompose(op: Op, call: Call) -> list[Call]:
    emit = Emitter(call)
    x = emit.input()
    results = _EXACT[op.name](emit, x) if op.name in _EXACT else _WIDENED[op.name](emit, emit.widened(x))
    return emit.finish([results] if isinstance(results, Value) else results)


def _gelu(emit: Emitter, x: Value) -> Value:
    if bias := emit.optional(1):
        x = emit("add", x, bias)
    if emit.call.get("approximation") == "tanh":
        cube = emit("mul", emit("mul", x, x), x)
        curve = emit("tanh", emit("mul", emit("add", x, emit("mul", cube, 0.044715)), 0.7979))
    else:
        curve = emit("erf", emit("mul", x, 0.7071))
    return emit("mul", emit("mul", x, 0.5), emit("add", curve, 1))


def _silu(emit: Emitter, x: Value) -> Value:
    return emit("div", x, emit("add", emit("exp", emit("neg", x)), 1))


def _softplus(emit: Emitter, x: Value) -> Value:
    return emit("where", emit("compare", x, 20), x, emit("log1p", emit("exp", x)))


def _elu(emit: Emitter, x: Value) -> Value:
    negative = emit("mul", emit("exp", emit("mul", x, 1.0)), 1.0)
    return emit("where", emit("compare", x, 0), emit("mul", x, 1.0), negative)


def _leaky_relu(emit: Emitter, x: Value) -> Value:
    slope = emit.optional(1)
    if slope and not emit.call.get("slope_broadcasts"):
        slope = _per_channel(emit, slope, x)
    return emit("where", emit("compare", x, 0), x, emit("mul", x, slope or 0.01))


def _clamp(emit: Emitter, x: Value) -> Value:
    low = emit.optional(1) or emit.call.get("least")
    high = emit.optional(2) or emit.call.get("most")
    if low is not None or high is None:
        x = emit("maximum", x, emit.optional(1) or 0)
    return emit("minimum", x, emit.optional(2) or 6) if high is not None or low is None else x


def _gate(emit: Emitter, x: Value) -> Value:
    return emit("minimum", emit("maximum", emit("add", x, 3), 0), 6)


def _triangle(emit: Emitter, x: Value) -> Value:
    rows, columns = emit.call.input(min_rank=2).shape[-2:]
    distance = emit("sub", emit("iota", length=columns), emit("unsqueeze", emit("iota", length=rows), axes=-1))
    return emit("where", emit("compare", distance, 0), x, emit("fill", shape=(), dtype=x.tensor.dtype))


def _along(emit: Emitter, vector: Value, x: Value, axis: int) -> Value:
    """A parameter vector, shaped to broadcast along one axis of x."""
    if len(vector.tensor.shape) != 1 or vector.tensor.numel == 1:
        return vector
    rank = len(x.tensor.shape)
    return emit.view(vector, (vector.tensor.numel,) + (1,) * (rank - 1 - emit.call.wrap(axis, rank)))


def _per_channel(emit: Emitter, vector: Value, x: Value) -> Value:
    layout = emit.call.get("layout") or x.tensor.format
    return _along(emit, vector, x, -1 if layout == "NHWC" or len(x.tensor.shape) < 2 else 1)


def _bias_add(emit: Emitter, x: Value) -> Value:
    bias = emit.input(1)
    only_last_fits = bias.tensor.shape == x.tensor.shape[-1:] != x.tensor.shape[1:2]
    return emit("add", x, bias if only_last_fits else _per_channel(emit, bias, x))


def _batch_norm(emit: Emitter, x: Value) -> Value:
    parameters = [value for position in range(1, 5) if (value := emit.optional(position))]
    *affine, mean, variance = parameters if len(parameters) > 1 else [emit.input(3), emit.input(4)]
    scale = emit("mul", emit("reciprocal", emit("sqrt", emit("add", emit.widened(variance), EPSILON))), 1)
    x = emit("mul", emit("sub", x, _per_channel(emit, emit.widened(mean), x)), _per_channel(emit, scale, x))
    for op, parameter in zip(("mul", "add"), affine):
        x = emit(op, x, _per_channel(emit, parameter, x))
    return x


def _quantization(emit: Emitter, x: Value, position: int) -> Value | float:
    """The scale or zero point. One given per block of elements is costed as a scalar."""
    parameter = emit.optional(position)
    if parameter is None or len(parameter.tensor.shape) > 1:
        return 1.0
    return _along(emit, parameter, x, emit.call.integer("axis", default=min(1, len(x.tensor.shape) - 1)))


def _saturate(emit: Emitter, x: Value, scale: Value | float, zero: Value | float) -> Value:
    return emit("minimum", emit("maximum", emit("add", emit("round", emit("div", x, scale)), zero), 0), 255)


def _quantize(emit: Emitter, x: Value) -> Value:
    return _saturate(emit, x, _quantization(emit, x, 1), _quantization(emit, x, 2))


def _dequantize(emit: Emitter, x: Value) -> Value:
    return emit("mul", emit("sub", emit.cast(x, "float32"), _quantization(emit, x, 2)), _quantization(emit, x, 1))


def _dynamic_quantize(emit: Emitter, x: Value) -> list[Value]:
    least = emit("extremum", x)
    scale = emit("div", emit("sub", emit("extremum", x), least), 255)
    zero = emit("round", emit("div", least, scale))
    return [_saturate(emit, x, scale, zero), scale, zero]


def _one_hot(emit: Emitter, x: Value) -> Value:
    classes = emit.call.result.numel // max(x.tensor.numel, 1)
    return emit("compare", emit("unsqueeze", x, axes=-1), emit("iota", length=classes))


def _rotary(emit: Emitter, x: Value) -> Value:
    """The tables are small beside x, and are costed as scalars."""
    half = emit.call.input(min_rank=1).shape[-1] // 2
    first = emit("slice", x, axes=-1, starts=0, ends=half)
    second = emit("slice", x, axes=-1, starts=half, ends=2 * half + 1)
    turned = emit("concat", emit("neg", second), first, axis=-1)
    return emit("add", emit("mul", x, 1.0), emit("mul", turned, 1.0))


def _stack(emit: Emitter, x: Value) -> Value:
    axis = emit.call.axis(len(x.tensor.shape) + 1, default=0)
    pieces = [emit("unsqueeze", emit.input(position), axes=axis) for position in range(len(emit.call.inputs))]
    return emit("concat", *pieces, axis=axis)


def _shifted(emit: Emitter, x: Value, axes: Shape) -> Value:
    return emit("sub", x, emit("extremum", x, axes=axes, keeps_axes=True))


def _last_axis(emit: Emitter) -> Shape:
    return named_axes(emit.call) or (-1,)


def _softmax(emit: Emitter, x: Value) -> Value:
    powers = emit("exp", _shifted(emit, x, _last_axis(emit)))
    return emit("div", powers, emit("sum", powers, axes=_last_axis(emit), keeps_axes=True))


def _log_softmax(emit: Emitter, x: Value) -> Value:
    shifted = _shifted(emit, x, _last_axis(emit))
    return emit("sub", shifted, emit("log", emit("sum", emit("exp", shifted), axes=_last_axis(emit), keeps_axes=True)))


def _softmax_statistics(emit: Emitter, x: Value) -> list[Value]:
    axes = reduced_axes(emit.call)
    peak = emit("extremum", x, axes=axes, keeps_axes=True)
    return [peak, emit("sum", emit("exp", emit("sub", x, peak)), axes=axes, keeps_axes=True)]


def _logsumexp(emit: Emitter, x: Value) -> Value:
    if emit.call.get("skips_exp"):
        return emit("log", emit("sum", x, axes=reduced_axes(emit.call)))
    peak, total = _softmax_statistics(emit, x)
    return emit("add", emit("log", total), peak)


def _affine(emit: Emitter, x: Value, first: int) -> Value:
    for op, position in (("mul", first), ("add", first + 1)):
        if parameter := emit.optional(position):
            x = emit(op, x, parameter)
    return x


def _layer_norm(emit: Emitter, x: Value, weight_at: int = 1) -> list[Value]:
    variance, mean = emit.several("var_mean", x, axes=normalized_axes(emit.call), keeps_axes=True)
    scale = emit("rsqrt", emit("add", variance, EPSILON))
    return [_affine(emit, emit("mul", emit("sub", x, mean), scale), weight_at), mean, scale]


def _rms_norm(emit: Emitter, x: Value, weight_at: int = 1) -> list[Value]:
    mean_square = emit("mean", emit("pow", x, exponent=2), axes=normalized_axes(emit.call), keeps_axes=True)
    scale = emit("rsqrt", emit("add", mean_square, EPSILON))
    return [_affine(emit, emit("mul", x, scale), weight_at), scale]


def _skip_norm(emit: Emitter, x: Value) -> list[Value]:
    x = emit("add", x, emit.input(1))
    if emit.call.get("skips_mean"):
        normalized, scale = _rms_norm(emit, x, weight_at=2)
        return [normalized, scale, scale, x]
    return [*_layer_norm(emit, x, weight_at=2), x]


def _group_norm(emit: Emitter, x: Value) -> list[Value]:
    batch, channels, *rest = emit.call.input(min_rank=2).shape
    groups = max(emit.call.integer("groups", default=channels), 1)
    grouped = emit.view(x, (batch, groups, channels // groups, prod(rest)))
    variance, mean = emit.several("var_mean", grouped, axes=(2, 3), keeps_axes=True)
    scale = inverse = emit("rsqrt", emit("add", variance, EPSILON))
    weight, bias = (
        value and emit.view(value, (groups, value.tensor.numel // groups, 1)) for value in map(emit.optional, (1, 2))
    )
    scale = emit("mul", scale, weight) if weight else scale
    shift = emit("mul", emit("neg", mean), scale)
    return [emit("add", emit("mul", grouped, scale), emit("add", shift, bias) if bias else shift), mean, inverse]


def _length(emit: Emitter, x: Value, axes: Shape) -> Value:
    if emit.call.get("norm_order") == 1:
        return emit("sum", emit("abs", x), axes=axes, keeps_axes=True)
    squares = emit("sum", emit("pow", x, exponent=2), axes=axes, keeps_axes=True)
    return squares if emit.call.get("skips_root") else emit("pow", squares, exponent=0.5)


def _diagonal(emit: Emitter, x: Value) -> Value:
    """Every so many elements of each matrix, laid out flat."""
    matrices = emit("permute", x, order=diagonal_order(emit.call))
    *others, rows, columns = matrices.tensor.shape
    offset, length = emit.call.integer("offset", default=0), diagonal(emit.call)[0].shape[-1]
    start = offset if offset > 0 else -offset * columns
    flat = emit.view(matrices, (*others, rows * columns))
    return emit("slice", flat, axes=-1, starts=start, ends=start + length * (columns + 1), steps=columns + 1)


def _diagonal_scatter(emit: Emitter, x: Value) -> Value:
    order = diagonal_order(emit.call)
    matrices = emit("permute", x, order=order)
    rows, columns = (emit("iota", length=length) for length in matrices.tensor.shape[-2:])
    is_on_it = emit("compare", columns, emit("unsqueeze", rows, axes=-1))
    inserted = emit("unsqueeze", emit("take", emit.input(1, min_rank=1), columns, axis=-1), axes=-2)
    return emit("permute", emit("where", is_on_it, inserted, matrices), order=[*map(order.index, range(len(order)))])


def _masked_index(emit: Emitter, x: Value) -> Value:
    indices = [emit.optional(position) for position in range(2, len(emit.call.inputs))]
    return emit("where", emit.input(1), emit("index", x, *indices), 0)


def _binary_search(emit: Emitter, _: Value) -> Value:
    """A lookup and a comparison for each halving."""
    searched = emit.call.integer("searched_input")
    edges = emit.input(searched, min_rank=1)
    sought = emit.optional(1 - searched) or emit("fill", shape=(), dtype=edges.tensor.dtype)
    flat, low = emit.view(edges, (edges.tensor.numel,)), emit("fill", shape=sought.tensor.shape, dtype="int64")
    for _halving in range(edges.tensor.shape[-1].bit_length()):
        middle = emit("add", low, 1)
        low = emit("where", emit("compare", emit("take", flat, middle), sought), middle, low)
    return low


def _glu(emit: Emitter, x: Value) -> Value:
    axis = emit.call.axis(len(emit.call.input(min_rank=1).shape))
    half = x.tensor.shape[axis] // 2
    first = emit("slice", x, axes=axis, starts=0, ends=half)
    second = emit("slice", x, axes=axis, starts=half, ends=2 * half)
    return emit("mul", emit.widened(first), emit("sigmoid", emit.widened(second)))


def _foreach(emit: Emitter, _: Value) -> list[Value]:
    """Its inputs are some lists as long as its outputs, and perhaps one tensor that every member takes."""
    call, count = emit.call, len(emit.call.outputs)
    lists = len(call.inputs) // count
    first = 1 if call.get("unread_input") == 0 and lists > 1 else 0
    results = []
    for member in range(count):
        positions = [*range(member + first * count, lists * count, count), *range(lists * count, len(call.inputs))[:1]]
        results.append(emit(call.get("applies"), *map(emit.input, positions), exponent=call.get("exponent")))
    return results


_Decomposition = Callable[[Emitter, Value], Value | list[Value]]

# These start from their input as it is. The others widen half precision first.
_EXACT: dict[str, _Decomposition] = {
    "threshold": lambda emit, x: emit("where", emit("compare", emit.optional(1) or x, 0), 0, x),
    "dropout": lambda emit, x: x,
    "triangle": _triangle,
    "bias_add": _bias_add,
    "stack": _stack,
    "diagonal": _diagonal,
    "diagonal_scatter": _diagonal_scatter,
    "masked_index": _masked_index,
    "binary_search": _binary_search,
    "glu": _glu,
    "softmax_statistics": _softmax_statistics,
    "foreach": _foreach,
}
_WIDENED: dict[str, _Decomposition] = {
    "gelu": _gelu,
    "silu": _silu,
    "mish": lambda emit, x: emit("mul", x, emit("tanh", _softplus(emit, x))),
    "softplus": _softplus,
    "softsign": lambda emit, x: emit("div", x, emit("add", emit("abs", x), 1)),
    "elu": _elu,
    "leaky_relu": _leaky_relu,
    "clamp": _clamp,
    "hardsigmoid": lambda emit, x: emit("div", _gate(emit, x), 6),
    "hardswish": lambda emit, x: emit("div", emit("mul", x, _gate(emit, x)), 6),
    "batch_norm": _batch_norm,
    "quantize": _quantize,
    "dequantize": _dequantize,
    "dynamic_quantize": _dynamic_quantize,
    "one_hot": _one_hot,
    "rotary": _rotary,
    "softmax": _softmax,
    "log_softmax": _log_softmax,
    "logsumexp": _logsumexp,
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "skip_norm": _skip_norm,
    "group_norm": _group_norm,
    "norm": lambda emit, x: _length(emit, x, reduced_axes(emit.call)),
    "normalize": lambda emit, x: emit("div", x, _length(emit, x, _last_axis(emit))),
}
