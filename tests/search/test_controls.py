"""Forcing, forbidding, limits, the cap on memory and ranges of sizes."""

import json
from itertools import count, permutations

import httpx
import pytest
from helpers import EXAMPLE, all_partitions, as_candidate, document, graph, node, shaped_document, shipped_documents
from hypothesis import given, settings
from hypothesis import strategies as st

import fusecost
from fusecost import InputError, Options
from fusecost.graph.dataflow import dataflow_of
from fusecost.search import task
from fusecost.search.memory import cap

BLOCK = document(
    {"x": [4096, 1], "b": [4096, 512], "w": [512, 512]},
    node("sin", "aten.sin.default", "x"),
    node("add", "Add", "sin", "b"),
    node("relu", "Relu", "add"),
    node("view", "aten.alias.default", "relu"),
    node("mm", "MatMul", "view", "w"),
    node("neg", "Neg", "mm"),
    node("skip", "aten.add.Tensor", "neg", "relu"),
)
ROWS = document(
    {"x": ["rows", 1], "b": ["rows", 512]},
    node("sin", "Sin", "x"),
    node("erf", "Erf", "sin"),
    node("add", "Add", "erf", "b"),
)


def groups_of(source=BLOCK, model="inductor-cpu", **options):
    plan = fusecost.plan(fusecost.load_graph(source), model, Options(**options))
    return sorted(" ".join(group.nodes) for group in plan.groups)


@pytest.mark.parametrize("search", [{}, {"strategy": "exact"}, {"beam": 3}])
@pytest.mark.parametrize(
    ("demand", "expected"),
    [
        ({}, ["add relu", "mm", "neg skip", "sin"]),
        ({"force": [["sin", "add"]]}, ["mm", "neg skip", "sin add relu"]),
        ({"force": [["sin", "relu"]]}, ["mm", "neg skip", "sin add relu"]),
        ({"force_ops": [["SIN", "*"]]}, ["mm", "neg skip", "sin add relu"]),
        ({"forbid": [["relu", "add"]]}, ["add", "mm", "neg skip", "relu", "sin"]),
        ({"forbid": [["neg"]]}, ["add relu", "mm", "neg", "sin", "skip"]),
        ({"forbid_ops": [["neg", "aten.add"]]}, ["add relu", "mm", "neg", "sin", "skip"]),
        ({"forbid_ops": [["Add"]]}, ["add", "mm", "neg", "relu", "sin", "skip"]),
        ({"max_arguments": 2}, ["add", "mm", "neg", "relu", "sin", "skip"]),
    ],
)
def test_demands_are_met(search, demand, expected):
    assert groups_of(**search, **demand) == expected


def test_forced_nodes_that_nothing_links_take_in_their_common_reader():
    tensors = {"x": [4096, 1], "y": [512]}
    source = document(tensors, node("a", "Sin", "x"), node("b", "Erf", "y"), node("c", "Mul", "a", "b"))
    assert groups_of(source, force=[["a", "b"]]) == ["a b c"]
    with pytest.raises(InputError, match=r"and with \['c'\], .* max_nodes is 2"):
        groups_of(source, force=[["a", "b"]], max_nodes=2)


def test_a_forced_group_tries_other_ways_to_be_legal():
    pair = node("a", "Sin", "x"), node("b", "Exp", "y")
    two_ways = [*pair, node("m", "MatMul", "a", "x"), node("p", "Sum", "a", "b", "m"), node("q", "Add", "a", "b")]
    tensors = {"x": [64, 64], "y": [64, 64]}
    assert "a b q" in groups_of(document(tensors, *two_ways, outputs=["p", "q"]), force=[["a", "b"]])
    siblings = document(tensors, node("a", "Sin", "x"), node("b", "Exp", "x"), node("c", "Add", "a", "b"))
    assert groups_of(siblings, force=[["a", "b"]], max_arguments=2) == ["a b c"]


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"force": [["relu", "skip"]]}, "relu -> mm -> neg -> skip, so all of it would have to join, but 'mm'"),
        ({"force_ops": [["matmul", "neg"]]}, "'matmul', which runs alone"),
        ({"force": [["sin", "relu"]], "forbid": [["add", "sin"]]}, "forbidden to share a group"),
        ({"force": [["sin", "add"]], "max_arguments": 2}, "max_arguments is 2"),
        ({"force": [["sin", "nope"]]}, "'nope' is not a node"),
        ({"forbid": [["view"]]}, "'view' is a view"),
        ({"force": ["sin", "add"]}, "a list of lists of names"),
        ({"max_memory": 1000}, "inputs and outputs alone take 17,842,176"),
        ({"max_memory": 20 << 20}, "the nearest takes 34,619,392 while"),
        ({"strategy": "amend", "force": [["relu", "skip"]]}, "relu -> mm -> neg -> skip, so all of it"),
        ({"strategy": "amend", "max_memory": 20 << 20}, "the nearest takes 34,619,392 while"),
        ({"strategy": "amend", "beam": 2}, "cannot take a beam"),
        ({"budget_seconds": float("nan")}, "budget_seconds cannot be nan"),
        ({"beam": 0}, "beam must be from 1"),
    ],
)
def test_an_impossible_demand_says_why(options, why):
    with pytest.raises(InputError, match=why):
        groups_of(**options)


def test_a_pattern_that_matches_nothing_is_a_warning():
    plan = fusecost.plan(fusecost.load_graph(BLOCK), options=Options(forbid_ops=[["relu", "sin"]]))
    assert "no chain of nodes has the ops ['relu', 'sin']" in plan.warnings


def test_a_pattern_passes_over_an_op_with_no_namespace():
    source = document({"x": [8], "odd": [8]}, node("odd", "torch.ops.mystery", "x"), node("y", "Relu", "odd"))
    assert groups_of(source, forbid_ops=[["relu"]]) == ["odd", "y"]


def test_scores_follow_the_demands():
    options = Options(force=[["sin", "add"]], forbid=[["neg", "skip"]], max_arguments=3)
    candidates = [{"nodes": ["neg", "skip"]}, {"groups": [["add", "relu"]]}, {"groups": [["sin", "add"]]}]
    scores = fusecost.score(fusecost.load_graph(BLOCK), candidates, options=options)
    assert [score.reason and score.reason.code for score in scores] == ["forbidden", "forced", None]


@given(st.integers(0, 10**6), st.data())
def test_random_demands_are_met_or_refused(seed, data):
    loaded = fusecost.load_graph(shaped_document(seed, 16))
    pair = st.lists(st.sampled_from(sorted(dataflow_of(loaded).number)), min_size=2, max_size=2, unique=True)
    force, forbid = data.draw(pair), data.draw(pair)
    options = Options(force=[force], forbid=[forbid], max_nodes=6, max_arguments=5)
    try:
        plan = fusecost.plan(loaded, "inductor-h200", options)
    except InputError as error:
        plan = str(error)
    if isinstance(plan, str):
        assert plan.startswith("cannot force")
        assert not fusecost.score(loaded, [{"nodes": force}], options=options)[0].legal
    else:
        assert any(set(force) <= set(group.nodes) for group in plan.groups)
        assert not any(set(forbid) <= {*group.nodes, *group.recomputed} for group in plan.groups)
        assert fusecost.score(loaded, [as_candidate(plan)], options=options)[0].legal


def peak(loaded, groups):
    """Worked out apart from the product; None if the groups cannot run in this order."""
    nodes = {each.name: each for each in loaded.nodes}
    made = [{name for member in group for name in nodes[member].outputs} for group in groups]
    read = [{name for member in group for name in nodes[member].inputs} - own for group, own in zip(groups, made)]
    inputs = set().union(*read) - set().union(*made)
    results = set(loaded.outputs) | set().union(*made) - {name for each in loaded.nodes for name in each.inputs}
    sizes = []
    for step in range(len(groups)):
        if not read[step] <= inputs.union(*made[:step]):
            return None
        live = inputs | (set().union(*made[: step + 1]) & results.union(*read[step:]))
        sizes.append(sum(4 * loaded.tensors[name].numel for name in live))
    return max(sizes)


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_a_cap_is_met_by_the_fastest_plan_that_can_meet_it(seed):
    loaded, limits = fusecost.load_graph(shaped_document(seed, 6)), {"recompute": False, "max_nodes": 3}
    partitions = list(all_partitions([each.name for each in loaded.nodes]))
    scores = fusecost.score(loaded, [{"groups": groups} for groups in partitions], options=Options(**limits))
    least, time_us = min(
        (min(filter(None, (peak(loaded, order) for order in permutations(groups)))), score.time_us)
        for groups, score in zip(partitions, scores)
        if score.legal
    )
    plan = fusecost.plan(loaded, options=Options(max_memory=least, **limits))
    assert plan.peak_bytes == peak(loaded, [group.nodes for group in plan.groups]) == least
    assert plan.time_us == pytest.approx(time_us)
    assert fusecost.plan(loaded, options=Options(max_memory=least, budget_steps=0, **limits)).peak_bytes == least
    with pytest.raises(InputError, match="no plan"):
        fusecost.plan(loaded, options=Options(max_memory=least - 1, **limits))


def test_a_cap_on_a_real_graph():
    source = next(
        d
        for d in shipped_documents("inductor-h200")
        if d["name"] == "eva02_tiny_patch14_224.b16r224cl.float16.backward"
    )
    loaded = fusecost.load_graph(source)
    free = fusecost.plan(loaded, "inductor-h200")
    capped = fusecost.plan(loaded, "inductor-h200", Options(max_memory=free.peak_bytes * 9 // 10))
    assert capped.peak_bytes <= 0.9 * free.peak_bytes
    assert capped.time_us < 1.05 * free.time_us
    assert fusecost.score(loaded, [as_candidate(capped)], "inductor-h200")[0].time_us == pytest.approx(capped.time_us)


@pytest.mark.parametrize("strategy", ["greedy", "exact", "amend"])
@pytest.mark.parametrize("budget", ["budget_steps", "budget_seconds"])
def test_a_budget_bounds_the_work_on_a_cap_that_cannot_be_met(monkeypatch, strategy, budget):
    nodes = [node("n0", "Relu", "x")]
    for index in range(1, 100):  # every other one is a product, whose operand and result are both live
        nodes.append(node(f"n{index}", *(("MatMul", "x") if index % 2 else ("Exp",)), f"n{index - 1}"))
    loaded, clock = graph({"x": [64, 64]}, *nodes), count()
    monkeypatch.setattr(task, "monotonic", lambda: next(clock))
    windows = []
    monkeypatch.setattr(cap, "best_schedule", lambda window, *_: windows.append(window.task.budget.take(1)))
    with pytest.raises(InputError, match="fits in 40,000 bytes; the nearest"):
        fusecost.plan(loaded, options=Options(strategy=strategy, max_memory=40_000))
    unbounded = len(windows)
    windows.clear()
    with pytest.raises(InputError, match="fits in 40,000 bytes before the budget ran out; the nearest"):
        fusecost.plan(loaded, options=Options(strategy=strategy, max_memory=40_000, **{budget: 49}))
    assert len(windows) <= 50 < 100 < unbounded


def test_a_budget_goes_to_the_cap_before_it_goes_to_refining():
    loaded = fusecost.load_graph(shaped_document(3, 60))
    most = fusecost.plan(loaded).peak_bytes - 1
    plan = fusecost.plan(loaded, options=Options(max_memory=most, beam=64, budget_steps=1500))
    assert (plan.stopped_early, plan.peak_bytes <= most) == (True, True)


def test_one_plan_for_a_range_is_the_best_over_its_sizes():
    ranged = fusecost.plan(fusecost.load_graph(ROWS, {"rows": (1, 4096)}), "inductor-h200")
    assert [size.dims["rows"] for size in ranged.sizes] == [1, 8, 64, 512, 4096]
    assert (ranged.sizes[-1].time_us, ranged.sizes[-1].peak_bytes) == (ranged.time_us, ranged.peak_bytes)
    candidates = [as_candidate(ranged), *({"groups": groups} for groups in all_partitions(["sin", "erf", "add"]))]
    by_size = [fusecost.score(fusecost.load_graph(ROWS, s.dims), candidates, "inductor-h200") for s in ranged.sizes]
    assert [scores[0].time_us for scores in by_size] == pytest.approx([size.time_us for size in ranged.sizes])
    totals = [sum(s.time_us / s.baseline_us for s in scores) for scores in zip(*by_size) if scores[0].legal]
    assert totals[0] == pytest.approx(min(totals))


@pytest.mark.parametrize("bad", [(8, 1), (1, 2, 3), (1.0, 2), "1..8"])
def test_a_bad_range(bad):
    with pytest.raises(InputError, match="dimension 'rows'"):
        fusecost.load_graph(ROWS, {"rows": bad})


def test_the_library_the_command_line_and_http_agree(cli, url, tmp_path):
    options = {"force": [["sin", "erf"]], "forbid_ops": [["erf", "add"]], "max_arguments": 4, "max_memory": 32 << 20}
    options |= {"beam": 2, "budget_steps": 50}
    loaded = fusecost.load_graph(ROWS, {"rows": (2, 64)})
    expected = fusecost.plan(loaded, options=Options(**options))
    (path := tmp_path / "rows.json").write_text(json.dumps(ROWS))
    flags = "--force sin,erf --forbid-ops erf,add --max-arguments 4 --max-memory 32MiB --beam 2 --budget-steps 50"
    assert json.loads(cli("plan", path, "--json", "--dim", "rows=2..64", *flags.split())[1]) == expected.to_json()
    assert "rows=64" in cli("plan", path, "--dim", "rows=2..64")[1]
    answer = httpx.post(f"{url}/v1/plan", json={"graph": ROWS, "options": options | {"dims": {"rows": [2, 64]}}})
    assert fusecost.Plan.from_json(answer.json()) == expected
    with fusecost.Client(url) as client:
        assert client.plan(loaded, Options(**options)) == expected
        with pytest.raises(InputError, match="only a plan takes a range"):
            client.score(loaded, [{"nodes": ["sin"]}])
    refused = httpx.post(f"{url}/v1/plan", json={"graph": BLOCK, "options": {"force": [["relu", "mm"]]}})
    assert (refused.status_code, "cannot force" in refused.json()["detail"]) == (422, True)
    assert cli("plan", EXAMPLE, "--max-memory", "1kB")[2].startswith("fusecost: no plan fits in 1,000 bytes")


def test_a_search_over_http_recomputes_as_one_in_process(url):
    nodes = [node("m", "Add", "r", "c"), node("a", "Add", "x", "m"), node("mm", "MatMul", "a", "x")]
    loaded = graph({"x": [4096, 4096], "r": [4096], "c": [4096, 1]}, *nodes, node("b", "Add", "mm", "m"))
    with fusecost.Client(url, model="inductor-h200") as client:
        remote = fusecost.plan(loaded, client)
    assert remote == fusecost.plan(loaded, "inductor-h200")
    assert remote.groups[-1].recomputed == ("m",)
