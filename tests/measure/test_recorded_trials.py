"""The measured search, against real trials that were recorded once."""

import pytest
from helpers import FIXTURES
from recorded_trials import Replay, climbed

import fusecost
from fusecost.measure.tuning.confirmed import Confirmed
from fusecost.measure.tuning.measured import Measured
from fusecost.search.climbing.amend import amended_plan
from fusecost.search.task import Task

MODELS = {"cpp": "inductor-cpu", "xla": "xla-cpu"}


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("FUSECOST_CACHE", str(tmp_path))


def searched(codegen, program, cost):
    """The marks of the model alone, those after the search, the changes that won, and how many were asked about."""
    replay, model = Replay(FIXTURES / "trials" / codegen), fusecost.load_model(MODELS[codegen])
    graph = replay.programs[program]
    plan, cost = climbed(graph, model, cost, replay)
    untuned = amended_plan(Task(graph, model, fusecost.Options()), confidence=0.9)
    return untuned.marks, plan.marks, [timed.speedup for timed in cost.timed.values()], replay.asked


@pytest.mark.parametrize("cost", [Measured, Confirmed])
def test_a_gain_that_the_model_misses_is_found(cost):
    untuned, tuned, speedups, _ = searched("cpp", "neighbour_aggregation", cost)
    assert (untuned, list(tuned)) == ({}, ["rsqrt"])
    assert max(speedups) > 2


@pytest.mark.parametrize("cost", [Measured, Confirmed])
def test_a_mark_that_the_model_is_wrongly_sure_of_is_not_made(cost):
    untuned, tuned, *_ = searched("cpp", "reflected_instance_norm", cost)
    assert "_unsafe_index" in untuned.keys() - tuned.keys()


def test_the_model_spares_timings_and_loses_no_large_gain():
    _, every, all_speedups, for_every = searched("cpp", "recalibrated_odds", Measured)
    _, chosen, speedups, for_chosen = searched("cpp", "recalibrated_odds", Confirmed)
    assert chosen == every != {}
    assert max(speedups) == max(all_speedups) > 1.25
    assert for_chosen < for_every


def test_a_mark_that_the_model_is_rightly_sure_of_stays():
    untuned, tuned, speedups, _ = searched("xla", "diffuse", Confirmed)
    assert tuned.keys() >= untuned.keys() != set()
    assert max(speedups) > 1.2


def test_a_replay_gives_the_same_search_every_time():
    assert searched("cpp", "recalibrated_odds", Confirmed) == searched("cpp", "recalibrated_odds", Confirmed)
