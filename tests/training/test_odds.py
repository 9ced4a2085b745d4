"""The times here are made up: a cut under a broadcast gains if the op is an erf, and is a toss-up for a sine."""

import random
from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from helpers import graph, node

import fusecost
from fusecost.graph.dataflow import Group
from fusecost.model.odds import forest_of_odds
from fusecost.model.storage import ModelError, with_digest
from fusecost.training import fitting
from fusecost.training.dataset import TimedPair, Timing
from fusecost.training.samples import samples_of

TARGET = fusecost.load_model("inductor-cpu").target
WHOLE = Group((0, 1), frozenset({"y"}))
CUT = WHOLE._replace(marks=frozenset({("f", "cut")}))


def broadcast(op, rows, family="any"):
    nodes = node("f", f"aten.{op}.default", "b"), node("y", "aten.mul.Tensor", "x", "f")
    return replace(graph({"x": [rows, 256], "b": [256]}, *nodes), name=family)


def trained(count, base=None, is_erf_safe=True):
    rng, pairs = random.Random(0), []
    for number in range(count):
        op, rows = ("erf", "sin")[number % 2], rng.randrange(200, 2000)
        program, speedup = (
            broadcast(op, rows, f"family{number // 2 % 8}"),
            2 if op == "erf" and is_erf_safe else rng.choice([0.8, 2, 4]),
        )
        pairs.append(TimedPair(Timing(program, WHOLE, rows), Timing(program, CUT, rows / speedup), program, (), 1))
    timings = [side for pair in pairs for side in pair[:2]]
    return fitting.fit(samples_of(timings, TARGET, pairs), base=base, measures_widening=False)


@pytest.fixture(scope="module")
def model():
    return trained(400)


def chances(model):
    return [model.p_gains(broadcast(op, 1000), [(WHOLE, CUT)])[0] for op in ("erf", "sin")]


def test_odds_tell_apart_changes_that_are_predicted_to_gain_alike(model):
    for op in ("erf", "sin"):
        before, after = model.estimate(broadcast(op, 1000), [WHOLE, CUT])
        assert before.time_us > 1.5 * after.time_us
    erf, sine = chances(model)
    assert erf > 0.9 > 0.8 > sine


@pytest.mark.parametrize(("op", "marks"), [("erf", {"f": "cut"}), ("sin", {})])
def test_amend_makes_only_the_likely_change(model, op, marks):
    plan = fusecost.plan(broadcast(op, 1000), model, fusecost.Options(strategy="amend"))
    assert {tensor: mark for group in plan.groups for tensor, mark in group.marks.items()} == marks


def test_a_candidate_with_baseline_marks_is_scored_as_a_change(model):
    program, change = broadcast("sin", 1000), {"nodes": ["f", "y"], "marks": {"f": "cut"}, "baseline_marks": {}}
    [score, same, stray] = fusecost.score(
        program, [change, change | {"baseline_marks": {"f": "cut"}}, change | {"baseline_marks": {"x": "cut"}}], model
    )
    assert [score.baseline_us, score.time_us] == [each.time_us for each in model.estimate(program, [WHOLE, CUT])]
    assert score.p_gain == chances(model)[1]
    assert (same.gain_us, same.p_gain, stray.reason.code) == (0, 0, "unknown_tensor")
    for bad in ({"groups": [], "baseline_marks": {}}, change | {"baseline_marks": []}):
        with pytest.raises(fusecost.InputError, match="baseline_marks"):
            fusecost.score(program, [bad], model)


def test_odds_are_stored_with_the_model(model, tmp_path):
    fusecost.save_model(model, tmp_path / "m")
    assert chances(fusecost.load_model(tmp_path / "m")) == chances(model)
    assert with_digest(replace(model, odds=None)).info.digest != model.info.digest


def test_odds_from_inputs_that_this_release_lacks_are_refused(model, tmp_path):
    forest = forest_of_odds(model.odds.forest.text.replace("gain.least", "gain.novel"))
    fusecost.save_model(replace(model, odds=replace(model.odds, forest=forest)), tmp_path / "m")
    with pytest.raises(ModelError, match=r"gain\.novel"):
        fusecost.load_model(tmp_path / "m")


def test_too_few_pairs_give_no_odds_but_keep_those_of_a_base(model):
    assert trained(40).odds is None
    assert trained(40, base=model).odds is model.odds


def test_odds_that_know_no_more_than_the_predicted_speedup_are_not_kept():
    assert trained(400, is_erf_safe=False).odds is None


def test_the_core_adds_up_the_trees_as_lightgbm_does(model):
    forest = model.odds.forest
    inputs = np.random.default_rng(0).uniform(-1, 2, (300, len(forest.inputs))).astype(np.float32)
    expected = lightgbm.Booster(model_str=forest.text).predict(inputs, raw_score=True)
    assert np.ptp(expected) > 0
    assert forest.sums(inputs) == pytest.approx(expected)
