"""`fusecost tune` on Apache TVM."""

import json
import shlex
import subprocess
import sys
from importlib.util import find_spec

import pytest
from helpers import ROOT

pytestmark = pytest.mark.skipif(not find_spec("tvm"), reason="needs apache-tvm")
FOLDER = ROOT / "examples" / "tvm"


def example(action):
    words = [sys.executable, FOLDER / "onnx_model.py", action, FOLDER / "gate.onnxtxt"]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_tuning_starts_from_tvms_own_kernels(cli, tmp_path):
    (graph := tmp_path / "gate.json").write_text(example("export"))
    runner = shlex.join([sys.executable, str(FOLDER / "runner.py")])
    status, printed, _ = cli("tune", graph, "--runner", runner, "--seconds", 2, "--json", "-o", tmp_path / "trials")
    plan = json.loads(printed)
    assert (status, plan["baseline"]) == (0, "compiler")
    assert plan["tuning"]["trials"] > 0
