"""Files written by earlier releases. Never regenerate these fixtures; add new ones beside them."""

import json

import numpy as np
import pytest
from helpers import DATASET, FIXTURES

import fusecost
from fusecost.features import schema
from fusecost.support.json_text import json_digest
from fusecost.training.sources import read_samples

RELEASES = pytest.mark.parametrize(("suffix", "schema_version"), [("v1", 1), ("v1-schema2", 2), ("v1-schema3", 3)])


@RELEASES
def test_a_stored_model_gives_the_stored_plan_of_a_stored_graph(suffix, schema_version, tmp_path):
    stored = fusecost.Plan.from_json(json.loads((FIXTURES / f"plan-{suffix}.json").read_text()))
    graph, model = (
        fusecost.load_graph(FIXTURES / "graph-v1.json"),
        fusecost.load_model(FIXTURES / f"model-{suffix}.model"),
    )
    scores = fusecost.score(graph, [{"nodes": group.nodes} for group in stored.groups], model)
    fusecost.save_model(model, tmp_path / "again")
    assert fusecost.load_model(tmp_path / "again").info == model.info
    assert model.target.schema_version == schema_version
    assert model.info.digest == stored.model_digest
    assert [score.time_us for score in scores] == pytest.approx([group.time_us for group in stored.groups])


@RELEASES
def test_stored_rows_still_mean_what_the_stored_data_set_does(suffix, schema_version):
    stored, fresh = read_samples([FIXTURES / f"rows-{suffix}.libsvm"]), read_samples([DATASET], schema_version)
    assert np.allclose(stored.rows, fresh.rows)
    assert np.array_equal(stored.times, fresh.times)


def test_the_first_schema_can_still_be_trained_on_and_adapted():
    rows, model = FIXTURES / "rows-v1.libsvm", FIXTURES / "model-v1.model"
    trained = fusecost.train(rows, DATASET, base="inductor-cpu"), fusecost.train(DATASET, base=model)
    assert [each.target.schema_version for each in trained] == [1, 1]
    assert all(fusecost.evaluate(DATASET, each)["mape"] < 0.25 for each in trained)
    with pytest.raises(fusecost.InputError, match="different versions"):
        fusecost.train(rows, FIXTURES / "rows-v1-schema2.libsvm")


def test_a_stored_ascend_model_gives_the_stored_plan_of_a_stored_ge_graph():
    """That model was trained on made-up times."""
    stored = fusecost.Plan.from_json(json.loads((FIXTURES / "plan-v1-ascend.json").read_text()))
    graph = fusecost.load_graph(FIXTURES / "graph-v1-ge.json")
    scores = fusecost.score(graph, [{"nodes": g.nodes} for g in stored.groups], FIXTURES / "model-v1-ascend.model")
    assert [score.time_us for score in scores] == pytest.approx([group.time_us for group in stored.groups])
    assert (graph.nodes[2].after, graph.tensors["x:0"].origin.format) == (("zero",), "NHWC")


def test_a_stored_model_backs_what_it_did_when_it_was_stored():
    document = json.loads((FIXTURES / "plan-v1-schema3.json").read_text())
    stored, graph = fusecost.Plan.from_json(document), fusecost.load_graph(FIXTURES / "graph-v1.json")
    scores = fusecost.score(graph, [{"nodes": g.nodes} for g in stored.groups], FIXTURES / "model-v1-schema3.model")
    assert [score.basis for score in scores] == [group.basis for group in stored.groups]
    assert [score.high_us for score in scores] == pytest.approx([group.high_us for group in stored.groups])
    assert 0 < stored.backed_share == document["backed_share"] < 1


def test_other_columns_come_with_another_width():
    """Only its width tells the service that a row without names is not today's. So never reuse one; add a line."""
    digest_by_width = {402: "94aee098d43321ac", 439: "3e3a5c4b11c641f7", 449: "40e2635bd75024c0"}
    assert json_digest(schema.COLUMNS).startswith(digest_by_width[len(schema.COLUMNS)])
    assert len(schema.COLUMNS) == max(digest_by_width)


def test_a_stored_model_with_scalings_gives_the_stored_plan_for_its_stated_device():
    document = json.loads((FIXTURES / "plan-v1-device.json").read_text())
    stored, graph = fusecost.Plan.from_json(document), fusecost.load_graph(FIXTURES / "graph-v1.json")
    candidates, options = [{"nodes": g.nodes} for g in stored.groups], fusecost.Options(device=document["device"])
    scores = fusecost.score(graph, candidates, FIXTURES / "model-v2.model", options)
    assert [score.time_us for score in scores] == pytest.approx([group.time_us for group in stored.groups])
