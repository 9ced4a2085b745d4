"""Model files whose digest is right, and whose content is not."""

import gzip
import json
import re
from functools import reduce
from math import inf, nan
from operator import getitem

import lightgbm
import numpy as np
import pytest
from helpers import EXAMPLE, FIXTURES

import fusecost
from fusecost.model.storage import _digest
from fusecost.model.tree_inputs import INPUT_NAMES

STORED = gzip.decompress((FIXTURES / "model-v1-schema2.model").read_bytes())
CONTENT = json.loads(STORED)
GONE = object()


@pytest.fixture
def load_with(tmp_path):
    def load(path, value):
        content = json.loads(STORED)
        *parents, key = path.split("/")
        entry = reduce(getitem, parents, content)
        entry[key] = value
        if value is GONE:
            del entry[key]
        del content["digest"]
        (tmp_path / "m").write_bytes(gzip.compress(json.dumps(content | {"digest": _digest(content)}).encode(), 1))
        return fusecost.load_model(tmp_path / "m")

    return load


NEEDED = [
    *("name", "target", "data", "scores", "calibration", "analytical", "lightgbm", "analytical/prices/calls"),
    *(f"{part}/{key}" for part in ("data", "calibration", "analytical") for key in CONTENT[part]),
]


@pytest.mark.parametrize("path", NEEDED)
def test_a_key_that_is_missing_or_of_another_type_is_named(load_with, path):
    for value in (GONE, None, True, nan, [None]):
        with pytest.raises(fusecost.ModelError, match=path.replace("/", ".")):
            load_with(path, value)


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        *[("analytical/prices/bytes.read", price, "bytes.read") for price in (-1e-9, nan, inf, 1e300, "1", 10**400)],
        ("analytical/prices", dict.fromkeys(CONTENT["analytical"]["prices"], 0), "calls"),
        ("analytical/prices", dict.fromkeys(CONTENT["analytical"]["prices"], 0) | {"calls": 1}, "free"),
        ("analytical/prices/estimate", 1, "needs the features"),
        *[("analytical/overlap", overlap, "overlap") for overlap in (0, 0.5, -2, 1e6)],
        ("calibration/lower", [0.5], "lower"),
        ("calibration/upper", [1e5], "upper"),
        ("calibration/upper", [0.1, 0.2], "do not fit"),
        ("calibration/log_times", [2, 1], "do not fit"),
        ("calibration", CONTENT["calibration"] | {"log_times": [2, 1], "lower": [0, 0], "upper": [0, 0]}, "rising"),
        ("calibration/gain_slope", -3, "gain_slope"),
        ("calibration/library", [1, -1], "library"),
        ("reach", [], "reach"),
        ("reach/footprint", -1, "footprint"),
        ("reach/nothing", 1, "needs the features"),
        ("data/max_nodes", 0, "max_nodes"),
        ("scores/mape", "low", "mape"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_impossible_value_is_named(load_with, path, value, cause):
    with pytest.raises(fusecost.ModelError, match=cause):
        load_with(path, value)


@pytest.mark.parametrize("path", ["later", "data/later", "calibration/later", "analytical/later"])
def test_unknown_keys_change_nothing(load_with, path):
    graph = fusecost.load_graph(EXAMPLE)
    stored = fusecost.plan(graph, FIXTURES / "model-v1-schema2.model")
    assert fusecost.plan(graph, load_with(path, {"any": ["thing"]})).time_us == stored.time_us


def booster(**parameters):
    inputs = np.random.default_rng(0).integers(0, 3, (300, len(INPUT_NAMES))).astype(float)
    labels = (inputs[:, 0] == 1).astype(float)
    categories = parameters.pop("categorical_feature", "auto")
    data = lightgbm.Dataset(inputs, labels, feature_name=list(INPUT_NAMES), categorical_feature=categories)
    return lightgbm.train({"verbose": -1, "num_threads": 1, "num_leaves": 4} | parameters, data, 3)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        *[({"objective": name}, name) for name in ("poisson", "tweedie", "binary", "cross_entropy")],
        ({"reg_sqrt": True}, "sqrt"),
        ({"objective": "multiclass", "num_class": 2}, "several classes"),
        ({"linear_tree": True}, "linear"),
        ({"boosting": "rf", "feature_fraction": 0.9}, "averaged"),
        ({"categorical_feature": [0]}, "categorical"),
        ({"zero_as_missing": True}, "missing"),
    ],
)
def test_trees_that_we_would_mispredict_are_refused(load_with, parameters, cause):
    with pytest.raises(fusecost.ModelError, match=cause):
        load_with("lightgbm", booster(**parameters).model_to_string())


@pytest.mark.parametrize(
    "parameters", [{}, {"objective": "huber"}, {"objective": "quantile"}, {"boosting": "dart"}, {"min_data": 999}]
)
def test_trees_that_are_accepted_give_lightgbms_own_results(load_with, parameters):
    theirs, model = booster(**parameters), load_with("lightgbm", booster(**parameters).model_to_string())
    rows = np.random.default_rng(1).integers(1, 3, (50, len(fusecost.features.schema.COLUMNS))).astype(np.float32)
    expected = theirs.predict(model.predictor.roofline.tree_inputs(rows))
    assert model.predictor.evaluate(rows)[:, 1] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (r"(?s)\nTree=9\n.*", "", "cut short"),
        (r"(?s)\nTree=9\n.*?(?=\nTree=)", "", "as many trees"),
        (r"leaf_value=\S+", "leaf_value=1e300", "too large"),
        (r"leaf_value=\S+", "leaf_value=nan", "not a number"),
        (r"leaf_value=\S+ ", "leaf_value=", "do not fit"),
        (r"left_child=\S+", "left_child=0", "once"),
        (r"feature_names=\S+", "feature_names=bytes.read", "needs the features"),
    ],
)
def test_trees_that_were_edited_are_refused(load_with, old, new, cause):
    with pytest.raises(fusecost.ModelError, match=cause):
        load_with("lightgbm", re.sub(old, new, CONTENT["lightgbm"], count=1))
