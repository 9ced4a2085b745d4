"""The service as it is run: its limits, its models, its workers and its logs."""

import gzip
import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pytest
import tritonclient.http as triton
from conftest import running_service, service_process
from helpers import DATASET, EXAMPLE, FIXTURES, document, node, shaped_document
from waiting import eventually, long_plan

import fusecost
from fusecost.features import schema
from fusecost.model.storage import with_digest
from fusecost.training.sources import read_samples

SOURCE = json.loads(EXAMPLE.read_text())
SCORE = {"graph": SOURCE, "candidates": [{"nodes": ["cos", "mul_cos"]}]}


@pytest.fixture(scope="module")
def strict():
    limits = {"MAX_BODY_BYTES": "2MiB", "MAX_GRAPH_NODES": "3000", "MAX_CANDIDATES": "1", "MAX_RANK": "4"}
    env = os.environ | {f"FUSECOST_{name}": value for name, value in limits.items()}
    flags = "--max-candidates", 5, "--max-seconds", 3, "--planners", 1, "--max-waiting", 2, "--cache-bytes", "1MiB"
    with running_service(*flags, env=env) as url, httpx.Client(base_url=url, timeout=60) as client:
        yield client


@pytest.mark.parametrize(
    ("route", "body", "status", "cause"),
    [
        ("/v1/graphs", b" " * (2**21 + 1), 413, "2,097,152 bytes"),
        ("/v1/graphs", gzip.compress(b" " * 2**26), 413, "once unpacked"),
        ("/v1/graphs", gzip.compress(b"{}")[:-3], 400, "gzip"),
        ("/v1/score", b"[" + b"[]," * 400_000 + b"[]]", 413, "values"),
        ("/v1/graphs", {"version": 1, "nodes": [0] * 3001}, 422, "limit is 3,000"),
        ("/v1/graphs", document({"x": [1] * 5}, node("y", "Relu", "x")), 422, "rank 4"),
        (
            "/v1/plan",
            {"graph": document({"x": ["n"] * 5}, node("y", "Relu", "x")), "options": {"dims": {"n": 2}}},
            422,
            "rank",
        ),
        ("/v1/score", SCORE | {"candidates": SCORE["candidates"] * 6}, 422, "limit is 5"),
        (
            "/v2/models/ascend/infer",
            {"inputs": [{"name": "x", "shape": [6, 1], "datatype": "FP32"}]},
            422,
            "limit is 5",
        ),
    ],
    ids=range(9),
)
def test_limits(strict, route, body, status, cause):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    answer = strict.post(route, content=content, headers={"Content-Encoding": "gzip"} if content[0] == 0x1F else {})
    assert (answer.status_code, cause in answer.json()["detail"]) == (status, True)


def test_long_plans_hold_nothing_up_and_are_bounded_in_number_and_time(strict):
    with ThreadPoolExecutor(3) as pool:
        plans = [pool.submit(strict.post, "/v1/plan", json=long_plan(60)) for _ in range(3)]
        refused = eventually(lambda: next((plan.result() for plan in plans if plan.done()), None))
        assert strict.get("/healthz").status_code == strict.post("/v1/score", json=SCORE).status_code == 200
        assert sum(not plan.done() for plan in plans) == 2
    assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
    kinds = sorted(plan.result().json()["type"].rpartition(":")[2] for plan in plans)
    assert kinds == ["out-of-time", "out-of-time", "overloaded"]
    assert strict.post("/v1/score", json=SCORE).status_code == 200


def test_scores_go_on_while_a_plan_runs(url):
    with ThreadPoolExecutor(1) as pool, httpx.Client(base_url=url, timeout=60) as http:
        plan, answered = pool.submit(http.post, "/v1/plan", json=long_plan(2)), 0
        while not plan.done():
            answered += http.post("/v1/score", json=SCORE).status_code == 200
    assert (plan.result().json()["stopped_early"], answered > 20) == (True, True)


def test_the_cache_is_bounded_and_the_client_sends_a_lost_graph_again(strict):
    graph = fusecost.load_graph(EXAMPLE)
    with fusecost.Client(str(strict.base_url)) as client:
        before = client.score(graph, SCORE["candidates"])
        strict.post("/v1/graphs", json=shaped_document(1, 2000)).raise_for_status()
        lost = strict.post("/v1/plan", json={"graph_id": client._graph_ids[graph]})
        assert (lost.status_code, lost.json()["type"]) == (404, "urn:fusecost:unknown-graph")
        assert client.score(graph, SCORE["candidates"]) == before


def test_gzip_goes_both_ways(url):
    body = json.dumps(SCORE | {"candidates": SCORE["candidates"] * 100}).encode()
    plain = httpx.post(f"{url}/v1/score", content=body, headers={"Accept-Encoding": "identity"})
    packed = httpx.post(f"{url}/v1/score", content=gzip.compress(body), headers={"Content-Encoding": "gzip"})
    assert (packed.json(), packed.headers["content-encoding"]) == (plain.json(), "gzip")
    assert "content-encoding" not in plain.headers
    assert httpx.post(f"{url}/v1/score", content=body, headers={"Content-Encoding": "br"}).status_code == 415


def test_under_a_memory_cap_a_request_that_is_too_much_is_refused_and_the_next_is_served():
    with service_process() as (url, process), httpx.Client(base_url=url, timeout=60) as http:
        http.post("/v1/score", json=SCORE).raise_for_status()
        with open(f"/proc/{process.pid}/statm") as sizes:
            cap = int(sizes.read().split()[0]) * resource.getpagesize() + 2**27
        resource.prlimit(process.pid, resource.RLIMIT_AS, (cap, cap))
        assert http.post("/v1/graphs", content=b"[" + b"{}," * 3_000_000 + b"{}]").status_code == 503
        assert http.post("/v1/score", json=SCORE).status_code == 200


def test_models_are_swapped_under_load_and_a_corrupt_file_changes_nothing(tmp_path):
    old, new = (
        with_digest(replace(model, info=replace(model.info, name="chip")))
        for model in (fusecost.load_model(FIXTURES / f"model-v1{suffix}.model") for suffix in ("", "-schema2"))
    )
    fusecost.save_model(old, path := tmp_path / "chip.model")
    with running_service("--model-dir", tmp_path, "--model", "chip") as url, httpx.Client(base_url=url) as http:

        def digest(**model):
            return http.post("/v1/score", json=SCORE | model).raise_for_status().json()["model"]["digest"]

        path.write_bytes(path.read_bytes()[:500])
        eventually(lambda: digest() and 'model_loads_total{outcome="failed"}' in http.get("/metrics").text)
        assert digest() == old.info.digest
        fusecost.save_model(new, path)
        eventually(lambda: digest(model="chip") == new.info.digest)
        assert digest(model=old.info.digest) == old.info.digest
        assert http.post("/v1/plan", json={"graph": SOURCE}).json()["model"]["digest"] == new.info.digest
        fusecost.save_model(old, tmp_path / "spare.model")
        eventually(lambda: http.post("/v1/score", json=SCORE | {"model": "spare"}).is_success)


def test_a_plan_under_way_is_finished_on_shutdown_and_every_log_line_is_json(tmp_path):
    with (
        (tmp_path / "log").open("w") as log,
        service_process(stderr=log) as (url, process),
        ThreadPoolExecutor() as pool,
    ):
        plan = pool.submit(
            httpx.post, f"{url}/v1/plan", json=long_plan(3), headers={"X-Request-ID": "build-7"}, timeout=60
        )
        time.sleep(1.5)
        process.terminate()
        assert (plan.result().status_code, plan.result().headers["x-request-id"]) == (200, "build-7")
    lines = list(map(json.loads, (tmp_path / "log").read_text().splitlines()))
    assert [(line["route"], line["status"]) for line in lines if line.get("request_id") == "build-7"] == [
        ("/v1/plan", 200)
    ]


def test_a_killed_worker_costs_no_request_and_metrics_cover_all_workers(tmp_path):
    graph, path = fusecost.load_graph(EXAMPLE), tmp_path / "log"
    with path.open("w") as log, running_service("--workers", 2, stderr=log) as url, fusecost.Client(url) as client:
        client.score(graph, SCORE["candidates"])
        line = eventually(lambda: next((line for line in path.read_text().splitlines() if "/v1/score" in line), None))
        os.kill(json.loads(line)["worker"], signal.SIGKILL)
        assert client.score(graph, SCORE["candidates"])[0].legal
        assert "fusecost_candidates_total 2.0" in httpx.get(f"{url}/metrics", timeout=60).text


@contextmanager
def scripted_service(*answers):
    """Gives these statuses and problem types in turn; for None, it says nothing for a while."""
    script = list(answers)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if (answer := script.pop(0)) is None:
                return time.sleep(1)
            self.send_response(answer[0])
            self.send_header("Content-Type", "application/problem+json" if answer[1] else "text/html")
            self.end_headers()
            self.wfile.write(json.dumps({"type": f"urn:fusecost:{answer[1]}", "detail": "why", "models": []}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
    assert not script


@pytest.mark.parametrize(
    ("answers", "error"),
    [
        ([(502, ""), (200, "")], fusecost.UnknownModelError),
        ([(503, "overloaded")] * 2, fusecost.ServiceBusyError),
        ([(503, "out-of-time")], fusecost.ServiceTimeoutError),
        ([None], fusecost.ServiceTimeoutError),
        ([(401, "other")], fusecost.AuthenticationError),
        ([(408, "other")] * 2, fusecost.ServiceUnavailableError),
        ([(404, "")] * 2, fusecost.ServiceUnavailableError),
    ],
)
def test_the_client_retries_what_may_pass_and_types_its_errors(answers, error):
    with (
        scripted_service(*answers) as url,
        fusecost.Client(url, timeout=0.5, retries=1) as client,
        pytest.raises(error),
    ):
        _ = client.info


@pytest.mark.parametrize("is_binary", [True, False])
def test_tritons_client_scores_feature_rows(url, is_binary):
    model, rows = fusecost.load_model(), read_samples([DATASET]).rows[:50]
    with triton.InferenceServerClient(url.removeprefix("http://")) as client:
        assert all([client.is_server_live(), client.is_server_ready(), client.is_model_ready("inductor-cpu")])
        assert not client.is_model_ready("gone")
        [described] = client.get_model_metadata("inductor-cpu")["inputs"]
        tensor = triton.InferInput(described["name"], [50, described["shape"][1]], described["datatype"])
        tensor.set_data_from_numpy(rows, binary_data=is_binary)
        wanted = None if is_binary else [triton.InferRequestedOutput("time_us", binary_data=False)]
        answer = client.infer("inductor-cpu", [tensor], model.info.digest, wanted, request_id="7")
    assert answer.as_numpy("time_us").tolist() == [estimate.time_us for estimate in model.estimate_rows(rows)]
    assert answer.get_response()["id"] == "7"


def test_rows_may_be_nested_and_name_their_columns(url):
    def infer(data, columns="kernels,calls"):
        tensor = {"name": "features", "shape": [2, 2], "datatype": "FP64", "data": data}
        return httpx.post(
            f"{url}/v2/models/ascend/infer", json={"inputs": [tensor], "parameters": {"columns": columns}}
        ).json()

    rows = np.zeros((2, len(schema.COLUMNS)), np.float32)
    rows[:, :2] = [[1, 2], [1, 3]]
    expected = [estimate.time_us for estimate in fusecost.load_model("ascend").estimate_rows(rows)]
    assert infer([[2, 1], [3, 1]])["outputs"][0]["data"] == expected
    faults = {
        "numbers": [[2], [1, 3, 1]],
        "4 values": [1],
        "from 0": [-1, 1, 1, 1],
        "above 0": [1, 0, 1, 1],
        "must be n": ["1"] * 4,
    }
    assert all(cause in infer(data)["error"] for cause, data in faults.items())
    assert all("must be numbers" in infer(data)["error"] for data in ([True, 1, 1, 1], [10**400] * 4, "1111", {}))
    assert "no column 'x'" in infer([1] * 4, "calls,x")["error"]


def test_schemathesis_finds_no_server_error(url, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = ["run", f"{url}/openapi.json", "--checks", checks, "--max-examples", "25", "--seed", "1"]
    ran = subprocess.run(
        [sys.executable, "-m", "schemathesis.cli", *command], capture_output=True, text=True, cwd=tmp_path
    )
    assert (ran.returncode, "generated" in ran.stdout) == (0, True), ran.stdout + ran.stderr


def test_a_bad_setting_in_the_environment_is_named(cli, monkeypatch):
    monkeypatch.setenv("FUSECOST_WORKERS", "many")
    assert "FUSECOST_WORKERS cannot be 'many'" in cli("serve")[2]


def test_a_plan_whose_caller_left_makes_way():
    with running_service("--planners", 1, "--max-seconds", 20, "--log-level", "error") as url:
        for _ in range(2):
            with pytest.raises(httpx.TimeoutException):
                httpx.post(f"{url}/v1/plan", json=long_plan(60), timeout=1)
        assert httpx.post(f"{url}/v1/plan", json={"graph": SOURCE}, timeout=60).status_code == 200


def test_workers_stop_when_their_supervisor_is_killed(tmp_path):
    def is_down():
        try:
            return not httpx.get(f"{url}/healthz")
        except httpx.TransportError as error:
            return isinstance(error, httpx.ConnectError)

    with service_process("--workers", 2, env=os.environ | {"TMPDIR": str(tmp_path)}) as (url, process):
        assert not is_down()
        process.kill()
        eventually(is_down)
