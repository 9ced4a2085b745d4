import json
import random

import httpx
import pytest
from ge_files import as_text, convolutions, desc, model, op, saved
from helpers import SAMPLES, as_candidate, dependencies, is_acyclic, needs_samples, row, shaped_document

import fusecost
from fusecost.readers.ge.text import parse_text
from fusecost.readers.graph_json import graph_to_json

X = desc([64, 1024])
DUMPS = sorted(path for path in SAMPLES.glob("ge_*/*") if "expected" not in path.name)


def data(name="x", output=X):
    return op(name, "Data", [""], output)


def nodes_of(*ops, **options):
    return {node.name: node for node in fusecost.load_graph(model(*ops, **options)).nodes}


def inspected(cli, *arguments):
    status, output, _ = cli("inspect", *arguments, "--json")
    assert status == 0
    return json.loads(output)


def ops_in(summary):
    return {op["name"]: op | {"relation": group["relation"]} for group in summary["groups"] for op in group["ops"]}


def test_json_and_text_give_one_graph(tmp_path):
    document = model(
        data('a:b/卷积 "1"'), op("relu", "Relu", ['a:b/卷积 "1":0'], X), op("out", "NetOutput", ["relu:0"])
    )
    from_json, from_text = (fusecost.load_graph(saved(tmp_path / name, document)) for name in ("g.json", "g.txt"))
    assert graph_to_json(from_json) == graph_to_json(from_text)
    assert (from_text.nodes[0].inputs, from_text.outputs) == (('a:b/卷积 "1":0',), ("relu:0",))


def test_text_may_be_laid_out_in_any_way():
    text = b'\xef\xbb\xbf# a dump\r\ngraph:{op<name:\'a\';input:"b:0",id:-1 f:1e-3 t{data:"\\377"}>}'
    assert parse_text(text) == {
        "graph": [{"op": [{"name": "a", "input": ["b:0"], "id": -1, "f": 0.001, "t": {"data": None}}]}]
    }


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: text.index("  op {", 200)], "cut short"),
        (lambda text: text.replace('type: "Relu"', "type = Relu"), r"line \d+ has 'type = Relu'"),
        (lambda text: text + "}", "line"),
        (lambda text: text.replace('"conv0:0"', '"gone:0"'), "'bias0' reads 'gone'"),
        (lambda text: text.replace('"conv0:0"', '"conv0:3"'), "output 3 of 'conv0'"),
        (lambda text: text.replace('"x0:0"', '"relu0:0"'), "cycle: .*relu0"),
        (lambda text: text.replace('name: "conv1"', 'name: "conv0"'), "'conv0' is used twice"),
        (lambda text: text.replace("DT_FLOAT16", "DT_QUBIT"), "DT_QUBIT"),
        (lambda text: "graph {" * 100, "deeper"),
    ],
)
def test_a_damaged_dump_names_the_cause(tmp_path, damage, cause):
    (tmp_path / "g.txt").write_text(damage(as_text(convolutions(fused=False))))
    with pytest.raises(fusecost.GraphError, match=cause):
        fusecost.load_graph(tmp_path / "g.txt")


def test_a_control_edge_counts_in_the_cycle_check_but_links_nothing():
    graph = fusecost.load_graph(
        model(
            data(),
            data("y"),
            op("a", "Relu", ["x:0"], X),
            op("send", "Send", ["a:-1"]),
            op("other", "Exp", ["y:0", "send:-1"], X),
            op("c", "Const", ["other:-1"], X),
            op("b", "Add", ["a:0", "c:0"], X),
        )
    )
    cycle, unlinked = fusecost.score(graph, [{"nodes": ["a", "b"]}, {"nodes": ["a", "other"]}])
    assert (cycle.reason.code, unlinked.reason.code) == ("cycle", "disconnected")
    assert "a -> other -> b" in cycle.reason.message
    assert [group.nodes for group in fusecost.plan(graph).groups] == [("a",), ("other",), ("b",)]


@pytest.mark.parametrize("seed", range(12))
def test_plans_keep_to_control_edges(seed):
    document, rng = shaped_document(seed, 18), random.Random(seed)
    for at, node in enumerate(document["nodes"][2:], start=2):
        node["after"] = [rng.choice(document["nodes"][:at])["name"]] * (rng.random() < 0.3)
    graph, dag = fusecost.load_graph(document), dependencies(document)
    for name in ("inductor-cpu", "ascend"):
        plans = [fusecost.plan(graph, name)]
        plans.append(fusecost.plan(graph, name, fusecost.Options(max_memory=plans[0].peak_bytes)))
        for plan in plans:
            place = {node: at for at, group in enumerate(plan.groups) for node in group.nodes}
            assert all(place[a] <= place[b] for a, b in dag.edges)
            assert fusecost.score(graph, [as_candidate(plan)], name)[0].legal


def test_unconnected_slots_keep_their_places():
    absent = {"layout": "FORMAT_RESERVED"}
    nodes = nodes_of(data(), op("clip", "ClipByValue", ["x:0", "", "x:0", ""], [X, absent], input_descs=[X, absent, X]))
    assert (nodes["clip"].inputs, nodes["clip"].outputs) == (("x:0", "", "x:0"), ("clip:0",))


def test_bytes_are_the_devices_and_axes_the_origins():
    def tiled(height):
        return desc([2, 1, height, 8, 16], layout="NC1HWC0", origin_format="NHWC", origin_shape=[2, height, 8, 3])

    graph = fusecost.load_graph(model(data("x", tiled(32)), op("sum", "ReduceSumD", ["x:0"], tiled(1), axes=[1])))
    features = row(graph, codegen="ascend")
    assert (features["bytes.read"], features["reduction.extent"]) == (2 * 32 * 8 * 16 * 2, 32)
    again = fusecost.load_graph(graph_to_json(graph))
    assert (again.tensors["x:0"].origin.shape, row(again, codegen="ascend")) == ((2, 32, 8, 3), features)


def test_a_reader_may_see_a_tensor_in_another_shape():
    seen = desc([64, 32, 32])
    total = op("sum", "ReduceSumD", ["x:0"], desc([64, 32]), input_descs=[seen], axes=[2])
    assert row(fusecost.load_graph(model(data(), total)), codegen="ascend")["reduction.extent"] == 32


def test_dynamic_sizes_follow_from_those_of_the_inputs():
    def tiled(channels):
        shape = [-1, channels // 16, -1, -1, 16]
        return desc(shape, layout="NC1HWC0", origin_format="NCHW", origin_shape=[-1, channels, -1, -1])

    document = model(
        data("x", desc([-1, 16, -1, -1], shape_range=[[1, 8], [16, 16], [1, -1], [1, -1]])),
        op("w", "Const", [], desc([32, 16, 3, 3])),
        op("trans", "TransData", ["x:0"], tiled(16)),
        op("conv", "Conv2D", ["trans:0", "w:0"], tiled(32), strides=[1, 1, 2, 2], pads=[1, 1, 1, 1]),
        op("flat", "Reshape", ["conv:0"], desc([-1, 32], layout="ND")),
        op("odd", "Mystery", ["flat:0"], desc([-2], layout="ND")),
    )
    assert "x:0=8" in fusecost.load_graph(document).warnings[0]
    graph = fusecost.load_graph(document, {"x:0": 4, "x:2": 224, "x:3": 100})
    assert (graph.tensors["conv:0"].shape, graph.tensors["flat:0"].shape) == ((4, 2, 112, 50, 16), (4 * 112 * 50, 32))
    assert ["'odd' are guesses" in warning for warning in graph.warnings] == [True]
    graph = fusecost.load_graph(document, {"x:0": (1, 4), "x:2": 8, "x:3": 8, "odd:0": 7})
    assert (graph.tensors["odd:0"].shape, graph.warnings) == ((7,), ())
    assert len(fusecost.plan(graph).sizes) == 3


def test_a_body_runs_between_its_owners_producers_and_its_owner():
    body = [data(), op("relu", "Relu", ["x:0"], X), op("out", "NetOutput", ["relu:0"])]
    main = [data(), op("relu", "Relu", ["x:0"], X), op("if", "If", ["relu:0"], X, subgraphs=["then"])]
    graph = fusecost.load_graph(model(*main, op("out", "NetOutput", ["if:0"]), bodies={"then": body}))
    assert [group.nodes for group in fusecost.plan(graph).groups] == [("relu",), ("then/relu",), ("if",)]


def test_the_back_edge_of_a_loop_is_no_cycle():
    loop = [op("merge", "Merge", ["x:0", "next:0"], X), op("next", "NextIteration", ["merge:0"], X)]
    assert list(nodes_of(data(), *loop)) == ["merge", "next"]


def test_slices_of_an_op_are_one_op(cli, tmp_path):
    slices = [op(f"relu_lxslice{n}", "Relu", ["x:0"], X) for n in range(2)]
    path = saved(tmp_path / "g.json", model(data(), *slices, op("exp", "Exp", ["relu_lxslice1:0"], X)))
    assert [(n.name, n.inputs) for n in fusecost.load_graph(path).nodes] == [("relu", ("x:0",)), ("exp", ("relu:0",))]
    summary = inspected(cli, path)
    assert (summary["ops"], summary["relations"], ops_in(summary)["exp"]["inputs"]) == (4, {"OneToOne": 3}, ["relu:0"])


def test_convolutions_are_told_apart_by_their_kernels(cli, tmp_path):
    path = saved(tmp_path / "g.json", convolutions(fused=True))
    assert inspected(cli, path)["conv2d_kernels"] == {"1x1": 3, "3x3": 2}
    depths = [row(fusecost.load_graph(path), [name], "ascend")["cube.depth"] for name in ("conv0", "conv1")]
    assert depths == [32, 32 * 9]


def test_each_relation(cli, tmp_path):
    l1 = {"_L1_fusion_sub_graph_no": "7"}
    originals = {"one": ["a"], "many": ["b", "b"], "c1": ["c"], "c2": ["c"], "m1": ["de", "f"], "m2": ["de", "f"]}
    ops = [op(name, "Relu", ["x:0"], X, its) for name, its in (originals | {"no": ["d", "ef"], "made": []}).items()]
    ops += [op("l1", "Relu", ["x:0"], X, ["g"], **l1), op("l2", "Relu", ["x:0"], X, ["h"], **l1)]
    found = ops_in(inspected(cli, saved(tmp_path / "g.json", model(data(), *ops))))
    assert {name: op["relation"] for name, op in found.items()} == {
        **dict.fromkeys(("x", "one", "made"), "OneToOne"),
        **dict.fromkeys(("many", "no"), "MultiToOne"),
        **dict.fromkeys(("c1", "c2"), "OneToMulti"),
        **dict.fromkeys(("m1", "m2"), "MultiToMulti"),
        **dict.fromkeys(("l1", "l2"), "L1Fusion"),
    }
    assert [found[name]["outputs"][0][0] for name in ("x", "one", "c1", "made")] == ["x", "a", "", ""]


def test_mapping_onto_fusion_off_loses_no_op(cli, tmp_path):
    origin = desc([64, 1024], _datadump_origin_name="b", _datadump_origin_output_index=1)
    made = [op(f"trans{n}", "Cast", ["x:0"], X, []) for n in range(2)]
    halves = [op(f"half{n}", "Relu", ["x:0"], X, ["c"]) for n in range(2)]
    on = model(data(), *made, *halves, op("ab", "Relu", ["x:0"], origin, ["a", "b", "folded"]))
    off = model(
        data(), op("A", "Relu", ["x:0"], X, ["a"]), op("B", "Exp", ["A:0"], origin, ["b"]), op("c", "Exp", ["x:0"], X)
    )
    paths = saved(tmp_path / "on.json", on), "--unfused", saved(tmp_path / "off.txt", off)
    found = ops_in(inspected(cli, *paths))
    assert list(found) == ["x", "trans0", "trans1", "half0", "half1", "ab"]
    assert (found["ab"]["original"], found["ab"]["outputs"][0][:2]) == (["A", "B"], ["B", 0])
    _, output, warning = cli("inspect", *paths)
    assert ("ab <- A B -> B:0" in output, "'folded'" in warning) == (True, True)


def test_mapping_through_quantization(cli, tmp_path):
    def result(origin, dtype, port=0):
        return desc([64, 1024], dtype, _datadump_origin_name=origin, _datadump_origin_output_index=port)

    rules = model(
        op("conv.quant", "AscendQuant", [], result("", "DT_INT8"), ["conv"]),
        op("conv", "Conv2D", [], result("", "DT_INT32"), ["conv"]),
        op("conv.dequant", "AscendDequant", [], result("bn", "DT_FLOAT"), ["conv", "bn"]),
    )
    compiled = model(
        data(),
        op("conv.quant", "AscendQuant", ["x:0"], result("conv.quant", "DT_INT8", port=5)),
        op("conv", "Conv2D", ["conv.quant:0"], result("conv", "DT_INT32")),
        op("last", "AscendDequant", ["conv:0"], result("conv.dequant", "DT_FLOAT16"), ["conv.dequant", "new"]),
        op("relu", "Relu", ["last:0"], X),
    )
    found = ops_in(
        inspected(cli, saved(tmp_path / "g.json", compiled), "--quantization", saved(tmp_path / "q.json", rules))
    )
    assert [name for name, op in found.items() if op["quant_filter"]] == ["conv"]
    assert [(op["original"], op["relation"]) for op in found.values()][1:] == [
        *[(["conv"], "OneToMulti")] * 2,
        (["conv", "bn"], "MultiToOne"),
        (["relu"], "OneToOne"),
    ]
    assert found["last"]["outputs"] == [["bn", 0, "NCHW", [64, 1024], "DT_FLOAT16"]]
    assert found["conv.quant"]["outputs"][0][:2] == ["", None]


def test_the_compilers_fusion_is_scored_beside_our_plan(cli, tmp_path):
    unfused = convolutions(fused=False)
    ops = unfused["graph"][0]["op"]
    ops.append(op("trans", "Cast", ["conv0:0"], desc([1, 32, 16, 16]), []))  # fusion made this one needless
    next(entry for entry in ops if entry["name"] == "bias0")["input"][0] = "trans:0"
    paths = saved(tmp_path / "off.txt", unfused), "--fused", saved(tmp_path / "on.json", convolutions(fused=True))
    status, output, warnings = cli("score", *paths)
    theirs, ours = map(json.loads, output.splitlines())
    assert (status, theirs["partition"], ours["partition"]) == (0, "compiler", "fusecost")
    assert theirs["groups"][:2] == [["conv0", "trans", "bias0", "relu0"], ["conv1", "bias1", "relu1"]]
    assert ours["time_us"] <= theirs["time_us"] < theirs["baseline_us"]
    assert "no fused measurement" in theirs["note"] in warnings


def test_the_service_takes_dumps_as_they_are(url):
    document = convolutions(fused=False)
    expected = fusecost.plan(fusecost.load_graph(document)).to_json()
    uploaded = httpx.post(f"{url}/v1/graphs", content=as_text(document)).json()["id"]
    for body in ({"graph": document}, {"graph": as_text(document)}, {"graph_id": uploaded}):
        assert httpx.post(f"{url}/v1/plan", json=body).json() == expected
    with fusecost.Client(url, model="ascend") as client:
        assert fusecost.plan(fusecost.load_graph(document), client).to_json() == expected
    answer = httpx.post(
        f"{url}/v1/score", json={"graph_id": uploaded, "candidates": [{"nodes": ["conv0", "bias0"]}]}
    ).json()
    assert (answer["model"]["name"], answer["scores"][0]["basis"]) == ("ascend", "analytical")
    assert "no fused measurement" in answer["warnings"][0]


@needs_samples
@pytest.mark.parametrize("path", DUMPS, ids=lambda path: path.name)
def test_samples_match_the_vendors_reader_and_plan(cli, path):
    expected, summary = json.loads(path.with_suffix(".expected.json").read_text()), inspected(cli, path)
    assert (summary["ops"], summary["relations"]) == (expected["op_count"], expected["relation_counts"])
    assert (summary["input_nodes"], summary["groups"]) == (expected["input_nodes"], expected["groups"])
    graph = fusecost.load_graph(path)
    assert is_acyclic(dependencies(graph_to_json(graph)), [group.nodes for group in fusecost.plan(graph).groups])


@needs_samples
def test_the_sample_mapping_has_the_vendors_ops_and_those_that_it_loses(cli):
    on, off = (SAMPLES / "ge_text" / f"protein_cnn_{stage}.ge_proto.txt" for stage in ("after", "before"))
    ours = ops_in(inspected(cli, on, "--unfused", off))
    theirs = ops_in(json.loads((SAMPLES / "ge_text" / "protein_cnn_on_off_merge.expected.json").read_text()))
    assert (len(ours), {name: ours[name] for name in theirs}) == (86, theirs)


def test_a_dynamic_reshape_keeps_its_elements():
    flat, heads = (
        op(name, "Reshape", [source], desc(shape))
        for name, source, shape in (("f", "x:0", [-1, 768]), ("h", "f:0", [-1, -1, 12, 64]))
    )
    graph = fusecost.load_graph(model(data("x", desc([-1, -1, 768])), flat, heads), {"x:0": 8, "x:1": 128})
    assert graph.tensors["h:0"].shape == (8, 128, 12, 64)


def test_a_wide_barrier_stays_as_one_node():
    before = [op(f"a{n}", "Relu", ["x:0"], X) for n in range(50)]
    after = [op(f"b{n}", "Exp", ["x:0", "all:-1"], X) for n in range(50)]
    graph = fusecost.load_graph(model(data(), *before, op("all", "NoOp", [f"a{n}:-1" for n in range(50)]), *after))
    order = "".join(
        (name[:2] == "al" and "|") or name[0] for group in fusecost.plan(graph).groups for name in group.nodes
    )
    assert (order, sum(len(node.after) for node in graph.nodes)) == ("a" * 50 + "|" + "b" * 50, 100)


def test_a_dump_from_before_shape_inference_is_a_warning():
    graph = fusecost.load_graph(model(data(), op("relu", "Relu", ["x:0"], {"dtype": "DT_FLOAT"})))
    assert "before shape inference" in graph.warnings[0]


def test_kernels_that_share_an_original_were_not_fused(cli, tmp_path):
    path = saved(
        tmp_path / "g.json", model(data(), op("a", "Exp", ["x:0"], X, ["s"]), op("b", "Abs", ["a:0"], X, ["s"]))
    )
    assert json.loads(cli("score", path, "--fused", path)[1].splitlines()[0])["groups"] == [["a"], ["b"]]
