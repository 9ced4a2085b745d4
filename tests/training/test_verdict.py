"""The verdict, on real timings and on copies of them that were spoiled on purpose."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import DATASET, FIXTURES

import fusecost
from fusecost.model.analytical import Roofline
from fusecost.training import fitting
from fusecost.training.comparing import Guesses, Measured
from fusecost.training.dataset import read_dataset
from fusecost.training.fitness import Rival, Trial, assess
from fusecost.training.frames import datasets
from fusecost.training.frames.writing import write_dataset
from fusecost.training.noise import noise_warnings
from fusecost.training.overlap import kernel_record
from fusecost.training.sources import read_samples
from fusecost.training.verdict import judge

DATA, SAMPLES = read_dataset(DATASET), read_samples([DATASET])
OLD_MODEL = FIXTURES / "model-v1-schema3.model"


@pytest.fixture(scope="module")
def model():
    """It has not seen the family `pool`."""
    return fitting.fit(SAMPLES.select(SAMPLES.families != "pool"), measures_widening=False)


def scaled(model, factor):
    old = model.predictor.roofline
    roofline = Roofline({term: price * factor for term, price in old.prices.items()}, old.overlap)
    return replace(model, predictor=replace(model.predictor, roofline=roofline))


def copied(folder, family, name, count=None):
    """The timings of one family, under another name."""
    data = datasets.read_dataset(DATASET)
    rows = data.timings[data.timings.family == family][:count]
    graphs = {each: replace(each, name=f"{name}.{each.name}") for each in rows.graph}
    write_dataset(datasets.Dataset(data.target, rows.assign(graph=rows.graph.map(graphs), family=name)), folder)
    return read_dataset(folder)


def made_up(right, families=20, error=0.1, seed=0):
    """400 timings and 400 merges, of which a model decides this share rightly."""
    rng, names, kernels = np.random.default_rng(seed), (np.arange(400) % families).astype(str), np.arange(400)
    speedups = np.where(kernels < 200, 1.5, 1 / 1.5)
    guesses = Guesses(np.exp(rng.normal(0, error, 400)), np.where(kernels % 100 < 100 * right, speedups, 1 / speedups))
    return Trial(Measured(np.ones(400), names, kernels), Measured(speedups, names, kernels), kernels >= 0, guesses)


def test_a_model_is_never_worse_than_itself(model):
    verdict = judge(DATA, model, model)
    assert (verdict.status, verdict.is_fit, verdict.is_worse) == ("fit", True, False)
    assert verdict.to_json()["against_live"]["time"] == {"value": 0, "low": 0, "high": 0}
    assert judge(DATA, model, model) == verdict


@pytest.mark.parametrize(("factor", "sign"), [(4, 1), (1 / 4, -1)])
def test_a_plainly_bad_model_is_caught_by_two_timings(model, tmp_path, factor, sign):
    few, bad = copied(tmp_path, "lookup", "mine", 2), scaled(model, factor)
    assert [judge(few, *each).status for each in ((bad, model), (bad,), (model, bad))] == ["worse", "unfit", "unproven"]
    assert sign * judge(few, bad).to_json()["bias"]["value"] > 0.5


def test_decisions_count_apart_from_times():
    assert [assess(made_up(right), None, []).status for right in (0.44, 0.5, 0.8)] == ["unfit", "unproven", "fit"]
    assert [assess(made_up(right, error=0.7), None, []).status for right in (0.5, 0.8)] == ["unfit", "fit"]
    assert "balanced accuracy is 44%" in " ".join(assess(made_up(0.44), None, []).sentences)

    def against(ours, theirs):
        return assess(ours, Rival("live", "0", ours, theirs.guesses), []).status

    assert against(made_up(0.7), made_up(0.9)) == against(made_up(0.9, error=0.2), made_up(0.9)) == "worse"
    assert against(made_up(0.9), made_up(0.7)) == "fit"
    assert {against(made_up(0.9, seed=seed), made_up(0.9, seed=99)) for seed in range(5)} == {"fit"}


def test_an_interval_allows_for_errors_that_a_family_shares():
    def width(families):
        times = made_up(1, families).times
        figure = times.mean(np.arange(400) % 2.0)
        return times.unit, figure.high - figure.low

    assert width(10) == ("family", pytest.approx(0.6, abs=0.1))
    assert width(2) == ("kernel", pytest.approx(0.1, abs=0.02))


def test_training_data_is_known_by_its_kernels_and_not_by_its_name(model, tmp_path):
    renamed, namesake = copied(tmp_path / "a", "lookup", "mine"), copied(tmp_path / "b", "pool", "lookup")
    assert "the model was trained on the kernels" in judge(renamed, model).warnings[0]
    assert judge(namesake, model).warnings == []
    assert "does not record its kernels" in judge(namesake, fusecost.load_model(OLD_MODEL)).warnings[0]
    assert "the live model was trained" in judge(renamed, fusecost.load_model(OLD_MODEL), model).warnings[0]

    pool = SAMPLES.select(SAMPLES.families == "pool")
    child = replace(model, data=model.data | kernel_record(pool.rows, model))
    grandchild = replace(child, data=child.data | kernel_record(pool.rows, child))
    assert "the model's parent was trained on the kernels" in judge(renamed, grandchild).warnings[0]


def test_noisy_labels_draw_a_warning():
    def warnings(spread):
        noise = np.random.default_rng(0).lognormal(0, spread, len(SAMPLES.times))
        twice = SAMPLES.rows[np.arange(len(noise)) // 2]
        return noise_warnings(replace(SAMPLES, rows=twice, times=noise), [])

    assert (warnings(0.05), "one kernel" in warnings(0.5)[0]) == ([], True)
    pairs = read_dataset(FIXTURES / "dataset-v1-pairs").pairs() * 5
    assert noise_warnings(SAMPLES, [pair._replace(noise=0.02) for pair in pairs]) == []
    assert "by 30%" in noise_warnings(SAMPLES, [pair._replace(noise=0.3) for pair in pairs])[0]


def test_only_check_changes_the_exit_status(cli):
    judged = "evaluate", DATASET, "--model", "inductor-h200", "--against", OLD_MODEL, "--families", "pool"
    status, output, _ = cli(*judged)
    assert (status, "verdict: worse" in output) == (0, True)
    status, output, _ = cli(*judged, "--json", "--check")
    assert (status, json.loads(output)["verdict"]["status"]) == (1, "worse")
    assert cli("evaluate", DATASET, "--check", "--families", "pool")[0] == 0


def test_training_on_shuffled_times_is_called_unfit(cli, model, tmp_path):
    data = datasets.read_dataset(DATASET)
    shuffled = data.timings.assign(time_us=np.random.default_rng(0).permutation(data.timings.time_us))
    write_dataset(datasets.Dataset(data.target, shuffled), tmp_path / "d")
    fusecost.save_model(model, live := tmp_path / "live")
    status, output, _ = cli("train", tmp_path / "d", "-o", tmp_path / "m", "--against", live, "--json", "--check")
    verdict = json.loads(output)["verdict"]
    assert (status, verdict["is_fit"], verdict["error_factor"]["low"] > 2) == (1, False, True)
    assert f"on {(SAMPLES.families == 'pool').sum()} timings" in verdict["sentences"][-2]  # which the live one lacks
    assert "overwrite an input" in cli("train", DATASET, "-o", live, "--against", live)[2]
