import json

import numpy as np
import onnx
import pytest
from helpers import SAMPLES, row
from onnx import numpy_helper, parser
from onnx_models import as_text, from_text

import fusecost
from fusecost.graph.dataflow import dataflow_of
from fusecost.readers.graph_json import graph_to_json

HEADS = """
heads (float[batch, 16, 64] x) => (float[batch, 4, 16, 16] y) {
    shape = Shape(x)
    zero = Constant <value = int64 {0}> ()
    rows = Gather(shape, zero)
    %s
    rest = Constant <value = int64[3] {-1, 4, 16}> ()
    wanted = Concat <axis = 0> (lead, rest)
    product = MatMul(x, w)
    split = Reshape(product, wanted)
    moved = Transpose <perm = [0, 2, 1, 3]> (split)
    y = Softmax <axis = 3> (moved)
}"""
UNSQUEEZE = {
    11: "lead = Unsqueeze <axes = [0]> (rows)",
    18: "axes = Constant <value = int64[1] {0}> () lead = Unsqueeze(rows, axes)",
}


def save(tmp_path, text, opset=18, **options):
    model = parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "vendor": 1]> {text}')
    model.graph.initializer.append(numpy_helper.from_array(np.zeros((64, 64), np.float32), "w"))
    onnx.save(model, tmp_path / "model.bin", **options)
    return tmp_path / "model.bin"


@pytest.mark.parametrize("opset", UNSQUEEZE)
def test_shape_arithmetic_is_folded_and_weights_are_not_needed(tmp_path, opset):
    path = save(tmp_path, HEADS % UNSQUEEZE[opset], opset, save_as_external_data=True, location="weights")
    (tmp_path / "weights").unlink()
    graph = fusecost.load_graph(path, {"batch": 8})
    assert [node.op for node in graph.nodes] == ["MatMul", "Reshape", "Transpose", "Softmax"]
    assert graph.tensors["y"].shape == (8, 4, 16, 16)
    assert graph.tensors["w"].constant
    assert fusecost.plan(fusecost.load_graph(graph_to_json(graph))) == fusecost.plan(graph)


def test_inspect_lists_the_symbols_that_plan_needs(tmp_path, cli):
    path = save(tmp_path, HEADS % UNSQUEEZE[18])
    assert '"ops": 11, "symbols": ["batch"]' in cli("inspect", path, "--json")[1]
    status, _, error = cli("plan", path)
    assert (status, "['batch']" in error) == (2, True)
    assert cli("plan", path, "--dim", "batch=2")[0] == 0


def test_unknown_ops_and_shapes_are_reported(tmp_path):
    text = "g (float[8, 8] x) => (float[a, b, c] y) { m = vendor.Relu(x) n = NonZero(x) y = Gather(m, n) }"
    warnings = " ".join(fusecost.plan(fusecost.load_graph(save(tmp_path, text))).warnings)
    assert "'vendor.Relu'" in warnings
    assert "shape of 'n'" in warnings


@pytest.mark.parametrize(("condition", "ops"), [("c", ["Relu", "If"]), ("known", ["Relu", "Sin", "Identity"])])
def test_a_branch_is_inlined_only_if_it_is_known(tmp_path, condition, ops):
    text = f"""g (float[8] x, bool c) => (float[8] y) {{
        known = Constant <value = bool {{1}}> ()
        r = Relu(x)
        y = If ({condition}) <then_branch = t () => (float[8] a) {{ a = Sin(r) }},
                              else_branch = e () => (float[8] b) {{ b = Cos(r) }}>
    }}"""
    assert [node.op for node in fusecost.load_graph(save(tmp_path, text)).nodes] == ops


@pytest.mark.parametrize(
    ("body", "culprit"),
    [("y = MatMul(x, w)", "MatMul:y"), ("y = Relu(ghost)", "ghost"), ("a = Relu(y) y = Relu(a)", "cycle")],
)
def test_a_malformed_model_names_the_culprit(tmp_path, body, culprit):
    with pytest.raises(fusecost.GraphError, match=culprit):
        fusecost.load_graph(save(tmp_path, f"g (float[8, 8] x) => (float[8, 8] y) {{ {body} }}"))


def test_an_assumed_size_can_be_set(tmp_path):
    path = save(tmp_path, "g (float[8, 8] x) => (float[a, b] y) { n = NonZero(x) y = Cast <to = 1> (n) }")
    assert "--dim n:1=SIZE" in fusecost.load_graph(path).warnings[0]
    graph = fusecost.load_graph(path, {"n:1": 30})
    assert (graph.tensors["y"].shape, graph.warnings) == ((2, 30), ())


@pytest.mark.parametrize("training", [0, 1])
def test_dropout_is_random_only_in_training(tmp_path, training):
    text = f"""g (float[8] x) => (float[8] y) {{
        mode = Constant <value = bool {{{training}}}> ()
        [exp] e = Exp(x)
        [dropout] y, mask = Dropout(e, "", mode)
    }}"""
    assert row(fusecost.load_graph(save(tmp_path, text)))["op.random"] == training


def test_a_candidate_may_name_a_node_that_was_folded_or_dropped(tmp_path):
    text = """g (float[8] x) => (float[8] y) {
        [shape] s = Shape(x) [dead] d = Cos(x) [exp] e = Exp(x) [reshape] y = Reshape(e, s)
    }"""
    read = fusecost.load_graph(save(tmp_path, text))
    for graph in (read, fusecost.load_graph(graph_to_json(read))):
        assert graph.folded == ("shape", "dead")
        with_them, without = fusecost.score(graph, [{"nodes": ["shape", "dead", "exp"]}, {"nodes": ["exp"]}])
        assert with_them.legal
        assert with_them == without
    with pytest.raises(fusecost.GraphError, match="'exp' is in both"):
        fusecost.load_graph(graph_to_json(read) | {"folded": ["exp"]})


CASES = SAMPLES.parent / "cases" / "onnx"


@pytest.mark.skipif(not CASES.is_dir(), reason="the sample models are not here")
def test_the_sample_models():
    for name, expected in json.loads((CASES / "expected.json").read_text()).items():
        graph = fusecost.load_graph(CASES / name)
        result = graph.tensors[graph.outputs[0]]
        assert (list(result.shape), result.dtype, graph.warnings) == (expected["shape"], expected["dtype"], ()), name


@pytest.mark.parametrize(
    ("dims", "shape", "warns"),
    [
        ({}, (2, 8), True),
        ({"m:0": 5}, (5, 8), True),
        ({"m:0": 2, "m:1": 7, "m:2": 8}, (2, 7, 8), False),
        ({"m:2": 3}, (2, 8, 3), True),
        ({"m:rank": 1, "m:0": 16}, (16,), False),
        ({"m:rank": 0}, (), False),
    ],
)
def test_a_guessed_rank_can_be_set(dims, shape, warns):
    graph = from_text("g (float[2, 8] x) => (y) { m = vendor.Mystery(x)  y = Relu(m) }", dims)
    assert graph.tensors["y"].shape == shape
    assert ["--dim m:rank=RANK" in warning for warning in graph.warnings] == [True] * warns


def test_inputs_of_unknown_rank_or_length_are_given_by_dims(tmp_path, cli):
    (path := tmp_path / "m.txt").write_text(
        as_text("g (seq(float[n, 4]) s, float[] x) => (y) { c = ConcatFromSequence <axis = 0> (s)  y = Add(c, x) }")
    )
    assert "['s:length', 'n', 'x:rank']" in cli("plan", path)[2]
    dims = {"s:length": 3, "n": 2, "s:1:0": 5, "x:rank": 1}
    with pytest.raises(fusecost.GraphError, match="x:0"):
        fusecost.load_graph(path, dims)
    assert fusecost.load_graph(path, dims | {"x:0": 4}).tensors["y"].shape == (9, 4)
    assert "no symbolic" not in cli("plan", path, "--dim=x:0=4", *(f"--dim={k}={v}" for k, v in dims.items()))[2]


@pytest.mark.parametrize(
    ("kind", "dtype", "size"), [("INT2", "int2", 256), ("UINT4", "uint4", 512), ("FLOAT6E2M3", "float6", 768)]
)
def test_narrow_types_take_their_own_bits(kind, dtype, size):
    if not hasattr(onnx.TensorProto, kind):
        pytest.skip("this release of onnx lacks the type")
    graph = from_text(f"g (float[1024] x) => (y) {{ y = Cast <to = {getattr(onnx.TensorProto, kind)}> (x) }}", opset=29)
    assert fusecost.load_graph(graph_to_json(graph)).tensors["y"].dtype == dtype
    assert row(graph)["bytes.written"] == size


def test_strings_are_refused_only_where_work_needs_them():
    assert from_text('g (float[2] x, string[1] s) => (y) <string[1] names = {"cat"}> { y = Relu(x) }').nodes
    with pytest.raises(fusecost.GraphError, match="'s' holds strings"):
        from_text("g (string[2] s) => (y) { y = Equal(s, s) }")


def function(name, body, attributes=""):
    return f'<domain: "vendor", opset_import: ["": 21, "vendor": 1]> {name} {attributes} (a) => (b) {{ {body} }}'


def test_a_call_of_a_local_function_keeps_its_name_and_its_defaults():
    functions = function("Outer", "[exp] e = Exp(a)  [inner] b = vendor.Inner <k: int = @j> (e)", "<j>")
    functions += function("Inner", "[flat] b = Flatten <axis: int = @k> (a)", "<k: int = 2>")
    calls = "[first] y = vendor.Outer(x)  [second] z = vendor.Outer <j = 1> (x)"
    read = from_text(f"g (float[2, 3, 4] x) => (y, z) {{ {calls} }} {functions}")
    for graph in (read, fusecost.load_graph(graph_to_json(read))):
        assert (graph.tensors["y"].shape, graph.tensors["z"].shape) == ((6, 4), (2, 12))
        flow = dataflow_of(graph)
        assert [flow.nodes[number].name for number in flow.inlined["first"]] == ["exp__1", "flat__2"]
        by_call, by_parts = fusecost.score(graph, [{"nodes": ["first"]}, {"nodes": ["exp__1", "flat__2"]}])
        assert by_call.legal
        assert by_call == by_parts
        forced = fusecost.plan(graph, options=fusecost.Options(force=[["first"]]))
        assert any({"exp__1", "flat__2"} <= set(group.nodes) for group in forced.groups)


@pytest.mark.parametrize(
    ("last", "cause"), [("b = vendor.F0(a)", "calls itself"), ("b = Exp(a)", "over 500,000 nodes")]
)
def test_functions_that_grow_without_bound_are_refused(last, cause):
    chain = [function(f"F{at}", f"h = vendor.F{at + 1}(a)  b = vendor.F{at + 1}(h)") for at in range(25)]
    with pytest.raises(fusecost.GraphError, match=cause):
        from_text("g (float[2] x) => (y) { y = vendor.F0(x) }" + "".join(chain) + function("F25", last))


def test_known_branches_may_share_names_and_the_others_may_be_named():
    choice = "If(c) <then_branch = t () => (t) {{ t = {}(x) }}, else_branch = e () => (t) {{ [unused] t = Neg(x) }}>"
    body = f"a = {choice.format('Sin')}  b = {choice.format('Cos')}  t = Add(a, b)"
    graph = from_text(f"g (float[4] x) => (t) <bool c = {{1}}> {{ {body} }}")
    assert [node.op for node in graph.nodes if node.op != "Identity"] == ["Sin", "Cos", "Add"]
    assert "unused" in graph.folded


def test_branches_that_differ_in_shape_are_a_guess():
    text = """g (float[4, 2] x, bool c) => (y) { y = If(c) <
        then_branch = t () => (a) { a = vendor.Odd(x) },
        else_branch = e () => (b) { b = Concat <axis = 0> (x, x) }> }"""
    graph = from_text(text)
    assert graph.tensors["y"].shape == (8, 2)
    assert all(any(part in each for each in graph.warnings) for part in ("--dim y:0=", "'vendor.Odd'"))
    assert from_text(text, {"y:0": 4}).tensors["y"].shape == (4, 2)


UNTIL_SMALL = """g (float[4] x) => (y, all) <int64 n = {%d}, bool go = {1}> {
    [exp] e = Exp(x)
    [loop] y, all = Loop(n, go, e) <body = b (int64 i, bool c, float[4] s) => (again, t, t) {
        t = Sqrt(s)  most = ReduceMax <keepdims = 0> (t)
        one = Constant <value = float {1.1}> ()  again = Greater(most, one)
    }>
}"""


@pytest.mark.parametrize(("limit", "assumed"), [(20, 20), (2**63 - 1, 1)])
def test_trips_that_depend_on_data_are_a_guess(limit, assumed):
    graph = from_text(UNTIL_SMALL % limit)
    assert graph.tensors["all"].shape == (assumed, 4)
    assert "--dim y:trips=" in graph.warnings[0]
    graph = from_text(UNTIL_SMALL % limit, {"y:trips": 6})
    assert (graph.tensors["all"].shape, graph.nodes[-1].bodies[0].trips, graph.warnings) == ((6, 4), 6, ())
    assert fusecost.score(graph, [{"nodes": ["exp", "loop"]}])[0].reason.code == "opaque"


def test_a_loop_too_long_to_follow_says_so(monkeypatch):
    monkeypatch.setattr("fusecost.readers.onnx.control_flow.MAX_FOLLOWED_NODES", 100)
    graph = from_text("""g (float[1] x) => (y) <int64 n = {1000000}> {
        y = Loop(n, "", x) <body = b (int64 i, bool c, s) => (c, t) { t = Concat <axis = 0> (s, x) }> }""")
    assert "only 50 of the 1,000,000 trips" in graph.warnings[0]


def test_an_op_that_a_function_defines_is_one_node_that_fuses():
    graph = from_text("g (float[64, 64] x) => (y) { [exp] e = Exp(x)  [shrink] y = Shrink(e) }")
    assert [group.nodes for group in fusecost.plan(graph).groups] == [("exp", "shrink")]
    assert row(graph)["op.where"] > 0
