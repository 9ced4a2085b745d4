"""Results as a file, and a compile that is frozen to them."""

import json
from dataclasses import replace

import pytest
from helpers import FIXTURES
from test_tuning import HERE, broadcasts, chains, machine, marks  # noqa: F401

import fusecost
from fusecost.compilers.planner import Host, Planner
from fusecost.graph.subgraph import anonymous
from fusecost.measure.tuning.results import graph_digest, read_results, results_bytes

STORED = FIXTURES / "tuned-v1.json"


def frozen(source, program, on=HERE):
    return Planner("inductor-cpu", Host(on), frozen=source).decide(program)


def test_a_stored_file_opens_whole_and_still_fits_its_graph():
    assert results_bytes(read_results(STORED)) == STORED.read_bytes()
    assert frozen(STORED, chains(2)).marks == {"log0": "cut", "log1": "cut"}


def test_a_result_fits_the_same_graph_under_other_names_and_no_other():
    assert frozen(STORED, anonymous(chains(2))).marks.keys() == {
        anonymous(chains(2)).nodes[at].outputs[0] for at in (1, 4)
    }
    assert len({graph_digest(each) for each in (chains(1), chains(2), broadcasts(256), broadcasts(512))}) == 4
    missed = frozen(STORED, chains(3))
    assert (missed.marks, missed.why, missed.is_provisional) == ({}, "it has no stored result", True)


def test_a_file_travels_to_other_devices_but_not_to_other_releases():
    assert frozen(STORED, chains(2), replace(HERE, device="another", threads=8)).marks
    assert "only for torch 2.13.0" in frozen(STORED, chains(2), replace(HERE, compiler="torch 9")).why


def test_results_are_listed_and_exported_and_then_nothing_is_measured(machine, cli, tmp_path):  # noqa: F811
    assert cli("tuned", "-o", tmp_path / "none.json")[0] == 2
    marks(replace(chains(), name="step (forward)"))
    marks(replace(broadcasts(256), name="scale"))
    machine.timed.clear()
    status, listing, _ = cli("tuned")
    assert (status, [line.split()[0] for line in listing.splitlines()]) == (0, ["function", "scale", "step"])
    assert "1 cut" in listing
    assert cli("tuned", "--function", "step", "-o", path := tmp_path / "tuned.json")[0] == 0
    assert "scale" in cli("tuned", "--function", "nope")[2]
    assert [bool(frozen(path, each).marks) for each in (chains(), broadcasts(256))] == [True, False]
    assert [bool(frozen(True, each).marks) for each in (broadcasts(256), broadcasts(512))] == [True, False]
    assert not frozen(True, chains(), replace(HERE, threads=2)).marks
    assert not machine.timed


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_an_editor_saves_it_reads_the_same(tmp_path, encoding):
    (path := tmp_path / "tuned.json").write_text(STORED.read_text().replace("\n", "\r\n"), encoding)
    assert read_results(path) == read_results(STORED)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "version"),
        ("fusecost tuned results", "a plan", "not a file of tuned results"),
        ('"mark": "cut"', '"mark": "fuse"', "fuse"),
        ('"value": 1,', '"value": -1,', "-1"),
        ('"value": 1,', '"value": "1",', "value"),
        ('"threads": 1', '"threads": null', "threads"),
        ('"steps"', '"stepz"', "stepz"),
        ('"results": [', '"results": [\n<<<<<<< HEAD', "line"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, old, new, cause):
    (path := tmp_path / "tuned.json").write_text(STORED.read_text().replace(old, new))
    with pytest.raises(fusecost.InputError, match=f"tuned.json: .*{cause}"):
        frozen(path, chains(2))


def test_a_mark_on_a_value_that_is_not_there_leaves_the_graph_alone(tmp_path, caplog):
    document = json.loads(STORED.read_text())
    document["results"][0]["steps"][0]["marks"][0]["value"] = 99
    (path := tmp_path / "tuned.json").write_text(json.dumps(document))
    assert frozen(path, chains(2)).marks == {}


@pytest.mark.parametrize(
    "options",
    [
        *({"tune": seconds} for seconds in (-1, True, "30", float("nan"), float("inf"))),
        *({"frozen": source} for source in (3, "no such file")),
        {"frozen": True, "tune": 3},
        {"frozen": True, "url": "http://127.0.0.1:1"},
    ],
    ids=str,
)
def test_bad_options_are_refused(options):
    with pytest.raises(fusecost.InputError, match=r"seconds|frozen|no such file"):
        Planner("inductor-cpu", Host(HERE), **options)
