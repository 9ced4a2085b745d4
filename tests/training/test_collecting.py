"""`collect`, on made-up tables and on real profiles of ONNX Runtime."""

import json
import shutil

import pytest
from helpers import DATASET, chain_of
from onnx_runtime import LEVELS
from profile_files import HEADER, mul, table
from test_existing_timings import IMAGE, profiled, residual

import fusecost
from fusecost.readers.timings.launches import Join
from fusecost.training import collecting
from fusecost.training.dataset import read_dataset
from fusecost.training.sources import as_samples, read_sources


def labelled(*paths, **how):
    samples = as_samples(read_sources(paths, Join(**how)))
    return sorted(zip(map(bytes, samples.rows), samples.times.tolist()))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def kernels(path, *sizes):
    path.parent.mkdir(exist_ok=True)
    return table(path, HEADER, *(mul(size, size / 10) for size in sizes))


def test_profiles_that_are_added_one_by_one_give_the_timings_of_all(cli, tmp_path):
    (tmp_path / "resnet").mkdir()
    model, data = residual(tmp_path / "resnet" / "model.onnx"), tmp_path / "data"
    off, _ = profiled(model, LEVELS.ORT_DISABLE_ALL, IMAGE)
    on, optimised = profiled(model, LEVELS.ORT_ENABLE_EXTENDED, IMAGE)
    both = on, off, "--graph", model, "--fused", optimised
    assert cli("collect", off, "--graph", model, "-o", data)[0] == 0
    assert "added 9 timings of 'resnet'" in cli("collect", *both, "-o", data)[2]
    assert labelled(data) == labelled(on, off, graph=model, fused=[optimised])
    reports = [json.loads(cli("evaluate", *source, "--json")[1]) for source in ([data], both)]
    assert reports[0]["counts"] == reports[1]["counts"]
    assert reports[0]["counts"]["merges"] == 3

    before = contents(data)
    copies = shutil.copy(off, tmp_path / "again.json"), "--graph", shutil.copy(model, tmp_path / "renamed.onnx")
    assert "added 0 timings" in cli("collect", *copies, "-o", data)[2]
    status, _, error = cli("collect", kernels(tmp_path / "npu.csv", 8), "-o", data)
    assert (status, "'generic', and that of these profiles 'ascend'" in error, contents(data)) == (2, True, before)


def test_families_are_networks_and_training_needs_no_profile(cli, tmp_path):
    files = kernels(tmp_path / "bert" / "kernel_details.csv", 8, 16, 32), kernels(tmp_path / "llama-3.1.run2.csv", 64)
    more = kernels(tmp_path / "t5.csv", *range(100, 900, 100))
    for some in (files, [more]):
        assert cli("collect", *some, "-o", tmp_path / "data")[0] == 0
    assert labelled(tmp_path / "data") == labelled(*files, more)
    for path in (*files, more):
        path.unlink()
    assert fusecost.train(tmp_path / "data").data["families"] == ["bert", "llama-3_1", "t5"]


def test_a_node_may_have_any_name(cli, tmp_path):
    names = ["a b", "c,d", "層'"]
    (graph := tmp_path / "net.json").write_text(json.dumps(chain_of(names)))
    profile = table(tmp_path / "t.csv", ["name", "time_us"], *zip(names, (1, 2, 3)))
    for count in (3, 0):
        assert f"added {count} timings" in cli("collect", profile, "--graph", graph, "-o", tmp_path / "data")[2]
    assert labelled(tmp_path / "data") == labelled(profile, graph=graph)


def test_another_device_or_another_kind_of_folder_is_refused(cli, tmp_path):
    (graph := tmp_path / "net.json").write_text(json.dumps(chain_of(["a"])))
    event = {"ph": "X", "cat": "kernel", "name": "a", "ts": 0, "dur": 5, "args": {"device": 0}}
    for name in ("A100", "H100"):
        trace = {"traceEvents": [event], "deviceProperties": [{"id": 0, "name": name}]}
        (tmp_path / name).write_text(json.dumps(trace))

    def collect(*profiles, to="data"):
        return cli("collect", *(tmp_path / name for name in profiles), "--graph", graph, "-o", tmp_path / to)

    assert ("different devices" in collect("A100", "H100")[2], (tmp_path / "data").exists()) == (True, False)
    assert collect("A100")[0] == 0
    assert "is 'A100', and that of these profiles 'H100'" in collect("H100")[2]
    shutil.copytree(DATASET, tmp_path / "timed")
    assert "not written by `collect`" in collect("A100", to="timed")[2]
    assert "not written by `collect`" in collect("A100", to="H100")[2]
    assert contents(tmp_path / "timed") == contents(DATASET)
    assert "takes profiles" in cli("collect", DATASET, "-o", tmp_path / "data")[2]


@pytest.mark.parametrize("stopped_at", ["graphs.jsonl.gz", "timings.csv"])
@pytest.mark.parametrize("earlier", [0, 1])
def test_an_interrupt_loses_and_doubles_nothing(cli, tmp_path, monkeypatch, stopped_at, earlier):
    data, write = tmp_path / "data", collecting.write_whole
    if earlier:
        cli("collect", kernels(tmp_path / "a.csv", 8), "-o", data)

    def interrupted(path, content):
        if path.name == stopped_at:
            raise KeyboardInterrupt
        write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(collecting, "write_whole", interrupted)
        assert cli("collect", kernels(tmp_path / "b.csv", 16, 32), "-o", data)[0] == 130
    assert not earlier or len(read_dataset(data).timings()) == 1
    assert cli("collect", tmp_path / "b.csv", "-o", data)[0] == 0
    assert len(read_dataset(data).timings()) == earlier + 2
