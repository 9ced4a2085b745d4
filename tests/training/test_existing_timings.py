"""Plain tables beside their graph files, and real profiles of ONNX Runtime."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import DATASET, EXAMPLE, FIXTURES, document, node
from onnx import numpy_helper
from onnx_runtime import LEVELS, ort

import fusecost
from fusecost.graph.dataflow import dataflow_of
from fusecost.readers.timings.launches import Join
from fusecost.training.sources import read_sources


def read(*paths, **how):
    [source] = read_sources(paths, Join(**how))
    return source


def times(source):
    return {names(each): each.time_us for each in source.timings()}


def names(timing):
    return " ".join(dataflow_of(timing.graph).nodes[number].name for number in timing.group.nodes)


def reasons(source):
    return " / ".join(entry["reason"] for entry in source.dropped)


def written(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def chain(rows="rows"):
    return json.dumps(
        document({"x": [rows, 64]}, node("a", "Sin", "x"), node("b", "Neg", "a"), node("c d", "Exp", "b"))
    )


@pytest.fixture
def folder(tmp_path):
    written(tmp_path / "one.json", chain(8))
    return tmp_path


def test_a_table_and_graph_files_are_enough_to_train(cli, tmp_path):
    rows = ["graph,nodes,time_us"]
    for size in (64, 256, 1024, 4096):
        written(tmp_path / "torch-cpu" / f"g{size}.json", chain(size))
        rows += [f"g{size},a,{size / 9}", f"g{size}.json,b,{size / 20}", f"g{size},a b,{size / 8}"]
    table = written(tmp_path / "torch-cpu" / "timings.csv", "\n".join(rows))
    status, _, notes = cli("train", table.parent, "-o", tmp_path / "m")
    assert (status, "names no compiler, so generic is assumed" in notes) == (0, True)
    model = fusecost.load_model(tmp_path / "m")
    assert (model.target.compiler.name, model.data["families"]) == ("generic", ["g1024", "g256", "g4096", "g64"])
    assert len({each.graph for each in read(table).timings()}) == 4
    assert cli("evaluate", table.rename(table.with_name("mine.csv")), "--model", tmp_path / "m")[0] == 0


@pytest.mark.parametrize(
    "text",
    [
        "graph,nodes,time_us\none,a b,1500",
        "Run of Monday\n\nModel;Node names;Time (ms)\n./one.json;a, b;1,5",
        "graph,nodes,duration_ns,note\none,a+b,1.5e6,fused",
        "graph,nodes,total_time_us,calls\none,a;b,4500,3",
        ",graph,nodes,time_us\n0,one,\"['a', 'b']\",1500",
        "graph\tnodes\ttime_us\none\t['a' 'b']\t1500",
    ],
)
def test_a_table_is_read_as_people_write_it(folder, text):
    assert times(read(written(folder / "t.csv", text))) == {"a b": 1500}


def test_totals_and_failed_measurements_are_dropped_and_reported(folder):
    source = read(written(folder / "t.csv", "graph,nodes,time_us\none,a,2\none,b,NaN\ngone,b,\nTotal,,2"))
    assert (times(source), [entry["lines"] for entry in source.dropped]) == ({"a": 2}, [[3, 4], [5]])


def test_a_name_may_hold_a_space(folder):
    table = written(folder / "t.csv", "graph,nodes,time_us\none,c d,1\none,b;c d,2")
    assert times(read(table)) == {"c d": 1, "b c d": 2}


def test_graphs_are_of_any_format_and_may_be_given_with_their_sizes(cli, folder):
    shutil.copy(FIXTURES / "diffuse-unoptimised.hlo", folder / "diffuse.hlo")
    last = dataflow_of(fusecost.load_graph(folder / "diffuse.hlo")).nodes[-1].name
    written(
        folder / "open.onnxtxt", '<ir_version: 9, opset_import: ["": 17]> g (float[n] x) => (y) { [r] y = Relu(x) }'
    )
    written(folder / "open.txt", "notes on it")
    table = written(folder / "t.csv", f"graph,nodes,time_us\ndiffuse,{last},3\nopen,r,4")
    source = read(table, dims={"n": 7})
    assert (times(source), source.graphs["open"].tensors["x"].shape) == ({last: 3, "r": 4}, (7,))
    assert "--dim" in cli("featurize", table, "-o", folder / "rows")[2]
    elsewhere = written(folder / "tables" / "t.csv", "nodes,time_us\nr,4")
    assert (
        cli("featurize", elsewhere, "--graph", folder / "open.onnxtxt", "--dim", "n=7", "-o", folder / "rows")[0] == 0
    )
    written(elsewhere, "graph,nodes,time_us\nopen,r,4\none,a,5")
    assert times(read(elsewhere, graph=[folder / "one.json", folder / "open.onnxtxt"], dims={"n": 7})) == {
        "r": 4,
        "a": 5,
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("graph,nodes,time\none,a,1", "names no unit"),
        ("graph,nodes,cycles\none,a,1", "no header with"),
        ("nodes,time_us\na,1", "--graph"),
        ("graph,nodes,time_us\none,a,1\ntwo,a,1", "line 3: no file .* 'two'"),
        ("graph,nodes,time_us\none,a,1\n,a,1", "line 3: it names no graph"),
        ("graph,nodes,time_us\none,a;e,1", "has no node 'e'"),
        ("graph,nodes,time_us\none,,1", "no timings that can be used"),
        ("graph,nodes,time_us\none,a,b,1", "4 cells"),
        ("graph,nodes,time_us\ntwice,a,1", "whole name"),
    ],
)
def test_a_table_that_cannot_be_read_for_sure_is_an_error(folder, text, cause):
    written(folder / "twice.json", chain(1))
    written(folder / "twice.txt", chain(2))
    with pytest.raises(fusecost.InputError, match=cause):
        read(written(folder / "t.csv", text)).timings()


def test_a_graph_that_a_table_names_is_never_written_over(cli, folder):
    table = written(folder / "t.csv", "graph,nodes,time_us\none,a,1")
    assert "would overwrite an input" in cli("featurize", table, "-o", folder / "one.json")[2]
    assert [cli("featurize", table, "-o", folder / "one.libsvm")[0] for _ in range(2)] == [0, 0]


def test_a_data_set_may_be_named_by_its_table_and_refuses_what_it_would_not_use():
    assert read(DATASET / "timings.csv").target == read(DATASET).target
    with pytest.raises(fusecost.InputError, match="--graph is for"):
        read(DATASET, graph=EXAMPLE)


@pytest.mark.parametrize(("kernel", "compiler"), [("k", "generic"), ("triton_poi_fused_sin_0", "triton")])
def test_kernels_are_tritons_only_if_their_names_say_so(folder, kernel, compiler):
    plan = written(folder / "plan.json", json.dumps({"groups": [{"nodes": ["a", "b"], "kernel": kernel}]}))
    table = written(folder / "t.csv", f"name,nodes,time_us\n{kernel},2,5")
    source = read(table, graph=folder / "one.json", fused=[plan])
    assert (times(source), source.target.compiler.name) == ({"a b": 5}, compiler)
    assert any("generic is assumed" in note for note in source.notes()) == (compiler == "generic")


def saved(path, text, named=True, **weights):
    """Each node is named like its result. A weight is given by its shape."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17, "com.microsoft": 1]> {text}')
    rng = np.random.default_rng(0)
    for name, shape in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(rng.uniform(0.1, 1, shape).astype("float32"), name))
    for each in model.graph.node:
        each.name = each.output[0] if named else ""
    onnx.save(model, path)
    return path


def profiled(path, level, *feeds, runs=3):
    """The profile, and the optimised model."""
    options = ort.SessionOptions()
    options.graph_optimization_level, options.intra_op_num_threads = level, 1
    options.enable_profiling, options.profile_file_prefix = True, str(path.with_suffix(f".{level.name}"))
    options.optimized_model_filepath = str(optimised := path.with_suffix(f".{level.name}.onnx"))
    session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    for feed in feeds:
        for _ in range(runs):
            session.run(None, feed)
    return Path(session.end_profiling()), optimised


def joined(path, level, *feeds, **how):
    profile, optimised = profiled(path, level, *feeds)
    return read(profile, graph=path, fused=[optimised], **how)


def groups(source):
    """Each by the results of its nodes, which unnamed ones have too."""
    nodes = [[dataflow_of(each.graph).nodes[number] for number in each.group.nodes] for each in source.timings()]
    return {" ".join(sorted(node.outputs[0] for node in its)) for its in nodes}


def sets(text):
    return {" ".join(sorted(group.split())) for group in text.split(",")}


def ones(*shape):
    return {"x": np.ones(shape, "float32")}


def edited(profile, change):
    events = json.loads(profile.read_text())
    return written(profile.with_name("edited.json"), json.dumps(change(events) or events))


def residual(path, named=True):
    text = """g (float[batch, 32, 16, 16] x) => (float[batch, 10] out) {
        c1 = Conv <pads = [1, 1, 1, 1]> (x, w1)
        bn = BatchNormalization(c1, scale, shift, mean, variance)
        r1 = Relu(bn)
        same = Identity(r1)
        c2 = Conv <pads = [1, 1, 1, 1]> (same, w2)
        sum = Add(c2, r1)
        r2 = Relu(sum)
        c3 = Conv(r2, w3)
        gate = Sigmoid(c3)
        silu = Mul(c3, gate)
        pool = GlobalAveragePool(silu)
        flat = Flatten(pool)
        turned = Transpose(w4)
        dense = Gemm(flat, turned)
        out = Tanh(dense)
    }"""
    norm = dict.fromkeys(("scale", "shift", "mean", "variance"), 32)
    return saved(path, text, named, w1=(32, 32, 3, 3), w2=(32, 32, 3, 3), w3=(32, 32, 1, 1), w4=(10, 32), **norm)


IMAGE = ones(1, 32, 16, 16)
EXTENDED = "c1 bn r1, c2, sum, r2, c3, gate silu, pool, flat, dense out"


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize(
    ("level", "expected"),
    [
        (LEVELS.ORT_DISABLE_ALL, "c1, bn, r1, same, c2, sum, r2, c3, gate, silu, pool, flat, dense, out"),
        (LEVELS.ORT_ENABLE_BASIC, "c1 bn, r1, c2, sum, r2, c3, gate, silu, pool, flat, dense, out"),
        (LEVELS.ORT_ENABLE_EXTENDED, EXTENDED),
    ],
)
def test_kernels_are_joined_to_the_nodes_that_they_hold(tmp_path, level, expected, named):
    source = joined(residual(tmp_path / "m.onnx", named), level, IMAGE)
    assert (groups(source), source.warnings, source.target.compiler.name) == (sets(expected), [], "generic")


@pytest.mark.parametrize("named", [True, False])
def test_blocked_convolutions_are_joined_though_their_tensors_are_renamed(tmp_path, named):
    profile, optimised = profiled(model := residual(tmp_path / "m.onnx", named), LEVELS.ORT_ENABLE_ALL, IMAGE)
    if "ReorderInput" not in profile.read_text():
        pytest.skip("the runtime has no blocked layout for this processor")
    source = read(profile, graph=model, fused=[optimised])
    assert groups(source) == sets("c1 bn r1, c2 sum r2, c3, gate silu, pool, flat, dense out")
    assert ("only changes a layout" in reasons(source), source.warnings) == (True, [])


def test_the_optimised_model_is_a_baseline_with_no_profile(cli, tmp_path):
    _, optimised = profiled(model := residual(tmp_path / "m.onnx"), LEVELS.ORT_ENABLE_EXTENDED, IMAGE, runs=0)
    command, kernels = ("plan", model, "--dim", "batch=2", "--json"), sets(f"{EXTENDED}, same")
    status, out, err = cli(*command, "--fused", optimised, "--cautious", "--confidence", "1", "--compare", optimised)
    plan = json.loads(out)
    assert (status, err, plan["baseline"], plan["comparison"]["differences"]) == (0, "", "compiler", [])
    assert {" ".join(sorted(group["nodes"])) for group in plan["groups"]} == kernels
    assert plan["baseline_us"] == pytest.approx(plan["time_us"]) != plan["unfused_us"]
    assert cli("plan", model, "--stored", written(tmp_path / "plan.json", out))[0] == 0
    assert cli("convert", model, "--dim", "batch=2", "--fused", optimised, "-o", tmp_path / "g.json")[0] == 0
    assert cli("plan", tmp_path / "g.json", "--json") == cli(*command, "--fused", optimised)


@pytest.mark.parametrize("result", ["out", "other"])
def test_the_optimised_model_of_another_is_no_baseline(cli, tmp_path, result):
    other = saved(
        tmp_path / "other.onnx", f"g (float[batch, 7] x) => (float[batch, 7] {result}) {{ {result} = Sin(x) }}"
    )
    _, optimised = profiled(other, LEVELS.ORT_ENABLE_EXTENDED)
    status, _, err = cli("plan", residual(tmp_path / "m.onnx"), "--dim", "batch=2", "--fused", optimised)
    assert (status, "did not optimise it from this model" in err) == (2, True)


def test_the_optimised_model_alone_gives_single_nodes_and_the_original_alone_asks_for_it(tmp_path):
    profile, optimised = profiled(model := residual(tmp_path / "m.onnx"), LEVELS.ORT_ENABLE_EXTENDED, IMAGE)
    assert groups(read(profile, graph=optimised)) == sets("r1, c2, sum, r2, c3, silu, pool, flat, out")
    with pytest.raises(fusecost.InputError, match="optimized_model_filepath"):
        read(profile, graph=model)
    partly = read(profile, graph=model, dims={"batch": 1})
    assert groups(partly) == sets("c2, sum, r2, c3, pool, flat")
    assert "optimized_model_filepath" in partly.warnings[0]
    with pytest.raises(fusecost.InputError, match="with --graph"):
        read(profile)


def test_an_optimised_model_of_another_level_or_model_is_refused(tmp_path):
    profile, _ = profiled(model := residual(tmp_path / "m.onnx"), LEVELS.ORT_DISABLE_ALL, IMAGE)
    _, basic = profiled(model, LEVELS.ORT_ENABLE_BASIC, IMAGE)
    other = saved(tmp_path / "other.onnx", "g (float[4] x) => (float[4] y) { y = Relu(x) }")
    for how, cause in [
        ({"graph": model, "fused": [basic]}, "no profile ran the nodes of"),
        ({"graph": model, "fused": [other]}, "other inputs or outputs"),
        ({"graph": other}, "nodes of no model"),
        ({"graph": EXAMPLE}, "not a binary ONNX model"),
    ]:
        with pytest.raises(fusecost.InputError, match=cause):
            read(profile, **how)


def test_an_old_model_whose_weights_are_inputs_too_is_joined(tmp_path):
    text = "g (float[64] x, float[64] w) => (float[64] y) { folded = Neg(w)  y = Add(x, folded) }"
    model = onnx.load(path := saved(tmp_path / "m.onnx", text, w=64))
    model.ir_version = 3
    onnx.save(model, path)
    assert groups(joined(path, LEVELS.ORT_ENABLE_EXTENDED, ones(64))) == {"y"}


def test_sizes_come_from_the_profile_and_a_time_is_the_median_after_warming_up(tmp_path):
    model = saved(tmp_path / "m.onnx", "g (float[rows, ?] x) => (float[rows, ?] y) { y = Sin(x) }")
    profile, _ = profiled(model, LEVELS.ORT_DISABLE_ALL, ones(2, 9), ones(5, 7), runs=4)

    def retime(events):
        for event, time_us in zip([each for each in events if each["cat"] == "Node"], [900, 3, 4, 50, 800, 7, 8, 9]):
            event["dur"] = time_us

    def by_shape(**how):
        found = read(edited(profile, retime), graph=model, **how).timings()
        return {each.graph.tensors["x"].shape: each.time_us for each in found}

    assert by_shape() == {(2, 9): 4, (5, 7): 8}
    assert by_shape(dims={"rows": 5}) == {(5, 7): 8}
    once, _ = profiled(model, LEVELS.ORT_ENABLE_BASIC, ones(2, 9), runs=1)
    assert "warming up" in read(once, graph=model).warnings[0]


ENCODER = """g (float[batch, length, 64] x) => (float[batch, length, 64] out)
    <float two = {2}, float tiny = {0.00001}, float root = {1.4142135}, float one = {1}, float half = {0.5},
     float eighth = {0.125}> {
    product = MatMul(x, w)
    biased = Add(product, bias)
    scaled = Div(biased, root)
    erf = Erf(scaled)
    plus = Add(erf, one)
    gated = Mul(biased, plus)
    gelu = Mul(gated, half)
    mean = ReduceMean <axes = [-1]> (gelu)
    centred = Sub(gelu, mean)
    square = Pow(centred, two)
    variance = ReduceMean <axes = [-1]> (square)
    safe = Add(variance, tiny)
    deviation = Sqrt(safe)
    normal = Div(centred, deviation)
    stretched = Mul(normal, gamma)
    norm = Add(stretched, beta)
    keys = Transpose <perm = [0, 2, 1]> (norm)
    scores = MatMul(norm, keys)
    damped = Mul(scores, eighth)
    mixed = MatMul(damped, norm)
    skip = Add(mixed, x)
    out = LayerNormalization(skip, gamma, beta)
}"""


def test_a_transformers_fusions_are_joined(tmp_path):
    model = saved(tmp_path / "m.onnx", ENCODER, w=(64, 64), bias=64, gamma=64, beta=64)
    assert groups(joined(model, LEVELS.ORT_ENABLE_ALL, ones(2, 8, 64))) == sets(
        "product, biased scaled erf plus gated gelu, mean centred square variance safe deviation normal stretched norm,"
        "keys scores damped, mixed, skip out"
    )


def test_attention_holds_the_mask_that_its_layers_share(tmp_path):
    """The transformers optimiser writes such a model, which the session then runs."""
    start = (
        """g (float[1, 8, 16] x, int64[1, 8] mask) => (float[1, 8, 16] y1) <float big = {10000}, float one = {1}> {"""
    )
    layer = """q{i} = MatMul({x}, wq)  k{i} = MatMul({x}, wk)  v{i} = MatMul({x}, wv)
        t{i} = Transpose <perm = [0, 2, 1]> (k{i})
        s{i} = MatMul(q{i}, t{i})  m{i} = Add(s{i}, bias)  p{i} = Softmax(m{i})  y{i} = MatMul(p{i}, v{i}) """
    text = "real = Cast <to = 1> (mask)  less = Sub(real, one)  bias = Mul(less, big) "
    text += layer.format(i=0, x="x") + layer.format(i=1, x="y0")
    model = saved(tmp_path / "m.onnx", start + text + "}", **dict.fromkeys(("wq", "wk", "wv"), (16, 16)))
    text = """index = Cast <to = 6> (mask)
        y0 = com.microsoft.Attention <num_heads = 1> (x, w, b, index)
        y1 = com.microsoft.Attention <num_heads = 1> (y0, w, b, index) }"""
    rewritten = saved(tmp_path / "rewritten.onnx", start + text, w=(16, 48), b=48)
    profile, optimised = profiled(rewritten, LEVELS.ORT_ENABLE_ALL, ones(1, 8, 16) | {"mask": np.ones((1, 8), "int64")})
    source = read(profile, graph=model, fused=[optimised])
    assert groups(source) == sets("real less bias q0 k0 v0 t0 s0 m0 p0 y0, real less bias q1 k1 v1 t1 s1 m1 p1 y1")
    assert [each.group.writes for each in source.timings() if "y0" in names(each)] == [{"y0"}]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a = Tanh(x) b = Tanh(x) c = Neg(a) g = Sigmoid(b) d = Mul(b, g) y = Sub(c, d)", None),
        ("p = MatMul(x, w) q = Add(p, b) y = Sin(q)", "p q, y"),  # a Gemm between two reshapes
        ("h = HardSwish(x) y = Sin(h)", "h, y"),  # two kernels for one node
        ("s = Shape(x) c = ConstantOfShape(s) a = Dropout(x) y = Max(a, c)", "y"),
    ],
)
def test_nodes_that_the_runtime_removes_or_adds_are_in_no_group(tmp_path, body, expected):
    weights = {"w": (64, 64), "b": 64} if "MatMul" in body else {}
    model = saved(tmp_path / "m.onnx", f"g (float[4, 64, 64] x) => (float[4, 64, 64] y) {{ {body} }}", **weights)
    source = joined(model, LEVELS.ORT_ENABLE_ALL, ones(4, 64, 64))
    assert groups(source) in ([sets(expected)] if expected else [sets(f"{kept}, c, g d, y") for kept in "ab"])
    assert source.warnings == []


def test_the_kernels_of_one_node_add_up(tmp_path):
    model = saved(tmp_path / "m.onnx", "g (float[64] x) => (float[64] y) { y = HardSwish(x) }")
    profile, optimised = profiled(model, LEVELS.ORT_ENABLE_BASIC, ones(64))
    count = len(onnx.load(optimised).graph.node)
    profile = edited(profile, lambda events: [event | {"dur": 10} for event in events])
    assert times(read(profile, graph=model, fused=[optimised])) == {"y": 10 * count}


def test_a_transpose_that_was_moved_is_not_charged_to_another_kernel(tmp_path):
    text = """g (float[8, 16, 32] x) => (float[32, 8, 16] y) {
        t = Transpose <perm = [1, 0, 2]> (x)  r = Relu(t)  u = Transpose <perm = [2, 1, 0]> (r)  y = Softmax(u) }"""
    profile, optimised = profiled(model := saved(tmp_path / "m.onnx", text), LEVELS.ORT_ENABLE_BASIC, ones(8, 16, 32))
    with_more = saved(tmp_path / "n.onnx", "g (float[4] x) => (float[4] z) { z = Sin(x) }")
    other, _ = profiled(with_more, LEVELS.ORT_DISABLE_ALL, ones(4))
    source = read(profile, other, graph=[model, with_more], fused=[optimised])
    assert {"z"} <= groups(source) <= sets("r, y, z")
    assert "could not be joined" in source.warnings[0]


def test_the_kernels_of_a_branch_are_not_taken_for_others_of_their_name(tmp_path):
    text = """g (float[4096] x, bool flag) => (float[4096] y) {
        a = Sin(x)
        y = If(flag) <then_branch = t () => (float[4096] p) { [a] p = Sin(a) },
                      else_branch = e () => (float[4096] q) { q = Cos(a) }> }"""
    source = joined(saved(tmp_path / "m.onnx", text), LEVELS.ORT_ENABLE_ALL, ones(4096) | {"flag": np.array(True)})
    assert (groups(source), "an If" in reasons(source), len(source.timings())) == ({"a"}, True, 1)


def test_what_the_profile_contradicts_or_cannot_time_is_dropped(tmp_path):
    profile, optimised = profiled(model := residual(tmp_path / "m.onnx"), LEVELS.ORT_ENABLE_EXTENDED, IMAGE)
    changes = {
        "c2_kernel_time": {"provider": "CUDAExecutionProvider"},
        "sum_kernel_time": {"output_type_shape": [{"float": [1, 32, 8, 8]}]},
    }

    def change(events):
        return [event | {"args": event["args"] | changes.get(event["name"], {})} for event in events[:-1]]

    source = read(edited(profile, change), graph=model, fused=[optimised])
    assert groups(source) == sets(EXTENDED) - {"c2", "sum"}
    assert all(words in reasons(source) for words in ("CPU provider", "differ from the graph's", "did not end"))
    changes["r2_kernel_time"] = {"input_type_shape": "wide"}
    with pytest.raises(fusecost.InputError, match=r"event \d+: a kernel needs"):
        read(edited(profile, change), graph=model, fused=[optimised])


def test_profiles_of_several_models_and_levels_train_one_model(cli, tmp_path):
    first = residual(tmp_path / "first.onnx")
    second = saved(tmp_path / "second.onnx", ENCODER, w=(64, 64), bias=64, gamma=64, beta=64)
    off, _ = profiled(first, LEVELS.ORT_DISABLE_ALL, IMAGE)
    on, optimised = profiled(first, LEVELS.ORT_ENABLE_EXTENDED, IMAGE)
    other, other_optimised = profiled(second, LEVELS.ORT_ENABLE_ALL, ones(2, 8, 64))
    source = read(other, on, off, graph=[first, second], fused=[other_optimised, optimised])
    assert len({each.graph for each in source.timings()}) == 2
    gains = {" ".join(gain["nodes"]) for gain in source.report()["gains"]}
    assert (gains, source.warnings) == ({"c1 bn r1", "gate silu", "dense out"}, [])

    how = ("--graph", first, "--fused", optimised)
    status, _, notes = cli("train", on, off, *how, "-o", tmp_path / "m")
    assert (status, "joined 9 of 9 kernels" in notes) == (0, True)
    assert fusecost.load_model(tmp_path / "m").target.description["compiler"] == "ONNX Runtime"
    assert fusecost.evaluate(on, tmp_path / "m", graph=first, fused=[optimised])["counts"]["timings"] == 9
    both = (*how, "--graph", second, "--fused", other_optimised)
    status, _, notes = cli("featurize", on, other, *both, "-o", tmp_path / "rows.libsvm")
    assert (status, notes.count(": joined ")) == (0, 2)
