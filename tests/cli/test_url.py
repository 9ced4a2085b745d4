"""With --url, a command gives what it gives without."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from conftest import free_port
from helpers import EXAMPLE, FIXTURES, ROOT
from onnx_models import as_text

import fusecost

HLO = ROOT / "examples" / "diffuse.hlo"
TEXT = as_text("g (float[n, 64] x) => (float[n, 64] y) { [gate] s = Sigmoid(x)  [scale] y = Mul(x, s) }")


@pytest.fixture
def model(tmp_path):
    (path := tmp_path / "model.onnxtxt").write_text(TEXT)
    return path


@pytest.mark.parametrize(
    "command",
    [
        ("plan", EXAMPLE, "--model", "inductor-h200", "--max-nodes", "3"),
        ("plan", EXAMPLE, "--json", "--device", '{"cores": 2}', "--forbid", "cos,sin"),
        ("plan", HLO, "--compare", HLO, "--check"),
        ("explain", HLO, "tanh.2", "concatenate.6"),
        ("explain", EXAMPLE, "cos", "mul_cos", "--json"),
        ("score", EXAMPLE, EXAMPLE.with_name("candidates.jsonl"), "--device", '{"cores": 64}', "--max-nodes", "4"),
        ("score", HLO, "--fused", HLO),
    ],
)
def test_the_output_is_the_same(cli, url, command):
    here = cli(*command)
    assert here[1]
    assert cli(*command, "--url", url) == here


@pytest.mark.parametrize("size", ["8", "1..8"])
def test_sizes_and_files_are_the_same(cli, url, model, tmp_path, size):
    command = ("plan", model, "--dim", f"n={size}", "--json", "--onnx")
    assert cli(*command, tmp_path / "there.onnx", "--url", url) == cli(*command, tmp_path / "here.onnx")
    assert (tmp_path / "there.onnx").read_bytes() == (tmp_path / "here.onnx").read_bytes()


def test_one_request_gives_one_plan_by_every_way(cli, url, model):
    graph, options = fusecost.load_graph(model, {"n": 8}), fusecost.Options(beam=2)
    posted = httpx.post(f"{url}/v1/plan", json={"graph": TEXT, "options": {"dims": {"n": 8}, "beam": 2}}).json()
    printed = json.loads(cli("plan", model, "--dim", "n=8", "--beam", "2", "--json")[1])
    with fusecost.Client(url) as client:
        assert posted == printed == client.plan(graph, options).to_json()
    assert (posted, posted["dims"]) == (fusecost.plan(graph, options=options).to_json(), {"n": 8})


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (("plan", EXAMPLE, "--model", "missing"), "unknown model 'missing'"),
        (("plan", EXAMPLE, "--html", "/dev/null"), "--html"),
        (("plan", EXAMPLE, "--rules", FIXTURES / "rules-v1.toml"), "no rule file"),
        (("score", EXAMPLE, "/dev/null", "--rules", "missing"), "unknown rules"),
        (("score", EXAMPLE, "/dev/null", "--workers", "2"), "--workers"),
        (("explain", EXAMPLE, "cos", "sin", "--dim", "n=1..4"), "range"),
    ],
)
def test_what_cannot_be_done_is_refused(cli, url, command, cause):
    status, out, err = cli(*command, "--url", url)
    assert (status, out, cause in err.splitlines()[-1]) == (2, "", True)


def test_a_service_that_is_down_gives_one_line(cli):
    for address, cause in ((f"http://127.0.0.1:{free_port()}", "no answer from"), ("", "URL must be")):
        status, out, err = cli("plan", EXAMPLE, "--url", address)
        assert (status, out, err.count("\n"), cause in err) == (2, "", 1, True)


def test_the_token_comes_from_the_environment(cli, monkeypatch):
    class Refusing(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response_only(401)
            self.send_header("Content-Type", "application/problem+json")
            self.end_headers()
            self.wfile.write(json.dumps({"detail": f"not {self.headers['Authorization']}"}).encode())

    monkeypatch.setenv("FUSECOST_TOKEN", "made-up\n")
    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        status, _, err = cli("plan", EXAMPLE, "--url", f"http://127.0.0.1:{server.server_port}")
    assert (status, err.count("\n"), "not Bearer made-up;" in err, "FUSECOST_TOKEN" in err) == (2, 1, True, True)
