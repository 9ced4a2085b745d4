"""Inference and checks where GE and MindSpore differ from the op table's own rules.

MindSpore's ops never convert: the inputs of one have a single dtype, and a single format besides the default.
"""

from dataclasses import replace

from fusecost.graph import geometry, layouts
from fusecost.graph.call import Call
from fusecost.graph.errors import show
from fusecost.graph.inference import Rule, matrices
from fusecost.graph.ops import Form, Op, Work, find_op
from fusecost.graph.types import PLAIN_FORMATS, Shape, Tensor

_NZ = "FRACTAL_NZ"
_ONLY_MINDSPORES = frozenset({"InplaceAssign", "CReal", "CImag", "Complex", "ElemAny", "UnPadAkg", "StandardNormal"})


def infer(op: Op, call: Call) -> list[Tensor]:
    return (_rule(op, call) or op.infer)(call)


def has_rule(call: Call) -> bool:
    """Whether MindSpore's rules fix the dtype of its result."""
    return call.node.dialect == "mindspore" and _rule(find_op(call.node.op), call) is not None


def _rule(op: Op, call: Call) -> Rule | None:
    if call.is_aten:
        return None
    if call.node.dialect == "ge":
        return _GE_RULES.get(op.name)
    if not (call.node.dialect or _shows_mindspore(op, call)):
        return None
    by_form = _elementwise if op.form is Form.POINTWISE else _reduction if op.form is Form.REDUCE else None
    return _MINDSPORE_RULES.get(call.node.op, by_form)


def _shows_mindspore(op: Op, call: Call) -> bool:
    """For a graph that names no dialect: a name, an attribute or a format that ONNX does not have."""
    attrs = call.node.attrs
    if call.node.op in _ONLY_MINDSPORES or "pad_list" in attrs or (op.name == "reshape" and "format" in attrs):
        return True
    if any(call.outputs):  # a graph that declares them may be GE's
        return False
    if op.form is Form.REDUCE:
        return "keep_dims" in attrs and "axis" in attrs
    if (op.name == "matmul" and isinstance(attrs.get("dst_type"), str)) or ("depth" in attrs and call.has_input(1)):
        return True
    return call.node.op == "Select" or any([tensor and tensor.format == _NZ for tensor in call.inputs])


def _require_dtype(call: Call, tensors: list[Tensor], wanted: str | None = None) -> str:
    dtypes = sorted({tensor.dtype for tensor in tensors})
    if dtypes != [wanted or dtypes[0]]:
        raise call.error(f"its inputs must be {wanted or 'of one dtype'}, not {' and '.join(dtypes)}")
    return dtypes[0]


def _one_format(call: Call, tensors: list[Tensor]) -> str:
    formats = sorted({tensor.format for tensor in tensors} - {"ND"})
    if len(formats) > 1:
        raise call.error(f"its inputs have the formats {show(formats)}, and only one may be other than the default")
    return formats[0] if formats else "ND"


def _broadcast(call: Call, dtype: str) -> list[Tensor]:
    format_, shapes = _one_format(call, call.operands), []
    for tensor in call.operands:
        if format_ != _NZ or tensor.format == _NZ or tensor.numel == 1:
            shapes.append(tensor.shape)
        elif tiled := layouts.as_fractal_nz(tensor.shape):
            shapes.append(tiled)
        else:
            raise call.error(f"shape {show(list(tensor.shape))} is not whole tiles of 16, so it cannot meet {_NZ}")
    return [Tensor(geometry.broadcast_shapes(call, shapes), dtype, format=format_)]


def _elementwise(call: Call) -> list[Tensor]:
    dtype = _require_dtype(call, call.operands)
    return _broadcast(call, "bool" if find_op(call.node.op).work is Work.COMPARE else dtype)


def _select(call: Call) -> list[Tensor]:
    if call.input().dtype != "bool":
        raise call.error(f"its condition must be bool, not {call.input().dtype}")
    return _broadcast(call, _require_dtype(call, [call.input(1), call.input(2)]))


def _converting(source: str, result: str, count: int) -> Rule:
    def rule(call: Call) -> list[Tensor]:
        _require_dtype(call, [call.input(position) for position in range(count)], source)
        return _broadcast(call, result)

    return rule


def _reduction(call: Call) -> list[Tensor]:
    source, axes, keep = call.input(), geometry.reduced_axes(call), call.attr("keep_dims")
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(source.shape) if keep or axis not in axes)
    if find_op(call.node.op).name == "argmax":  # the caller chooses its dtype
        return [Tensor(shape or (1,), call.result.dtype if any(call.outputs) else "int32")]
    return [Tensor(shape or (1,), call.dtype(source.dtype))]


def _by_the_table(call: Call) -> Tensor:
    return find_op(call.node.op).infer(Call(call.node, call.inputs, [None]))[0]


def _reshape(call: Call) -> list[Tensor]:
    call.integers("shape")  # required
    return [replace(_by_the_table(call), format=layouts.canonical_format(str(call.attr("format") or "")))]


def _broadcast_to(call: Call) -> list[Tensor]:
    source, shape = call.input(), call.integers("shape")
    return [Tensor(_by_the_table(call).shape if -1 in shape else shape, source.dtype, format=source.format)]


def _transpose(call: Call) -> list[Tensor]:
    source, order, shape = call.input(), call.integers("perm"), _by_the_table(call).shape
    long_axes = [axis for axis in order if source.shape[axis] != 1]
    # One that moves only axes of length 1 is a reshape, and keeps the default format as they do.
    is_to_nhwc = source.format in ("ND", "NCHW") and order == (0, 2, 3, 1) and long_axes != sorted(long_axes)
    return [Tensor(shape, source.dtype, format="NHWC" if is_to_nhwc else "ND")]


def _matmul(call: Call) -> list[Tensor]:
    factors = [call.input(min_rank=2), call.input(1, min_rank=2)]
    dtype, format_ = call.dtype(_require_dtype(call, factors)), _one_format(call, factors)
    untiled: list[Tensor | None] = []
    for position, tensor in enumerate(factors):
        shape = layouts.from_fractal_nz(call.input(position, 4).shape) if tensor.format == _NZ else tensor.shape
        if call.node.op == "MatMul" and len(shape) != 2:
            raise call.error(f"input {position} must be a matrix, not of shape {show(list(tensor.shape))}")
        untiled.append(Tensor(shape, tensor.dtype))
    left, right = matrices(Call(call.node, untiled, []))
    if left[-1] != right[-2]:
        raise call.error(f"cannot multiply shapes {show(list(left))} and {show(list(right))}")
    shape = (*geometry.broadcast_shapes(call, (left[:-2], right[:-2])), left[-2], right[-1])
    return [Tensor(layouts.tiled_shape(Tensor(shape, dtype), format_) or shape, dtype, format=format_)]


def _windowed(call: Call, lengths: Shape, kernel: Shape, stride: Shape, dilation: Shape, pads: Shape) -> Shape:
    """`pads` are top, bottom, left and right."""
    if (*map(len, (kernel, stride, dilation, pads)),) != (2, 2, 2, 4) or min(*kernel, *stride, *dilation) < 1:
        raise call.error("it needs 4 pads, and a positive size, stride and dilation of its window on 2 axes")
    window = geometry.Window(kernel, stride, dilation, (sum(pads[:2]), sum(pads[2:])), bool(call.attr("ceil_mode")))
    return window.positions(Call(replace(call.node, attrs={}), [], []), lengths)  # the pads outrank any `pad_mode`


def _conv2d(call: Call) -> list[Tensor]:
    source, weights = call.input(), call.input(1)
    dtype, format_ = call.dtype(_require_dtype(call, [source, weights])), _one_format(call, [source, weights])
    if format_ not in PLAIN_FORMATS:
        raise call.undetermined(f"in the format {format_}, its output must be declared")
    if len(source.shape) != 4 or len(weights.shape) != 4:
        raise call.error("its data and weights must have rank 4")
    for name in (name for name in ("format", "pad_mode") if call.attr(name) is None):
        raise call.undetermined(f"attribute {name!r} is missing")
    if "NHWC" not in (format_, call.attr("format")):
        raise call.undetermined("only for NHWC data can its output be inferred")
    stride, dilation = call.integers("stride")[-2:], call.integers("dilation")[-2:]
    kernel, pads = call.integers("kernel_size"), call.integers("pad_list")
    lengths = _windowed(call, source.shape[1:3], kernel, stride, dilation, pads)
    return [Tensor((source.shape[0], *lengths, weights.shape[0]), dtype, format=source.format)]


def _pad(call: Call) -> list[Tensor]:
    if not len(call.integers("head")) == len(call.integers("tail")) == len(call.input().shape):
        raise call.error("its head and its tail must have an entry for each axis")
    return [_by_the_table(call)]


def _unpad(call: Call) -> list[Tensor]:
    source, tail = call.input(), call.integers("tail")
    if len(tail) != len(source.shape) or not all(0 <= cut <= size for cut, size in zip(tail, source.shape)):
        raise call.error(f"cannot cut {show(list(tail))} from shape {show(list(source.shape))}")
    return [Tensor(tuple(size - cut for size, cut in zip(source.shape, tail)), source.dtype, format=source.format)]


def _one_hot(call: Call) -> list[Tensor]:
    shape = call.input().shape
    axis = call.axis(len(shape) + 1, default=-1)
    return [Tensor((*shape[:axis], call.integer("depth"), *shape[axis:]), call.input(1).dtype)]


def _ge_window(call: Call) -> list[Tensor]:
    """A convolution or a pool on plain tensors. GE gives a stride for each of the four axes, in the data's order."""
    source, sizes = call.input(), layouts.lettered(call.input())
    if sizes.keys() != {*"NCHW"} or "Transpose" in call.node.op or call.node.op == "Deconvolution":
        raise call.undetermined("its output must be declared")

    def spatial(*names: str) -> Shape:
        values = call.integers(*names)
        return tuple(dict(zip(sizes, values))[letter] for letter in "HW") if len(values) == 4 else values

    is_pool = find_op(call.node.op).form is Form.WINDOW
    kernel = spatial("ksize", "window") if is_pool else geometry.convolution_kernel(call) or ()
    stride, pads = spatial("strides", "stride"), call.integers("pads", "pad", default=(0,) * 4)
    lengths = (sizes["H"], sizes["W"])
    if (call.attr("padding", "padding_mode") == "SAME" or min(pads, default=0) < 0) and min(stride, default=0) > 0:
        found = tuple(-(-length // step) for length, step in zip(lengths, stride))
    else:
        found = _windowed(
            call, lengths, kernel, stride, spatial("dilations") if call.attr("dilations") else (1, 1), pads
        )
    if not is_pool and "Depthwise" not in call.node.op:
        sizes["C"] = layouts.lettered(call.input(1)).get("N", sizes["C"])
    return [Tensor(tuple((sizes | dict(zip("HW", found))).values()), source.dtype, format=source.format)]


_GE_RULES: dict[str, Rule] = dict.fromkeys(("convolution", "max_pool", "avg_pool"), _ge_window)
_MINDSPORE_RULES: dict[str, Rule] = {
    "Cast": lambda call: _broadcast(call, call.dtype()),
    "Select": _select,
    "InplaceAssign": lambda call: [replace(call.input(2), constant=False)],
    "CReal": _converting("complex64", "float32", 1),
    "CImag": _converting("complex64", "float32", 1),
    "Complex": _converting("float32", "complex64", 2),
    "Reshape": _reshape,
    "BroadcastTo": _broadcast_to,
    "Transpose": _transpose,
    "MatMul": _matmul,
    "BatchMatMul": _matmul,
    "Conv2D": _conv2d,
    "PadAkg": _pad,
    "UnPadAkg": _unpad,
    "OneHot": _one_hot,
    "StandardNormal": lambda call: [Tensor(call.integers("shape"), "float32")],
}
