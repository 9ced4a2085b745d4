"""Inference and checks where MindSpore differs from the op table's own rules.

Its ops never convert: the inputs of one have a single dtype, and a single format besides the default.
"""

from dataclasses import replace

from fusecost.graph import layouts
from fusecost.graph.ops import geometry
from fusecost.graph.ops.call import Call, Rule
from fusecost.graph.ops.kinds import Form, Work
from fusecost.graph.types import PLAIN_FORMATS, Tensor
from fusecost.support.errors import show

_NZ = "FRACTAL_NZ"
_ONLY_MINDSPORES = frozenset({"InplaceAssign", "CReal", "CImag", "Complex", "ElemAny", "UnPadAkg", "StandardNormal"})


def rule_for(call: Call) -> Rule | None:
    return _BY_NAME.get(call.node.op) or _BY_FORM.get(call.meaning.op.form)


def shows_mindspore(call: Call) -> bool:
    """For a graph that names no dialect: a name, an attribute or a format that ONNX does not have."""
    op, attrs = call.meaning.op, call.node.attrs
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
    return _broadcast(call, "bool" if call.meaning.op.work is Work.COMPARE else dtype)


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
    shape = geometry.reduced_shape(call, bool(call.node.attrs.get("keep_dims"))) or (1,)
    if call.meaning.op.name == "argmax":  # the caller chooses its dtype
        return [Tensor(shape, call.result.dtype if any(call.outputs) else "int32")]
    return [Tensor(shape, call.dtype(call.input().dtype))]


def _by_the_table(call: Call) -> Tensor:
    return call.meaning.op.infer(replace(call, outputs=[None]))[0]


def _reshape(call: Call) -> list[Tensor]:
    call.integers("shape")  # required
    return [replace(_by_the_table(call), format=layouts.canonical_format(str(call.node.attrs.get("format") or "")))]


def _broadcast_to(call: Call) -> list[Tensor]:
    source, shape = call.input(), call.integers("shape")
    return [Tensor(_by_the_table(call).shape if -1 in shape else shape, source.dtype, format=source.format)]


def _transpose(call: Call) -> list[Tensor]:
    source, order, shape = call.input(), call.attribute_integers("perm"), _by_the_table(call).shape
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
    shape = _by_the_table(replace(call, inputs=untiled)).shape
    return [Tensor(layouts.tiled_shape(Tensor(shape, dtype), format_) or shape, dtype, format=format_)]


def _conv2d(call: Call) -> list[Tensor]:
    source, weights = call.input(), call.input(1)
    dtype, format_ = call.dtype(_require_dtype(call, [source, weights])), _one_format(call, [source, weights])
    if format_ not in PLAIN_FORMATS:
        raise call.undetermined(f"in the format {format_}, its output must be declared")
    if len(source.shape) != 4 or len(weights.shape) != 4:
        raise call.error("its data and weights must have rank 4")
    for name in ("format", "pad_mode"):
        if call.node.attrs.get(name) is None:
            raise call.undetermined(f"attribute {name!r} is missing")
    if "NHWC" not in (format_, call.node.attrs.get("format")):
        raise call.undetermined("only for NHWC data can its output be inferred")
    stride, dilation = call.attribute_integers("stride")[-2:], call.attribute_integers("dilation")[-2:]
    kernel, pads = call.attribute_integers("kernel_size"), call.attribute_integers("pad_list")
    window = geometry.planar_window(call, kernel, stride, dilation, pads)  # the pads outrank any `pad_mode`
    lengths = window.positions(call, source.shape[1:3])
    return [Tensor((source.shape[0], *lengths, weights.shape[0]), dtype, format=source.format)]


def _pad(call: Call) -> list[Tensor]:
    if not len(call.attribute_integers("head")) == len(call.attribute_integers("tail")) == len(call.input().shape):
        raise call.error("its head and its tail must have an entry for each axis")
    return [_by_the_table(call)]


def _unpad(call: Call) -> list[Tensor]:
    source, tail = call.input(), call.attribute_integers("tail")
    if len(tail) != len(source.shape) or not all(0 <= cut <= size for cut, size in zip(tail, source.shape)):
        raise call.error(f"cannot cut {show(list(tail))} from shape {show(list(source.shape))}")
    return [Tensor(tuple(size - cut for size, cut in zip(source.shape, tail)), source.dtype, format=source.format)]


def _one_hot(call: Call) -> list[Tensor]:
    shape = call.input().shape
    axis = call.axis(len(shape) + 1, default=-1)
    return [Tensor((*shape[:axis], *call.attribute_integers("depth"), *shape[axis:]), call.input(1).dtype)]


_BY_FORM: dict[Form, Rule] = {Form.POINTWISE: _elementwise, Form.REDUCE: _reduction}
_BY_NAME: dict[str, Rule] = {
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
