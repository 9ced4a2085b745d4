"""`fusecost tune`, with a made-up compiler whose runner's times the tests choose."""

import json
import shlex
import sys

import pytest
from helpers import document, node

import fusecost
from fusecost.training.dataset import read_dataset

# A kernel costs 100, and ten times that if it holds both Erf and Tanh. It never fuses a Sqrt. Each request is slower
# than the last, as on a machine that drifts.
RUNNER = """
import json, sys
takes_batches = sys.argv[1] == "batches"
print(json.dumps({"fusecost": {"batches": takes_batches}}), flush=True)
drift = 1
for request in map(json.loads, sys.stdin):
    for candidates in request.get("batch", [[request]]):
        drift *= 1.3 if takes_batches else 1
        for each in candidates:
            ops = [node["op"] for node in each["graph"]["nodes"]]
            assert "timed_marks" not in each["graph"]
            assert {node["name"] for node in each["graph"]["nodes"]} <= set("abcdefg")
            answer = {"time_us": drift * (1000 if {"Erf", "Tanh"} <= set(ops) else 100)}
            answer = {"refused": "no"} if "Sqrt" in ops and len(ops) > 1 else answer
            print(json.dumps({"id": each["id"], **answer}), flush=True)
"""
OPS = dict(zip("abcdefg", ["Exp", "Erf", "Tanh", "Neg", "Sqrt", "Sin", "Cos"]))
CHAIN = document({"x": [512, 512]}, *(node(name, OPS[name], source) for name, source in zip(OPS, ["x", *OPS])))
FUSED = {"fused": {"k": list("abcd"), "e": ["e"], "f": ["f"], "g": ["g"]}}


@pytest.fixture
def tune(cli, tmp_path):
    def run(graph, *flags, way="batches", source=RUNNER):
        (tmp_path / "runner.py").write_text(source)
        (tmp_path / "chain.json").write_text(json.dumps(graph))
        runner = shlex.join([sys.executable, str(tmp_path / "runner.py"), way])
        return cli("tune", tmp_path / "chain.json", "--runner", runner, "-o", tmp_path / "trials", *flags)

    return run


def test_a_tuned_plan_can_be_taken_up_again(tune, cli, tmp_path):
    (stored := tmp_path / "plan.json").write_text(tune(CHAIN | FUSED, "--json")[1])
    assert json.loads(stored.read_text())["graph_hash"]
    status, out, _ = cli("plan", tmp_path / "chain.json", "--stored", stored, "--json", "--html", tmp_path / "p.html")
    assert (status, json.loads(out) | {"tuning": 0}) == (0, json.loads(stored.read_text()) | {"tuning": 0})


def kernels(printed):
    return ["".join(group["nodes"]) for group in json.loads(printed)["groups"]]


@pytest.mark.parametrize("way", ["batches", "singly"])
@pytest.mark.parametrize("fused", [FUSED, {}])
def test_it_splits_what_is_slow_merges_what_gains_and_respects_refusals(tune, tmp_path, way, fused):
    status, printed, noted = tune(CHAIN | fused, "--json", way=way)
    assert (status, kernels(printed)) == (0, ["ab", "cd", "e", "fg"])
    plan = fusecost.Plan.from_json(json.loads(printed))
    assert plan.baseline == ("compiler" if fused else "unfused")
    assert plan.groups[0].basis == "measured"
    assert str(tmp_path / "trials") in noted
    dataset = read_dataset(tmp_path / "trials")
    assert dataset.timings()
    assert dataset.refusals()


def test_its_trials_train_a_model_that_can_then_propose(tune, cli, tmp_path):
    for side in (256, 384, 512):
        graph = CHAIN | FUSED | {"tensors": {"x": {"shape": [side, 512], "dtype": "float32"}}}
        assert tune(graph, way="singly")[0] == 0
    assert cli("train", tmp_path / "trials", "-o", model := tmp_path / "mine.model")[0] == 0
    assert kernels(tune(CHAIN | FUSED, "--json", "--model", model, way="singly")[1]) == ["ab", "cd", "e", "fg"]


def test_what_the_caller_forbids_is_not_tried(tune):
    assert kernels(tune(CHAIN | FUSED, "--json", "--forbid", "f,g")[1]) == ["ab", "cd", "e", "f", "g"]


def test_with_no_gain_the_compilers_own_plan_stays(tune):
    source = RUNNER.replace('(1000 if {"Erf", "Tanh"} <= set(ops) else 100)', "100 * len(ops)")
    assert kernels(tune(CHAIN | FUSED, "--json", source=source)[1]) == ["abcd", "e", "f", "g"]


def test_noise_is_not_taken_for_a_gain(tune):
    source = RUNNER.replace(
        '(1000 if {"Erf", "Tanh"} <= set(ops) else 100)', "100 * len(ops) * random.uniform(0.9, 1.1)"
    )
    found = json.loads(tune(CHAIN | FUSED, "--json", source=f"import random; random.seed(0){source}")[1])["tuning"]
    assert found["trials"] > 5
    assert found["changes"] == []


@pytest.mark.parametrize("source", ["raise SystemExit('no board')", "import time; time.sleep(60)"])
def test_a_runner_that_answers_nothing_is_an_error(tune, source):
    status, printed, noted = tune(CHAIN | FUSED, "--seconds", 1, "--timeout", 0.2, source=source)
    assert (status, printed) == (2, "")
    assert "the runner answered nothing" in noted
