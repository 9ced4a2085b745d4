import json
import shutil
import subprocess
from xml.etree import ElementTree

import ge_files
import httpx
import numpy as np
import pytest
from helpers import EXAMPLE, HOSTILE_NAMES, chain_of, document, node, shipped_documents

import fusecost
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.report.contributions import contributions
from fusecost.report.plan_view import Subject, plan_view
from fusecost.search import planning

SQUARE = {"x": [512, 512]}
BROADCAST = document({"x": [512, 4096], "b": [4096]}, node("sin", "Sin", "b"), node("mul", "Mul", "x", "sin"))
PAIR = document(SQUARE, node("relu", "Relu", "x"), node("neg", "Neg", "relu"))
DETOUR = document(
    SQUARE, node("relu", "Relu", "x"), node("mm", "MatMul", "relu", "x"), node("add", "Add", "relu", "mm")
)


@pytest.fixture
def saved(tmp_path):
    return lambda content, name="graph.json": ge_files.saved(tmp_path / name, content)


@pytest.fixture
def explain(cli, saved):
    def run(graph, *arguments):
        status, out, err = cli("explain", saved(graph), *arguments, "--json")
        assert status == 0, err
        return json.loads(out)

    return run


def test_a_slower_merge_names_the_repeated_work(explain, cli, saved):
    answer = explain(BROADCAST, "sin", "mul")
    assert (answer["fused"], answer["cause"]) == (False, "slower")
    assert answer["fused_us"] > answer["apart_us"]
    assert answer["p_gain"] < 0.5
    assert answer["reasons"][0]["text"] == "sin would be evaluated 512 times per element"
    assert "sin would be evaluated 512 times per element" in cli("explain", saved(BROADCAST), "mul", "sin")[1]


def test_a_page_has_words_only_for_the_marks_that_it_shows():
    """Or it would change with the plug-ins that its process has loaded."""
    model = fusecost.load_model("inductor-cpu")
    outcome = planning.search(fusecost.load_graph(BROADCAST), model, fusecost.Options(strategy="amend"))
    assert list(plan_view(outcome, model, Subject("graph.json"))["mark_words"]) == ["cut"]


def test_a_faster_merge_has_the_times_that_score_gives(explain):
    answer = explain(PAIR, "relu", "neg")
    [score] = fusecost.score(fusecost.load_graph(PAIR), [{"left": ["relu"], "right": ["neg"]}])
    assert (answer["fused"], answer["cause"], answer["groups"]) == (True, "faster", [["relu", "neg"]])
    assert (answer["fused_us"], answer["apart_us"]) == pytest.approx((score.time_us, score.baseline_us))
    assert answer["reasons"][0]["effect_us"] < 0


def test_a_cycle_is_shown_by_its_path(explain):
    answer = explain(DETOUR, "add", "relu")
    assert (answer["cause"], answer["path"]) == ("loop", ["relu", "mm", "add"])


def test_rules_and_demands_are_named(explain):
    answer = explain(DETOUR, "mm", "add")
    assert answer["cause"] == "rule"
    assert "'mm'" in answer["text"]
    assert answer["fused_us"] is None
    assert explain(PAIR, "relu", "neg", "--forbid", "relu,neg")["code"] == "forbidden"
    assert explain(BROADCAST, "sin", "mul", "--force", "sin,mul")["cause"] == "forced"


def test_a_gain_that_the_search_never_reached_is_owned_up_to(explain):
    answer = explain(PAIR, "relu", "neg", "--budget-steps", 0)
    assert (answer["fused"], answer["cause"]) == (False, "missed")


def test_ops_that_ge_fused_are_known_by_their_own_names(explain):
    compiled = ge_files.convolutions(fused=True)
    fused = next(n for n in fusecost.load_graph(compiled).nodes if len(n.attrs.get("original_ops", ())) > 1)
    answer = explain(compiled, *fused.attrs["original_ops"][:2])
    assert (answer["fused"], answer["cause"], answer["nodes"]) == (True, "given", [fused.name] * 2)


@pytest.mark.parametrize(
    ("names", "cause"), [(("rleu", "neg"), "did you mean"), (("t", "neg"), "is a view"), (("neg", "neg"), "different")]
)
def test_a_question_with_no_answer_says_why(cli, saved, names, cause):
    graph = document(SQUARE, node("relu", "Relu", "x"), node("t", "aten.t.default", "relu"), node("neg", "Neg", "t"))
    status, _, err = cli("explain", saved(graph), *names)
    assert status == 2
    assert cause in err


def test_a_node_and_its_own_output_are_not_two_nodes():
    with pytest.raises(fusecost.InputError, match="different"):
        fusecost.explain(fusecost.load_graph(EXAMPLE), "cos", "cos.out")


def test_the_service_explains_as_the_command_does(explain, url):
    answer = httpx.post(f"{url}/v1/explain", json={"graph": BROADCAST, "nodes": ["sin", "mul"]}, timeout=60)
    assert answer.json() == explain(BROADCAST, "sin", "mul")
    assert httpx.post(f"{url}/v1/explain", json={"graph": PAIR, "nodes": ["a", "b"]}, timeout=60).status_code == 422


@pytest.mark.parametrize("name", ["inductor-cpu", "inductor-h200", "ascend"])
def test_contributions_add_up_to_the_prediction(name):
    model, graph = fusecost.load_model(name), fusecost.load_graph(EXAMPLE)
    number = dataflow_of(graph).number
    groups = [Group(tuple(sorted(number[n] for n in group.nodes))) for group in fusecost.plan(graph, model).groups]
    estimates = model.estimate(graph, groups)
    parts = contributions(model, model.target.featurize(graph, groups), estimates, with_trees=True)
    np.testing.assert_allclose(parts.sum(axis=1), [estimate.time_us for estimate in estimates], rtol=1e-4)


def test_a_comparison_prices_each_difference(cli, saved):
    graph = next(each for each in shipped_documents("inductor-cpu") if each["name"].startswith("gpt2"))
    path, unfused = saved(graph), saved({"groups": []}, "unfused.json")
    plan = json.loads(cli("plan", path, "--compare", unfused, "--json")[1])
    comparison = plan.pop("comparison")
    assert comparison["time_us"] == pytest.approx(plan["baseline_us"])
    cost = sum(each["theirs_us"] - each["ours_us"] for each in comparison["differences"])
    assert cost > 0
    assert cost == pytest.approx(plan["baseline_us"] - plan["time_us"])
    same = json.loads(cli("plan", path, "--compare", saved(plan, "plan.json"), "--json")[1])
    assert same["comparison"]["differences"] == []


@pytest.mark.parametrize("strategy", ["greedy", "amend"])
def test_a_page_has_every_name_and_accounts_for_the_whole_gap_to_inductor(strategy):
    source = next(each for each in shipped_documents("inductor-cpu") if each["name"].startswith("gpt2"))
    graph, model = fusecost.load_graph(source), fusecost.load_model("inductor-cpu")
    view = plan_view(planning.search(graph, model, fusecost.Options(strategy=strategy)), model, Subject("gpt2.json"))
    found = {name for name, _, _, number in view["findable"] if number is not None}
    found |= {each["name"] for each in view["nodes"]}
    assert found >= {name for each in source["nodes"] for name in (each["name"], *each["inputs"]) if name}
    gains = [each["theirs_us"] - each["ours_us"] for each in view["comparison"]["differences"]]
    assert gains
    assert sum(gains) == pytest.approx(view["comparison"]["time_us"] - view["time_us"])


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"groups": [["relu", "add"]]}, "cannot run"),
        ({"groups": [["other"]]}, "no node"),
        ({"groups": 3}, "'groups'"),
        *(({"groups": [{"nodes": ["relu"], "marks": marks}]}, "'marks'") for marks in (None, {"relu": ["cut"]})),
    ],
)
def test_a_partition_that_cannot_be_compared_says_why(cli, saved, other, cause):
    status, _, err = cli("plan", saved(DETOUR), "--compare", saved(other, "other.json"))
    assert status == 2
    assert cause in err


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_draws_names_as_they_are(cli, saved, tmp_path):
    assert cli("plan", saved(chain_of(HOSTILE_NAMES)), "--dot", tmp_path / "plan.dot")[0] == 0
    picture = ElementTree.fromstring(subprocess.check_output(["dot", "-Tsvg", tmp_path / "plan.dot"]))
    assert set(HOSTILE_NAMES) <= {text.text for text in picture.findall(".//{*}text")}
    assert len(picture.findall(".//{*}g[@class='edge']")) == len(HOSTILE_NAMES) - 1


def test_model_explorer_gets_a_layer_per_group(cli, saved, tmp_path):
    plan = json.loads(cli("plan", saved(DETOUR), "--json", "--model-explorer", tmp_path / "layers.json")[1])
    [graph] = json.loads((tmp_path / "layers.json").read_text())["graphs"]
    labels = {each["id"]: each["label"] for each in graph["nodes"]}
    edges = {(labels[edge["sourceNodeId"]], n["label"]) for n in graph["nodes"] for edge in n["incomingEdges"]}
    assert edges == {("relu", "mm"), ("relu", "add"), ("mm", "add")}
    assert {n["label"]: n["namespace"] for n in graph["nodes"]} == {
        name: group["kernel"] for group in plan["groups"] for name in group["nodes"]
    }
