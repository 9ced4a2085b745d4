"""ONNX's ops, and those of ONNX Runtime's own domains. Those that are several of ours are in `expansions`."""

from typing import Any

import numpy as np

from fusecost.graph.ops.call import Call, Rule
from fusecost.graph.ops.dialect import Dialect, Expansion, has_doubtful_shapes
from fusecost.graph.ops.expansion import expanded_results
from fusecost.graph.ops.inference import declared
from fusecost.graph.types import Shape, Tensor
from fusecost.support.errors import show

# The numbers of onnx.TensorProto.DataType, which Cast's `to` holds.
ONNX_DTYPES = {
    **dict(enumerate(("float32", "uint8", "int8", "uint16", "int16", "int32", "int64"), start=1)),
    **dict(enumerate(("bool", "float16", "float64", "uint32", "uint64", "complex64", "complex128"), start=9)),
    **dict(enumerate(("bfloat16", "float8", "float8", "float8", "float8", "uint4", "int4", "float4"), start=16)),
    **dict(enumerate(("float8", "uint2", "int2", "float6", "float6"), start=24)),
}

_OPS = {
    "add": "Add Sum Mean",
    "sub": "Sub",
    "mul": "Mul",
    "neg": "Neg",
    "abs": "Abs",
    "sign": "Sign",
    "relu": "Relu",
    "maximum": "Max",
    "minimum": "Min",
    "round": "Round Floor Ceil",
    "bitwise": "BitwiseAnd BitwiseOr BitwiseXor BitwiseNot BitShift",
    "logical": "And Or Xor Not",
    "compare": "Equal Less LessOrEqual Greater GreaterOrEqual IsNaN IsInf",
    "where": "Where",
    "cast": "Cast CastLike",
    "div": "Div",
    "mod": "Mod",
    "reciprocal": "Reciprocal",
    "sqrt": "Sqrt",
    "exp": "Exp Expm1",
    "sigmoid": "Sigmoid",
    "log": "Log",
    "log1p": "Log1p",
    "sin": "Sin",
    "cos": "Cos",
    "tan": "Tan",
    "tanh": "Tanh",
    "hyperbolic": "Sinh Cosh Asinh Acosh Atanh",
    "erf": "Erf",
    "atan": "Atan Asin Acos",
    "pow": "Pow",
    "fill": "ConstantOfShape",
    "iota": "Range",
    "identity": "Identity SequenceAt Optional OptionalGetElement",
    "reshape": "Reshape",
    "flatten": "Flatten",
    "squeeze": "Squeeze",
    "unsqueeze": "Unsqueeze ExpandDims",
    "permute": "Transpose",
    "depth_to_space": "DepthToSpace",
    "space_to_depth": "SpaceToDepth",
    "expand": "Expand",
    "tile": "Tile",
    "slice": "Slice",
    "split": "Split SplitToSequence",
    "concat": "Concat",
    "pad": "Pad",
    "take": "Gather",
    "take_elements": "GatherElements",
    "take_nd": "GatherND",
    "reorder": "ReverseSequence",
    "resize": "Resize Upsample",
    "sum": "ReduceSum",
    "mean": "ReduceMean GlobalAveragePool",
    "prod": "ReduceProd",
    "extremum": "ReduceMax ReduceMin GlobalMaxPool",
    "argmax": "ArgMax ArgMin",
    "cumsum": "CumSum CumProd",
    "avg_pool": "AveragePool LpPool",
    "max_pool": "MaxPool",
    "gelu": "Gelu FastGelu BiasGelu",
    "silu": "Swish QuickGelu",
    "mish": "Mish",
    "softplus": "Softplus",
    "softsign": "Softsign",
    "elu": "Elu Selu Celu",
    "leaky_relu": "LeakyRelu PRelu",
    "threshold": "ThresholdedRelu",
    "clamp": "Clip",
    "hardsigmoid": "HardSigmoid",
    "hardswish": "HardSwish",
    "dropout": "Dropout",
    "triangle": "Trilu",
    "batch_norm": "BatchNormalization",
    "quantize": "QuantizeLinear",
    "dequantize": "DequantizeLinear",
    "one_hot": "OneHot",
    "rotary": "RotaryEmbedding MRotaryEmbedding",
    "softmax": "Softmax",
    "log_softmax": "LogSoftmax",
    "layer_norm": "LayerNormalization",
    "rms_norm": "RMSNormalization SimplifiedLayerNormalization",
    "skip_norm": "SkipLayerNormalization SkipSimplifiedLayerNormalization",
    "group_norm": "GroupNormalization InstanceNormalization",
    "norm": "ReduceL1 ReduceL2 ReduceSumSquare GlobalLpPool",
    "normalize": "LpNormalization",
    "logsumexp": "ReduceLogSumExp ReduceLogSum",
    "dynamic_quantize": "DynamicQuantizeLinear",
    "matmul": "MatMul Gemm MatMulInteger QLinearMatMul MatMulNBits FusedMatMul",
    "einsum": "Einsum",
    "recurrent": "LSTM GRU RNN",
    "convolution": "Conv ConvTranspose ConvInteger",
    "attention": "Attention MultiHeadAttention GroupQueryAttention",
    "scatter": "ScatterND ScatterElements Scatter",
    "random": "RandomUniform RandomNormal RandomUniformLike RandomNormalLike Bernoulli Multinomial",
    "local_response_norm": "LRN",
    "sort": "TopK Unique",
    "fourier": "DFT STFT",
    "control_flow": "If Loop Scan",
    "filter": "NonZero Compress NonMaxSuppression",
}


def _dtype(call: Call) -> Any:
    attrs = call.node.attrs
    dtype: Any = attrs.get("to") if attrs.get("dtype") is None else attrs["dtype"]
    return ONNX_DTYPES.get(dtype, dtype) if isinstance(dtype, int) else dtype


def _reversed_axes(call: Call) -> Shape | None:
    """A second input would be the order, whose values we do not have."""
    return tuple(reversed(range(len(call.input().shape)))) if len(call.inputs) == 1 else None


def _keeps_axes(call: Call) -> bool:
    """ONNX's reductions have `axes`, and keep them. One with an `axis` is another dialect's op of the same name."""
    return call.node.attrs.get("axis") is None


def _clamped_starts(call: Call) -> list[int] | None:
    """A backward slice that starts before the first element starts at it, where NumPy's would be empty."""
    if call.node.op != "Slice" or not call.node.attrs.get("starts") or not call.node.attrs.get("steps"):
        return None
    shape, starts, steps = call.input().shape, call.attribute_integers("starts"), call.attribute_integers("steps")
    axes = call.attribute_integers("axes", default=tuple(range(len(starts))))
    if not shape or not len(starts) == len(steps) == len(axes):
        return None
    return [max(start, -shape[call.wrap(axis, len(shape))]) for start, axis in zip(starts, axes)]


def _resized(call: Call) -> list[Tensor]:
    """Runtimes multiply in single precision, where 10 times 0.7 is 7."""
    source, scales = call.input(), call.node.attrs.get("scales")
    axes = call.attribute_integers("axes", default=tuple(range(len(source.shape))))
    is_scaled = isinstance(scales, list) and len(scales) == len(axes) <= len(source.shape)
    if not is_scaled or not scales or any(call.outputs):
        return declared(call)
    if not all(isinstance(scale, int | float) and 0 <= scale < 2**32 for scale in scales):
        raise call.error(f"its scales {show(scales)} must be positive numbers")
    shape = list(source.shape)
    for axis, scale in zip(axes, scales):
        axis = call.wrap(axis, len(shape))
        shape[axis] = int(np.float32(shape[axis]) * np.float32(scale))
    return [Tensor(tuple(shape), source.dtype)]


def _spectrogram(call: Call) -> list[Tensor]:
    if any(call.outputs):
        return declared(call)
    signal, step = call.input(min_rank=2), sum(call.attribute_integers("frame_step"))
    length = call.input(2).numel if call.has_input(2) else sum(call.attribute_integers("frame_length"))
    if step < 1 or length > signal.shape[1]:
        raise call.error(f"cannot take frames of {length} by {step} from size {signal.shape[1]}")
    bins = length // 2 + 1 if call.node.attrs.get("onesided", 1) else length
    return [Tensor((signal.shape[0], (signal.shape[1] - length) // step + 1, bins, 2), signal.dtype)]


_RULES = {"Resize": _resized, "Upsample": _resized, "STFT": _spectrogram}


def _rule(call: Call) -> Rule | None:
    return expanded_results if call.meaning.is_expanded else _RULES.get(call.node.op)


def _expansion(spelling: str) -> Expansion | None:
    from fusecost.readers.onnx.expansions import EXPANSIONS  # a graph of ATen's ops never needs them

    return EXPANSIONS.get(spelling)


def _forgives(call: Call) -> bool:
    """ONNX Runtime gives its ops new forms with each release, and a declared result may be of one."""
    return bool(call.meaning.is_expanded) or has_doubtful_shapes(call)


ONNX = Dialect(
    name="onnx",
    mixes=True,
    ops=_OPS,
    attributes={
        "axis": ("axis",),
        "axes": ("axes", "axis"),
        "keeps_axes": ("keepdims",),
        "reduces_only_named": ("noop_with_empty_axes",),
        "batch_axes": ("batch_dims",),
        "dtype": (_dtype,),
        "shape": ("shape",),
        "allows_zero": ("allowzero",),
        "order": ("perm",),
        "repeats": ("repeats",),
        "starts": (_clamped_starts, "starts"),
        "ends": ("ends",),
        "steps": ("steps",),
        "split_sizes": ("split",),
        "block": ("blocksize",),
        "pads": ("pads",),
        "start": ("start",),
        "end": ("limit",),
        "step": ("delta",),
        "kernel": ("kernel_shape",),
        "stride": ("strides",),
        "dilation": ("dilations",),
        "padding_mode": ("auto_pad",),
        "ceil_mode": ("ceil_mode",),
        "transposes_left": ("transA",),
        "transposes_right": ("transB",),
        "exponent": ("exponent",),
        "interpolation": ("mode",),
        "approximation": ("approximate",),
        "least": ("min",),
        "most": ("max",),
        "groups": ("num_groups",),
        "norm_order": ("p",),
        "is_training": ("training_mode",),
    },
    conventions={"keeps_axes": _keeps_axes},
    defaults={
        "permute": {"order": _reversed_axes},
        "depth_to_space": {"is_depth_first": lambda call: call.node.attrs.get("mode") == "CRD"},
    },
    implied={
        "ArgMax ArgMin": {"keeps_axes": True},
        "GlobalAveragePool GlobalMaxPool GlobalLpPool": {"reduces_space": True},
        "RandomUniformLike RandomNormalLike": {"is_like_input": True},
        "QLinearMatMul": {"factors": (0, 3)},
        "ConvTranspose": {"is_transposed": True},
        "FastGelu": {"approximation": "tanh"},
        "PRelu": {"slope_broadcasts": True},
        "ReduceL1": {"norm_order": 1},
        "ReduceSumSquare": {"skips_root": True},
        "ReduceLogSum": {"skips_exp": True},
        "SkipSimplifiedLayerNormalization": {"skips_mean": True},
    },
    expansion=_expansion,
    rule=_rule,
    forgives=_forgives,
)
