"""Files written by earlier releases. Never regenerate these fixtures; add new ones beside them."""

import json

import numpy as np
import pytest
from helpers import DATASET, FIXTURES

import fusecost
from fusecost.training.fitting import read_samples


def test_a_stored_model_gives_the_stored_plan_of_a_stored_graph():
    stored = fusecost.Plan.from_json(json.loads((FIXTURES / "plan-v1.json").read_text()))
    graph, model = fusecost.load_graph(FIXTURES / "graph-v1.json"), fusecost.load_model(FIXTURES / "model-v1.model")
    scores = fusecost.score(graph, [{"nodes": group.nodes} for group in stored.groups], model)
    assert model.info.digest == stored.model_digest
    assert [score.time_us for score in scores] == pytest.approx([group.time_us for group in stored.groups])


def test_stored_rows_still_mean_what_the_stored_data_set_does():
    stored, fresh = read_samples([FIXTURES / "rows-v1.libsvm"]), read_samples([DATASET], schema_version=1)
    assert np.allclose(stored.rows, fresh.rows)
    assert np.array_equal(stored.times, fresh.times)
