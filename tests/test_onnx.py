import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

import fusecost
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


@pytest.mark.parametrize(("training", "legal"), [(0, True), (1, False)])
def test_dropout_is_random_only_in_training(tmp_path, training, legal):
    text = f"""g (float[8] x) => (float[8] y) {{
        mode = Constant <value = bool {{{training}}}> ()
        [exp] e = Exp(x)
        [dropout] y, mask = Dropout(e, "", mode)
    }}"""
    assert fusecost.score(fusecost.load_graph(save(tmp_path, text)), [{"nodes": ["exp", "dropout"]}])[0].legal is legal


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
