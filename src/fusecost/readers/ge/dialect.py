"""GE's ops. A fused one keeps only the type of its main part, so its shapes are always taken as declared."""

from typing import Any

from fusecost.graph import layouts
from fusecost.graph.ops import geometry
from fusecost.graph.ops.call import Call
from fusecost.graph.ops.dialect import Dialect
from fusecost.graph.ops.kinds import Form
from fusecost.graph.types import Shape, Tensor
from fusecost.readers.onnx.dialect import ONNX

NAME = "ge"
STREAM_LABEL = "_stream_label"

# The numbers that a GE Cast's `dst_type` holds.
_DTYPES = {
    **dict(enumerate(("float32", "float16", "int8", "int32", "uint8"))),
    **dict(enumerate(("int16", "uint16", "uint32", "int64", "uint64", "float64", "bool"), start=6)),
    16: "complex64",
    27: "bfloat16",
}

# Besides these, it has ONNX's names, as any dialect does. One of those is here only if it implies more in GE.
_OPS = {
    "add": "AddV2 AddN Adds Eltwise",
    "mul": "Muls",
    "fma": "Axpy AxpyV2 FusedMulAdd Scale SquaredDifference DropOutDoMask",
    "square": "Square",
    "maximum": "Maximum",
    "minimum": "Minimum",
    "round": "Rint",
    "logical": "LogicalAnd LogicalOr LogicalNot",
    "compare": "NotEqual LessEqual GreaterEqual IsNan IsFinite",
    "where": "Select SelectV2 MaskedFill",
    "copy": "TensorMove",
    "cast": "Cast",
    "div": "RealDiv DivNoNan",
    "mod": "FloorMod FloorDiv",
    "rsqrt": "Rsqrt",
    "erf": "Erfc",
    "atan": "Atan2",
    "pow": "Pows Power",
    "special": "Lgamma Digamma Erfinv",
    "fill": "Fill FillD Fills ZerosLike OnesLike MemSet AtomicAddrClean",
    "iota": "RangeD",
    "identity": "ReFormat",
    "reshape": "Reshape",
    "flatten": "FlattenV2",
    "squeeze": "Squeeze",
    "unsqueeze": "ExpandDims",
    "permute": "Transpose TransposeD",
    "expand": "BroadcastTo BroadcastToD",
    "tile": "TileD",
    "slice": "SliceD StridedSlice StridedSliceD StridedSliceV2",
    "split": "SplitD SplitV SplitVD",
    "unbind": "Unpack",
    "concat": "ConcatD ConcatV2 ConcatV2D",
    "stack": "Pack",
    "pad": "PadD PadV3",
    "take": "GatherV2 GatherV2D",
    "take_nd": "GatherNd",
    "index": "Index",
    "reorder": "ReverseV2 ReverseV2D Roll",
    "mirror_pad": "MirrorPad",
    "resize": "ResizeBilinearV2 ResizeBilinearV2D ResizeNearestNeighborV2 ResizeNearestNeighborV2D",
    "sum": "ReduceSumD",
    "mean": "ReduceMeanD",
    "prod": "ReduceProdD",
    "extremum": "ReduceMaxD ReduceMinD",
    "any": "ReduceAny ReduceAnyD ReduceAll ReduceAllD",
    "argmax": "ArgMaxV2 ArgMaxD ArgMin ArgMinD",
    "extremum_with_index": "ArgMaxWithValue ArgMinWithValue",
    "cumsum": "Cumsum CumsumD",
    "avg_pool": "AvgPool AvgPoolV2 AvgPoolV2D",
    "max_pool": "MaxPoolV3 Pooling MaxPoolWithArgmaxV1",
    "adaptive_pool": "AdaptiveAvgPool2d AdaptiveAvgPool3d",
    "pool_backward": "AvgPoolGrad MaxPoolGrad MaxPoolGradWithArgmaxV1 AdaptiveAvgPool2dGrad AdaptiveAvgPool3dGrad",
    "gelu": "GeluV2",
    "softplus": "SoftplusV2",
    "threshold": "ReluGrad",
    "clamp": "ClipByValue Relu6",
    "triangle": "Tril Triu",
    "bias_add": "BiasAdd",
    "batch_norm": "BatchNorm BNInfer BNInference BNInferenceD",
    "quantize": "AscendQuant AscendRequant",
    "dequantize": "AscendDequant AscendAntiQuant",
    "one_hot": "OneHotD",
    "rotary": "RotaryPositionEmbedding",
    "softmax": "SoftmaxV2",
    "log_softmax": "LogSoftmaxV2",
    "layer_norm": "LayerNorm LayerNormV3 LayerNormV4",
    "rms_norm": "RmsNorm",
    "group_norm": "GroupNorm InstanceNorm",
    "norm": "LpNorm LpNormV2",
    "normalize": "L2Normalize",
    "matmul": "MatMulV2 MatMulV3 BatchMatMul BatchMatMulV2 BatchMatMulV3 FullyConnection",
    "recurrent": "DynamicRNN",
    "convolution": "Conv2D Conv3D DepthwiseConv2D Conv2DTranspose Deconvolution",
    "convolution_backward": "Conv2DBackpropInput Conv2DBackpropFilter Conv2DBackpropInputD Conv2DBackpropFilterD",
    "attention": "FlashAttentionScore",
    "attention_backward": "FlashAttentionScoreGrad",
    "scatter": "ScatterAdd IndexPutV2 UnsortedSegmentSum EmbeddingDenseGrad EmbeddingDenseGradV2",
    "random": "DropOutGenMask DSAGenBitMask DSARandomNormal DSARandomUniform StatelessRandomNormalV2",
    "sort": "Sort TopKV2",
    "relayout": "TransData",
    "as_strided": "AsStrided",
    "allocate": "Empty NoOp",
}


def _dtype(call: Call) -> Any:
    dtype = call.node.attrs.get("dst_type")
    if not isinstance(dtype, int):
        return dtype
    if call.node.dialect != NAME:  # MindSpore numbers them otherwise
        raise call.undetermined("a numeric 'dst_type' needs the output in `tensors`, or the dialect 'ge'")
    return _DTYPES.get(dtype, dtype)


def _has_masks(call: Call) -> bool:
    return any([value for name, value in call.node.attrs.items() if name.endswith("_mask")])


def _windowed(call: Call) -> list[Tensor]:
    """A convolution or a pool on plain tensors. GE gives a stride for each of the four axes, in the data's order."""
    source, attrs = call.input(), call.node.attrs
    sizes = layouts.lettered(source)
    if sizes.keys() != {*"NCHW"} or call.get("is_transposed"):
        raise call.undetermined("its output must be declared")

    def spatial(*names: str) -> Shape:
        values = call.attribute_integers(*names)
        return tuple(dict(zip(sizes, values))[letter] for letter in "HW") if len(values) == 4 else values

    is_pool = call.meaning.op.form is Form.WINDOW
    kernel = spatial("ksize", "window") if is_pool else geometry.convolution_kernel(call) or ()
    stride = spatial("strides", "stride")
    pads = call.attribute_integers("pads", "pad", default=(0,) * 4)
    lengths = (sizes["H"], sizes["W"])
    is_same = attrs.get("padding", attrs.get("padding_mode")) == "SAME" or min(pads, default=0) < 0
    if is_same and min(stride, default=0) > 0:
        found = tuple(-(-length // step) for length, step in zip(lengths, stride))
    else:
        dilation = spatial("dilations") if attrs.get("dilations") else (1, 1)
        found = geometry.planar_window(call, kernel, stride, dilation, pads).positions(call, lengths)
    if not is_pool and "Depthwise" not in call.node.op:
        sizes["C"] = layouts.lettered(call.input(1)).get("N", sizes["C"])
    sizes.update(zip("HW", found))
    return [Tensor(tuple(sizes.values()), source.dtype, format=source.format)]


_RULES = dict.fromkeys(("convolution", "max_pool", "avg_pool"), _windowed)

GE = Dialect(
    name=NAME,
    mixes=True,
    ops=_OPS,
    attributes={
        "axis": ("axis", "concat_dim", "split_dim", "dimension", "begin_norm_axis"),
        "axes": ("axes", "axis", "dimension"),
        "keeps_axes": ("keep_dims",),
        "layout": ("data_format",),
        "dtype": (_dtype,),
        "shape": ("shape",),
        "order": ("perm",),
        "repeats": ("multiples",),
        "starts": ("begin",),
        "ends": ("end",),
        "steps": ("strides",),
        "has_masks": (_has_masks,),
        "split_sizes": ("size_splits",),
        "block": ("block_size",),
        "transposes_left": ("transpose_a", "transpose_x1", "adj_x1"),
        "transposes_right": ("transpose_b", "transpose_x2", "adj_x2"),
        "stream": (STREAM_LABEL,),
    },
    conventions={**ONNX.conventions, "has_device_shapes": True, "names_origin_axes": True, "clears_workspace": True},
    defaults=ONNX.defaults,
    implied={
        "TransData Transpose TransposeD Reshape ReFormat Cast Squeeze ExpandDims": {"is_trans_op": True},
        "ReduceSumD ReduceMeanD ReduceProdD ReduceMaxD ReduceMinD ReduceAnyD ReduceAllD": {"keeps_axes": False},
        "ArgMaxD ArgMinD": {"keeps_axes": False},
        "ArgMaxV2 ArgMin ArgMaxWithValue ArgMinWithValue": {"keeps_axes": True},
        "ZerosLike OnesLike": {"is_like_input": True},
        "ResizeBilinearV2 ResizeBilinearV2D": {"interpolation": "linear"},
        "Conv2DTranspose Deconvolution": {"is_transposed": True},
        "Conv2DBackpropInput Conv2DBackpropInputD": {"gradient_of": "input"},
        "Conv2DBackpropFilter Conv2DBackpropFilterD": {"gradient_of": "weights"},
    },
    rule=lambda call: _RULES.get(call.meaning.op.name),
    trusts=lambda call: True,
    forgives=lambda call: True,
)
