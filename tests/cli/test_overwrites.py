"""No command writes over what it reads, and none loses a file or a flag in silence."""

import json
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import DATASET, EXAMPLE, FIXTURES
from onnx import helper, numpy_helper

from fusecost.cli.actions import StoreOutput
from fusecost.cli.arguments import build_parser
from fusecost.model import storage
from fusecost.readers.onnx.external_data import external_data_files


def weighted(location):
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [64, 64]) for name in "xy")
    weight = numpy_helper.from_array(np.ones((64, 64), np.float32), "w")
    onnx.external_data_helper.set_external_data(weight, location)
    return helper.make_model(helper.make_graph([helper.make_node("Add", ["x", "w"], ["y"])], "g", [x], [y], [weight]))


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Gives the content of every file in the working folder."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(DATASET, "d")
    copies = {"g.json": EXAMPLE, "net.json": EXAMPLE, "c.jsonl": EXAMPLE.with_name("candidates.jsonl")}
    copies |= {"m": FIXTURES / "model-v1.model", "r.toml": FIXTURES / "rules-v1.toml"}
    copies |= {f"rows{suffix}": FIXTURES / f"rows-v1.libsvm{suffix}" for suffix in ("", ".json")}
    for name, source in copies.items():
        shutil.copy(source, name)
    onnx.save(weighted("weights.bin"), "m.onnx")
    Path("prof/run").mkdir(parents=True)
    Path("prof/run/op_summary_1.csv").write_text("name,time_us\ncos,3\n")
    os.symlink("g.json", "soft")
    os.link("g.json", "hard")
    os.link("d/timings.csv", "hard.csv")
    os.symlink("d", "to_d")
    os.symlink("new", "dangling")
    return lambda: {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}


def command(*arguments, **how):
    return subprocess.run([sys.executable, "-m", "fusecost", *arguments], stderr=subprocess.PIPE, text=True, **how)


@pytest.mark.parametrize(
    "line",
    [
        "convert m.onnx -o m.onnx",
        "convert m.onnx -o weights.bin",
        "convert g.json -o soft",
        "convert soft -o hard",
        "convert g.json -o missing/../g.json",
        "plan g.json --html g.json",
        "plan g.json --model m --dot m",
        "plan g.json --rules r.toml --model-explorer r.toml",
        "plan g.json --compare net.json --html net.json",
        "score g.json c.jsonl --model m -o m",
        "score g.json c.jsonl -o ./c.jsonl",
        "train d -o d/timings.csv",
        "train d/ -o to_d/target.json",
        "train d -o hard.csv",
        "train d -o d/merges.csv",
        "train d --from m -o m",
        "train rows -o rows.json",
        "train prof --graph g.json -o prof/run/op_summary_1.csv",
        "train prof --graph g.json -o prof/kernel_details.csv",
        "train prof --graph g.json --fused net.json -o new --report net.json",
        "train prof --graph m.onnx -o weights.bin",
        "featurize prof --graph net.json -o net",
        "featurize prof --graph net.json -o net --schema flex-deployer",
        "featurize d -o d/target",
        "evaluate d --html d/graphs.jsonl",
        "evaluate d --model m --report m",
        "profile g.json -o g.json",
        "profile d/graphs.jsonl -o d",
    ],
)
def test_an_input_is_never_an_output(cli, files, line):
    before = files()
    status, output, error = cli(*line.split())
    assert (status, output, len(error.splitlines())) == (2, "", 1)
    assert "would overwrite an input" in error
    assert files() == before


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("plan g.json --html new --dot dangling", "are one file"),
        ("train d -o new --report ./new", "are one file"),
        ("featurize d -o new --report new.json", "are one file"),
        ("featurize d -o net", "net.json is in the way"),
        ("featurize d -o net --schema flex-deployer --skip-unencodable", "net.json is in the way"),
        ("plan g.json --html d", "d is a folder"),
        ("convert g.json -o net.json/new", "net.json/new: cannot write it: Not a directory"),
        ("convert g.json -o /dev/full", "/dev/full: cannot write it: No space"),
        ("score g.json c.jsonl --format parquet -o /dev/full", "/dev/full: cannot write it: No space"),
        ("train prof --graph g.json --graph net.json -o new", "take one --graph"),
        ("plan g.json --model ascend --model m", "--model: takes one value"),
        ("plan g.json --beam 1 --beam 2", "--beam: takes one value"),
        ("convert g.json -o new --output other", "--output: takes one value"),
        ("plan g.json --dim n=1 --dim n=1..4", "'n' was given two sizes"),
    ],
)
def test_nothing_else_is_lost_in_silence(cli, files, line, cause):
    before = files()
    status, _, error = cli(*line.split())
    assert (status, cause in error.splitlines()[-1]) == (2, True), error
    assert files() == before


def test_a_shipped_model_is_an_input_unless_another_is_given(cli, files, monkeypatch):
    shutil.copytree(storage.SHIPPED, "shipped")
    monkeypatch.setattr(storage, "SHIPPED", Path("shipped"))
    for line in ("plan g.json --dot", "train d --from inductor-cpu -o"):
        assert "would overwrite" in cli(*line.split(), "shipped/inductor-cpu.model")[2]


def test_redirected_streams_count(files):
    before = files()
    with open("c.jsonl") as given, open("g.json", "a") as graph:
        refused = command("score", "g.json", "-", "-o", "c.jsonl", stdin=given), command("plan", "soft", stdout=graph)
    assert [(ran.returncode, "would overwrite" in ran.stderr) for ran in refused] == [(2, True)] * 2
    assert files() == before


@pytest.mark.parametrize(
    "line",
    [
        "featurize d -o d/rows",
        "featurize d -o /dev/null",
        "plan g.json --html /dev/null --dot /dev/null --model ascend --model ascend",
        f"convert m.onnx -o {'n' * 250}.json",
    ],
)
def test_what_loses_nothing_can_be_run_twice(cli, files, line):
    assert [cli(*line.split())[0] for _ in range(2)] == [0, 0]


def test_repeated_lists_of_families_are_all_used():
    assert build_parser().parse_args(["evaluate", "d", "--families", "a,b", "--families", "c"]).families == list("abc")


def test_every_flag_that_writes_is_declared_so():
    [commands] = [action.choices for action in build_parser()._actions if action.dest == "command"]
    actions = [action for parser in commands.values() for action in parser._actions if action.type is Path]
    assert all(isinstance(action, StoreOutput) == ("write" in action.help) for action in actions)


@pytest.mark.parametrize("form", ["protobuf", "textproto", "json", "onnxtxt"])
@pytest.mark.parametrize("location", ["w.bin", "folder/" + "w" * 200])
@pytest.mark.filterwarnings("ignore:The onnxtxt format")
def test_weights_are_found_in_every_form_of_onnx(tmp_path, form, location):
    model = weighted(location)
    model.graph.initializer[0].ClearField("raw_data")
    onnx.save(model, tmp_path / "m", format=form)
    assert external_data_files(tmp_path / "m") == {tmp_path / location}


def test_convert_warns_of_a_misleading_suffix(cli, files):
    assert "x.onnx holds fusecost's graph JSON" in cli("convert", "g.json", "-o", "x.onnx")[2]
    assert json.loads(Path("x.onnx").read_text())["nodes"]
    assert cli("convert", "g.json", "-o", "x.json") == (0, "", "")


def test_a_failed_write_names_its_file_and_leaves_the_old_one(files):
    assert command("plan", "g.json").returncode == 0  # so that nothing is left to compile or to cache
    before = files()
    ran = command(
        "convert", "g.json", "-o", "net.json", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))
    )
    assert (ran.returncode, ran.stderr) == (2, "fusecost: net.json: cannot write it: File too large\n")
    assert files() == before
    with open("/dev/full", "w") as full:
        ran = command("inspect", "g.json", stdout=full)
    assert (ran.returncode, ran.stderr) == (2, "fusecost: standard output: cannot write it: No space left on device\n")
