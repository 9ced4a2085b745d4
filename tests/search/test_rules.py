import httpx
import pytest
from conftest import running_service
from helpers import FIXTURES, as_candidate, document, node, shaped_document

import fusecost
from fusecost.search.legality.pairs import Kind, Link, Pair, Priority
from fusecost.search.legality.registry import find_rules
from fusecost.search.merging import greedy
from fusecost.search.task import Task

ASCEND = find_rules("ascend")
OWN = FIXTURES / "rules-v1.toml"
X = {"x": [256, 256], "y": [256, 256]}


def split(name="s", source="x", count=2, axis=0):
    return node(name, "SplitD", source, split_dim=axis) | {"outputs": [f"{name}{at}" for at in range(count)]}


def piece(name, source, start):
    return node(name, "StridedSliceD", source, begin=[start], end=[start + 1])


def ge(*nodes, tensors=X):
    return fusecost.load_graph(document(tensors, *nodes) | {"dialect": "ge"})


def refusal(graph, *names, rules="ascend"):
    [score] = fusecost.score(graph, [{"nodes": list(names)}], "ascend", fusecost.Options(rules=rules))
    return score.reason and f"{score.reason.code}: {score.reason.message}"


def pair(graph, first, second, link=Link.EDGE):
    scene = ASCEND.scene(graph)
    return Pair(scene.members[scene.flow.number[first]], scene.members[scene.flow.number[second]], link)


def test_pieces_of_one_split_merge_first_and_without_limit():
    graph = ge(*(each for n in range(250) for each in (piece(f"p{n}", "x", n), node(f"r{n}", "Relu", f"p{n}"))))
    pieces = pair(graph, "p0", "p1", Link.NONE)
    assert (ASCEND.priority(pieces), ASCEND.node_limit(pieces)) == (Priority.HIGHEST, None)
    assert refusal(graph, *(f"p{n}" for n in range(250))) is None


def test_pieces_of_different_splits_do_not_merge():
    graph = ge(
        split("a"),
        split("b"),
        piece("c", "x", 0),
        piece("d", "y", 0),
        node("u", "Add", "a0", "b0"),
        node("v", "Add", "c", "d"),
    )
    assert "different splits" in refusal(graph, "a", "b")
    assert "different splits" in refusal(graph, "c", "d", "v")


def test_a_split_merges_with_its_pointwise_consumers_early_and_without_limit():
    graph = ge(split(count=256), *(node(f"r{n}", "Relu", f"s{n}") for n in range(256)))
    assert (ASCEND.priority(pair(graph, "s", "r0")), ASCEND.node_limit(pair(graph, "s", "r0"))) == (Priority.HIGH, None)
    assert refusal(graph, "s", *(f"r{n}" for n in range(256))) is None


def test_other_groups_have_a_node_limit():
    graph = ge(*(node(f"r{n}", "Relu", f"r{n - 1}" if n else "x") for n in range(201)))
    assert refusal(graph, *(f"r{n}" for n in range(200))) is None
    assert refusal(graph, *(f"r{n}" for n in range(201))).startswith("max_nodes")


def test_a_split_whose_share_is_too_low_merges_with_nothing():
    assert "under 20%" in refusal(ge(split(count=8), node("r", "Relu", "s0")), "s", "r")
    assert refusal(ge(split(count=4), node("r", "Relu", "s0")), "s", "r") is None


def test_a_split_does_not_merge_with_a_reduction_its_producer_or_a_sibling():
    graph = ge(
        node("before", "Exp", "x"),
        split(source="before"),
        node("sibling", "Abs", "before"),
        node("r", "Relu", "s0"),
        node("sum", "ReduceSumD", "s1", axes=[0]),
        node("later", "ReduceSumD", "r", axes=[0]),
    )
    assert "with a reduction" in refusal(graph, "s", "sum")
    assert "with a reduction" in refusal(graph, "s", "r", "later")
    assert "with its producer" in refusal(graph, "before", "s")
    assert "no edge joins them" in refusal(graph, "s", "sibling")


def test_a_split_on_the_last_axis_merges_with_a_concat_on_the_first():
    assert refusal(ge(split(axis=1), node("cat", "ConcatD", "s0", "s1", concat_dim=0)), "s", "cat") is None


def test_a_reshape_merges_with_a_pointwise_kernel():
    graph = ge(node("a", "Relu", "x"), node("flat", "Reshape", "a", shape=[-1]), node("b", "Exp", "flat"))
    assert refusal(graph, "a", "flat") is refusal(graph, "flat", "b") is None


@pytest.mark.parametrize(
    ("output", "reshaped", "consumer", "merges"),
    [
        ([2, 1, 3, 4], [2, 3, 4], None, False),
        ([2, 1, 3, 4], [2, 3, 4], "TopK", False),
        ([2, 1, 3, 4], [2, 3, 4], "ReduceSumD", False),
        ([2, 1, 3, 4], [2, 3, 4], "Relu", True),
        ([2, 1, 1], [2], None, False),
        ([2, 1, 3, 4], [2, 4], None, True),
        ([2, 1, 3, 4], [2, 3, 4, 5, 6], None, True),
        ([2, 1, 3], [2, 1], None, True),
    ],
)
def test_a_split_merges_with_a_squeeze_only_before_a_pointwise_op(output, reshaped, consumer, merges):
    tensors = {"x": [2, 2, *output[2:]], "s0": output, "s1": output, "r": reshaped, "c": reshaped}
    after = [node("c", consumer, "r")] if consumer else []
    graph = ge(split(axis=1), node("other", "Relu", "s1"), node("r", "Reshape", "s0"), *after, tensors=tensors)
    assert refusal(graph, "s", "r") is None if merges else "drops axes of length 1" in refusal(graph, "s", "r")


@pytest.mark.parametrize("count", [2, 64, 128])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_split_alone_is_lifted(count, axis):
    assert [group.lifted for group in fusecost.plan(ge(split(count=count, axis=axis)), "ascend").groups] == [True]


def test_a_split_with_another_op_is_kept_and_a_kernel_with_none_cannot_be_asked():
    graph = ge(split(), node("r", "Relu", "s0"))
    assert [(group.nodes, group.lifted) for group in fusecost.plan(graph, "ascend").groups] == [(("s", "r"), False)]
    with pytest.raises(ValueError, match="no split"):
        ASCEND.strategies[Kind.SPLIT].is_lifted([pair(graph, "s", "r").second])


def test_pieces_that_gained_nothing_go_back_to_the_library():
    graph = ge(piece("a", "x", 0), piece("b", "x", 1), node("r", "Add", "a", "b"))
    plan = fusecost.plan(graph, "ascend", fusecost.Options(forbid=[["r"]]))
    assert [(group.nodes, group.lifted) for group in plan.groups] == [(("a",), True), (("b",), True), (("r",), False)]


def test_a_cube_takes_only_an_epilogue():
    graph = ge(
        node("before", "Abs", "x"),
        node("mm", "MatMulV2", "before", "y"),
        node("side", "Exp", "y"),
        node("add", "Add", "mm", "side"),
        node("relu", "Relu", "add"),
        node("sum", "ReduceSumD", "relu", axes=[0]),
        node("again", "MatMulV2", "relu", "y"),
        node("wide", "BroadcastToD", "mm", shape=[2, 256, 256]),
    )
    assert refusal(graph, "mm", "add", "relu") is None
    for others in (["before"], ["side", "add"], ["add", "relu", "sum"], ["add", "relu", "again"], ["wide"]):
        assert refusal(graph, "mm", *others).startswith("cube")


def test_reductions_concats_and_pointwise_results():
    graph = ge(
        node("rows", "ReduceMaxD", "x", axes=[1], keep_dims=True),
        node("sub", "Sub", "x", "rows"),
        node("again", "ReduceSumD", "sub", axes=[1]),
        node("columns", "ReduceSumD", "sub", axes=[0]),
        node("cat", "ConcatD", "sub", "y", concat_dim=0),
        node("relu", "Relu", "cat"),
        node("small", "Exp", "rows"),
        node("moved", "TransposeD", "sub", perm=[1, 0]),
    )
    assert refusal(graph, "rows", "sub", "again") is refusal(graph, "sub", "cat") is None
    groups = ("rows", "sub", "columns"), ("cat", "relu"), ("small", "sub"), ("sub", "moved")
    assert [refusal(graph, *group).partition(":")[0] for group in groups] == ["reduce", "concat", "pointwise", "opaque"]


@pytest.mark.parametrize("seed", range(10))
def test_ascend_plans_are_legal_and_no_slower_than_no_fusion(seed):
    graph = fusecost.load_graph(shaped_document(seed, 24))
    plan = fusecost.plan(graph, "ascend")
    assert fusecost.score(graph, [as_candidate(plan)], "ascend")[0].time_us == pytest.approx(plan.time_us, rel=0.05)
    assert plan.time_us < plan.baseline_us


def test_a_rule_set_in_toml():
    rules, image = fusecost.load_rules(OWN), [1, 16, 16, 16]
    graph = ge(
        node("conv", "Conv2D", "x", "w", strides=[1] * 4),
        node("sum", "ReduceSumD", "conv", axes=[1]),
        *(node(f"r{n}", "Relu", f"r{n - 1}" if n else "sum") for n in range(5)),
        node("erf", "Erf", "r4"),
        tensors={"x": image, "w": [16, 16, 1, 1]},
    )
    assert refusal(graph, "conv", "sum", rules=rules) is refusal(graph, "sum", "r0") is None
    assert "our reductions end their kernels" in refusal(graph, "sum", "r0", rules=rules)
    assert "allow 4" in refusal(graph, "r0", "r1", "r2", "r3", "r4", rules=rules)
    assert refusal(graph, "r4", "erf", rules=rules).startswith("opaque")


def test_a_priority_outranks_a_gain(tmp_path):
    graph = ge(node("exp", "Exp", "x"), node("abs", "Abs", "exp"), node("neg", "Neg", "abs"))
    for first, second in (("exp", "abs"), ("abs", "neg")):
        (tmp_path / "r.toml").write_text(
            f'base = "inductor"\nmax_nodes = 2\n[[pairs]]\nfirst = "{first}"\nsecond = "{second}"\npriority = 1'
        )
        task = Task(
            graph, fusecost.load_model("ascend"), fusecost.Options(rules=fusecost.load_rules(tmp_path / "r.toml"))
        )
        merged = [nodes for nodes, _ in greedy.merge(task, [(0,), (1,), (2,)]) if len(nodes) > 1]
        assert merged == [(task.flow.number[first], task.flow.number[second])]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("version = 3", "version 3"),
        ("max_node = 3", "unknown key 'max_node'"),
        ('max_nodes = "3"', "must be of type int"),
        ('base = "tvm"', "unknown rules 'tvm'"),
        ('[kinds]\npointwize = ["Erf"]', "pointwize"),
        ('[[pairs]]\nfirst = "cube"', "needs a first and a second"),
        ("[[pairs]", "line 1"),
    ],
)
def test_a_bad_rule_file_names_the_cause(cli, tmp_path, text, cause):
    (tmp_path / "r.toml").write_text(text)
    status, _, error = cli("plan", FIXTURES / "graph-v1.json", "--dim", "rows=8", "--rules", tmp_path / "r.toml")
    assert (status, cause in error) == (2, True)


def test_a_rule_set_by_entry_point(tmp_path, monkeypatch):
    (tmp_path / "acme_rules.py").write_text(
        "import fusecost\nrules = lambda graph, nodes: fusecost.Refusal('acme', 'no')"
    )
    (info := tmp_path / "acme-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: acme\nVersion: 1")
    (info / "entry_points.txt").write_text("[fusecost.rules]\nacme = acme_rules:rules")
    monkeypatch.syspath_prepend(tmp_path)
    assert refusal(ge(node("a", "Relu", "x"), node("b", "Exp", "a")), "a", "b", rules="acme") == "acme: no"


def test_a_service_offers_its_rule_files_by_name_and_opens_no_other(tmp_path):
    body = {"graph": document(X, node("a", "Relu", "x"), node("b", "Erf", "a")), "candidates": [{"nodes": ["a", "b"]}]}
    (tmp_path / "generic.toml").write_bytes(OWN.read_bytes())
    with running_service("--rules", OWN, "--rules", tmp_path / "generic.toml") as url:
        named, by_path, like_a_built_in = (
            httpx.post(f"{url}/v1/score", json=body | {"options": {"rules": name}})
            for name in (OWN.stem, str(OWN), "generic")
        )
    assert like_a_built_in.json() == named.json()
    assert (named.json()["scores"][0]["reason"]["code"], by_path.status_code) == ("opaque", 422)


def test_a_wide_split_takes_all_its_consumers():
    graph = ge(split(count=128), *(node(f"r{n}", "Relu", f"s{n}") for n in range(128)))
    assert [len(group.nodes) for group in fusecost.plan(graph, "ascend").groups] == [129]


def test_an_entry_lets_a_library_op_take_an_epilogue(tmp_path):
    (tmp_path / "rules.toml").write_text('base = "inductor"\n[[pairs]]\nfirst = "Conv"\nsecond = "Relu"\n')
    options = fusecost.Options(rules=fusecost.load_rules(tmp_path / "rules.toml"))
    nodes = node("s", "Sin", "x"), node("c", "Conv", "s", "w"), node("r", "Relu", "c"), node("y", "Exp", "r")
    loaded = fusecost.load_graph(document({"x": [1, 32, 56, 56], "w": [32, 32, 3, 3]}, *nodes))
    candidates = [{"nodes": names} for names in (["c", "r"], ["s", "c"], ["c", "r", "y"], ["r", "y"])]
    assert [each.legal for each in fusecost.score(loaded, candidates, options=options)] == [True, False, False, True]
    short = fusecost.load_graph(document({"s": [1, 32, 56, 56], "w": [32, 32, 3, 3]}, *nodes[1:3]))
    for model in ("inductor-h200", "ascend"):  # inductor-cpu has timed it as the two kernels that Inductor makes of it
        assert [group.nodes for group in fusecost.plan(short, model, options).groups] == [("c", "r")]


def test_a_demand_is_met_by_a_group_of_which_the_rules_refuse_every_pair():
    nodes = [node("s", "Sin", "c"), node("t", "ReduceSum", "c", axes=[0])]
    nodes += [node("u", "Relu", "r"), node("d", "Div", "c", "r")]
    loaded = fusecost.load_graph(document({"c": [64, 1], "r": [1, 64]}, *nodes, outputs=[*"stud"]))
    plan = fusecost.plan(loaded, "ascend", fusecost.Options(force=[["u", "s"]]))
    assert [sorted(group.nodes) for group in plan.groups] == [[*"dstu"]]
