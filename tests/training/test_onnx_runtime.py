"""ONNX Runtime is the judge of every shape and dtype here."""

import random

import numpy as np
import onnx
import pytest
from onnx import parser
from onnx_models import Constant, as_text, model_of, one_node, ones
from onnx_runtime import LEVELS, assert_agrees, optimized, session

SCALE, ZERO, SIGNED_ZERO = Constant(0.1, "float32"), Constant(0, "uint8"), Constant(0, "int8")


def u8(*shape):
    return ones(*shape, dtype="uint8")


def i8(*shape):
    return ones(*shape, dtype="int8")


def i32(*shape):
    return ones(*shape, dtype="int32")


def quantized(*shape):
    return u8(*shape), SCALE, ZERO


def grouped(query, key, past, total, **more):
    lengths = Constant([total - 1], "int32"), Constant(total, "int32")
    tables = [ones(32, 8)] * 2 if more else []
    inputs = (query, key, key, past, past, *lengths, *tables)
    return one_node("ms.GroupQueryAttention", *inputs, outputs=3, num_heads=4, kv_num_heads=2, **more)


def multi_head(*inputs, **more):
    return one_node("ms.MultiHeadAttention", *inputs, num_heads=4, **more)


def dynamic_lstm():
    scales = Constant([0.1, 0.1], "float32"), Constant([0, 0], "int8")
    inputs = (ones(5, 2, 3), Constant(i8(2, 3, 16)), Constant(i8(2, 4, 16)), *[None] * 5, *scales, *scales)
    return one_node("ms.DynamicQuantizeLSTM", *inputs, outputs=3, hidden_size=4, direction="bidirectional")


WINDOW = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [0, 0, 1, 1]}
X, ROWS = ones(2, 5, 32), ones(6, 8)
NODES = [
    one_node("ms.Attention", X, ones(32, 96), ones(96), None, ones(2, 2, 4, 3, 8), outputs=2, num_heads=4),
    one_node("ms.Attention", X, ones(32, 48), ones(48), num_heads=4, qkv_hidden_sizes=[8, 8, 32]),
    one_node("ms.QAttention", u8(2, 5, 32), i8(32, 96), ones(96), SCALE, SCALE, num_heads=4),
    multi_head(X, ones(2, 7, 32), ones(2, 7, 64), ones(128)),
    multi_head(X, ones(2, 4, 7, 8), ones(2, 4, 7, 8)),
    multi_head(X, X, X, None, None, None, ones(2, 4, 3, 8), ones(2, 4, 3, 8), outputs=3),
    grouped(ones(1, 8, 128), None, None, 8),
    grouped(ones(1, 1, 64), ones(1, 1, 32), ones(1, 2, 6, 16), 7),
    grouped(ones(1, 1, 64), ones(1, 1, 32), ones(1, 2, 20, 16), 7, do_rotary=1),
    one_node(
        "Attention",
        X,
        *[ones(2, 7, 16)] * 2,
        None,
        *[ones(2, 2, 3, 8)] * 2,
        outputs=4,
        version=23,
        q_num_heads=4,
        kv_num_heads=2,
    ),
    one_node("ms.RotaryEmbedding", X, ones(2, 5, dtype="int64"), ones(9, 4), ones(9, 4), num_heads=4),
    one_node(
        "ms.FusedConv",
        ones(1, 4, 9, 9),
        ones(6, 2, 3, 3),
        ones(6),
        ones(1, 6, 4, 4),
        group=2,
        activation="Relu",
        **WINDOW,
    ),
    one_node("ms.FusedConv", ones(1, 3, 9), ones(6, 3, 3), auto_pad="SAME_UPPER", strides=[2], activation="Tanh"),
    one_node("ms.FusedGemm", ones(8, 6), ones(5, 8), ones(5), transA=1, transB=1, activation="Sigmoid"),
    one_node("ms.FusedMatMul", ones(2, 8, 6), ones(2, 5, 8), transA=1, transB=1),
    one_node("ms.FusedMatMul", ones(8, 2, 3, 6), ones(5, 2, 3, 8), transA=1, transB=1, transBatchA=1, transBatchB=1),
    one_node("ms.QGemm", *quantized(6, 8), *quantized(5, 8), i32(5), SCALE, ZERO, transB=1),
    one_node("ms.QGemm", *quantized(6, 8), *quantized(8, 5)),
    one_node("ms.DynamicQuantizeMatMul", X, i8(32, 7), ones(7), i8(7), ones(7)),
    one_node("ms.MatMulIntegerToFloat", u8(2, 5, 32), i8(32, 7), SCALE, ones(7), ZERO, i8(7), ones(7)),
    one_node("ms.MatMulInteger16", ones(6, 8, dtype="int16"), ones(8, 3, dtype="int16")),
    *(
        one_node(
            "ms.MatMulNBits", X, Constant(u8(7, 1, 4 * bits)), Constant(ones(7)), K=32, N=7, bits=bits, block_size=32
        )
        for bits in (2, 4, 8)
    ),
    one_node("ms.MatMulBnb4", X, Constant(u8(128)), Constant(ones(8)), K=32, N=8, block_size=32, quant_type=1),
    one_node(
        "ms.GatherBlockQuantized", Constant(u8(9, 16)), ones(2, 3, dtype="int64"), Constant(ones(9, 2)), block_size=16
    ),
    one_node("ms.MoE", ROWS, ones(6, 4), ones(4, 16, 8), None, ones(4, 8, 16), k=2),
    one_node("ms.CDist", ROWS, ones(3, 8)),
    one_node("ms.Inverse", np.eye(4, dtype="float32")),
    dynamic_lstm(),
    one_node("ms.QLinearConv", *quantized(1, 9, 9, 4), *quantized(6, 4, 3, 3), SCALE, ZERO, channels_last=1, **WINDOW),
    one_node("QLinearConv", *quantized(1, 4, 9, 9), u8(6, 4, 3, 3), ones(6), ZERO, SCALE, ZERO, i32(6)),
    one_node("ms.NhwcMaxPool", u8(1, 9, 8, 4), ceil_mode=1, **WINDOW),
    *(
        one_node("ms.QLinearAveragePool", *quantized(1, 9, 8, 7), SCALE, ZERO, channels_last=last, **WINDOW)
        for last in (0, 1)
    ),
    *(
        one_node("ms.QLinearGlobalAveragePool", *quantized(1, 9, 8, 7), SCALE, ZERO, channels_last=last)
        for last in (0, 1)
    ),
    *(one_node(f"ms.QLinear{op}", *quantized(6, 1), *quantized(8), SCALE, ZERO) for op in ("Add", "Mul")),
    *(one_node(f"ms.QLinear{op}", i8(6, 8), SCALE, SIGNED_ZERO, SCALE, SIGNED_ZERO) for op in ("Sigmoid", "LeakyRelu")),
    one_node("ms.QLinearSoftmax", *quantized(6, 8), SCALE, ZERO, axis=-1, opset=13),
    one_node("ms.QLinearWhere", ones(6, 1, dtype="bool"), *quantized(8), *quantized(1), SCALE, ZERO),
    one_node("ms.QLinearConcat", SCALE, ZERO, *quantized(6, 8), *quantized(6, 3), axis=1),
    one_node("ms.QuantizeLinear", ROWS, SCALE, SIGNED_ZERO),
    one_node("ms.QuantizeLinear", ROWS, ones(8), ones(8, dtype="uint16"), axis=1),
    one_node("ms.DequantizeLinear", ones(6, 8, dtype="int16"), SCALE),
    one_node("ms.EmbedLayerNormalization", i32(2, 5), None, ROWS, ROWS, None, ones(8), ones(8), i32(2, 5), outputs=3),
    one_node("ms.SkipLayerNormalization", X, X, ones(32), ones(32), ones(32)),
    one_node("ms.ExpandDims", ROWS, Constant(-1, "int32")),
    one_node("ms.Pad", ROWS, Constant([1, 0, 2, 3])),
    one_node("ms.GridSample", ones(1, 2, 4, 4), ones(1, 3, 5, 2)),
    one_node("STFT", ones(1, 100, 1), Constant(5), Constant(ones(20)), Constant(20)),
    one_node("GroupNormalization", ones(1, 4, 8, 8), ones(2), ones(2), num_groups=2, version=18),
]


@pytest.mark.parametrize(("model", "feeds"), NODES, ids=[model.graph.node[0].op_type for model, _ in NODES])
def test_one_op(model, feeds):
    assert_agrees(model, feeds)


def random_pool(rng):
    kernel = [rng.randint(1, 4) for _ in range(2)]
    pads = [rng.randrange(size) for size in kernel * 2]
    window = {
        "kernel_shape": kernel,
        "pads": pads,
        "strides": rng.choices([1, 2, 3], k=2),
        "ceil_mode": rng.randint(0, 1),
    }
    x = ones(1, 1, rng.randint(4, 9), rng.randint(4, 9))
    return one_node(rng.choice(["MaxPool", "AveragePool", "LpPool"]), x, version=rng.choice([18, 22]), **window)


def random_slice(rng):
    bounds = [Constant([rng.randint(-12, 12)]) for _ in range(2)]
    return one_node(
        "Slice", ones(3, 5), *bounds, Constant([rng.randint(-2, 1)]), Constant([rng.choice([-2, -1, 1, 3])])
    )


def random_resize(rng):
    scales = Constant([1, 1, rng.randint(1, 30) / 10, rng.randint(3, 9) / 3], "float32")
    return one_node("Resize", ones(1, 1, 10 * rng.randint(1, 5), 3 * rng.randint(1, 9)), None, scales)


def random_einsum(rng):
    sizes = dict(zip("abcde", (2, 3, 4, 5, 6)))
    terms = ["".join(rng.sample("abcde", rng.randint(1, 3))) for _ in range(rng.randint(1, 3))]
    used = sorted(set("".join(terms)))
    result = "".join(rng.sample(used, rng.randint(0, len(used))))
    dots, batch = rng.choice([("", ()), ("...", (7,))])
    equation = ",".join(dots + term for term in terms) + rng.choice(["", f"->{dots}{result}"])
    return one_node("Einsum", *(ones(*batch, *map(sizes.get, term)) for term in terms), equation=equation)


@pytest.mark.parametrize("make", [random_pool, random_slice, random_resize, random_einsum])
def test_random_parameters(make):
    rng = random.Random(0)
    for _ in range(80):
        assert_agrees(*make(rng))


def with_weights(text, feeds, **shapes):
    rng = np.random.default_rng(0)
    graph = parser.parse_model(as_text(f"g () => () {{ {text} }}")).graph
    weights = {name: rng.standard_normal(shape).astype("float32") for name, shape in shapes.items()}
    model = model_of(graph.node, feeds, weights, ["y"])
    return onnx.shape_inference.infer_shapes(model), feeds


def convolutions():
    text = """
        a = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, w1, b1)  b = Relu(a)
        c = MaxPool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1> (b)
        d = Conv <pads = [1, 1, 1, 1], group = 32> (c, w2)  e = Add(d, c)  f = Sigmoid(e)
        twice = Constant <value = float[4] {1, 1, 2, 2}> ()
        g = Resize <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"> (f, "", twice)
        h = Concat <axis = 1> (g, g)  i = Conv(h, w3)  j = AveragePool <kernel_shape = [2, 2]> (i)
        k = GlobalAveragePool(j)  l = Flatten(k)  m = Gemm <transB = 1> (l, w4, b4)  y = Relu(m)"""
    weights = {
        "w1": (32, 20, 3, 3),
        "b1": (32,),
        "w2": (32, 1, 3, 3),
        "w3": (20, 64, 1, 1),
        "w4": (10, 20),
        "b4": (10,),
    }
    return with_weights(text, {"x": ones(1, 20, 18, 18)}, **weights)


def transformer():
    text = """
        split = Constant <value = int64[4] {2, 6, 4, 8}> ()  joined = Constant <value = int64[3] {2, 6, 32}> ()
        x = Gather(table, ids)  p = MatMul(x, w1)  q = Add(p, b1)  r = Reshape(q, split)
        heads = Transpose <perm = [0, 2, 1, 3]> (r)  keys = Transpose <perm = [0, 1, 3, 2]> (heads)
        s = MatMul(heads, keys)  t = Softmax <axis = -1> (s)  u = MatMul(t, heads)
        v = Transpose <perm = [0, 2, 1, 3]> (u)  o = Reshape(v, joined)  skip = Add(o, x)
        n = LayerNormalization(skip, b1, b1)  wide = MatMul(n, w2)  biased = Add(wide, b2)
        active = Gelu(biased)  y = MatMul(active, w3)"""
    weights = {"table": (50, 32), "w1": (32, 32), "b1": (32,), "w2": (32, 64), "b2": (64,), "w3": (64, 32)}
    return with_weights(text, {"ids": ones(2, 6, dtype="int64")}, **weights)


def quantize(model, feeds, how, path):
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        left = iter([feeds])

        def get_next(self):
            return next(self.left, None)

    onnx.save(model, path)
    unsigned = quantization.QuantType.QUInt8
    if how == "dynamic":
        quantization.quantize_dynamic(path, path, weight_type=unsigned)
    elif how:
        form = quantization.QuantFormat[how]
        quantization.quantize_static(path, path, Samples(), quant_format=form, activation_type=unsigned)
    return onnx.load(path)


@pytest.mark.parametrize("how", ["", "dynamic", "QDQ", "QOperator"])
@pytest.mark.parametrize("network", [convolutions, transformer])
def test_what_the_optimizer_and_the_quantizers_write(network, how, tmp_path):
    model, feeds = network()
    model = quantize(model, feeds, how, tmp_path / "model.onnx")
    assert_agrees(model, feeds)
    assert_agrees(optimized(model, LEVELS.ORT_ENABLE_EXTENDED, tmp_path), feeds)
    fully = optimized(model, LEVELS.ORT_ENABLE_ALL, tmp_path)
    assert_agrees(fully, feeds)
    assert any(node.domain for node in fully.graph.node) or how == "dynamic"


GROWING = """g (float[2, 3] x) => (float[a, b] y, float[c, d] sums) <int64 n = {5}, bool go = {1}> {
    y, sums = Loop(n, go, x) <
    body = b (int64 i, bool c, float[e, f] state) => (bool c2, float[g, h] next, float[1] sum) {
        c2 = Identity(c)  next = Concat <axis = 0> (state, x)
        all = ReduceSum(next)  one = Constant <value = int64[1] {1}> ()  sum = Reshape(all, one)
    }>
}"""
COUNTING = """g (float[9, 4] x) => (float[a, b, c] rows) <bool go = {1}, int64[1] first = {0}> {
    last, rows = Loop("", go, first) <
    body = b (int64 i, bool c, int64[1] at) => (bool c2, int64[1] end, float[d, e] row) {
        two = Constant <value = int64[1] {2}> ()  most = Constant <value = int64[1] {7}> ()
        end = Add(at, two)  less = Less(end, most)  c2 = Squeeze(less)  row = Slice(x, at, end)
    }>
}"""
APPENDING = """g (float[4, 3] x) => (float[a, b, c] y) <int64 n = {3}, bool go = {1}> {
    none = SequenceEmpty()
    all = Loop(n, go, none) <body = b (int64 i, bool c, seq(float[]) some) => (bool c2, seq(float[]) more) {
        c2 = Identity(c)  e = Exp(x)  more = SequenceInsert(some, e)
    }>
    y = ConcatFromSequence <axis = 1, new_axis = 1> (all)
}"""
SCANNING = """g (float[4] s, float[4, 7] x) => (float[a] last, float[b, c] every) {
    last, every = Scan(s, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [-1],
        body = b (float[4] state, float[4] one) => (float[4] next, float[4] out) {
            next = Add(state, one)  out = Sin(next) }>
}"""
SPLITTING = """g (float[4, 10] x) => (float[a, b] y) <int64 k = {4}, int64 i = {-1}> {
    pieces = SplitToSequence <axis = 1> (x, k)  last = SequenceAt(pieces, i)  rest = SequenceErase(pieces)
    joined = ConcatFromSequence <axis = 0> (rest)  y = MatMul(joined, last)
}"""


@pytest.mark.parametrize("text", [GROWING, COUNTING, APPENDING, SCANNING, SPLITTING], ids=range(5))
def test_loops_and_sequences(text):
    model = parser.parse_model(as_text(text))
    feeds = {each.name: ones(*each.shape) for each in session(model).get_inputs()}
    assert_agrees(model, feeds)
