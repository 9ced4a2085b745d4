"""Whom the service answers, how long it waits, and which model and columns a request gets."""

import json
import os
import signal
import socket
from dataclasses import replace

import httpx
import numpy as np
import onnx
import pytest
from conftest import running_service, service_process
from helpers import EXAMPLE, FIXTURES
from onnx import helper, numpy_helper

import fusecost
from fusecost.features import schema
from fusecost.model.storage import with_digest
from fusecost.service.catalog import Catalog
from fusecost.service.hosts import HostPolicy
from fusecost.service.problems import ProblemError
from fusecost.service.settings import Settings
from fusecost.training.sources import read_samples

SCORE = {"graph": json.loads(EXAMPLE.read_text()), "candidates": [{"nodes": ["cos"]}]}


@pytest.fixture(scope="module")
def small():
    env = os.environ | {"FUSECOST_ALLOW_HOST": "cost.example, https://*.proxy.example:8443"}
    with running_service("--max-body-bytes", "1MiB", "--max-stall-seconds", 1, "--log-level", "error", env=env) as url:
        yield url


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:{port}", "Origin": "http://localhost:{port}"}, 200),
        ({"Host": "LocalHost.:9", "Origin": "http://127.0.0.1:9"}, 200),
        ({"Host": "[::1]:{port}"}, 200),
        *[({"Host": host}, 403) for host in ("site.example:{port}", "localhost.site.example", "127.0.0.1.example")],
        *[({"Host": host}, 403) for host in ("192.0.2.1", "site.example@localhost", "[", "localhost:x")],
        *[({"Origin": origin}, 403) for origin in ("http://site.example:{port}", "null", "", "http://localhost:9")],
        ({"Host": "site.example", "Origin": "http://site.example"}, 403),
    ],
)
def test_on_loopback_only_its_own_host_and_pages_are_answered(url, headers, status):
    headers = {name: value.format(port=httpx.URL(url).port) for name, value in headers.items()}
    with httpx.Client(base_url=url, headers=headers) as http:
        answers = http.post("/v1/score", json=SCORE), http.get("/metrics"), http.get("/v2/models/ascend")
    assert [answer.status_code for answer in answers] == [status] * 3
    assert status == 200 or "--allow-host" in answers[0].json()["detail"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "cost.example", "Origin": "https://cost.example"}, 200),
        ({"Origin": "https://a.proxy.example"}, 200),
        ({"Host": "cost.example", "Origin": "https://site.example"}, 403),
        ({"Host": "proxy.example"}, 403),
    ],
)
def test_a_proxy_can_be_allowed(small, headers, status):
    assert httpx.post(f"{small}/v1/score", json=SCORE, headers=headers).status_code == status


def test_with_a_token_or_off_loopback_any_host_will_do_unless_some_are_listed():
    assert not HostPolicy(Settings(), has_token=True, is_on_loopback=True).applies
    assert not HostPolicy(Settings(host="0.0.0.0", no_auth=True), has_token=False, is_on_loopback=False).applies
    listed = HostPolicy(Settings(host="0.0.0.0", allow_host=["cost"]), has_token=False, is_on_loopback=False)
    hosts = b"cost:8000", b"192.0.2.1:8000", b"127.0.0.1:8000", b"site.example"
    assert (listed.applies, [listed.refusal(host, None) is None for host in hosts]) == (True, [True] * 3 + [False])


def stalled(url, header):
    connection = socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=25)
    connection.sendall(b"POST /v1/score HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\n%b\r\n\r\n" % header)
    assert b" 100 " in connection.recv(100)  # the service now waits for the body
    return connection


BODIES = b"Content-Length: 50", b"Content-Length: 500000", b"Transfer-Encoding: chunked"


def last_answers(connections):
    answers = []
    for connection in connections:
        with connection, connection.makefile("rb") as file:
            answers.append(file.read())
    return answers


def test_a_stalled_body_of_any_size_gets_408_and_is_hung_up_on(small):
    for answer in last_answers([stalled(small, header) for header in BODIES]):
        assert (b" 408 " in answer, b"stalled for 1 s" in answer) == (True, True)


def test_a_stalled_body_does_not_hold_up_shutdown():
    with service_process("--max-stall-seconds", 600, "--log-level", "error") as (url, process):
        connections = [stalled(url, header) for header in BODIES]
        process.terminate()
        assert all(b"the service is stopping" in answer for answer in last_answers(connections))
        assert process.wait(60) == -signal.SIGTERM


def test_a_version_belongs_to_its_model(url):
    ours, theirs = (fusecost.load_model(name).info.digest for name in ("inductor-cpu", "ascend"))
    tensor = {"name": "x", "shape": [1, 1], "datatype": "FP32", "data": [1]}
    body = {"parameters": {"columns": "calls"}, "inputs": [tensor]}
    for digest, status in ((ours, 200), (theirs, 404), ("inductor-cpu", 404)):
        route = f"{url}/v2/models/inductor-cpu/versions/{digest}"
        answers = httpx.post(f"{route}/infer", json=body), httpx.get(route), httpx.get(f"{route}/ready")
        assert [answer.status_code for answer in answers] == [status] * 3


def saved_as(name, stored, path):
    model = fusecost.load_model(FIXTURES / f"model-{stored}.model")
    fusecost.save_model(model := with_digest(replace(model, info=replace(model.info, name=name))), path)
    return model.info.digest


def test_a_replaced_model_stays_a_version_of_its_name_and_its_file_alone(tmp_path):
    old = saved_as("chip", "v1", tmp_path / "a.model")
    other = saved_as("chip", "v1-ascend", tmp_path / "b.model")
    catalog = Catalog(Settings(model_dir=str(tmp_path)))
    saved_as("chip", "v1-schema2", tmp_path / "a.model")
    catalog.refresh()
    assert [catalog.find_version(name, old).model.info.digest for name in ("chip", "a")] == [old, old]
    for name, digest in (("b", old), ("a", other), ("ascend", old)):
        with pytest.raises(ProblemError, match="has no version"):
            catalog.find_version(name, digest)


def test_the_log_says_when_a_file_takes_a_shipped_models_place(tmp_path, caplog):
    def logged():
        records = [(each.msg, each.fields) for each in caplog.records if each.msg != "model loaded"]
        caplog.clear()
        return dict(records)

    caplog.set_level("INFO")
    catalog = Catalog(Settings(model_dir=str(tmp_path)))
    shipped = logged()
    digest = saved_as("inductor-cpu", "v1", path := tmp_path / "mine.model")
    catalog.refresh()
    events = logged()
    assert events["default model"] == {"model": "inductor-cpu", "file": str(path), "digest": digest}
    assert events["shipped model replaced"] == events["default model"] | {
        "in_place_of": shipped["default model"]["file"],
        "default": True,
    }
    catalog.refresh()
    assert logged() == {}
    path.unlink()
    catalog.refresh()
    assert logged() == shipped


def test_an_onnx_model_whose_weights_are_over_the_limit_is_planned_without_them(small, cli, tmp_path):
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [8, 2048]) for name in "xy")
    weight = numpy_helper.from_array(np.ones((2048, 2048), np.float32), "w")
    nodes = helper.make_node("MatMul", ["x", "w"], ["p"]), helper.make_node("Relu", ["p"], ["y"])
    onnx.save(helper.make_model(helper.make_graph(nodes, "g", [x], [y], [weight])), path := tmp_path / "m.onnx")
    refused = httpx.post(f"{small}/v1/graphs", content=path.read_bytes())
    assert (refused.status_code, "`fusecost convert MODEL.onnx" in refused.json()["detail"]) == (413, True)
    expected = fusecost.plan(graph := fusecost.load_graph(path))
    with fusecost.Client(small) as client:
        assert client.plan(graph) == expected
    cli("convert", path, "-o", tmp_path / "g.json")
    answer = httpx.post(f"{small}/v1/plan", json={"graph": json.loads((tmp_path / "g.json").read_text())}, timeout=60)
    assert fusecost.Plan.from_json(answer.json()) == expected


@pytest.mark.parametrize("stored", sorted(FIXTURES.glob("rows-*.libsvm")), ids=lambda path: path.name)
def test_rows_of_an_earlier_release_are_refused_until_their_columns_are_named(url, stored):
    columns = json.loads(stored.with_name(f"{stored.name}.json").read_text())["columns"]
    rows = read_samples([stored]).rows[:20]
    sent = rows[:, [schema.COLUMN_INDEX[name] for name in columns]]
    request = {"inputs": [{"name": "features", "shape": sent.shape, "datatype": "FP32", "data": sent.tolist()}]}
    refused = httpx.post(route := f"{url}/v2/models/inductor-cpu/infer", json=request)
    assert refused.status_code == 422
    assert "name them in the parameter 'columns'" in refused.json()["error"]
    answer = httpx.post(route, json=request | {"parameters": {"columns": ",".join(columns)}}).json()
    assert answer["outputs"][0]["data"] == [each.time_us for each in fusecost.load_model().estimate_rows(rows)]
