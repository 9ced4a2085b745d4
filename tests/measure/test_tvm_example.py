"""The steps of docs/own-compiler.md, on Apache TVM."""

import json
import shlex
import subprocess
import sys
from importlib.util import find_spec

import pytest
from conftest import running_service
from helpers import ROOT

import fusecost

pytestmark = pytest.mark.skipif(not find_spec("tvm"), reason="needs apache-tvm")
FOLDER = ROOT / "examples" / "tvm"


def example(action, *flags):
    words = [sys.executable, FOLDER / "onnx_model.py", action, FOLDER / "gate.onnxtxt", *flags]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_from_a_runner_to_an_executed_plan(cli, tmp_path):
    (graph := tmp_path / "gate.json").write_text(example("export"))
    runner = shlex.join([sys.executable, str(FOLDER / "runner.py")])
    assert cli("profile", graph, "-o", tmp_path / "timings", "--runner", runner, "--labels", 50)[0] == 0
    assert cli("train", tmp_path / "timings", "-o", tmp_path / "tvm.model")[0] == 0
    plan = fusecost.plan(fusecost.load_graph(graph), tmp_path / "tvm.model")
    assert max(len(group.nodes) for group in plan.groups) > 1
    with running_service("--model-dir", tmp_path, "--model", "tvm") as url:
        assert "the results agree" in example("run", "--url", url)


def test_tuning_starts_from_tvms_own_kernels(cli, tmp_path):
    (graph := tmp_path / "gate.json").write_text(example("export"))
    runner = shlex.join([sys.executable, str(FOLDER / "runner.py")])
    status, printed, _ = cli("tune", graph, "--runner", runner, "--seconds", 2, "--json", "-o", tmp_path / "trials")
    plan = json.loads(printed)
    assert (status, plan["baseline"]) == (0, "compiler")
    assert plan["tuning"]["trials"] > 0
