import csv
import json
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import DATASET, EXAMPLE, FIXTURES, ROOT, chain_of, graph, node
from manual import blocks
from pyarrow.parquet import read_table
from scipy.optimize import minimize
from sklearn.base import clone
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.utils import estimator_checks
from threadpoolctl import threadpool_limits

import fusecost
from fusecost import InputError, Options
from fusecost.features import schema
from fusecost.pandas import Dataset, read_dataset, scores_from_frame, scores_to_frame, write_dataset
from fusecost.readers.graph_json import graph_to_json
from fusecost.sklearn import Featurizer, Regressor
from fusecost.training import boosting, roofline_fit
from fusecost.training.sources import read_samples

GRAPH = fusecost.load_graph(EXAMPLE)
CANDIDATES_FILE = EXAMPLE.with_name("candidates.jsonl")
GROUP, MERGE, CYCLE, PARTITION = CANDIDATES = list(map(json.loads, CANDIDATES_FILE.read_text().splitlines()))
OLD_MODEL = FIXTURES / "model-v1.model"
FEATURES = list(schema.COLUMNS)


@pytest.fixture(scope="module", autouse=True)
def short_recipe():
    """Every step of the recipe runs, for a few rounds."""

    def briefly(*arguments, options, **settings):
        return minimize(*arguments, options={"maxiter": 8}, **settings)

    with pytest.MonkeyPatch.context() as patch, threadpool_limits(1):
        patch.setattr(boosting, "TREES", 4)
        patch.setattr(boosting, "ADDED_TREES", 2)
        patch.setattr(roofline_fit, "minimize", briefly)
        yield


@pytest.fixture(scope="module")
def data():
    return read_dataset(DATASET)


@pytest.fixture(scope="module")
def rows(data):
    return Featurizer(data.target).fit_transform(data.timings)


@pytest.fixture(scope="module")
def trained():
    return fusecost.train(DATASET)


def write_lines(path, documents):
    path.write_text("".join(json.dumps(document) + "\n" for document in documents))
    return path


@pytest.mark.parametrize(
    ("name", "options"),
    [("inductor-h200", None), (OLD_MODEL, None), ("inductor-cpu", Options(device={"threads": 2, "cores": 2}))],
)
def test_the_rows_are_those_that_the_model_scores(name, options):
    marked = GROUP | {"marks": {GRAPH.nodes[0].outputs[0]: "cut"}}
    candidates = [GROUP, MERGE, {"nodes": ["cos"]}, marked]
    model = fusecost.load_model(name)
    rows = fusecost.featurize(GRAPH, candidates, name, options)
    assert list(rows.columns) == FEATURES
    times = [estimate.time_us for estimate in model.estimate_rows(rows.to_numpy())]
    assert times == [score.time_us for score in fusecost.score(GRAPH, candidates, model, options)]


def test_every_candidate_keeps_its_row():
    candidates = [*CANDIDATES, {"nodes": ["nope"]}, {"nodes": []}, {"left": ["cos"], "right": ["cos"]}, GROUP]
    rows = fusecost.featurize(GRAPH, candidates)
    illegal = [not score.legal for score in fusecost.score(GRAPH, candidates)]
    assert rows.isna().all(axis=1).tolist() == rows.isna().any(axis=1).tolist() == illegal
    assert rows.iloc[0].equals(rows.iloc[-1])
    assert fusecost.featurize(GRAPH, []).shape == (0, len(FEATURES))
    assert fusecost.featurize(GRAPH, [CYCLE]).shape == (1, len(FEATURES))
    with pytest.raises(InputError, match=r"candidates\[1\]"):
        fusecost.featurize(GRAPH, [GROUP, {"left": ["cos"]}])


def test_a_partition_adds_its_groups_up():
    chain = graph({"x": [64, 64]}, node("a", "Sin", "x"), node("b", "Relu", "a"), node("c", "ReduceSum", "b"))
    rows = fusecost.featurize(chain, [{"groups": [["a", "b"]]}, {"nodes": ["a", "b"]}, {"nodes": ["c"]}])
    whole, parts = rows.iloc[0], rows.iloc[1:]
    assert whole[list(schema.TERMS)].equals(parts[list(schema.TERMS)].sum())
    assert (whole.calls, whole.footprint, whole.schema_version) == (2, parts.footprint.max(), schema.VERSION)


def test_rules_can_be_lifted():
    product = graph({"x": [64, 64]}, node("a", "MatMul", "x", "x"), node("b", "Relu", "a"))
    candidates = [{"nodes": ["a", "b"]}]
    assert fusecost.featurize(product, candidates).calls.isna().all()
    assert fusecost.featurize(product, candidates, options=Options(rules="none")).calls.tolist() == [1]


def test_scores_go_to_a_frame_and_back():
    scores = fusecost.score(GRAPH, CANDIDATES)
    frame = scores_to_frame(scores)
    assert frame.legal.tolist() == [True, True, False, True]
    assert (frame.reason_code[2], frame.gain_us[0]) == ("cycle", scores[0].gain_us)
    assert scores_from_frame(frame) == scores
    assert scores_from_frame(scores_to_frame([])) == []
    with pytest.raises(InputError, match="row 1: 'time_us' of a legal candidate"):
        scores_from_frame(frame.assign(time_us=[1, None, None, 1]))
    with pytest.raises(InputError, match=r"scores\[0\] is not a score"):
        scores_to_frame([{"error": "bad", "line": 1}])


def test_ids_index_rows_and_scores_alike():
    ids = [2**60 + 1, None, "loop", "loop"]
    candidates = [candidate | {"id": id_} if id_ else candidate for candidate, id_ in zip(CANDIDATES, ids)]
    scores = [score.to_json() | {"id": id_} for score, id_ in zip(fusecost.score(GRAPH, CANDIDATES), ids)]
    joined = pd.concat([scores_to_frame(scores), fusecost.featurize(GRAPH, candidates)], axis=1)
    assert (joined.index.name, joined.index.tolist()) == ("id", ids)
    assert [score.legal for score in scores_from_frame(joined)] == [True, True, False, True]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_table_of_the_score_command_gives_scores(cli, tmp_path, suffix):
    path = tmp_path / f"scores.{suffix}"
    assert cli("score", EXAMPLE, CANDIDATES_FILE, "-o", path)[0] == 0
    frame = pd.read_csv(path, engine="pyarrow") if suffix == "csv" else pd.read_parquet(path)
    for read, score in zip(scores_from_frame(frame), fusecost.score(GRAPH, CANDIDATES), strict=True):
        assert replace(read, reason=None) == replace(score, reason=None)
        assert (read.reason and read.reason.code) == (score.reason and score.reason.code)


@pytest.mark.parametrize("suffix", ["libsvm", "csv", "PARQUET"])
def test_the_command_writes_the_rows_of_candidates(cli, tmp_path, suffix):
    path = tmp_path / f"rows.{suffix}"
    status, output, error = cli("featurize", EXAMPLE, CANDIDATES_FILE, "-o", path, "--model", "inductor-h200")
    assert (status, output) == (0, "")
    assert "1 illegal candidate; the first is on line 3" in error
    expected = fusecost.featurize(GRAPH, CANDIDATES, "inductor-h200")
    if suffix != "libsvm":
        read = pd.read_csv(path, dtype="float32") if suffix == "csv" else pd.read_parquet(path)
        assert read.equals(expected)
        assert list(tmp_path.iterdir()) == [path]
        return
    read = load_svmlight_file(path)[0].toarray()
    assert np.array_equal(read[[0, 1, 3]], expected.dropna())
    assert np.isnan(read[2, [0, -1]]).all()
    assert lightgbm.Dataset(path, params={"verbose": -1}).construct().num_data() == 4
    assert json.loads(Path(f"{path}.json").read_text())["illegal"] == [2]
    assert "have no timings" in cli("train", path, "-o", tmp_path / "model")[2]


@pytest.mark.parametrize(
    ("ids", "in_csv", "in_parquet"),
    [
        ([2**60 + 1, None, -3], [str(2**60 + 1), "", "-3"], [str(2**60 + 1), None, "-3"]),
        (["=1+1", [1, "a"], "\ud800"], ["'=1+1", '[1,"a"]', "\\ud800"], ["=1+1", '[1,"a"]', "\\ud800"]),
    ],
)
def test_files_keep_ids(cli, tmp_path, ids, in_csv, in_parquet):
    candidates = write_lines(tmp_path / "candidates.txt", [GROUP | {"id": id_} for id_ in ids])
    for name in ("rows.csv", "rows.parquet", "rows"):
        assert cli("featurize", EXAMPLE, candidates, "-o", tmp_path / name)[0] == 0
    assert [row["id"] for row in csv.DictReader((tmp_path / "rows.csv").read_text().splitlines())] == in_csv
    assert read_table(tmp_path / "rows.parquet")["id"].to_pylist() == in_parquet
    assert json.loads((tmp_path / "rows.json").read_text())["ids"] == ids


def test_candidates_go_through_a_pipe():
    command = [sys.executable, "-m", "fusecost", "featurize", EXAMPLE, "-", "-o", "/dev/stdout", "--format", "csv"]
    ran = subprocess.run(command, input=CANDIDATES_FILE.read_text(), capture_output=True, text=True, check=True)
    assert [line.partition(",")[0] for line in ran.stdout.splitlines()] == ["calls", "1.0", "1.0", "", "5.0"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("g.json bad.jsonl -o new.csv", "bad.jsonl, line 2: a candidate needs"),
        ("g.json missing.jsonl -o new.csv", "missing.jsonl"),
        ("c.jsonl g.json -o new.csv", "c.jsonl"),
        ("g.json c.jsonl -o c.jsonl", "would overwrite an input"),
        ("g.json c.jsonl -o g", "would overwrite an input"),
        ("g.json c.jsonl --model m.csv -o m.csv", "would overwrite an input"),
        ("g.json c.jsonl -o new --schema flex-deployer", "is for timings"),
        ("g.json c.jsonl -o new --report report", "--report is for timings"),
        ("d -o new --model ascend", "are for candidates"),
        ("d -o new --rules none", "are for candidates"),
        ("d -o new --format csv --schema flex-deployer", "only as libsvm"),
        ("d -o d/timings.csv", "would overwrite an input"),
    ],
)
def test_featurize_refuses_and_writes_nothing(cli, tmp_path, monkeypatch, line, cause):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(DATASET, "d")
    for name, source in {"g.json": EXAMPLE, "c.jsonl": CANDIDATES_FILE, "m.csv": OLD_MODEL}.items():
        shutil.copy(source, name)
    write_lines(Path("bad.jsonl"), [GROUP, {"left": ["cos"]}])
    before = sorted(tmp_path.iterdir())
    status, _, error = cli("featurize", *line.split())
    assert (status, len(error.splitlines())) == (2, 1)
    assert cause in error
    assert sorted(tmp_path.iterdir()) == before


def test_the_command_writes_timings_as_a_table_to_fit_on(cli, tmp_path, data, rows):
    assert cli("featurize", DATASET, "-o", tmp_path / "rows.parquet")[0] == 0
    table = pd.read_parquet(tmp_path / "rows.parquet")
    assert list(table.columns) == ["graph", "nodes", "family", "time_us", *FEATURES]
    assert table[FEATURES].equals(rows)
    assert table.time_us.equals(data.timings.time_us)
    assert table.nodes.tolist() == [" ".join(nodes) for nodes in data.timings.nodes]
    model = Regressor().fit(table[FEATURES], table.time_us, groups=table.family).model_
    assert (model.target.compiler.name, model.data["split"]) == ("cpp", "family")
    assert cli("featurize", FIXTURES / "rows-v1.libsvm", "-o", tmp_path / "old.csv")[0] == 0
    assert pd.read_csv(tmp_path / "old.csv").time_us.gt(0).all()


def test_names_stay_text_in_a_spreadsheet(cli, tmp_path):
    chain = fusecost.load_graph(chain_of(["=sum(a,b)", '@"b"']))
    timings = pd.DataFrame({"graph": chain, "nodes": [['@"b"'], ["=sum(a,b)"]], "time_us": 3.0})
    write_dataset(Dataset({"codegen": "generic"}, timings), tmp_path / "d")
    assert cli("featurize", tmp_path / "d", "-o", tmp_path / "rows.csv")[0] == 0
    table = pd.read_csv(tmp_path / "rows.csv")
    assert table.iloc[0, :3].tolist() == ["'=sum(a,b)", '\'@"b"', "'=sum(a,b)"]


def test_a_data_set_goes_to_frames_and_back(tmp_path):
    source = shutil.copytree(DATASET, tmp_path / "source")
    first = read_dataset(source).timings.iloc[0]
    name, (left, right) = first.graph.name, first.nodes[:2]
    (source / "references.csv").write_text(f"graph,batch,reference_us\n{name},{first.batch},30\nother,1,10\n")
    (source / "merges.csv").write_text(f"graph,left,right,left_us,right_us,fused_us\n{name},{left},{right},5,6.5,7\n")
    data = read_dataset(source)
    assert data.timings.time_us[0] < first.time_us
    assert (len(data.merges), len(data.regions)) == (1, 10)

    write_dataset(data, tmp_path / "copy")
    model = fusecost.train(tmp_path / "copy")
    assert model.info.digest == fusecost.train(source).info.digest
    assert fusecost.evaluate(tmp_path / "copy", model) == fusecost.evaluate(source, model)
    with pytest.raises(InputError, match="is in the way"):
        write_dataset(data, source)


def test_refusals_and_their_graphs_are_kept(tmp_path, data):
    refusals = pd.DataFrame({"graph": [GRAPH], "nodes": [["cos", "mul_cos"]], "refused": ["too large"]})
    write_dataset(replace(data, refusals=refusals), tmp_path)
    [read] = read_dataset(tmp_path).refusals.itertuples()
    assert (read.nodes, read.refused) == (["cos", "mul_cos"], "too large")
    assert graph_to_json(read.graph) == graph_to_json(GRAPH)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"time_us": np.nan}, "row 1: 'time_us' must be a positive number"),
        ({"time_us": "3"}, "must be a positive number"),
        ({"nodes": "cos nope"}, "has no node 'nope'"),
        ({"nodes": CYCLE["nodes"]}, "cannot run as one group"),
        ({"nodes": []}, "names no node"),
        ({"graph": GRAPH.name}, "must be a Graph"),
        ({"graph": replace(GRAPH, outputs=GRAPH.nodes[0].outputs)}, "two different graphs"),
        ({"graph": fusecost.load_graph(chain_of(["a b"])), "nodes": ["a b"]}, "cannot hold the name 'a b'"),
        ({"family": "mine"}, "not 'mine'"),
    ],
)
def test_bad_timings_are_not_written(tmp_path, change, cause):
    good = {"graph": GRAPH, "nodes": ["cos"], "time_us": 3.0}
    with pytest.raises(InputError, match=cause):
        write_dataset(Dataset({}, pd.DataFrame([good, good | change])), tmp_path / "d")
    assert not list(tmp_path.iterdir())


def test_the_featurizer_gives_the_rows_of_training(tmp_path, data, rows):
    assert np.array_equal(rows, read_samples([DATASET]).rows)
    chain = fusecost.load_graph(chain_of("abc"))
    marked = replace(chain, name="marked", marks={"a": "cut"})
    timings = pd.DataFrame({"graph": [chain, marked], "nodes": "a b c", "time_us": 3.0}, index=[7, 5])
    write_dataset(Dataset(data.target, timings), tmp_path)
    featurized = Featurizer(data.target).set_output(transform="pandas").fit_transform(timings)
    assert np.array_equal(featurized, read_samples([tmp_path]).rows)
    assert featurized.kernels.to_dict() == {7: 1, 5: 2}
    assert featurized.attrs == rows.attrs


def test_a_pipeline_fits_the_model_that_train_does(tmp_path, data, trained):
    timings = data.timings
    pipeline = make_pipeline(Featurizer(data.target), Regressor())
    pipeline.fit(timings, timings.time_us, regressor__timings=timings)
    fusecost.save_model(pipeline[-1].model_, tmp_path / "model")
    assert fusecost.load_model(tmp_path / "model").info.digest == trained.info.digest
    assert fusecost.plan(GRAPH, tmp_path / "model").groups

    asked = pd.DataFrame({"graph": GRAPH, "nodes": [GROUP["nodes"], ["cos"]]})
    scores = fusecost.score(GRAPH, [GROUP, {"nodes": ["cos"]}], trained)
    assert pickle.loads(pickle.dumps(pipeline)).predict(asked).tolist() == [score.time_us for score in scores]


def test_a_pipeline_works_under_group_k_fold_with_routing(data):
    timings, folds = data.timings, GroupKFold(2)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(Featurizer(data.target), Regressor().set_fit_request(timings=True, groups=False))
        params = {"groups": timings.family, "timings": timings}
        predicted = cross_val_predict(pipeline, timings, timings.time_us, cv=folds, params=params)
    assert np.corrcoef(np.log(predicted), np.log(timings.time_us))[0, 1] > 0.8
    other = make_pipeline(Featurizer(data.target), MaxAbsScaler(), Ridge())
    assert np.isfinite(cross_val_predict(other, timings, timings.time_us, groups=timings.family, cv=folds)).all()


def test_the_regressor_adapts_a_model(data):
    timings = data.timings
    pipeline = clone(make_pipeline(Featurizer(OLD_MODEL), Regressor(base=fusecost.load_model(OLD_MODEL), name="new")))
    model = pipeline.fit(timings, timings.time_us)[-1].model_
    assert (model.info.name, model.data["base"]) == ("new", fusecost.load_model(OLD_MODEL).info.digest)
    assert model.target.schema_version == 1


def test_columns_go_by_name_and_arrays_by_position(data, rows):
    times, backwards = data.timings.time_us, rows[FEATURES[::-1]]
    by_name = Regressor().fit(backwards, times).predict(backwards)
    assert np.array_equal(by_name, Regressor(data.target).fit(rows.to_numpy(), times).predict(rows.to_numpy()))


@pytest.mark.parametrize(
    ("fit", "cause"),
    [
        (lambda X, y: Regressor().fit(X.to_numpy(), y), "give the Regressor a target"),
        (lambda X, y: Regressor("inductor-h200").fit(X, y), "counted for cpp code"),
        (lambda X, y: Regressor({"codegen": "cpp", "device_spec": {"vector_bytes": 64}}).fit(X, y), "'device_spec'"),
        (lambda X, y: Regressor(base=OLD_MODEL).fit(X, y), "another version of the features"),
        (lambda X, y: Regressor().fit(X.assign(time_us=y), y), "not features: 'time_us'"),
        (lambda X, y: Regressor().fit(X.drop(columns="loops"), y), "lacks the features 'loops'"),
        (lambda X, y: Regressor().fit(np.log1p(X), y), "as they were featurized"),
        (lambda X, y: Regressor().fit(X, np.log(y / y.max())), r"y\[0\] is"),
        (lambda X, y: Regressor().fit(X[:5], y[:5]), "at least 8 different kernels"),
        (lambda X, y: Regressor().fit(X, y, timings=read_dataset(DATASET).timings[::-1]), "the same index"),
        (lambda X, y: Regressor().fit(fusecost.featurize(GRAPH, [GROUP, CYCLE]), [1, 2]), "position 1 has NaN"),
        (lambda X, y: Regressor().fit(fusecost.featurize(GRAPH, [GROUP, PARTITION]), [1, 2]), "is not of one group"),
        (lambda X, y: Featurizer().fit_transform(X), "X has no column 'graph' and 'nodes'"),
    ],
)
def test_estimators_refuse_what_they_would_misread(data, rows, fit, cause):
    with pytest.raises(InputError, match=cause):
        fit(rows, data.timings.time_us)


class OnAnyMatrix(Regressor):
    """scikit-learn's checks make up a few columns, which this sets into feature rows."""

    def _rows(self, matrix):
        rows = np.zeros((len(matrix), len(FEATURES)), np.float32)
        rows[:, [0, -1]] = 1, schema.VERSION
        start = schema.COLUMN_INDEX["code.ops"]
        rows[:, start : start + matrix.shape[1]] = matrix
        rows[:, schema.COLUMN_INDEX["kernels"]] = 1
        return super()._rows(rows)

    def _target_of(self, X):
        return fusecost.load_model().target


@estimator_checks.parametrize_with_checks([OnAnyMatrix()])
def test_the_regressor_passes_the_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setattr(boosting, "TREES", 90)  # one of them wants a good fit
    check(estimator)


@pytest.mark.parametrize("estimator", [Featurizer(), Regressor()], ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_estimator_cloneable,
        estimator_checks.check_estimator_repr,
        estimator_checks.check_estimator_tags_renamed,
        estimator_checks.check_valid_tag_types,
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_mixin_order,
        estimator_checks.check_estimators_unfitted,
    ],
)
def test_both_pass_the_checks_that_need_no_matrix(estimator, check):
    check(type(estimator).__name__, estimator)


def test_evaluate_compares_models(cli):
    status, output, error = cli("evaluate", DATASET, "--model", "inductor-cpu", "--model", OLD_MODEL)
    labels = [line.split("  ")[0] for line in output.splitlines()[1:]]
    assert status == 0
    assert labels[:3] == ["model inductor-cpu", f"model {OLD_MODEL}", "analytical, of inductor-cpu"]
    assert labels[4:6] == ["fuse everything", "fuse nothing"]
    assert len(set(error.splitlines())) == len(error.splitlines())
    once = cli("evaluate", DATASET, "--model", OLD_MODEL, "--json")[1]
    assert cli("evaluate", DATASET, "--model", OLD_MODEL, "--model", OLD_MODEL, "--json")[1] == once
    both = json.loads(cli("evaluate", DATASET, "--model", "inductor-cpu", "--model", OLD_MODEL, "--json")[1])
    assert both["models"][1] == json.loads(once)
    assert both == fusecost.evaluate(DATASET, ["inductor-cpu", OLD_MODEL])


def test_compared_models_are_judged_on_the_same_timings(cli, tmp_path, data, trained):
    timings = data.timings
    twins = {graph: replace(graph, name=f"twin.{graph.name}") for graph in timings.graph[:1]}
    again = timings[:3].assign(graph=timings.graph[:3].map(twins), family="twin")
    write_dataset(Dataset(data.target, pd.concat([timings, again])), tmp_path / "d")
    stranger = replace(trained, data=trained.data | {"families": ["other"]})
    assert fusecost.evaluate(tmp_path / "d", stranger)["counts"]["timings"] == len(timings) + 3
    reports = fusecost.evaluate(tmp_path / "d", [stranger, trained])["models"]
    assert [report["counts"]["timings"] for report in reports] == [len(timings)] * 2
    status, _, error = cli("evaluate", DATASET, "--model", "ascend", "--model", OLD_MODEL, "--html", tmp_path / "page")
    assert (status, "one model" in error) == (2, True)


def test_the_python_in_the_page_runs(tmp_path, monkeypatch):
    for folder in ("examples", "tests"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks("data-science.md", "python"):
        exec(block, names)
    assert names["plan"].groups
    assert np.isfinite(names["errors"]).all()
    assert names["score"].legal


def test_a_new_data_set_is_written_with_its_compiler(tmp_path, caplog):
    write_dataset(Dataset({"compiler": "Inductor"}, read_dataset(DATASET).timings), tmp_path / "new")
    assert read_dataset(tmp_path / "new").target["codegen"] == "generic"
    assert "states no 'codegen'" in caplog.text
