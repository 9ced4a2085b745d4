import gzip
import json
import shutil
from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from helpers import DATASET, ROOT, graph, node
from sklearn.datasets import load_svmlight_file

import fusecost
from fusecost.graph.dataflow import Group
from fusecost.model.analytical import Roofline
from fusecost.model.targets.registry import find_compiler
from fusecost.model.tree_inputs import INPUT_NAMES
from fusecost.training import fitting, metrics, thinning
from fusecost.training.dataset import Region, read_dataset
from fusecost.training.drift import without_drift
from fusecost.training.regions import optimum_us, splits
from fusecost.training.roofline_fit import guessed_roofline, likeliest_roofline
from fusecost.training.samples import join
from fusecost.training.sources import read_samples

SAMPLES = read_samples([DATASET])


@pytest.fixture(scope="module")
def trained():
    return fusecost.train(DATASET)


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(DATASET, tmp_path / "dataset")


def test_training_is_reproducible_from_rows_too(trained, cli, tmp_path):
    assert cli("featurize", DATASET, "-o", tmp_path / "rows")[0] == 0
    assert cli("train", tmp_path / "rows", "-o", tmp_path / "a")[0] == 0
    fusecost.save_model(trained, tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert fusecost.load_model(tmp_path / "a").estimate_rows(SAMPLES.rows) == trained.estimate_rows(SAMPLES.rows)


def test_a_new_compilers_prices_start_from_the_guess_that_suits_its_timings():
    compiler = find_compiler("generic")
    for guess in (guessed_roofline(compiler), Roofline(compiler.learned_prices()[0], overlap=2)):
        times = 3 * guess.break_down(SAMPLES.rows).total
        assert likeliest_roofline(compiler, SAMPLES.rows, times).prices == guess.prices


def test_a_model_follows_its_timings(trained, copy):
    header, *lines = (copy / "timings.csv").read_text().splitlines()
    rows = [line.split(",") for line in lines]
    (copy / "timings.csv").write_text("\n".join([header, *(f"{g},{n},{float(t) * 10},{b}" for g, n, t, b in rows)]))
    slow, usual = (model.predictor.predict(SAMPLES.rows)[1] for model in (fusecost.train(copy), trained))
    assert np.median(slow / usual) == pytest.approx(10, rel=0.05)
    assert metrics.mape(SAMPLES.times, usual) < 0.15


def test_drift_between_batches_and_data_sets_is_removed():
    guess = guessed_roofline(SAMPLES.target.compiler)
    count, speeds = len(SAMPLES.times), np.repeat([1.3, 1, 1 / 1.3], len(SAMPLES.times))
    thrice = join([replace(SAMPLES, batches=np.zeros(count, int))] * 3)
    drifting = replace(thrice, times=thrice.times * speeds, sources=np.zeros(3 * count, int))
    slow, usual, fast = without_drift(drifting, guess).times.reshape(3, -1)
    assert (slow, fast) == (pytest.approx(usual, rel=0.05), pytest.approx(usual, rel=0.05))

    unbatched = replace(SAMPLES, batches=np.full(count, -1))
    first, second = without_drift(join([unbatched, replace(unbatched, times=2 * SAMPLES.times)]), guess).times.reshape(
        2, -1
    )
    assert np.array_equal(first, SAMPLES.times)
    assert np.median(second / first) == pytest.approx(1, rel=0.05)


def test_three_libraries_read_the_rows_alike(cli, tmp_path):
    xgboost = pytest.importorskip("xgboost")
    path = str(tmp_path / "rows.libsvm")
    cli("featurize", DATASET, "-o", path)
    rows, times = load_svmlight_file(path)
    assert np.array_equal(rows.toarray(), SAMPLES.rows)
    assert np.array_equal(times, SAMPLES.times)
    booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(path), 20)
    assert np.array_equal(booster.predict(path), booster.predict(SAMPLES.rows.astype(float)))
    assert np.allclose(xgboost.DMatrix(f"{path}?format=libsvm").get_data().toarray(), SAMPLES.rows, rtol=1e-6, atol=0)


@pytest.mark.parametrize("name", ["inductor-cpu", "inductor-h200"])
def test_trees_predict_what_lightgbm_does_in_any_batch(name):
    predictor = fusecost.load_model(name).predictor
    columns = [INPUT_NAMES.index(name) for name in predictor.forest.feature_names]
    inputs = predictor.roofline.tree_inputs(SAMPLES.rows)[:, columns]
    theirs = lightgbm.Booster(model_str=predictor.forest.text).predict(inputs)
    assert predictor.evaluate(SAMPLES.rows)[:, 1].tolist() == theirs.tolist()
    one_by_one = [predictor.predict(row[None])[1][0] for row in SAMPLES.rows]
    assert one_by_one == predictor.predict(SAMPLES.rows)[1].tolist()


@pytest.mark.parametrize("name", ["inductor-cpu", "inductor-h200", "xla-cpu"])
def test_shipped_models_were_trained_on_the_shipped_timings_as_featurized_today(name):
    datasets = sorted((ROOT / "data" / "timings").glob(f"{name}*"))
    model = fusecost.load_model(name)
    assert model.data["digest"] == read_samples(datasets, model.target.schema_version).digest()


def test_evaluating_held_out_families():
    model = fusecost.train(DATASET, hold_out=["pool"])
    assert "pool" not in model.data["families"]
    report = fusecost.evaluate(DATASET, model, ["pool"])
    assert (report["warnings"], report["counts"]["regions"]) == ([], 2)
    assert "flatter" in fusecost.evaluate(DATASET, model)["warnings"][0]


def test_baselines_are_the_compilers_default_and_no_fusion(cli):
    report = json.loads(cli("evaluate", DATASET, "--json")[1])
    regions = read_dataset(DATASET).regions()
    default = metrics.geometric_mean([region.times[region.whole] / optimum_us(region) for region in regions])
    everything, nothing = report["baselines"]["fuse_everything"], report["baselines"]["fuse_nothing"]
    assert (everything["over_optimum"], everything["slower"], everything["mape"]) == (pytest.approx(default), 0, None)
    assert everything["balanced_accuracy"] == nothing["balanced_accuracy"] == 0.5
    assert 1 <= report["over_optimum"] < min(default, nothing["over_optimum"])


def test_measures_are_null_without_data_for_them(copy):
    (copy / "regions.jsonl").unlink()
    report = fusecost.evaluate(copy)
    assert report["mape"] == fusecost.evaluate(DATASET)["mape"]
    assert (report["over_optimum"], report["balanced_accuracy"]) == (None, None)


def test_the_optimum_and_the_splits_are_acyclic():
    diamond = graph({"x": [8]}, node("a", "Relu", "x"), node("b", "Neg", "a"), node("c", "Add", "a", "b"))
    times = {(0,): 4, (1,): 4, (2,): 4, (0, 1): 7, (1, 2): 5, (0, 2): 1, (0, 1, 2): 10}
    region = Region(diamond, Group((0, 1, 2)), {Group(nodes): time for nodes, time in times.items()})
    assert optimum_us(region) == 9
    assert sorted(m.left.group.nodes for m in splits(region) if m.fused.time_us == 10) == [(0,), (0, 1)]


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", "\t"),
        lambda text: "Timings, March\n\n" + text.replace("\n", "\n,,,\n"),
        lambda text: text.replace("graph,nodes,time_us", " Graph , NODES,Time (\u00b5s)"),
        lambda text: "".join(
            f"{b};{g};{n};{t.replace('.', ',')}\n" for g, n, t, b in (line.split(",") for line in text.splitlines())
        ),
        lambda text: text.replace("\n", "\n" + text.partition("\n")[0] + "\n", 3),
    ],
)
def test_a_table_as_people_save_it(copy, resave):
    (copy / "timings.csv").write_text(resave((copy / "timings.csv").read_text()), newline="")
    assert read_samples([copy]).digest() == SAMPLES.digest()


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ('{graph},{node},"1,234"', "line 2.*'1,234'"),
        ("{graph},{node},1,234", "line 2.*4 cells"),
        ("{graph},{node},0", "line 2.*positive"),
        ("{graph},{node},nan", "line 2.*'nan'"),
        ("{graph},ghost,5", "line 2.*'ghost'"),
        ("ghost,{node},5", "line 2.*'ghost'"),
        ("{graph},{node},5", "at least 8"),
    ],
)
def test_a_bad_table_names_the_cause(copy, cells, cause):
    name, nodes, *_ = (copy / "timings.csv").read_text().splitlines()[1].split(",")
    (copy / "timings.csv").write_text("graph,nodes,time_us\n" + cells.format(graph=name, node=nodes))
    with pytest.raises(fusecost.InputError, match=cause):
        fusecost.train(copy)


def test_two_targets_are_not_mixed(copy):
    (copy / "target.json").write_text('{"device": "another"}')
    with pytest.raises(fusecost.InputError, match="different targets"):
        fusecost.train(DATASET, copy)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"version": 9}, "version 9"), ({"schema": {"name": "other"}}, "schema"), ({"lightgbm": ""}, "damaged")],
)
def test_a_changed_model_file_is_refused(trained, tmp_path, change, cause):
    path = tmp_path / "model"
    fusecost.save_model(trained, path)
    path.write_bytes(gzip.compress(json.dumps(json.loads(gzip.decompress(path.read_bytes())) | change).encode()))
    with pytest.raises(fusecost.ModelError, match=cause):
        fusecost.load_model(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(fusecost.ModelError, match="damaged"):
        fusecost.load_model(path)


def test_of_very_many_timings_only_the_final_trees_see_all(monkeypatch):
    samples = read_samples([DATASET])
    monkeypatch.setattr(thinning, "ENOUGH", 60)
    some = thinning.thinned(samples)
    assert len(some.times) == 60
    assert 0 < len(some.merges) < len(samples.merges)
    seen, shares, fit_forest = [], [], fitting.fit_forest
    monkeypatch.setattr(fitting, "fit_forest", lambda its, *rest: seen.append(len(its.times)) or fit_forest(its, *rest))
    assert fitting.fit(samples, advance=shares.append).data["timings"] == len(samples.times)
    assert [count for count in seen if count > 60] == [len(samples.times)]
    assert shares == sorted(shares)
    assert 0 < shares[0] < shares[-1] == 1
