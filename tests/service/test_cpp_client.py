import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import free_port, running_service
from helpers import EXAMPLE, ROOT, shaped_document

import fusecost
from fusecost.training.dataset import read_dataset

pytestmark = pytest.mark.skipif(
    not (shutil.which("cmake") and Path("/usr/include/httplib.h").exists()), reason="needs CMake and cpp-httplib"
)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    build = tmp_path_factory.mktemp("build")
    subprocess.run(["cmake", "-S", ROOT / "clients/cpp", "-B", build, "-DCMAKE_CXX_FLAGS=-Wall -Werror"], check=True)
    subprocess.run(["cmake", "--build", build], check=True)
    return build


@pytest.fixture(scope="module")
def greedy_pass(build):
    return lambda *arguments, **env: subprocess.run(
        [build / "greedy_pass", *arguments], capture_output=True, text=True, env=os.environ | env
    )


@pytest.mark.parametrize("seed", [None, 0, 1])
def test_the_example_pass_finds_a_legal_and_faster_partition(greedy_pass, url, tmp_path, seed):
    (path := tmp_path / "g.json").write_text(
        EXAMPLE.read_text() if seed is None else json.dumps(shaped_document(seed, 40))
    )
    found = json.loads(greedy_pass(url, path).stdout)
    [score] = fusecost.score(fusecost.load_graph(path), [{"groups": found["groups"]}])
    assert found["time_us"] == score.time_us < score.baseline_us


def test_it_goes_on_without_a_service(greedy_pass):
    ran = greedy_pass(f"http://127.0.0.1:{free_port()}", EXAMPLE)
    assert (ran.returncode, "going on without" in ran.stderr) == (0, True)
    assert {len(group) for group in json.loads(ran.stdout)["groups"]} == {1}


def test_it_sends_its_token_and_a_refusal_is_not_an_outage(greedy_pass):
    with running_service(env=os.environ | {"FUSECOST_TOKEN": "sesame"}) as url:
        statuses = [greedy_pass(url, EXAMPLE, FUSECOST_TOKEN=token).returncode for token in ("sesame", "barley")]
    assert statuses == [0, 2]


def test_the_example_runner_times_and_refuses(build, cli, tmp_path):
    nodes = [
        {"name": op, "op": op, "inputs": [f"t{at}"], "outputs": [f"t{at + 1}"]}
        for at, op in enumerate(["Neg", "Tanh", "Erf"])
    ]
    document = {"tensors": {"t0": {"shape": [64, 100], "dtype": "float32"}}, "nodes": nodes, "outputs": ["t3"]}
    (graph := tmp_path / "g.json").write_text(json.dumps({"version": 1} | document))
    assert cli("profile", graph, "-o", tmp_path / "d", "--runner", build / "chain_runner")[0] == 0
    dataset = read_dataset(tmp_path / "d")
    assert {len(timing.group.nodes) for timing in dataset.timings()} == {1, 2}
    assert {refused.why for refused in dataset.refusals()} == {'there is no code for "Erf"'}


def test_it_sends_timings_and_hears_of_a_bad_row(build, cli, tmp_path):
    with running_service("--store", tmp_path / "store") as url:
        command = [build / "send_timing", url, EXAMPLE, "board", "41.5", "cos"]
        good, bad = (subprocess.run([*command, node], capture_output=True, text=True) for node in ("mul_cos", "nope"))
    assert (good.stdout, bad.stdout, "timings[0]: " in bad.stderr) == ("stored 1\n", "stored 0\n", True)
    cli("pull", "board", "-o", tmp_path / "d", "--store", tmp_path / "store")
    assert [timing.time_us for timing in read_dataset(tmp_path / "d").timings()] == [41.5]
