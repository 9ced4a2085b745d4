import pytest
from helpers import FIXTURES, ROOT

import fusecost
from fusecost.cli.main import main
from fusecost.model.scorer import Estimate
from fusecost.training.dataset import family, read_dataset
from fusecost.training.recorded import recorded_programs
from fusecost.training.replay import Replay

CHAIN = FIXTURES / "dataset-v1-pairs-v2"  # a cut after exp loses. One after log gains 2x, and 1.5x when timed again
MODEL = fusecost.load_model("inductor-cpu")
# The least share of the gain, and the most of the changes that lose 10%. Tighten them as the models improve.
FLOORS = {"inductor-cpu": (0.55, 0.12), "xla-cpu": (0.65, 0.08)}


class Believing:
    """A scorer that is sure of a gain from cutting after one op, and of nothing else."""

    info = MODEL.info

    def __init__(self, tensor):
        self._marks = {(tensor, "cut")}

    def estimate(self, graph, groups):
        times = [100 / (10 if self._marks & group.marks else 1) * len(group.nodes) for group in groups]
        return [Estimate(time, time, time, "learned") for time in times]


def replayed(scorer, pairs=slice(None)):
    replay = Replay(recorded_programs(read_dataset(CHAIN).pairs()[pairs]), scorer)
    return replay.scores(replay.outcomes(scorer)), replay


def test_a_search_is_paid_by_the_later_timing():
    scores, replay = replayed(Believing("log"))
    assert scores["speedup"] == pytest.approx(1.5)
    assert (scores["captured"], scores["changes"], scores["changes_losing"]) == (1, 1, 0)
    assert replay.scores(replay.by_timings)["captured"] == 1
    assert replay.noise() == pytest.approx(1 / 3)


def test_a_wrong_choice_counts_against_the_model():
    scores, _ = replayed(Believing("exp"))
    assert scores["worst"] == pytest.approx(0.8)
    assert scores["captured"] < 0
    assert scores["changes_losing"] == 1


def test_a_change_that_was_not_timed_is_not_made():
    scores, _ = replayed(Believing("exp"), pairs=slice(1, None))
    assert (scores["speedup"], scores["changes"], scores["unrecorded"]) == (1, 0, 1)


def test_evaluate_replays_only_changes_that_it_can_find_again(capsys):
    assert main(["evaluate", str(CHAIN)]) == 0
    assert "replayed on 1 program" in capsys.readouterr().out
    assert fusecost.evaluate(FIXTURES / "dataset-v1-pairs", MODEL)["replay"] is None
    assert fusecost.evaluate(CHAIN, "xla-cpu")["replay"] is None


@pytest.mark.parametrize("name", FLOORS)
def test_a_shipped_model_finds_the_gains_in_libraries_that_it_has_not_seen(name):
    model, dataset = fusecost.load_model(name), read_dataset(ROOT / "data" / "replays" / name)
    assert {family(pair.program) for pair in dataset.pairs()}.isdisjoint(model.data["families"])
    model = model.on(dataset.target.device)
    replay = Replay(recorded_programs(dataset.pairs()), model)
    scores, (least_captured, most_losing) = replay.scores(replay.outcomes(model)), FLOORS[name]
    assert scores["captured"] >= least_captured, scores
    assert scores["changes_losing"] <= most_losing, scores
