"""ONNX as text, and damaged in every form."""

import json
import random
from math import isfinite

import httpx
import onnx
import pytest
from fuzzing import ROUNDS, count_refusals, damaged, mangled
from onnx import parser
from onnx_models import as_text

import fusecost
from fusecost.readers.graph_json import graph_to_json
from fusecost.readers.loading import read_content

GRAPH = """g (float[4, 8] x, float[8, 8] w, bool c) => (float[8, 4] y) <int64 n = {3}, int64 k = {2}> {
    [product] p = com.microsoft.FusedMatMul <transB = 1> (x, w)
    [loop] l = Loop(n, "", p) <body = b (int64 i, bool go, float[4, 8] s) => (bool go, float[4, 8] t) { t = Exp(s) }>
    [if] f = If(c) <then_branch = t () => (float[4, 8] a) { a = Sin(l) },
                    else_branch = e () => (float[4, 8] b) { b = Neg(l) }>
    [call] v = vendor.Twice <alpha = 0.5> (f)
    [split] pieces = SplitToSequence(v, k)
    [join] j = ConcatFromSequence <axis = 0> (pieces)
    [shrink] z = Shrink(j)
    [turn] y = Einsum <equation = "ij->ji"> (z)
}"""
FUNCTION = """<domain: "vendor", opset_import: ["": 21]>
Twice <alpha> (a) => (b) { h = LeakyRelu <alpha: float = @alpha> (a)  b = Add(h, h) }"""
TEXT = as_text(GRAPH + FUNCTION)
MODEL = parser.parse_model(TEXT)
BINARY = MODEL.SerializeToString()


def serialized(form):
    return onnx.serialization.registry.get(form).serialize_proto(MODEL)


FORMS = {
    "typed": TEXT.encode(),
    "windows": ("# a comment <(\n" + TEXT).replace("\n", "\r\n").encode("utf-8-sig"),
    "printed": onnx.printer.to_text(MODEL).encode(),
    "textproto": serialized("textproto"),
    "json": serialized("json"),
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_plan_everywhere(content, tmp_path, cli, url):
    (path := tmp_path / "model").write_bytes(content)
    graph = fusecost.load_graph(path)
    assert graph_to_json(graph) == graph_to_json(read_content(BINARY).bind())
    printed = json.loads(cli("plan", path, "--json")[1])
    graph_id = httpx.post(f"{url}/v1/graphs", content=content).json()["id"]
    for request in ({"graph_id": graph_id}, {"graph": content.decode()}):
        served = httpx.post(f"{url}/v1/plan", json=request, timeout=60).json()
        assert served["time_us"] == printed["time_us"] == fusecost.plan(graph).time_us


def test_text_needs_no_header():
    assert read_content(b"g (float[2, 3] x) => (y) { y = Transpose(x) }").bind().tensors["y"].shape == (3, 2)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT.replace("Exp(s)", "Exp(s").encode(), r"not valid ONNX text: .*line: 4"),
        (TEXT.encode() + b"\xff", "not valid ONNX text"),
        (as_text("g (" + "seq(" * 100_000).encode(), "nested deeper"),
        (b"ir_version: 9\ngraph { nodes { } }", "not valid ONNX protobuf text: 2:9"),
        (b'{"irVersion": "9", "graph": {"node": 3}}', "not valid ONNX JSON"),
        (b'ir_version: 7\ngraph {\n  node {\n    op_type: "ge:Conv2D"\n  }\n}', "ge_proto"),
    ],
    ids=range(6),
)
def test_bad_text_is_refused_with_its_cause(content, cause):
    with pytest.raises(fusecost.GraphError, match=cause):
        read_content(content)


def plan(content):
    assert isfinite(fusecost.plan(read_content(content).bind()).time_us)


def test_an_opset_that_onnx_cannot_hold_is_refused():
    with pytest.raises(fusecost.GraphError, match="the impossible version 2147483648"):
        read_content(as_text(GRAPH, opset=2**31).encode()).bind()


@pytest.mark.parametrize("content", [BINARY, FORMS["typed"]], ids=range(2))
def test_damaged_files(content):
    rng = random.Random(0)
    count_refusals(plan, (mangled(content, rng) for _ in range(ROUNDS)))


@pytest.mark.parametrize(
    "document", [json.loads(FORMS["json"]), graph_to_json(read_content(BINARY).bind())], ids=range(2)
)
def test_damaged_documents(document):
    rng = random.Random(0)
    count_refusals(plan, (damaged(document, rng) for _ in range(ROUNDS)))
