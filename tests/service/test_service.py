import json
import os
import socket
from dataclasses import replace
from itertools import islice

import httpx
import pytest
from conftest import free_port, running_service
from helpers import EXAMPLE, FIXTURES, ROOT, document, graph, node, shipped_documents

import fusecost
from fusecost.training.dataset import read_dataset
from fusecost.training.recorded import recorded_programs

SOURCE = json.loads(EXAMPLE.read_text())


@pytest.fixture
def http(url):
    with httpx.Client(base_url=url) as client:
        yield client


@pytest.mark.parametrize(
    ("model", "name"),
    [("inductor-cpu", "gpt2"), ("inductor-h200", "gpt2"), ("inductor-cpu", "resnet18.b64r224.float32.backward")],
)
def test_plans_are_the_same_in_process_over_http_and_scored_over_http(url, model, name):
    graph = fusecost.load_graph(next(each for each in shipped_documents(model) if each["name"].startswith(name)))
    with fusecost.Client(url, model=model) as client:
        assert fusecost.plan(graph, model) == fusecost.plan(graph, client) == client.plan(graph)


def test_a_search_that_asks_over_http_goes_by_the_odds_of_each_change(url):
    model, amend = fusecost.load_model("xla-cpu"), fusecost.Options(strategy="amend")
    programs = recorded_programs(read_dataset(ROOT / "data" / "replays" / "xla-cpu").pairs())
    plans = ((each.graph, fusecost.plan(each.graph, model, amend)) for each in programs)
    telling = (pair for pair in plans if pair[1] != fusecost.plan(pair[0], replace(model, odds=None), amend))
    first, second = islice(telling, 2)
    with fusecost.Client(url, model="xla-cpu") as client:
        assert [fusecost.plan(graph, client, amend) for graph, _ in (first, second)] == [first[1], second[1]]


def test_notes_that_come_over_http_are_folded_by_their_codes(url):
    tensors = {"x": [512, 512], "h": {"shape": [8, 8], "dtype": "float16"}}
    products = graph(tensors, node("p", "MatMul", "x", "x"), node("q", "MatMul", "h", "h"), outputs=["p", "q"])
    with fusecost.Client(url, model="inductor-h200") as client:
        [warning] = fusecost.plan(products, client).warnings
    assert "no timings of matmul in float32 and matmul in float16" in warning


def test_scores_are_the_same_in_process_and_over_http(url):
    graph, options = fusecost.load_graph(EXAMPLE), fusecost.Options(max_nodes=6)
    candidates = list(map(json.loads, EXAMPLE.with_name("candidates.jsonl").read_text().splitlines()))
    with fusecost.Client(url) as client:
        assert client.score(graph, candidates, options) == fusecost.score(graph, candidates, options=options)
        with pytest.raises(fusecost.InputError, match=r"candidates\[0\]"):
            client.score(graph, [{"left": []}])


def test_every_openapi_example_runs_and_answers_as_documented(http):
    spec = http.get("/openapi.json").json()
    posts = {path: item["post"] for path, item in spec["paths"].items() if "post" in item and "/v1" in path}
    assert set(posts) == {"/v1/score", "/v1/plan", "/v1/explain", "/v1/graphs"}
    for path, post in posts.items():
        answer = http.post(path, json=post["requestBody"]["content"]["application/json"]["example"])
        name = post["responses"]["200"]["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
        assert set(answer.raise_for_status().json()) == set(spec["components"]["schemas"][name]["properties"]) - {
            "kept"
        }


def test_every_other_route_runs_with_its_examples(http):
    paths = http.get("/openapi.json").json()["paths"]
    assert "/v2/models/{name}/versions/{version}/infer" in paths
    for path, item in paths.items():
        for method, operation in item.items():
            examples = {each["name"]: each["example"] for each in operation.get("parameters", ()) if each["required"]}
            body = operation["requestBody"]["content"]["application/json"]["example"] if method == "post" else None
            assert http.request(method, path.format(**examples), json=body).status_code == 200, path


def test_an_uploaded_graph_is_known_by_its_content_and_bound_per_request(http):
    symbolic = document({"x": ["batch", 4096]}, node("y", "Relu", "x"))
    graph_id = http.post("/v1/graphs", json=symbolic).json()["id"]
    assert http.post("/v1/graphs", content=json.dumps(symbolic, indent=2, sort_keys=True)).json()["id"] == graph_id
    small, large = (
        http.post("/v1/plan", json={"graph_id": graph_id, "options": {"dims": {"batch": size}}}).json()["time_us"]
        for size in (8, 800)
    )
    assert large > 10 * small
    assert "batch" in http.post("/v1/plan", json={"graph_id": graph_id}).json()["detail"]


@pytest.mark.parametrize(
    ("route", "body", "status", "culprit"),
    [
        ("plan", {"graph_id": "gone"}, 404, "gone"),
        ("plan", {"graph": SOURCE, "model": str(FIXTURES / "model-v1.model")}, 404, "unknown model"),
        ("plan", {}, 422, "graph_id"),
        ("plan", [], 422, "request"),
        ("plan", {"graph": SOURCE, "options": {"horizontl": False}}, 422, "options.horizontl"),
        ("plan", {"graph": SOURCE, "options": {"max_nodes": 0}}, 422, "options.max_nodes"),
        ("plan", {"graph": SOURCE, "options": {"rules": "strict"}}, 422, "strict"),
        ("plan", {"graph": SOURCE | {"version": 7}}, 422, "version 7"),
        ("score", {"graph": SOURCE}, 422, "candidates"),
        ("score", {"graph": SOURCE, "candidates": [{"nodes": ["sin"]}, 5]}, 422, "candidates[1]"),
        ("graphs", SOURCE | {"outputs": ["\ud800"]}, 422, "ud800"),
        ("graphs", "[" * 100_000, 422, "nested"),
        ("graphs", "", 422, "JSON"),
        ("view?form=pdf", SOURCE, 422, "form"),
        ("view?form=onnx", SOURCE, 422, "only an ONNX model"),
        ("graphs", "PK", 422, "only the command line"),
        ("nowhere", {}, 404, "Not Found"),
    ],
    ids=range(17),
)
def test_errors_are_problem_documents(http, route, body, status, culprit):
    answer = http.post(f"/v1/{route}", content=body if isinstance(body, str) else json.dumps(body))
    assert (answer.status_code, answer.headers["content-type"]) == (status, "application/problem+json")
    assert answer.json()["status"] == status
    assert culprit in answer.json()["detail"]


def test_the_front_page_is_told_which_sizes_were_guessed(http):
    guess = {"code": "trips", "message": "assumed 1", "advice": "Set it with --dim w:trips=COUNT", "dims": ["w:trips"]}
    guessed = SOURCE | {"warnings": [f"{guess['message']}. {guess['advice']}"], "reader_diagnostics": [guess]}
    view = http.post("/v1/view", json=guessed, timeout=60).json()
    assert view["guessed_dims"] == ["w:trips"]
    assert "assumed 1. Set it under Sizes, as w:trips" in view["warnings"]


def test_a_huge_body_is_refused_before_it_is_sent(url):
    with socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=30) as connection:
        connection.sendall(b"POST /v1/graphs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000000\r\n\r\n")
        assert b" 413 " in connection.recv(100)


def test_health_and_metrics(http):
    assert http.get("/healthz").json() == {"status": "ok"}
    assert 'fusecost_requests_total{route="/healthz",status="200"}' in http.get("/metrics").text


def test_own_model_and_token_on_two_workers():
    graph, path = fusecost.load_graph(EXAMPLE), FIXTURES / "model-v1.model"
    with running_service("--model", path, "--workers", 2, env=os.environ | {"FUSECOST_TOKEN": "sesame"}) as url:
        assert httpx.get(f"{url}/v1/models").status_code == 401
        with fusecost.Client(url, token="sesame") as client:
            client._graph_ids[graph] = "known only to another worker"
            assert client.plan(graph) == fusecost.plan(graph, path)


def test_a_service_that_is_down():
    with fusecost.Client(f"http://127.0.0.1:{free_port()}") as client, pytest.raises(fusecost.ServiceUnavailableError):
        client.plan(fusecost.load_graph(EXAMPLE))


def test_serve_refuses_with_one_line(cli, url, monkeypatch):
    monkeypatch.delenv("FUSECOST_TOKEN", raising=False)
    assert "FUSECOST_TOKEN" in cli("serve", "--host", "0.0.0.0")[2]
    assert "cannot listen" in cli("serve", "--port", httpx.URL(url).port)[2]
