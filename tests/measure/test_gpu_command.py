"""The slicing and resuming of benchmarks/gpu, with made-up steps and a made-up runner."""

import gzip
import json
import os
import subprocess
import sys
from importlib import import_module

import pytest
from helpers import ROOT, document, node

import fusecost
from fusecost.measure import campaign
from fusecost.measure.choosing.by_model import ByModel
from fusecost.measure.protocol import Answer
from fusecost.measure.runner import Description
from fusecost.model.targets.registry import find_compiler
from fusecost.training.dataset import read_dataset

FOLDER = ROOT / "benchmarks" / "gpu"
NOTING = "import os, sys, time; print(sys.argv[1], os.getpid(), file=open(sys.argv[2], 'a'), flush=True); "


@pytest.fixture
def slices(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    module = import_module("slices")
    monkeypatch.setattr(module, "LEAST_SECONDS", 0.5)
    return module


@pytest.fixture
def step(slices, tmp_path):
    def make(name, code="", *share):
        return slices.Step(name, [sys.executable, "-S", "-c", NOTING + code, name, tmp_path / "starts"], *share)

    return make


def starts(folder):
    return (folder / "starts").read_text().split()[::2]


def test_a_slice_ends_its_step_on_time_and_the_next_goes_on(slices, step, tmp_path, monkeypatch):
    monkeypatch.setattr(slices, "GRACE_SECONDS", 0.2)
    deaf = "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(int(os.environ['NAP']))"
    steps = [step("first"), step("long", deaf), step("last")]
    assert slices.run_slice(steps, tmp_path, 3, {"NAP": "600"}) is slices.Status.UNFINISHED
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "starts").read_text().split()[-1]), 0)
    for _ in range(2):
        assert slices.run_slice(steps, tmp_path, 600, {"NAP": "0"}) is slices.Status.DONE
    assert starts(tmp_path) == ["first", "long", "long", "last"]


def test_a_step_that_has_had_its_share_waits_for_the_others(slices, step, tmp_path):
    until_last = "time.sleep(0 if 'last' in open(sys.argv[2]).read() else 600)"
    assert slices.run_slice([step("long", until_last, 2), step("last")], tmp_path, 600, {}) is slices.Status.DONE
    assert starts(tmp_path) == ["long", "last", "long"]


def test_the_first_error_stops_the_slice_and_is_tried_again(slices, step, tmp_path, capsys):
    steps = [step("bad", "sys.exit('its cause')"), step("last")]
    assert slices.run_slice(steps, tmp_path, 600, {}) is slices.Status.FAILED
    assert (starts(tmp_path), "its cause" in capsys.readouterr().out) == (["bad"], True)
    assert slices.run_slice(steps, tmp_path, 600, {}, keeps_going=True) is slices.Status.FAILED
    assert slices.run_slice([step("bad"), step("last")], tmp_path, 600, {}) is slices.Status.DONE
    assert starts(tmp_path) == ["bad", "bad", "last", "bad"]


class MadeUpGpu:
    """Gives a microsecond for each node, and fails from some batch on."""

    def __init__(self, good_batches, device="made up"):
        self.good_batches, self.device, self.batches = good_batches, device, 0

    def describe(self):
        return Description({"compiler": "Inductor", "device": self.device, "codegen": "triton"}, takes_batches=True)

    def time(self, batch, seconds):
        self.batches += 1
        graphs = {key: graph for rivals in batch for key, graph in rivals.items()}
        if self.batches > self.good_batches:
            return dict.fromkeys(graphs, Answer(failed="it broke"))
        return {key: Answer(len(graph["nodes"])) for key, graph in graphs.items()}


def chain(name, width):
    nodes = node("s", "Sin", "x"), node("c", "Cos", "s"), node("y", "Exp", "c")
    return document({"x": [width]}, *nodes) | {"name": name}


def test_regions_are_timed_once_each_into_a_data_set(slices, tmp_path):
    source, folder, retime = tmp_path, tmp_path / "out", import_module("regions").retime
    groups = [{"nodes": nodes, "time_us": 99} for nodes in (["s", "c"], ["s"], ["c"])]
    files = {
        "graphs": [chain(name, 64) for name in "abc"],
        "regions": [{"graph": name, "nodes": ["s", "c"], "groups": groups} for name in "abc"],
    }
    for stem, lines in files.items():
        (source / f"{stem}.jsonl.gz").write_bytes(gzip.compress("\n".join(map(json.dumps, lines)).encode()))
    with pytest.raises(fusecost.InputError, match="it broke"):
        retime(source, folder, [MadeUpGpu(0)], keeps_going=False)
    retime(source, folder, [MadeUpGpu(1)], keeps_going=True)
    assert len(read_dataset(folder).regions()) == 1
    with pytest.raises(fusecost.InputError, match="another machine"):
        retime(source, folder, [MadeUpGpu(9, "other")], keeps_going=False)
    retime(source, folder, [MadeUpGpu(2)], keeps_going=False)
    dataset = read_dataset(folder)
    assert sorted(region.graph.name for region in dataset.regions()) == ["a", "b", "c"]
    assert [timing.time_us for timing in dataset.timings()] == [2, 1, 1] * 3


def test_a_gpu_gets_small_batches_and_can_stop_at_a_failure(tmp_path):
    graphs, runner = (fusecost.load_graph(chain("a", width)) for width in range(1000, 1050)), MadeUpGpu(1)
    model = fusecost.load_model("inductor-h200")
    limits = campaign.Limits(600, stops_at_failure=True)
    tally = campaign.profile(ByModel(graphs, find_compiler("triton"), model), [runner], tmp_path, limits)
    assert (tally.timed, tally.failures, runner.batches) == (12, {"it broke": 12}, 2)


def test_the_command_refuses_a_step_that_it_lacks(tmp_path):
    command = [sys.executable, FOLDER / "run.py", tmp_path / "out", "--only", "tune"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, "only tests, forward, patterns, pairs, kinds" in result.stderr) == (2, True)
    assert not (tmp_path / "out").exists()
