"""The commands, in processes from which what macOS and Windows lack is removed. Their children lack it too."""

import json
import os
import shlex
import subprocess
import sys
from types import SimpleNamespace

import pytest
from conftest import running_service
from helpers import DATASET, EXAMPLE

import fusecost

# psutil and subprocess need SIGKILL and `resource` on Linux, so the former stays, and the latter goes after them.
LACKING = """
import os, psutil, signal, subprocess, sys
for owner, names in (
    (os, "sched_getaffinity sched_setaffinity waitid killpg nice fork setsid getuid"),
    (signal, "SIGHUP SIGALRM alarm pthread_sigmask"),
    (psutil.Process, "cpu_affinity"),
):
    for name in names.split():
        delattr(owner, name)
sys.modules["resource"] = sys.modules["uvloop"] = None
"""


@pytest.fixture
def command(tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(LACKING)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    monkeypatch.setenv("FUSECOST_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")

    def run(*arguments, given=b""):
        done = subprocess.run(
            [sys.executable, "-m", "fusecost", *map(str, arguments)], input=given, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode("cp1252")

    return run


def test_a_plan_for_this_machine_with_names_that_cannot_be_printed(command, tmp_path):
    (graph := tmp_path / "g.json").write_text(EXAMPLE.read_text().replace('"cos"', '"\\u4f59\\u5f26"'))
    assert "\\u4f59\\u5f26" in command("plan", graph, "--device", "local")


def test_scoring_on_several_processes(command):
    assert json.loads(command("score", EXAMPLE, "-", "--workers", 2, given=b'{"nodes": ["cos"]}\n'))["legal"]


def test_training(command, tmp_path):
    command("train", DATASET, "-o", tmp_path / "model")
    assert fusecost.load_model(tmp_path / "model")


@pytest.mark.usefixtures("command")
def test_serving():
    graph = fusecost.load_graph(EXAMPLE)
    with running_service("--workers", 2, "--log-level", "warning") as url, fusecost.Client(url, timeout=60) as client:
        assert client.plan(graph) == fusecost.plan(graph)


def test_several_workers_are_refused_on_windows(cli, monkeypatch):
    monkeypatch.setattr("fusecost.service.server.sys", SimpleNamespace(platform="win32"))
    status, _, errors = cli("serve", "--workers", 2)
    assert (status, "must be 1 on Windows" in errors) == (2, True)


def test_a_runner(command, tmp_path):
    answering = (
        "import json, sys\nfor line in sys.stdin: print(json.dumps({'id': json.loads(line)['id'], 'time_us': 9}))"
    )
    runner = shlex.join([sys.executable, "-c", answering])
    command("profile", EXAMPLE, "-o", tmp_path / "timings", "--runner", runner, "--labels", 5)
    assert ",9.000," in (tmp_path / "timings" / "timings.csv").read_text()


@pytest.mark.usefixtures("command")
def test_the_workers_that_time_xla_and_read_its_files():
    pytest.importorskip("jax")
    code = (
        "from fusecost.measure.runner import Command, Runner; from fusecost.compilers.xla import Xla;"
        "from fusecost.readers.hlo.converted import read_stablehlo;"
        "assert Runner(Command.built_in(Xla(), 1)).describe().target['threads'] == 1;"
        "read_stablehlo(b'func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> { return %x : tensor<4xf32> }')"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_time_limit_ends_a_process_that_is_stuck_in_compiled_code():
    code = (
        "import re; from fusecost.support.workers import time_limit\nwith time_limit(0.1): re.match('(a+)+b', 'a' * 99)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=100)
    assert (done.returncode, done.stderr) == (1, b"")
