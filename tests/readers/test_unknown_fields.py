"""A misspelt field of a request is never ignored in silence."""

import json

import httpx
import pytest
from helpers import EXAMPLE

import fusecost

GRAPH = json.loads(EXAMPLE.read_text())
ROW = {"name": "features", "shape": [1, 1], "datatype": "FP32", "data": [1]}
ROWS = {"inputs": [ROW], "parameters": {"columns": "calls"}}


@pytest.mark.parametrize(
    "candidate",
    [
        {"nodes": ["cos"], "write": ["cos"]},
        {"nodes": ["cos"], "id": 1, "mark": None},
        {"left": ["cos"], "right": ["mul_cos"], "options": {}},
        {"groups": [], "ID": 1},
    ],
)
def test_a_candidate_is_refused_by_every_way_of_asking(candidate, url, cli, tmp_path):
    cause, graph = f"no field {list(candidate)[-1]!r}", fusecost.load_graph(GRAPH)
    answer = httpx.post(f"{url}/v1/score", json={"graph": GRAPH, "candidates": [candidate]})
    assert (answer.status_code, cause in answer.json()["detail"]) == (422, True)
    for ask in (fusecost.score, fusecost.featurize):
        with pytest.raises(fusecost.InputError, match=cause):
            ask(graph, [candidate])
    (path := tmp_path / "candidates.jsonl").write_text(json.dumps(candidate))
    status, output, _ = cli("score", EXAMPLE, path)
    assert (status, cause in json.loads(output)["error"]) == (2, True)
    status, _, error = cli("featurize", EXAMPLE, path, "-o", tmp_path / "rows.csv")
    assert (status, cause in error) == (2, True)


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (ROWS | {"output": [{"name": "time_us"}]}, "output"),
        (ROWS | {"outputs": [{"name": "time_us", "parameter": {}}]}, "parameter"),
        (ROWS | {"inputs": [ROW | {"dtype": "FP64"}]}, "dtype"),
        (ROWS | {"parameters": {"column": "calls"}}, "'column'"),
    ],
)
def test_a_request_for_rows_is_refused(url, body, field):
    answer = httpx.post(f"{url}/v2/models/ascend/infer", json=body)
    assert (answer.status_code, field in answer.json()["error"]) == (422, True)


def test_what_the_protocols_clients_add_is_taken(url):
    body = ROWS | {"id": "1", "model_name": "ascend", "parameters": {"columns": "calls", "priority": 1}}
    assert httpx.post(f"{url}/v2/models/ascend/infer", json=body).status_code == 200


@pytest.mark.parametrize(("route", "rest"), [("plan", {}), ("score", {"candidates": []})])
def test_a_dimension_that_the_graph_lacks_gets_a_warning(url, route, rest):
    answer = httpx.post(f"{url}/v1/{route}", json={"graph": GRAPH, "options": {"dims": {"bacth": 8}}} | rest)
    assert "the graph has no symbolic dimension 'bacth'" in answer.json()["warnings"]


def test_a_misspelt_field_of_a_graph_is_warned_of():
    blocks = {"loop": {"nodes": ["cos"], "run": 9}}
    warnings = fusecost.load_graph(GRAPH | {"thread": 2, "blocks": blocks, "owner": "us"}).warnings
    assert [warning.rpartition(" ")[2] for warning in warnings] == ["'threads'?", "'runs'?"]
