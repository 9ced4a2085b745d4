"""The same work, spelled two ways, costs about the same for every compiler."""

import random
from math import prod

import numpy as np
import pytest
from helpers import row
from onnx_models import Constant, from_text, graph_of, one_node

import fusecost
from fusecost.readers.graph_json import graph_to_json

MODELS = {"cpp": "inductor-cpu", "triton": "inductor-h200", "ascend": "ascend"}
pytestmark = pytest.mark.parametrize("codegen", MODELS)


def blank(*shape, dtype="float32"):
    return np.broadcast_to(np.zeros((), dtype), shape)


def single(*arguments, **more):
    return graph_of(one_node(*arguments, **more)[0])


def operations(graph, codegen):
    """Of matrix products, two for each multiplication."""
    rows = [row(graph, [node.name], codegen) for node in graph.nodes]
    return sum(each["library.matrix"] + each["library.matrix_half"] for each in rows)


def time_us(graph, codegen):
    return fusecost.plan(graph, MODELS[codegen]).time_us


def assert_alike(first, second, codegen, within=1.5):
    assert operations(first, codegen) == pytest.approx(operations(second, codegen), rel=1e-5)
    assert 1 / within < time_us(first, codegen) / time_us(second, codegen) < within


def draws(count, choices=(64, 128, 192, 384, 1024), rounds=5):
    rng = random.Random(count)
    return [rng.choices(choices, k=count) for _ in range(rounds)]


def test_einsum_and_matmul(codegen):
    for m, n, k in draws(3):
        for equation, shapes, plain in [
            ("ik,kj->ij", [(m, k), (k, n)], [(m, k), (k, n)]),
            ("ki,jk", [(k, m), (n, k)], [(m, k), (k, n)]),
            ("bik,kj->bij", [(4, m, k), (k, n)], [(4 * m, k), (k, n)]),
            ("bqhd,bkhd->bhqk", [(2, m, 3, k), (2, n, 3, k)], [(6, m, k), (6, k, n)]),
            ("...ik,...kj->...ij", [(2, 3, m, k), (2, 3, k, n)], [(6, m, k), (6, k, n)]),
        ]:
            spelled = single("Einsum", *(blank(*shape) for shape in shapes), equation=equation)
            assert_alike(spelled, single("MatMul", *(blank(*shape) for shape in plain)), codegen)


def test_an_einsum_that_sums_no_product_is_no_matmul(codegen):
    for m, n in draws(2):
        x = blank(m, n)
        assert_alike(single("Einsum", x, x, equation="ij,ij->ij"), single("Mul", x, x), codegen)
        assert_alike(single("Einsum", x, equation="ij->i"), single("ReduceSum", x, Constant([1]), keepdims=0), codegen)


def test_attention_with_and_without_a_cache(codegen):
    for (new, past), width in zip(draws(2, (1, 64, 512, 2048)), (64, 128, 64, 32, 64)):
        fresh, cache, every = (blank(2, 8, length, width) for length in (new, past, past + new))
        whole = single("Attention", fresh, every, every, version=23)
        assert operations(whole, codegen) == pytest.approx(4 * 16 * new * (past + new) * width)
        flat, lengths = blank(2, new, 8 * width), (blank(2, dtype="int32"), Constant(past + new, "int32"))
        buffer, heads = blank(2, 8, 8192, width), {"num_heads": 8, "kv_num_heads": 8}
        for spelled in [
            single("Attention", fresh, fresh, fresh, None, cache, cache, version=23),
            single("Attention", flat, flat, flat, None, cache, cache, version=23, q_num_heads=8, kv_num_heads=8),
            single("ms.MultiHeadAttention", flat, flat, flat, None, None, None, cache, cache, num_heads=8),
            single("ms.GroupQueryAttention", flat, flat, flat, cache, cache, *lengths, **heads),
            single("ms.GroupQueryAttention", blank(2, new, 24 * width), None, None, buffer, buffer, *lengths, **heads),
        ]:
            assert_alike(spelled, whole, codegen)


def test_a_cache_that_is_handed_on_is_written(codegen):
    fresh, cache = blank(1, 8, 1, 64), blank(1, 8, 999, 64)
    graph = single("Attention", fresh, fresh, fresh, None, cache, cache, outputs=3, version=23)
    assert row(graph, codegen=codegen)["bytes.written"] >= 2 * 8 * 1000 * 64 * 4


FUSED = [
    (
        "float[1, 32, 56, 56] x, float[{n}, 32, 3, 3] w, float[{n}] b, float[1, {n}, 54, 54] z",
        'y = com.microsoft.{nchwc}Conv <activation = "Relu"> (x, w, b, z)',
        "c = Conv(x, w, b)  s = Add(c, z)  y = Relu(s)",
    ),
    (
        "float[{m}, {k}] x, float[{k}, {n}] w, float[{n}] b",
        'y = com.microsoft.FusedGemm <activation = "Tanh"> (x, w, b)',
        "p = MatMul(x, w)  s = Add(p, b)  y = Tanh(s)",
    ),
    (
        "float[4, {k}, {m}] x, float[4, {k}, {n}] w, float[4, {m}, {k}] t",
        "y = com.microsoft.FusedMatMul <transA = 1> (x, w)",
        "y = MatMul(t, w)",
    ),
    (
        "float[{m}, {k}] x, int8[{k}, {n}] w, float[{n}] s, float[{n}] b",
        'y = com.microsoft.DynamicQuantizeMatMul(x, w, s, "", b)',
        """q, scale, zero = DynamicQuantizeLinear(x)  p = MatMulInteger(q, w, zero)  f = Cast <to = 1> (p)
           g = Mul(f, s)  y = Add(g, b)""",
    ),
    (
        "uint8[8, {m}, {n}] x, uint8[8, {m}, {n}] w, float s, uint8 z",
        "y = com.microsoft.QLinearAdd(x, s, z, w, s, z, s, z)",
        "a = DequantizeLinear(x, s, z)  b = DequantizeLinear(w, s, z)  c = Add(a, b)  y = QuantizeLinear(c, s, z)",
    ),
    (
        "int32[8, {m}] ids, float[5000, {n}] words, float[{m}, {n}] places, float[{n}] g",
        'y = com.microsoft.EmbedLayerNormalization(ids, "", words, places, "", g, g)',
        "w = Gather(words, ids)  s = Add(w, places)  y = LayerNormalization(s, g, g)",
    ),
    (
        "float[2, {m}, {k}] x, float[{k}, 768] w, float[768] b",
        "y = com.microsoft.Attention <num_heads = 4> (x, w, b)",
        """p = MatMul(x, w)  s = Add(p, b)  q, k, v = Split <axis = 2, num_outputs = 3> (s)
           y = Attention <q_num_heads = 4, kv_num_heads = 4> (q, k, v)""",
    ),
    (
        "float[8, {m}, {n}] x",
        "y = MeanVarianceNormalization <axes = [2]> (x)",
        """last = Constant <value = int64[1] {{2}}> ()  mean = ReduceMean(x, last)  squares = Mul(x, x)
           power = ReduceMean(squares, last)  shift = Mul(mean, mean)  variance = Sub(power, shift)
           spread = Sqrt(variance)  centred = Sub(x, mean)  y = Div(centred, spread)""",
    ),
]


@pytest.mark.parametrize(("inputs", "fused", "parts"), FUSED, ids=range(len(FUSED)))
def test_a_fused_op_and_its_parts(codegen, inputs, fused, parts):
    for (m, n, k), nchwc in zip(draws(3), ("Fused", "nchwc.") * 2):
        texts = [f"g ({inputs}) => (y) {{{{ {body} }}}}".format(m=m, n=n, k=k, nchwc=nchwc) for body in (fused, parts)]
        one, several = (from_text(text, opset=23) for text in texts)
        assert len(one.nodes) == 1
        assert operations(one, codegen) == pytest.approx(operations(several, codegen), rel=1e-5)
        # Where the rules keep the parts apart, the fused op is rightly faster.
        assert 0.25 < time_us(one, codegen) / time_us(several, codegen) < 1.6


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_ops_multiply_their_state_too(codegen, op, gates):
    for (steps, width, hidden), directions in zip(draws(3), (1, 2, 1)):
        weights = blank(directions, gates * hidden, width), blank(directions, gates * hidden, hidden)
        way = "bidirectional" if directions == 2 else "forward"
        graph = single(op, blank(steps, 8, width), *weights, hidden_size=hidden, direction=way)
        same = single("MatMul", blank(steps * 8 * directions, width + hidden), blank(width + hidden, gates * hidden))
        assert_alike(graph, same, codegen, within=2.5)


def test_quantized_products_count_their_true_factors(codegen):
    scale, zero = Constant(0.1, "float32"), Constant(0, "uint8")
    for m, n, k in draws(3):
        left, right = blank(3, m, k, dtype="uint8"), blank(k, n, dtype="uint8")
        plain = single("MatMulInteger", left, right)
        assert operations(plain, codegen) == pytest.approx(2 * 3 * m * n * k)
        for spelled in [
            single("MatMulInteger", left, right, zero, blank(n, dtype="uint8")),
            single("QLinearMatMul", left, scale, zero, right, blank(n), blank(n, dtype="uint8"), scale, zero),
            single("ms.MatMulIntegerToFloat", left, right, scale, blank(n)),
        ]:
            assert_alike(spelled, plain, codegen, within=3)
        packed = single(
            "ms.MatMulNBits", blank(m, k), blank(n, k // 32, 16, dtype="uint8"), blank(n * k // 32), K=k, N=n
        )
        assert_alike(packed, single("MatMul", blank(m, k), blank(k, n)), codegen, within=2)
        assert row(packed, codegen=codegen)["bytes.read"] == 4 * m * k + n * k * (1 / 2 + 4 / 32)
        image, weights = blank(1, k, 14, 14, dtype="uint8"), blank(n, k // 2, 3, 3, dtype="uint8")
        convolved = single("QLinearConv", image, scale, zero, weights, scale, zero, scale, zero, group=2)
        assert operations(convolved, codegen) == pytest.approx(2 * 12 * 12 * prod(weights.shape))


BODIES = ["next = MatMul(state, w)", "next = Add(state, w)", "p = MatMul(state, w)  next = Tanh(p)"]


def looped(body, trips, size):
    square = f"float[{size}, {size}]"
    return f"""g ({square} x, {square} w) => (y) <int64 n = {{{trips}}}> {{
        [loop] y = Loop(n, "", x) <body = b (int64 i, bool c, {square} state) => (bool c, {square} next) {{ {body} }}>
    }}"""


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("size", [16, 256])
def test_a_loop_costs_its_body_for_each_trip(codegen, body, size):
    once = from_text(f"g (float[{size}, {size}] state, float[{size}, {size}] w) => (next) {{ {body} }}")
    for trips in (1, 7, 100, 2000):
        graph = from_text(looped(body, trips, size))
        assert operations(graph, codegen) == pytest.approx(trips * operations(once, codegen), rel=1e-5)
        assert 0.4 < time_us(graph, codegen) / time_us(once, codegen) / trips < 5
        assert time_us(fusecost.load_graph(graph_to_json(graph)), codegen) == time_us(graph, codegen)


def test_loops_inside_loops_multiply(codegen):
    inner = """next = Loop(n, "", state) <body = inner (int64 j, bool d, float[64, 64] u) => (bool d, float[64, 64] v) {
        v = MatMul(u, w) }>"""
    assert operations(from_text(looped(inner, 30, 64)), codegen) == pytest.approx(900 * 2 * 64**3)


def test_a_scan_costs_its_body_for_each_slice(codegen):
    scanned = from_text("""g (float[50, 64, 64] x, float[64, 64] w) => (y) {
        y = Scan(x) <num_scan_inputs = 1, body = b (one) => (out) { out = MatMul(one, w) }> }""")
    features = row(scanned, codegen=codegen)
    assert features["library.matrix"] == pytest.approx(50 * 2 * 64**3)
    assert min(features["bytes.read"], features["bytes.written"]) >= 50 * 64 * 64 * 4


@pytest.mark.parametrize("branches", [("Neg(x)", "MatMul(x, x)"), ("MatMul(x, x)", "Neg(x)")])
def test_an_if_costs_its_dearer_branch(codegen, branches):
    text = "y = If(c) <then_branch = t () => (a) {{ a = {} }}, else_branch = e () => (b) {{ b = {} }}>".format(
        *branches
    )
    plain = from_text("g (float[512, 512] x) => (y) { y = MatMul(x, x) }")
    assert_alike(from_text(f"g (float[512, 512] x, bool c) => (y) {{ {text} }}"), plain, codegen, within=1.05)
