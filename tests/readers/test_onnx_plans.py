"""`plan --onnx` writes a model that ONNX Runtime runs to the same outputs, and `--compare` reads it."""

import json
import random
import re

import numpy as np
import onnx
import pytest
from helpers import EXAMPLE
from onnx import numpy_helper, parser
from onnx_models import as_text, from_text
from onnx_runtime import LEVELS, ort

import fusecost
from fusecost.readers.graph_json import graph_to_json
from fusecost.readers.onnx.partition import partition_in
from fusecost.readers.onnx.writing import saving, sharing, syntax

ANYTHING = ("--rules", "none")
DENSE = """g (float[n, 64] x) => (float[n, 64] y) {
    [product] p = MatMul(x, w)  [bias] q = Add(p, b)  [gate] s = Sigmoid(q)  [scale] y = Mul(q, s)
}"""


def parsed(text, opset=21):
    return parser.parse_model(as_text(text, opset))


def dense(opset=21):
    model, rng = parsed(DENSE, opset), np.random.default_rng(0)
    for name, shape in (("w", (64, 64)), ("b", (64,))):
        model.graph.initializer.append(numpy_helper.from_array(rng.standard_normal(shape, np.float32), name))
    return model


def run(path, size, level=LEVELS.ORT_DISABLE_ALL):
    """Every open dimension has this size."""
    options, rng = ort.SessionOptions(), np.random.default_rng(size)
    options.graph_optimization_level, options.intra_op_num_threads = level, 1
    session = ort.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    feeds = {}
    for each in session.get_inputs():
        values = rng.standard_normal([dim if type(dim) is int else size for dim in each.shape], np.float32)
        feeds[each.name] = np.asarray(values > 0 if each.type == "tensor(bool)" else values)
    return session.run(None, feeds)


def assert_same_outputs(original, written):
    onnx.checker.check_model(written, full_check=True)
    for size in (1, 3, 8):
        for theirs, ours in zip(run(original, size), run(written, size), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)
    for theirs, ours in zip(run(original, 3), run(written, 3, LEVELS.ORT_ENABLE_ALL), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)


def bodies(model):
    return [[node.name for node in function.node] for function in model.functions if function.domain == "fusecost"]


def fused(plan):
    return [group for group in plan["groups"] if len(group["nodes"] + group["recomputed"]) > 1]


@pytest.fixture
def rewrite(cli, tmp_path):
    """Gives the plan, the written model and its warnings. Unless warned of, it must read back as the plan."""

    def write(model, *flags, n=8):
        original, written = tmp_path / "model.onnx", tmp_path / "fused.onnx"
        original.write_bytes(model.SerializeToString())
        has_symbol = any(dim.dim_param for each in model.graph.input for dim in each.type.tensor_type.shape.dim)
        command = ("plan", original, "--json", *(("--dim", f"n={n}") if has_symbol else ()), *flags)
        status, out, err = cli(*command, "--onnx", written)
        assert status == 0, err
        assert_same_outputs(original, written)
        status, compared, error = cli(*command, "--compare", written)
        assert status == 0, error
        assert str(written) in err or json.loads(compared)["comparison"]["differences"] == []
        return json.loads(out), onnx.load(written), err

    return write


def test_a_fused_group_is_a_function_with_the_plans_name_and_tensors(rewrite):
    original = dense()
    plan, model, err = rewrite(original)
    [group], [function] = fused(plan), model.functions
    assert (function.name, function.input, function.output) == (group["kernel"], group["inputs"], group["outputs"])
    assert bodies(model) == [["bias", "gate", "scale"]]
    assert [node.name for node in model.graph.node] == ["product", "kernel_2"]
    assert (model.graph.initializer, model.graph.input) == (original.graph.initializer, original.graph.input)
    assert not err


def random_model(seed):
    """With shapes taken from any tensor, bodies that capture, and names that are missing or repeated."""
    rng, values, lines = random.Random(seed), ["x", "z"], []
    for index in range(18):
        a, b, v = *rng.choices(values[-5:], k=2), f"v{index}"
        name = rng.choice(["", "[same]", f"[n{index}]"])
        lines.append(
            rng.choice(
                [
                    f"{name} {v} = {rng.choice(['Sin', 'Neg', 'Relu', 'Tanh', 'Softmax'])}({a})",
                    f"{name} {v} = {rng.choice(['Add', 'Sub', 'Max'])}({a}, {b})",
                    f"{name} {v} = Add({a}, {b})",
                    f"{v}w = Transpose({b})  {v}p = MatMul({v}w, {a})  {v}t = Tanh({v}p)  {name} {v} = MatMul(x, {v}t)",
                    f"{name} {v} = Clip({a}, , one)",
                    f"{v}m = ReduceMean({a}, axes)  {v}s = Shape({b})  {name} {v} = Expand({v}m, {v}s)",
                    f"{v}c = CastLike(one, {b})  {name} {v} = Add({a}, {v}c)",
                    f"{v}a = Transpose <perm = [1, 0]> ({a})  {name} {v} = Transpose <perm = [1, 0]> ({v}a)",
                    f"{v}l, {v}r = Split <axis = 1, num_outputs = 2> ({a})  {v} = Concat <axis = 1> ({v}r, {v}l)",
                    f"{name} {v} = local.Swish({a})",
                    f"{v}q = SequenceConstruct({a}, {b})  {v} = SequenceAt({v}q, first)",
                    f"{v} = If({rng.choice(['flag', 'is_large'])}) <then_branch = t () => (float[?, 16] r) "
                    f"{{ r = Sin({a}) }}, else_branch = e () => (float[?, 16] r) {{ r = Add({a}, {b}) }}>",
                ]
            )
        )
        values.append(v)
    rows = rng.choice(["n", "8"])
    outputs = ", ".join(f"float[{rows}, 16] {name}" for name in {values[-1]: 0, rng.choice(values[2:]): 0})
    text = f"""g (float[{rows}, 16] x, float[{rows}, 16] z, bool flag) => ({outputs})
        <float one = {{1}}, int64[1] axes = {{1}}, int64 first = {{0}}, int64 limit = {{64}}> {{
        size = Size(x)  is_large = Greater(size, limit)  {"  ".join(lines)}
    }}
    <domain: "local", opset_import: ["": 21]> Swish (a) => (b) {{ s = Sigmoid(a)  b = Mul(a, s) }}"""
    model = parsed(text)
    model.opset_import.add(domain="local", version=1)
    return model


def with_unique_names(model):
    """ONNX allows two nodes one name, but ONNX Runtime does not."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    for node in copy.graph.node:
        node.name = ""
    return copy


FLAGS = [(), ANYTHING, ("--strategy", "amend"), ("--cancel-trans-ops",), ("--model", "inductor-h200")]


@pytest.mark.parametrize("seed", range(15))
def test_random_models(seed, cli, tmp_path):
    original, runnable, written = (tmp_path / name for name in ("model.onnx", "runnable.onnx", "fused.onnx"))
    onnx.save(model := random_model(seed), original)
    onnx.save(with_unique_names(model), runnable)
    command = ("plan", original, "--json", "--dim", "n=8", *FLAGS[seed % len(FLAGS)])
    status, out, err = cli(*command, "--onnx", written)
    assert status == 0, err
    assert_same_outputs(runnable, written)
    (stored := tmp_path / "plan.json").write_text(out)
    status, restored, _ = cli("plan", original, "--json", "--stored", stored, "--onnx", tmp_path / "again.onnx")
    assert (status, json.loads(restored)) == (0, json.loads(out))
    assert (tmp_path / "again.onnx").read_bytes() == written.read_bytes()
    status, compared, error = cli(*command, "--compare", written)
    assert status == 0, error
    if str(written) not in err:
        assert json.loads(compared)["comparison"]["differences"] == []
        assert len(bodies(onnx.load(written))) == len(fused(json.loads(out)))


def test_a_recomputed_node_is_in_each_function(rewrite):
    text = """g (float[512, 512] x) => (float[512, 512] y) {
        [shared] s = Neg(x)  [a] a = Relu(s)  [mm] p = MatMul(a, x)  [add] y = Add(p, s)
    }"""
    _, model, _ = rewrite(parsed(text), "--strategy", "amend")
    assert bodies(model) == [["shared", "a"], ["shared", "add"]]


def test_a_group_computes_the_shapes_of_what_it_does_not_store(rewrite):
    text = """g (float[n, 4] x) => (float[n, 4] y, float[n, 4] z) <int64[1] flat = {-1}> {
        [sin] a = Sin(x)  [shape] s = Shape(a)  [there] b = Reshape(a, flat)  [back] y = Reshape(b, s)
        [tan] c = Tan(x)  [again] z = Expand(c, s)
    }"""
    plan, model, err = rewrite(parsed(text), "--force", "sin,there,back", "--forbid", "tan", "--forbid", "again")
    [group], [function] = fused(plan), model.functions
    assert (group["inputs"], group["outputs"]) == (["x", "flat", "s"], ["y"])
    assert (function.input, function.output, err) == (["x", "flat"], ["y", "s"], "")
    graph = from_text(text, {"n": 8})
    assert fusecost.plan(fusecost.load_graph(graph_to_json(graph))) == fusecost.plan(graph)


@pytest.mark.parametrize(("rows", "expected"), [("8", [["sin", "cos", "grow"]]), ("n", [["sin", "cos"]])])
def test_a_group_that_waits_for_a_later_shape_is_split_only_if_that_can_change(rewrite, rows, expected):
    text = f"""g (float[{rows}, 4] x) => (float[?, 4] y, float[?, 4] p) {{
        [sin] a = Sin(x)  [cos] b = Cos(a)  [tan] p = Tan(b)  s = Shape(p)  [grow] y = Expand(b, s)
    }}"""
    _, model, err = rewrite(parsed(text), *ANYTHING, "--force", "sin,cos,grow", "--forbid", "tan")
    assert bodies(model) == expected
    assert ("kernel_1 is split" in err) == (rows == "n")


BRANCHES = """g (float[{rows}, 4] x) => (float[{rows}, 4] y) <int64 limit = {{16}}> {{
    size = Size(x)  large = Greater(size, limit)  [first] a = Sin(x)
    [choose] b = If(large) <
        then_branch = t () => (float[?, 4] r) <float k = {{2}}> {{ [twice] u = Mul(a, k)  [cos] r = Cos(u) }},
        else_branch = e () => (float[?, 4] r) {{ r = Neg(a) }}>
    [last] y = Relu(b)
}}"""


def test_an_if_on_fixed_sizes_gives_way_to_its_branch(rewrite):
    _, model, _ = rewrite(parsed(BRANCHES.format(rows=8)))
    assert bodies(model) == [["first", "twice", "cos", "Identity:b", "last"]]


def test_an_if_on_open_sizes_stays_whole(rewrite):
    original = parsed(BRANCHES.format(rows="n"))
    assert bodies(rewrite(original)[1]) == [["first", "choose", "last"]]
    assert bodies(rewrite(original, "--forbid", "first", "--forbid", "last")[1]) == [["choose"]]
    _, model, err = rewrite(original, "--forbid", "twice,cos")
    assert "the If 'choose' may take another branch" in err
    assert "choose" in [node.name for node in model.graph.node]


def test_the_models_own_functions_are_inlined_unless_a_loop_calls_them(rewrite):
    text = """g (float[n, 4] x) => (float[n, 4] y) <int64 trips = {3}> {
        a = local.Leaky <slope = 0.3> (x)  b = com.microsoft.Gelu(a)  c = Sin(b)
        y = Loop(trips, , c) <body = l (int64 i, bool go, float[n, 4] v) => (bool on, float[n, 4] w) {
            on = Identity(go)  u = local.Outer(v)  w = Add(u, b)
        }>
    }
    <domain: "local", opset_import: ["": 21]> Leaky <slope> (a) => (b) { b = LeakyRelu <alpha: float = @slope> (a) }
    <domain: "local", opset_import: ["": 21]> Inner (a) => (b) { b = Tanh(a) }
    <domain: "local", opset_import: ["local": 1]> Outer (a) => (b) { b = local.Inner(a) }"""
    original = parsed(text)
    original.opset_import.add(domain="local", version=1)
    plan, model, _ = rewrite(original)
    assert [function.name for function in model.functions] == ["kernel_1", "Outer", "Inner"]
    assert model.functions[0].output == plan["groups"][0]["outputs"] == ["b", "c"]


def test_absent_inputs_and_outputs_stay_absent(rewrite):
    text = """g (float[n, 4] x) => (float[n, 4] y, float[n, 1] spread) <float[4] k = {1, 2, 3, 4}, float top = {1}> {
        [clip] a = Clip(x, , top)  [norm] y, , spread = LayerNormalization(a, k)
    }"""
    [function] = rewrite(parsed(text), "--force", "clip,norm")[1].functions
    assert (function.input, function.output) == (["x", "k", "top"], ["y", "spread"])


def test_an_old_models_weights_stay_constants(rewrite):
    original = dense(opset=7)
    original.ir_version = 3
    for weight in original.graph.initializer:
        original.graph.input.append(onnx.helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims))
    _, model, _ = rewrite(original)
    assert (model.ir_version, model.opset_import[0].version, len(model.functions)) == (8, 7, 1)
    assert [info.name for info in model.graph.input] == ["x"]


def test_a_range_of_sizes(rewrite):
    assert len(rewrite(dense(), n="1..64")[1].functions) == 1


@pytest.mark.parametrize(("rows", "is_kept"), [("8", False), ("n", True)])
def test_trans_ops_go_if_they_cancel_at_every_size(rewrite, rows, is_kept):
    text = f"""g (float[{rows}, 4] x) => (float[?, ?] y) <int64[1] flat = {{-1}}, int64[2] eight = {{-1, 4}}> {{
        a = Sin(x)  b = Reshape(a, flat)  c = Reshape(b, eight)  d = Cos(c)
        e = Transpose <perm = [1, 0]> (d)  y = Transpose <perm = [1, 0]> (e)
    }}"""
    plan, model, err = rewrite(parsed(text), "--cancel-trans-ops")
    ops = {node.op_type for holder in (model.graph, *model.functions) for node in holder.node}
    assert len(plan["removed"]) == 4
    assert ("Reshape" in ops, "Transpose" in ops, "keeps the trans ops" in err) == (is_kept,) * 3


def test_a_written_model_can_be_planned_and_written_again(rewrite):
    first_plan, first, _ = rewrite(dense())
    plan, second, _ = rewrite(first)
    assert plan["time_us"] == first_plan["time_us"]
    assert bodies(second) == [["bias__1", "gate__1", "scale__1"]]


def test_comparing_with_another_plans_model_and_with_the_original(cli, rewrite, tmp_path):
    rewrite(dense(), "--forbid", "bias")
    command = ("plan", tmp_path / "model.onnx", "--dim", "n=8", "--json", "--compare")
    for other, groups in (("fused", [["bias"], ["gate", "scale"]]), ("model", [["bias"], ["gate"], ["scale"]])):
        [difference] = json.loads(cli(*command, tmp_path / f"{other}.onnx")[1])["comparison"]["differences"]
        assert sorted(difference["theirs"]) == groups
    text = '<ir_version: 10, opset_import: ["": 21]> g (float[4] x) => (float[4] y) { [gate] y = Tanh(x) }'
    onnx.save(parser.parse_model(text), tmp_path / "other.onnx")  # without the opset that marks the runtime's own
    status, _, err = cli(*command, tmp_path / "other.onnx")
    assert (status, "other.onnx: it has a node that this graph lacks, the Tanh 'gate'" in err) == (2, True)


@pytest.mark.parametrize("suffix", [".onnx", ".onnxtxt", ".textproto", ".json"])
@pytest.mark.filterwarnings("ignore:The onnxtxt format is experimental")
def test_text_in_and_the_suffixs_form_out(cli, tmp_path, suffix):
    original = dense()
    onnx.save(original, tmp_path / "model.onnx")
    original.graph.output[0].ClearField("type")
    onnx.save(original, tmp_path / "model.textproto")
    written = tmp_path / f"fused{suffix}"
    assert cli("plan", tmp_path / "model.textproto", "--dim", "n=8", "--onnx", written)[0] == 0
    onnx.save(onnx.load(written), tmp_path / "binary.onnx")
    assert_same_outputs(tmp_path / "model.onnx", tmp_path / "binary.onnx")
    assert cli("plan", tmp_path / "model.onnx", "--dim", "n=8", "--compare", written)[0] == 0


def with_external_data(folder, **how):
    folder.mkdir(exist_ok=True)
    onnx.save(dense(), folder / "model.onnx", save_as_external_data=True, size_threshold=0, **how)
    return folder / "model.onnx"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("how", [{"location": "weights.bin"}, {"all_tensors_to_one_file": False}])
def test_external_data_is_shared_in_one_folder_and_copied_to_another(cli, tmp_path, how):
    original = with_external_data(tmp_path / "in", **how)
    before = contents(original.parent)
    for written in (original.with_name("fused.onnx"), tmp_path / "out" / "fused.onnx"):
        assert cli("plan", original, "--dim", "n=8", "--onnx", written)[0] == 0
        assert_same_outputs(original, written)
        assert [each.raw_data for each in onnx.load(written).graph.initializer] == [
            each.raw_data for each in dense().graph.initializer
        ]
    after = contents(original.parent)
    assert after == before | {"fused.onnx": after["fused.onnx"]}
    assert set(contents(tmp_path / "out")) == {"fused.onnx", "fused.onnx.data"}


def test_a_model_that_outgrows_one_file_gets_external_data(cli, tmp_path, monkeypatch):
    onnx.save(dense(), original := tmp_path / "model.onnx")
    monkeypatch.setattr(saving, "MAX_MODEL_BYTES", original.stat().st_size)
    assert cli("plan", original, "--dim", "n=8", "--onnx", tmp_path / "fused.onnx")[0] == 0
    assert (tmp_path / "fused.onnx.data").stat().st_size == 64 * 64 * 4
    assert_same_outputs(original, tmp_path / "fused.onnx")


@pytest.mark.parametrize("name", ["model.onnx", "fused.onnx.data", "fused.onnx"])
def test_neither_the_model_nor_its_weights_are_overwritten(cli, tmp_path, name):
    original = with_external_data(tmp_path, location="fused.onnx.data")
    before = contents(tmp_path)
    status, _, err = cli("plan", original, "--dim", "n=8", "--onnx", tmp_path / name)
    assert (status, "would overwrite an input" in err, contents(tmp_path)) == (2, True, before)


@pytest.mark.parametrize("cause", ["is missing", "is cut short", "is outside its folder"])
def test_weights_that_cannot_be_copied_are_refused_before_planning(cli, tmp_path, cause):
    original = with_external_data(tmp_path / "in", location="weights.bin")
    weights = original.with_name("weights.bin")
    weights.rename(tmp_path / "moved.bin")
    if cause == "is cut short":
        weights.write_bytes(b"short")
    if cause == "is outside its folder":
        weights.symlink_to(tmp_path / "moved.bin")
    status, out, err = cli("plan", original, "--onnx", tmp_path / "out" / "fused.onnx")
    assert (status, out, cause in err, err.count("\n")) == (2, "", True, 1)
    assert not (tmp_path / "out").exists()


def test_a_graph_that_is_not_onnx_is_refused(cli, tmp_path):
    status, out, err = cli("plan", EXAMPLE, "--onnx", tmp_path / "fused.onnx", "--dot", tmp_path / "plan.dot")
    assert (status, out, "is not one" in err, contents(tmp_path)) == (2, "", True, {})


def plan_to(cli, model, written, *flags):
    onnx.save(model, written.with_name("model.onnx"))
    return cli("plan", written.with_name("model.onnx"), "--dim", "n=8", "--onnx", written, *flags)


def test_text_that_would_change_the_model_is_refused(cli, tmp_path, monkeypatch):
    sparse, (values, indices) = dense(), (np.float32([1]), np.int64([1]))
    del sparse.graph.initializer[1]
    parts = numpy_helper.from_array(values, "b"), numpy_helper.from_array(indices)
    sparse.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [64]))
    assert "cannot hold this model exactly" in plan_to(cli, sparse, tmp_path / "out.onnxtxt")[2]
    to_text = syntax.printer.to_text  # and as it was before onnx 1.23:
    monkeypatch.setattr(syntax.printer, "to_text", lambda model: re.sub(r"(\.\d{5})\d+", r"\1", to_text(model)))
    assert "cannot hold this model exactly" in plan_to(cli, dense(), tmp_path / "out.onnxtxt")[2]
    assert not (tmp_path / "out.onnxtxt").exists()


def test_past_the_limit_on_functions_equal_groups_share_one(cli, tmp_path, monkeypatch):
    layers = [
        f"[m{i}] p{i} = MatMul(x{i}, w) [a{i}] q{i} = LeakyRelu<alpha={alpha}>(p{i}) [s{i}] x{i + 1} = Sub({operands})"
        for i, (alpha, operands) in enumerate([(0.1, "q0, p0"), (0.2, "q1, p1"), (0.1, "q2, p2"), (0.1, "p3, q3")])
    ]
    model, written = parsed(f"g (float[n, 64] x0) => (float[n, 64] x4) {{ {' '.join(layers)} }}"), tmp_path / "out.onnx"
    model.graph.initializer.append(dense().graph.initializer[0])
    monkeypatch.setattr(sharing, "MAX_FUNCTIONS", 3)
    assert plan_to(cli, model, written)[0] == 0
    assert len(onnx.load(written).functions) == 3
    assert_same_outputs(tmp_path / "model.onnx", written)
    groups = partition_in(onnx.load(written), fusecost.load_graph(tmp_path / "model.onnx", {"n": 8}))
    assert [group for group in groups if len(group) > 1] == [[f"a{i}", f"s{i}"] for i in range(4)]
    monkeypatch.setattr(sharing, "MAX_FUNCTIONS", 2)
    assert "needs 3 different functions" in plan_to(cli, model, tmp_path / "more.onnx")[2]
    assert not (tmp_path / "more.onnx").exists()
