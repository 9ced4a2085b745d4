"""ONNX's ops, and those of ONNX Runtime's own domain."""

from typing import Any

from fusecost.graph.ops.call import Call
from fusecost.graph.ops.dialect import Dialect
from fusecost.graph.types import Shape, Tensor

# The numbers of onnx.TensorProto.DataType, which Cast's `to` holds.
ONNX_DTYPES = {
    **dict(enumerate(("float32", "uint8", "int8", "uint16", "int16", "int32", "int64"), start=1)),
    **dict(enumerate(("bool", "float16", "float64", "uint32", "uint64", "complex64", "complex128"), start=9)),
    **dict(enumerate(("bfloat16", "float8", "float8", "float8", "float8", "uint4", "int4", "float4"), start=16)),
    24: "float8",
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
    "exp": "Exp",
    "sigmoid": "Sigmoid",
    "log": "Log",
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
    "identity": "Identity",
    "reshape": "Reshape",
    "flatten": "Flatten",
    "squeeze": "Squeeze",
    "unsqueeze": "Unsqueeze",
    "permute": "Transpose",
    "depth_to_space": "DepthToSpace",
    "space_to_depth": "SpaceToDepth",
    "expand": "Expand",
    "tile": "Tile",
    "slice": "Slice",
    "split": "Split",
    "concat": "Concat",
    "pad": "Pad",
    "take": "Gather",
    "take_elements": "GatherElements",
    "take_nd": "GatherND",
    "resize": "Resize Upsample",
    "sum": "ReduceSum",
    "mean": "ReduceMean GlobalAveragePool",
    "prod": "ReduceProd",
    "extremum": "ReduceMax ReduceMin GlobalMaxPool",
    "argmax": "ArgMax ArgMin",
    "cumsum": "CumSum",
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
    "rotary": "RotaryEmbedding",
    "softmax": "Softmax",
    "log_softmax": "LogSoftmax",
    "layer_norm": "LayerNormalization",
    "rms_norm": "RMSNormalization SimplifiedLayerNormalization",
    "skip_norm": "SkipLayerNormalization SkipSimplifiedLayerNormalization",
    "group_norm": "GroupNormalization InstanceNormalization",
    "norm": "ReduceL1 ReduceL2 ReduceSumSquare",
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
    "sort": "TopK",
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


def _packed_matmul(call: Call) -> list[Tensor]:
    source = call.input()
    return [Tensor(source.shape[:-1] + call.attribute_integers("N"), source.dtype)]


_RULES = {"MatMulNBits": _packed_matmul}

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
        "starts": ("starts",),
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
        "GlobalAveragePool GlobalMaxPool": {"reduces_space": True},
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
    rule=lambda call: _RULES.get(call.node.op),
)
