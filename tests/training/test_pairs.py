"""The fixture is of the first version of pairs.jsonl, with made-up times. Never regenerate it."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import DATASET, FIXTURES

import fusecost
from fusecost import pandas as frames
from fusecost.cli.main import main
from fusecost.measure.recording import Recording
from fusecost.readers.timings.dropped import UNPRICED
from fusecost.training import fitting
from fusecost.training.dataset import read_dataset
from fusecost.training.sources import read_samples

PAIRED = FIXTURES / "dataset-v1-pairs"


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


def test_pairs_survive_being_frames(tmp_path):
    frames.write_dataset(frames.read_dataset(PAIRED), tmp_path / "again")
    stored, again = read_samples([PAIRED]), read_samples([tmp_path / "again"])
    assert (again.digest(), again.pairs.tolist()) == (stored.digest(), stored.pairs.tolist())
    assert [pair.to_json() for pair in read_dataset(tmp_path / "again").pairs()] == [
        pair.to_json() for pair in read_dataset(PAIRED).pairs()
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
        ({"version": 2}, "'version' is 1, not 2"),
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
    (path := tmp_path / "pairs.jsonl").write_bytes(path.read_bytes().rstrip())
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
