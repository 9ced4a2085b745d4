"""The op table: one vocabulary for ATen, ONNX, GE and MindSpore.

A row's names read "ATen | ONNX | GE | MindSpore". An ATen name stands for all of its overloads, unless another row
names one. Costs are per element, in additions; they only weigh ops within a work class, whose price is fitted.
"""

from dataclasses import dataclass
from enum import StrEnum, auto
from functools import lru_cache

from fusecost.graph import geometry, views
from fusecost.graph import inference as infer
from fusecost.graph.call import ATEN_PREFIXES, aten_path
from fusecost.graph.types import Node


class Compute(StrEnum):
    RESHAPE = auto()
    ELEMENTWISE = auto()
    BROADCAST = auto()
    REDUCE = auto()
    OPAQUE = auto()


class Category(StrEnum):
    CUBE = auto()
    ACCUMULATE = auto()
    SIMPLE = auto()
    BROADCAST = auto()
    REDUCE = auto()
    RESHAPE = auto()
    CONCAT_SLICE = auto()
    COMPLEX = auto()


class Work(StrEnum):
    """Ops whose speeds go together from one device to the next."""

    SIMPLE = auto()
    COMPARE = auto()
    SELECT = auto()
    CONVERT = auto()
    INDEX = auto()
    DIVIDE = auto()
    EXP = auto()
    LOG = auto()
    TRIG = auto()
    TANH = auto()
    ERF = auto()
    SPECIAL = auto()


class Form(StrEnum):
    """The loop that computes an op."""

    POINTWISE = auto()
    FILL = auto()
    VIEW = auto()
    CONCAT = auto()
    INSERT = auto()  # a tensor written into part of a larger one
    LOOKUP = auto()
    WINDOW = auto()
    SPREAD = auto()  # the gradient of a window
    REDUCE = auto()
    SCAN = auto()
    COMPOSITE = auto()  # costs what its decomposition costs
    LIBRARY = auto()  # no generated loop computes it


@dataclass(frozen=True, slots=True, eq=False)
class Op:
    name: str
    names: str
    form: Form
    compute: Compute
    category: Category
    infer: infer.Rule
    work: Work = Work.SIMPLE
    cost: int = 1
    view: views.ViewRule | None = None
    lookup: geometry.LookupRule | None = None
    keeps_floats: bool = False  # given floating tensors that are all alike, it gives another such

    def spellings(self) -> dict[str, list[str]]:
        columns = (column.split() for column in self.names.split("|"))
        return dict(zip(("aten", "onnx", "ge", "mindspore"), columns, strict=True))


def _pointwise(name: str, names: str, work: Work = Work.SIMPLE, cost: int = 1, rule: infer.Rule | None = None) -> Op:
    cheap = work in (Work.SIMPLE, Work.COMPARE, Work.SELECT, Work.CONVERT, Work.INDEX)
    rule = rule or (infer.predicate if work is Work.COMPARE else infer.pointwise if cheap else infer.floating)
    category = Category.SIMPLE if cheap or work is Work.DIVIDE else Category.COMPLEX
    keeps_floats = rule in (infer.pointwise, infer.floating) and work is not Work.SELECT
    return Op(name, names, Form.POINTWISE, Compute.ELEMENTWISE, category, rule, work, cost, keeps_floats=keeps_floats)


def _view(name: str, names: str, rule: views.ViewRule, compute: Compute, category: Category) -> Op:
    return Op(name, names, Form.VIEW, compute, category, infer.viewed(rule), cost=0, view=rule)


def _reshape(name: str, names: str, rule: views.ViewRule) -> Op:
    return _view(name, names, rule, Compute.RESHAPE, Category.RESHAPE)


def _slice(name: str, names: str, rule: views.ViewRule) -> Op:
    return _view(name, names, rule, Compute.OPAQUE, Category.CONCAT_SLICE)


def _placing(name: str, names: str, form: Form, rule: infer.Rule) -> Op:
    return Op(name, names, form, Compute.OPAQUE, Category.CONCAT_SLICE, rule, Work.SELECT)


def _lookup(name: str, names: str, rule: geometry.LookupRule, shapes: infer.Rule | None = None) -> Op:
    shapes = shapes or infer.looked_up(rule)
    return Op(name, names, Form.LOOKUP, Compute.OPAQUE, Category.COMPLEX, shapes, Work.INDEX, 2, lookup=rule)


def _reduce(name: str, names: str, rule: infer.Rule = infer.reduce, cost: int = 1) -> Op:
    return Op(name, names, Form.REDUCE, Compute.REDUCE, Category.REDUCE, rule, cost=cost)


def _accumulate(name: str, names: str, form: Form, rule: infer.Rule, cost: int = 1) -> Op:
    return Op(name, names, form, Compute.OPAQUE, Category.ACCUMULATE, rule, cost=cost)


def _activation(name: str, names: str, rule: infer.Rule = infer.same) -> Op:
    return Op(name, names, Form.COMPOSITE, Compute.ELEMENTWISE, Category.COMPLEX, rule)


def _normalization(name: str, names: str, rule: infer.Rule = infer.same) -> Op:
    return Op(name, names, Form.COMPOSITE, Compute.REDUCE, Category.COMPLEX, rule)


def _library(name: str, names: str, category: Category, rule: infer.Rule = infer.declared, cost: int = 1) -> Op:
    return Op(name, names, Form.LIBRARY, Compute.OPAQUE, category, rule, cost=cost)


UNKNOWN = _library("unknown", "|||", Category.COMPLEX)

# fmt: off
OPS: dict[str, Op] = {op.name: op for op in (
    _pointwise("add", "add | Add Sum Mean | Add AddV2 AddN Adds Eltwise | Add TensorAdd AddN"),
    _pointwise("sub", "sub rsub | Sub | Sub | Sub"),
    _pointwise("mul", "mul | Mul | Mul Muls | Mul"),
    _pointwise("fma", "fma addcmul lerp | | Axpy AxpyV2 FusedMulAdd Scale SquaredDifference DropOutDoMask |"),
    _pointwise("square", "square | | Square | Square"),
    _pointwise("neg", "neg | Neg | Neg | Neg"),
    _pointwise("abs", "abs | Abs | Abs | Abs"),
    _pointwise("sign", "sign sgn | Sign | Sign | Sign", cost=3),
    _pointwise("relu", "relu | Relu | Relu | ReLU"),
    _pointwise("maximum", "maximum max.other fmax clamp_min | Max | Maximum | Maximum", cost=2),
    _pointwise("minimum", "minimum min.other fmin clamp_max | Min | Minimum | Minimum", cost=2),
    _pointwise("round", "round floor ceil trunc | Round Floor Ceil | Round Rint Floor Ceil | Round Floor Ceil"),
    _pointwise("bitwise", "bitwise_and bitwise_or bitwise_xor bitwise_not bitwise_left_shift bitwise_right_shift"
               " __and__ __or__ | BitwiseAnd BitwiseOr BitwiseXor BitwiseNot BitShift | BitwiseAnd BitwiseOr |"),
    _pointwise("logical", "logical_and logical_or logical_xor logical_not | And Or Xor Not"
               " | LogicalAnd LogicalOr LogicalNot | LogicalAnd LogicalOr LogicalNot", rule=infer.predicate),
    _pointwise("compare", "eq ne lt le gt ge isnan isinf isfinite signbit"
               " | Equal Less LessOrEqual Greater GreaterOrEqual IsNaN IsInf"
               " | Equal NotEqual Less LessEqual Greater GreaterEqual IsNan IsInf IsFinite"
               " | Equal NotEqual Less LessEqual Greater GreaterEqual IsNan IsInf IsFinite", Work.COMPARE),
    _pointwise("where", "where masked_fill | Where | Select SelectV2 MaskedFill | Select", Work.SELECT),
    _pointwise("copy", "clone contiguous copy lift_fresh_copy | | TensorMove | Assign InplaceAssign", cost=0,
               rule=infer.same),
    _pointwise("cast", "convert_element_type _to_copy to type_as | Cast CastLike | Cast | Cast CReal CImag Complex",
               Work.CONVERT, rule=infer.cast),
    _pointwise("div", "div true_divide addcdiv | Div | Div RealDiv DivNoNan | Div RealDiv", Work.DIVIDE, 4),
    _pointwise("mod", "remainder fmod floor_divide | Mod"
               " | Mod FloorMod FloorDiv | Mod FloorMod FloorDiv", Work.DIVIDE, 12, infer.pointwise),
    _pointwise("pool_indices", "_low_memory_max_pool_offsets_to_indices | | |", Work.INDEX, 24, infer.indices),
    _pointwise("reciprocal", "reciprocal | Reciprocal | Reciprocal | Reciprocal", Work.DIVIDE, 4),
    _pointwise("sqrt", "sqrt | Sqrt | Sqrt | Sqrt", Work.DIVIDE, 6),
    _pointwise("rsqrt", "rsqrt | | Rsqrt | Rsqrt", Work.DIVIDE, 10),
    _pointwise("exp", "exp exp2 expm1 | Exp | Exp Expm1 | Exp Expm1", Work.EXP, 16),
    _pointwise("sigmoid", "sigmoid | Sigmoid | Sigmoid | Sigmoid", Work.EXP, 20),
    _pointwise("log", "log log2 log10 | Log | Log | Log", Work.LOG, 28),
    _pointwise("log1p", "log1p | | Log1p | Log1p", Work.LOG, 32),
    _pointwise("sin", "sin | Sin | Sin | Sin", Work.TRIG, 16),
    _pointwise("cos", "cos | Cos | Cos | Cos", Work.TRIG, 16),
    _pointwise("tan", "tan | Tan | Tan | Tan", Work.TRIG, 24),
    _pointwise("tanh", "tanh | Tanh | Tanh | Tanh", Work.TANH, 40),
    _pointwise("hyperbolic", "sinh cosh asinh acosh atanh | Sinh Cosh Asinh Acosh Atanh | Sinh Cosh Asinh Acosh Atanh"
               " | Sinh Cosh Asinh Acosh Atanh", Work.TANH, 40),
    _pointwise("erf", "erf erfc | Erf | Erf Erfc | Erf Erfc", Work.ERF, 24),
    _pointwise("atan", "atan atan2 asin acos | Atan Asin Acos | Atan Atan2 Asin Acos | Atan Atan2 Asin ACos",
               Work.SPECIAL, 36),
    _pointwise("pow", "pow | Pow | Pow Pows Power | Pow", Work.SPECIAL, 64, infer.pointwise),
    _pointwise("special", "lgamma digamma erfinv xlogy hypot | | Lgamma Digamma Erfinv |", Work.SPECIAL, 64),

    Op("fill", "full zeros ones full_like zeros_like ones_like new_full new_zeros new_ones fill scalar_tensor"
       " | ConstantOfShape | Fill FillD Fills ZerosLike OnesLike MemSet AtomicAddrClean | ZerosLike OnesLike",
       Form.FILL, Compute.BROADCAST, Category.BROADCAST, infer.fill, cost=0),
    Op("iota", "iota arange | Range | Range RangeD | Range",
       Form.FILL, Compute.BROADCAST, Category.BROADCAST, infer.iota, Work.INDEX),

    _reshape("identity", "alias detach | Identity | Identity ReFormat | Identity", views.same),
    _reshape("reshape", "view _unsafe_view reshape | Reshape | Reshape | Reshape", views.reshape),
    _reshape("flatten", "flatten | Flatten | Flatten FlattenV2 | Flatten", views.flatten),
    _reshape("squeeze", "squeeze | Squeeze | Squeeze | Squeeze", views.squeeze),
    _reshape("unsqueeze", "unsqueeze | Unsqueeze | Unsqueeze ExpandDims | ExpandDims", views.unsqueeze),
    _view("permute", "permute t transpose | Transpose | Transpose TransposeD | Transpose",
          views.permute, Compute.OPAQUE, Category.RESHAPE),
    _view("depth_to_space", "pixel_shuffle | DepthToSpace | DepthToSpace | DepthToSpace",
          views.depth_to_space, Compute.OPAQUE, Category.RESHAPE),
    _view("space_to_depth", "pixel_unshuffle | SpaceToDepth | SpaceToDepth | SpaceToDepth",
          views.space_to_depth, Compute.OPAQUE, Category.RESHAPE),
    _view("expand", "expand | Expand | BroadcastTo BroadcastToD | BroadcastTo",
          views.expand, Compute.BROADCAST, Category.BROADCAST),
    _view("tile", "repeat tile | Tile | Tile TileD | Tile", views.tile, Compute.BROADCAST, Category.BROADCAST),
    _slice("slice", "slice | Slice | Slice SliceD StridedSlice StridedSliceD StridedSliceV2"
           " | Slice StridedSlice UnPadAkg", views.slice_),
    _slice("select", "select | | |", views.select),
    _slice("split", "split split_with_sizes | Split | Split SplitD SplitV SplitVD | Split", views.split),
    _slice("unbind", "unbind | | Unpack | Unstack", views.unbind),
    _slice("unfold", "unfold | | |", views.unfold),

    _placing("concat", "cat concat | Concat | Concat ConcatD ConcatV2 ConcatV2D | Concat", Form.CONCAT, infer.concat),
    _placing("stack", "stack | | Pack | Stack", Form.COMPOSITE, infer.stack),
    _placing("pad", "constant_pad_nd pad | Pad | Pad PadD PadV3 | Pad PadAkg", Form.INSERT, infer.pad),
    _placing("slice_scatter", "slice_scatter | | |", Form.INSERT, infer.same),
    _placing("select_scatter", "select_scatter | | |", Form.INSERT, infer.same),

    _lookup("take", "embedding index_select | Gather | Gather GatherV2 GatherV2D | Gather", geometry.take),
    _lookup("take_elements", "gather | GatherElements | GatherElements | GatherD", geometry.take_elements),
    _lookup("take_nd", "| GatherND | GatherNd | GatherNd", geometry.take_nd),
    _lookup("index", "index _unsafe_index | | Index |", geometry.index),
    _lookup("reorder", "flip roll | | ReverseV2 ReverseV2D Roll | ReverseV2 Roll", geometry.reorder),
    _lookup("mirror_pad", "reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d | | MirrorPad"
            " | MirrorPad", geometry.remap, infer.pad),
    _lookup("resize", "upsample_nearest1d upsample_nearest2d upsample_bilinear2d upsample_bicubic2d | Resize Upsample"
            " | Upsample ResizeBilinearV2 ResizeBilinearV2D ResizeNearestNeighborV2 ResizeNearestNeighborV2D"
            " | ResizeBilinearV2 ResizeNearestNeighbor", geometry.remap, infer.declared),

    _reduce("sum", "sum | ReduceSum | ReduceSum ReduceSumD | ReduceSum", infer.accumulated(infer.reduce)),
    _reduce("mean", "mean | ReduceMean GlobalAveragePool | ReduceMean ReduceMeanD | ReduceMean"),
    _reduce("prod", "prod | ReduceProd | ReduceProd ReduceProdD | ReduceProd", infer.accumulated(infer.reduce)),
    _reduce("extremum", "amax amin max min | ReduceMax ReduceMin GlobalMaxPool"
            " | ReduceMax ReduceMaxD ReduceMin ReduceMinD | ReduceMax ReduceMin", cost=2),
    _reduce("any", "any all | | ReduceAny ReduceAnyD ReduceAll ReduceAllD | ReduceAny ReduceAll ElemAny",
            infer.reduce_to("bool")),
    _reduce("argmax", "argmax argmin | ArgMax ArgMin | ArgMaxV2 ArgMaxD ArgMin ArgMinD | Argmax Argmin",
            infer.reduce_to("int64"), 6),
    _reduce("extremum_with_index", "max.dim min.dim | | ArgMaxWithValue ArgMinWithValue |",
            infer.reduce_to(None, "int64"), 8),
    _reduce("var_mean", "var_mean var std std_mean | | |", infer.reduce_to(None, None), 4),

    _accumulate("cumsum", "cumsum cumprod | CumSum | Cumsum CumsumD | CumSum", Form.SCAN,
                infer.accumulated(infer.same)),
    _accumulate("avg_pool", "avg_pool1d avg_pool2d avg_pool3d | AveragePool LpPool | AvgPool AvgPoolV2 AvgPoolV2D"
                " | AvgPool", Form.WINDOW, infer.pool),
    _accumulate("max_pool", "max_pool1d max_pool2d max_pool3d max_pool2d_with_indices max_pool3d_with_indices"
                " _low_memory_max_pool_with_offsets | MaxPool | MaxPool MaxPoolV3 Pooling MaxPoolWithArgmaxV1"
                " | MaxPool", Form.WINDOW, infer.pool, 2),
    _accumulate("adaptive_pool", "_adaptive_avg_pool2d adaptive_avg_pool2d adaptive_max_pool2d"
                " | | AdaptiveAvgPool2d AdaptiveAvgPool3d |", Form.WINDOW, infer.declared),
    _accumulate("pool_backward", "avg_pool2d_backward max_pool2d_with_indices_backward _adaptive_avg_pool2d_backward"
                " | | AvgPoolGrad MaxPoolGrad MaxPoolGradWithArgmaxV1 AdaptiveAvgPool2dGrad AdaptiveAvgPool3dGrad"
                " | AvgPoolGrad MaxPoolGrad", Form.SPREAD, infer.second_input, 6),

    _activation("gelu", "gelu | Gelu FastGelu BiasGelu | Gelu GeluV2 FastGelu | GeLU FastGeLU"),
    _activation("silu", "silu | Swish QuickGelu | Swish | SiLU"),
    _activation("mish", "mish | Mish | Mish | Mish"),
    _activation("softplus", "softplus | Softplus | Softplus SoftplusV2 | Softplus"),
    _activation("softsign", "| Softsign | Softsign | Softsign"),
    _activation("elu", "elu selu celu | Elu Selu Celu | Elu Selu | Elu SeLU"),
    _activation("leaky_relu", "leaky_relu prelu _prelu_kernel | LeakyRelu PRelu | LeakyRelu PRelu | PReLU"),
    _activation("threshold", "threshold threshold_backward | ThresholdedRelu | ReluGrad | ReluGrad"),
    _activation("clamp", "clamp clip hardtanh relu6 | Clip | ClipByValue Relu6 | ReLU6"),
    _activation("hardsigmoid", "hardsigmoid | HardSigmoid | HardSigmoid | HSigmoid"),
    _activation("hardswish", "hardswish | HardSwish | HardSwish | HSwish"),
    _activation("dropout", "dropout | Dropout | Dropout | Dropout", infer.with_mask),
    _activation("triangle", "tril triu | Trilu | Tril Triu | Tril Triu"),
    _activation("bias_add", "| | BiasAdd | BiasAdd"),
    _activation("batch_norm", "batch_norm _native_batch_norm_legit_no_training | BatchNormalization"
                " | BatchNorm BNInfer BNInference BNInferenceD | BatchNorm"),
    _activation("quantize", "| QuantizeLinear | AscendQuant AscendRequant |", infer.declared),
    _activation("dequantize", "| DequantizeLinear | AscendDequant AscendAntiQuant |", infer.declared),
    _activation("one_hot", "one_hot | OneHot | OneHot OneHotD | OneHot", infer.declared),
    _activation("rotary", "| RotaryEmbedding | RotaryPositionEmbedding |"),
    _normalization("softmax", "softmax _softmax _safe_softmax | Softmax | Softmax SoftmaxV2 | Softmax"),
    _normalization("log_softmax", "log_softmax _log_softmax | LogSoftmax | LogSoftmaxV2 | LogSoftmax"),
    _normalization("layer_norm", "layer_norm native_layer_norm | LayerNormalization | LayerNorm LayerNormV3"
                   " LayerNormV4 | LayerNorm", infer.layer_norm),
    _normalization("rms_norm", "rms_norm _fused_rms_norm | RMSNormalization SimplifiedLayerNormalization | RmsNorm"
                   " | RmsNorm", infer.layer_norm),
    _normalization("skip_norm", "| SkipLayerNormalization SkipSimplifiedLayerNormalization | |", infer.skip_norm),
    _normalization("group_norm", "group_norm native_group_norm instance_norm"
                   " | GroupNormalization InstanceNormalization | GroupNorm InstanceNorm | GroupNorm"),
    _normalization("norm", "linalg_vector_norm | ReduceL1 ReduceL2 ReduceSumSquare | LpNorm LpNormV2 |", infer.reduce),
    _normalization("normalize", "| LpNormalization | L2Normalize | L2Normalize"),
    _normalization("logsumexp", "logsumexp | ReduceLogSumExp ReduceLogSum | |", infer.reduce),
    _normalization("dynamic_quantize", "| DynamicQuantizeLinear | |", infer.declared),

    _library("matmul", "mm bmm addmm baddbmm matmul linear mv dot _int_mm _scaled_mm"
             " | MatMul Gemm MatMulInteger QLinearMatMul MatMulNBits FusedMatMul"
             " | MatMul MatMulV2 MatMulV3 BatchMatMul BatchMatMulV2 BatchMatMulV3 FullyConnection"
             " | MatMul BatchMatMul", Category.CUBE, infer.matmul, 2),
    _library("einsum", "einsum | Einsum | Einsum | Einsum", Category.CUBE, cost=2),
    _library("recurrent", "lstm gru | LSTM GRU RNN | DynamicRNN | LSTM", Category.CUBE, cost=2),
    _library("convolution", "convolution _convolution conv1d conv2d conv3d conv_transpose1d conv_transpose2d"
             " | Conv ConvTranspose ConvInteger | Conv2D Conv3D DepthwiseConv2D Conv2DTranspose Deconvolution"
             " | Conv2D", Category.CUBE, infer.convolution, 2),
    _library("convolution_backward", "convolution_backward | | Conv2DBackpropInput Conv2DBackpropFilter"
             " Conv2DBackpropInputD Conv2DBackpropFilterD | Conv2DBackpropInput Conv2DBackpropFilter",
             Category.CUBE, cost=4),
    _library("attention", "scaled_dot_product_attention _scaled_dot_product_flash_attention"
             " _scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_efficient_attention"
             " _scaled_dot_product_cudnn_attention | Attention MultiHeadAttention GroupQueryAttention"
             " | FlashAttentionScore | FlashAttentionScore", Category.CUBE, infer.attention, 4),
    _library("attention_backward", "_scaled_dot_product_flash_attention_backward"
             " _scaled_dot_product_flash_attention_for_cpu_backward _scaled_dot_product_efficient_attention_backward"
             " _scaled_dot_product_cudnn_attention_backward | | FlashAttentionScoreGrad | FlashAttentionScoreGrad",
             Category.CUBE, cost=10),
    _library("scatter", "scatter scatter_add scatter_reduce index_put _unsafe_index_put index_add index_copy"
             " _unsafe_masked_index_put_accumulate embedding_dense_backward as_strided_scatter"
             " | ScatterND ScatterElements Scatter | ScatterAdd ScatterElements IndexPutV2 UnsortedSegmentSum"
             " EmbeddingDenseGrad EmbeddingDenseGradV2 | TensorScatterAdd UnsortedSegmentSum",
             Category.ACCUMULATE, infer.same, 4),
    _library("random", "rand randn randint rand_like randn_like randint_like bernoulli native_dropout uniform normal"
             " inductor_random inductor_randint inductor_seeds inductor_lookup_seed"
             " | RandomUniform RandomNormal RandomUniformLike RandomNormalLike Bernoulli Multinomial"
             " | RandomUniform DropOutGenMask DSAGenBitMask DSARandomNormal DSARandomUniform StatelessRandomNormalV2"
             " | StandardNormal UniformReal", Category.COMPLEX, infer.fill, 32),
    _library("local_response_norm", "| LRN | LRN | LRN", Category.COMPLEX, infer.same, 32),
    _library("sort", "sort argsort topk | TopK | Sort TopK TopKV2 | Sort TopK", Category.COMPLEX, cost=64),
    _library("filter", "nonzero masked_select | NonZero Compress NonMaxSuppression | NonZero | NonZero",
             Category.COMPLEX, cost=4),
    _library("relayout", "| | TransData | TransData", Category.RESHAPE),
    _library("as_strided", "as_strided view.dtype | | AsStrided |", Category.RESHAPE, infer.fill, 0),
    _library("allocate", "empty empty_like empty_strided empty_permuted new_empty new_empty_strided | | Empty NoOp |",
             Category.BROADCAST, infer.fill, 0),
    UNKNOWN,
)}
# fmt: on

_BY_ATEN_NAME = {name: op for op in OPS.values() for name in op.spellings()["aten"]}
_BY_OTHER_NAME = {
    name.lower(): op
    for op in OPS.values()
    for dialect, names in op.spellings().items()
    if dialect != "aten"
    for name in names
}
_ONNX_NAMES = {name.lower() for op in OPS.values() for name in op.spellings()["onnx"]}
# Views in PyTorch's sense: they share memory with their input, so no kernel ever runs them.
_FREE_IN_ATEN = {"identity", "reshape", "squeeze", "unsqueeze", "permute", "expand"}
_FREE_IN_ATEN |= {"slice", "select", "split", "unbind", "unfold"}


@lru_cache(maxsize=4096)
def find_op(spelling: str) -> Op:
    if not spelling.startswith(ATEN_PREFIXES):
        op = _BY_OTHER_NAME.get(spelling.lower(), UNKNOWN)
        return op if _BY_ATEN_NAME.get(spelling, op) is op else UNKNOWN  # a bare "sum" is ATen's or ONNX's
    name = aten_path(spelling).partition(".")[2]
    return _BY_ATEN_NAME.get(name) or _BY_ATEN_NAME.get(name.partition(".")[0], UNKNOWN)


def op_of(node: Node) -> Op:
    op = find_op(node.op)
    return (
        OPS["random"] if op.name == "dropout" and (node.attrs.get("training_mode") or node.attrs.get("train")) else op
    )


def is_vendor_only(spelling: str) -> bool:
    """Whether only GE or MindSpore has an op of this name."""
    return not spelling.startswith(ATEN_PREFIXES) and spelling.lower() not in _ONNX_NAMES


@lru_cache(maxsize=4096)
def is_free_view(spelling: str) -> bool:
    """Whether a node of this op costs nothing and belongs to no group."""
    return spelling.startswith(ATEN_PREFIXES) and find_op(spelling).name in _FREE_IN_ATEN
