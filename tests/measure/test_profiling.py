import json
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing
from itertools import islice

import numpy as np
import pytest
from helpers import DATASET, EXAMPLE, document, node, shipped_documents

import fusecost
from fusecost.graph.dataflow import dataflow_of
from fusecost.measure.choosing.by_model import ByModel
from fusecost.measure.choosing.candidates import content_key
from fusecost.measure.recording import Recording
from fusecost.measure.runner import Command, Runner
from fusecost.model.targets.registry import find_compiler
from fusecost.training.dataset import read_dataset
from fusecost.training.sources import read_samples

CPP = find_compiler("cpp")
SMALL = document(
    {"x": [256, 1], "b": [256, 512]}, node("s", "Sin", "x"), node("a", "Add", "s", "b"), node("y", "Softmax", "a")
)


def chosen(graphs, done=()):
    chooser = ByModel(graphs, CPP, fusecost.load_model())
    chooser.begin({}, done)
    return (candidate.standalone for candidate in chooser.choices())


def test_a_candidate_that_crashes_or_hangs_costs_only_itself(outside_compilers):
    fates = ["fine", "crashes", "fine", "hangs", "fine", "breaks the build", "fine"]
    jobs = list(enumerate(SMALL | {"name": fate} for fate in fates))
    with closing(Runner(Command.built_in(find_compiler("flaky"), 1, timeout=2))) as runner:
        answers = runner.time([dict(jobs[:3]), dict(jobs[3:])], seconds=100)
        assert runner.time([dict(jobs[3:4])], seconds=0.2) == {}
    times = {job: answer.time_us for job, answer in answers.items() if answer.time_us}
    assert sorted(times) == [0, 2, 4, 6]
    assert min(times.values()) > 1  # the survivors of a set still ran together
    for job, cause in {1: "it ended", 3: "no answer", 5: "no such header"}.items():
        assert cause in answers[job].failed


def test_doubtful_merges_come_first_and_none_comes_twice():
    graph = fusecost.load_graph(next(d for d in shipped_documents("inductor-cpu") if d["name"].startswith("bert")))
    found = list(chosen([graph, graph]))
    merges = [fusecost.score(small, [{"left": groups[0], "right": groups[1]}])[0] for small, groups in found]
    doubts = [abs(merge.p_gain - 0.5) for merge in merges if merge.legal]  # not a matmul with its epilogue
    keys = [content_key(small.name) for small, _ in found]
    assert len(set(keys)) == len(keys)
    assert np.mean(doubts[: len(doubts) // 3]) < np.mean(doubts[-len(doubts) // 3 :])
    assert [content_key(small.name) for small, _ in chosen([graph, graph], done=keys[:1])] == keys[1:]


def test_a_matmul_is_timed_with_its_epilogue():
    source = document(
        {"x": [64, 64]}, node("m", "MatMul", "x", "x"), node("s", "Sigmoid", "m"), node("y", "Mul", "m", "s")
    )
    assert (("n0",), ("n1", "n2"), ("n0", "n1", "n2")) in [
        groups for _, groups in chosen([fusecost.load_graph(source)])
    ]


def test_a_data_set_of_another_machine_or_origin_is_left_alone(tmp_path):
    Recording(tmp_path / "mine", {"threads": 1})
    with pytest.raises(fusecost.InputError, match="threads 1, not 2"):
        Recording(tmp_path / "mine", {"threads": 2})
    with pytest.raises(fusecost.InputError, match="not written by"):
        Recording(shutil.copytree(DATASET, tmp_path / "theirs"), {"threads": 1})


def test_adapting_to_a_slower_machine_keeps_what_the_base_knew(tmp_path, cli):
    folder = shutil.copytree(DATASET, tmp_path / "slow")
    header, *lines = (folder / "timings.csv").read_text().splitlines()
    rows = [line.split(",") for line in lines]
    (folder / "timings.csv").write_text("\n".join([header, *(f"{g},{n},{float(t) * 3},{b}" for g, n, t, b in rows)]))
    assert cli("train", folder, "--from", "inductor-cpu", "-o", tmp_path / "adapted")[0] == 0
    graph = fusecost.load_graph(EXAMPLE)
    singles = [{"nodes": [name]} for name in dataflow_of(graph).number]
    adapted, base = (fusecost.score(graph, singles, model) for model in (tmp_path / "adapted", "inductor-cpu"))
    assert np.median([a.time_us / b.time_us for a, b in zip(adapted, base)]) == pytest.approx(3, rel=0.25)
    assert "triton" in cli("train", folder, "--from", "inductor-h200", "-o", tmp_path / "no")[2]


def test_traced_candidates_have_the_recorded_outputs():
    pytest.importorskip("torch")
    from fusecost.compilers.inductor.timing.lowering import _FAKE
    from fusecost.compilers.inductor.timing.runnable import trace

    graphs = map(fusecost.load_graph, islice(shipped_documents("inductor-cpu"), 0, None, 9))
    for graph, _ in islice(chosen(graphs), 0, 250, 3):
        module = trace(graph, "cpu", _FAKE)
        with _FAKE:
            results = module(*(each.meta["val"] for each in module.graph.find_nodes(op="placeholder")))
        recorded = [(graph.tensors[name].shape, f"torch.{graph.tensors[name].dtype}") for name in graph.outputs]
        assert [(tuple(result.shape), str(result.dtype)) for result in results] == recorded


def test_profile_times_a_merge_and_records_the_machine(tmp_path, cli):
    pytest.importorskip("torch")
    source = document({"x": [512], "b": [1024, 512]}, node("s", "Atan", "x"), node("y", "Add", "s", "b"))
    (tmp_path / "=wide graph.json").write_text(json.dumps(source))
    assert cli("profile", tmp_path / "=wide graph.json", "-o", tmp_path / "out", "--threads", 2)[0] == 0
    dataset = read_dataset(tmp_path / "out")
    [(left, right, fused)] = dataset.merges()
    assert [len(timing.group.nodes) for timing in (left, right, fused)] == [1, 1, 2]
    assert [timing.time_us for timing in dataset.timings()] == [left.time_us, right.time_us, fused.time_us]
    assert (dataset.target.description["threads"], left.graph.name.partition(".")[0]) == (2, "wide_graph")
    assert "torch" in dataset.target.description["compiler"]


def test_profile_is_safe_to_interrupt_and_resume(tmp_path, cli):
    pytest.importorskip("torch")
    arguments = ["profile", EXAMPLE, "-o", tmp_path, "--budget"]
    with subprocess.Popen([sys.executable, "-m", "fusecost", *arguments, "0.01"]) as process:
        assert process.wait() == 0
    first = (tmp_path / "timings.csv").read_text()
    with subprocess.Popen(
        [sys.executable, "-m", "fusecost", *arguments, "5"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background jobs ignore it
    ) as process:
        process.stderr.read(1)  # the progress bar is up
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert cli(*arguments, 5)[0] == 0
    lines = (tmp_path / "timings.csv").read_text()
    assert lines.startswith(first)
    assert len({line.rsplit(",", 2)[0] for line in lines.splitlines()}) == len(lines.splitlines()) > 30
    assert fusecost.train(tmp_path, base="inductor-cpu").data["timings"] == len(lines.splitlines()) - 1
    assert "no candidate" in cli(*arguments, 5)[2]


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_profile_on_a_local_ray_cluster(tmp_path, cli, ray_address):
    pytest.importorskip("torch")
    (tmp_path / "small.json").write_text(json.dumps(SMALL))
    status, _, said = cli("profile", tmp_path / "small.json", "-o", tmp_path / "out", "--ray", ray_address)
    assert (status, "failed" in said) == (0, False)
    assert len(read_samples([tmp_path / "out"]).merges) >= 2
