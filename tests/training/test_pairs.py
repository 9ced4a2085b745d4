"""The fixtures are of the two versions of pairs.jsonl, with made-up times. Never regenerate them."""

import gzip
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import DATASET, FIXTURES

import fusecost
from fusecost import pandas as frames
from fusecost.cli.main import main
from fusecost.graph.dataflow import Group
from fusecost.measure.recording import Recording
from fusecost.readers.timings.dropped import UNPRICED
from fusecost.training import fitting
from fusecost.training.dataset import read_dataset
from fusecost.training.sources import read_samples

PAIRED, IN_PROGRAM = FIXTURES / "dataset-v1-pairs", FIXTURES / "dataset-v1-pairs-v2"


def test_stored_pairs_open_whole():
    dataset = read_dataset(PAIRED)
    first, second, *_, last = dataset.pairs()
    assert (second.edits, second.before.time_us, second.after.time_us, last.runs) == ((("cut", "log"),), 16, 8, 4)
    assert [node.name for node in second.program.nodes] == ["exp", "log", "tanh"]
    assert (len(second.before.group.marks), len(second.after.group.marks)) == (0, 1)
    assert first.before == second.before
    assert first.before.batch == first.after.batch != last.after.batch
    assert len(dataset.timings()) == 12


def test_pairs_keep_their_rows_through_joining_selecting_and_libsvm(tmp_path):
    assert main(["featurize", str(PAIRED), "-o", str(tmp_path / "rows")]) == 0
    joined = read_samples([PAIRED, tmp_path / "rows"])
    some = joined.select(joined.in_families(["b"]))
    assert some.times[some.pairs].tolist() == [[32, 40], [32, 16]] * 2
    assert len(np.unique(some.pairs)) == 6


def test_sides_that_are_kernels_of_their_program_open_whole():
    first, second, _ = (dataset := read_dataset(IN_PROGRAM)).pairs()
    assert first.before == second.before
    assert first.before.graph is first.after.graph is first.program
    assert second.after.group == Group((0, 1, 2), frozenset({"tanh"}), frozenset({("log", "cut")}))
    assert (second.before.time_us, second.after.time_us, second.noise, len(dataset.timings())) == (16, 8, 0.02, 5)
    assert not len(read_samples([IN_PROGRAM]).merges)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"nodes": ["sin"]}, "no node 'sin'"),
        ({"writes": ["x"]}, "gives the tensor 'x'"),
        ({"writes": []}, "'after.writes' is wrong"),
        ({"marks": {"x": "cut"}}, "gives the tensor 'x'"),
        ({"marks": {"log": "snip"}}, "no mark 'snip'"),
    ],
)
def test_a_bad_side_is_refused_with_its_line(tmp_path, fault, cause):
    path = shutil.copytree(IN_PROGRAM, tmp_path / "set") / "pairs.jsonl"
    first = json.loads(path.read_text().splitlines()[0])
    path.write_text(json.dumps(first | {"after": first["after"] | fault}))
    with pytest.raises(fusecost.InputError, match=f"line 1: .*{cause}"):
        read_dataset(path.parent).timings()


@pytest.mark.parametrize("folder", [PAIRED, IN_PROGRAM])
def test_pairs_survive_being_frames(tmp_path, folder):
    frames.write_dataset(frames.read_dataset(folder), tmp_path / "again")
    stored, again = read_samples([folder]), read_samples([tmp_path / "again"])
    assert (again.digest(), again.pairs.tolist()) == (stored.digest(), stored.pairs.tolist())
    assert [pair.to_json() for pair in read_dataset(tmp_path / "again").pairs()] == [
        pair.to_json() for pair in read_dataset(folder).pairs()
    ]


def test_a_data_set_of_only_pairs_trains_and_its_pairs_are_decisions():
    model = fusecost.train(PAIRED)
    report = fusecost.evaluate(PAIRED, model)
    assert report["counts"]["merges"] == 8
    assert None not in (report["balanced_accuracy"], model.scores["balanced_accuracy"])
    samples = read_samples([PAIRED])
    unpaired = fitting.fit(replace(samples, pairs=samples.pairs[:0]))
    assert unpaired.calibration.gain_slope != model.calibration.gain_slope


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"version": 3}, "'version' is 1 or 2, not 3"),
        ({"after_us": 0}, "after_us"),
        ({"before_us": "16"}, "before_us"),
        ({"before_us": True}, "before_us"),
        ({"runs": float("nan")}, "runs"),
        ({"edits": [["cut"]]}, "edits"),
        ({"edits": [["cut", "sin"]]}, "no tensor 'sin'"),
        ({"program": "lost"}, "no graph 'lost'"),
        ({"after": json.loads((PAIRED / "pairs.jsonl").read_text().splitlines()[-1])["after"]}, "one family"),
    ],
)
def test_a_bad_pair_is_refused_with_its_line(tmp_path, fault, cause):
    path = shutil.copytree(PAIRED, tmp_path / "set") / "pairs.jsonl"
    first = path.read_text().splitlines()[0]
    path.write_text(f"{first}\n{json.dumps(json.loads(first) | fault)}\n")
    with pytest.raises(fusecost.InputError, match=f"line 2: .*{cause}"):
        read_dataset(path.parent).timings()


def test_a_pair_with_a_mark_that_no_feature_shows_is_not_learned_from(tmp_path):
    path = shutil.copytree(PAIRED, tmp_path / "set") / "graphs.jsonl"
    path.write_text(path.read_text().replace('"cut"', '"library"', 1))
    dataset = read_dataset(path.parent)
    assert len(dataset.pairs()) == len(read_dataset(PAIRED).pairs()) - 1
    assert [entry["reason"] for entry in dataset.dropped] == [UNPRICED]


def test_the_notes_that_a_benchmark_kept_under_that_name_change_nothing(tmp_path):
    folder = shutil.copytree(DATASET, tmp_path / "set")
    (folder / "pairs.jsonl").write_text('{"program": "p", "marks": {"x": "cut"}, "before": "a", "after": "b"}\n')
    assert len(read_dataset(folder).timings()) == len(read_dataset(DATASET).timings())


def test_pairs_are_added_to_a_file_whose_last_line_has_no_end(tmp_path):
    stored = read_dataset(PAIRED)
    Recording(tmp_path, stored.target.description).add_pairs(stored.pairs()[:2])
    packed = tmp_path / "pairs.jsonl.gz"
    packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()).rstrip())
    packed.unlink()
    Recording(tmp_path, stored.target.description).add_pairs(stored.pairs()[2:])
    assert len(read_dataset(tmp_path).pairs()) == len(stored.pairs())


def test_only_a_data_set_of_pairs_may_be_from_another_device(tmp_path):
    def moved(source):
        path = shutil.copytree(source, tmp_path / source.name) / "target.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"device": "another"}))
        return path.parent

    assert len(read_samples([DATASET, moved(PAIRED)]).pairs) == 8
    with pytest.raises(fusecost.InputError, match="different targets"):
        read_samples([DATASET, moved(DATASET)])
