"""The measured search, against a made-up machine whose times the tests choose."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import numpy as np
import pytest
from helpers import ROOT, document, graph, node

import fusecost
from fusecost.compilers.closeness import are_close
from fusecost.measure.protocol import Answer
from fusecost.measure.runner import Description
from fusecost.measure.tuning import records
from fusecost.measure.tuning.belief import Belief, Guess
from fusecost.measure.tuning.racing import Comparison, race
from fusecost.measure.tuning.tuner import Tuner
from fusecost.readers.graph_json import graph_to_json
from fusecost.report.account import account
from fusecost.search.options import Options
from fusecost.search.own_plan import own_plan
from fusecost.training.dataset import read_dataset

WON = Comparison(200, 100, 2, 1.9, 2.1, same_results=True)


def chains(count=1):
    """Each is one loop, which the model would leave whole."""
    nodes = []
    for layer in range(count):
        nodes.append(node(f"exp{layer}", "aten.exp.default", f"x{layer}"))
        nodes.append(node(f"log{layer}", "aten.log1p.default", f"exp{layer}"))
        nodes.append(node(f"tanh{layer}", "aten.tanh.default", f"log{layer}"))
    tensors = {f"x{layer}": [1 << 20] for layer in range(count)}
    return graph(tensors, *nodes, outputs=[f"tanh{layer}" for layer in range(count)])


class Machine:
    """A cut after `log1p` halves a kernel's time, and any other mark adds a tenth."""

    def __init__(self):
        self.timed, self.is_closed = [], False

    def describe(self):
        return Description({"compiler": "Inductor C++ backend", "device": "made up", "threads": 1, "codegen": "cpp"})

    def time(self, batch, seconds):
        self.timed += [part for rivals in batch for part in rivals.values()]
        return {key: Answer(self.time_us(part)) for rivals in batch for key, part in rivals.items()}

    def time_us(self, part):
        ops = {each["outputs"][0]: each["op"] for each in part["nodes"]}
        return 5000 * np.prod([0.5 if "log1p" in ops[name] else 1.1 for name in part.get("timed_marks", ())])

    def close(self):
        self.is_closed = True


@pytest.fixture
def machine(monkeypatch, tmp_path):
    monkeypatch.setenv("FUSECOST_CACHE", str(tmp_path))
    monkeypatch.setattr("fusecost.support.warning._warned_of", set())
    made_up = Machine()
    monkeypatch.setattr("fusecost.measure.tuning.tuner.Runner", lambda command: made_up)
    return made_up


def tuner(seconds=30):
    return Tuner(fusecost.load_model("inductor-cpu"), Options(strategy="amend"), seconds, threads=1)


def test_the_machine_decides_and_repeated_layers_are_timed_once(machine):
    assert tuner().search("one", chains()).finalist == {"log0": "cut"}
    for_one = len(machine.timed)
    assert tuner().search("three", chains(3)).finalist == {"log0": "cut", "log1": "cut", "log2": "cut"}
    assert len(machine.timed) == 2 * for_one
    assert machine.is_closed


def test_a_change_that_the_model_is_sure_of_is_undone_if_it_loses(machine):
    tensors = {"x": [512, 256], "b": [256]}
    broadcast = graph(tensors, node("erf", "aten.erf.default", "b"), node("mul", "aten.mul.Tensor", "x", "erf"))
    assert any(group.marks for group in fusecost.plan(broadcast, options=Options(strategy="amend")).groups)
    assert tuner().search("key", broadcast).finalist == {}


def test_a_finalist_counts_only_once_it_has_won_as_a_whole(machine):
    found = tuner().search("key", chains())
    assert not found.is_settled
    assert found.marks == {}
    assert tuner().confirm("key", found, lambda: WON).marks == {"log0": "cut"}
    assert tuner().recall("key").marks == {"log0": "cut"}


@pytest.mark.parametrize(
    "comparison",
    [
        Comparison(200, 100, 2, 1.9, 2.1, same_results=False),
        Comparison(110, 100, 1.1, 0.95, 1.3, same_results=True),
        Comparison(101, 100, 1.01, 1.005, 1.015, same_results=True),
    ],
)
def test_a_finalist_with_other_results_or_within_the_noise_is_dropped(machine, comparison):
    tuned = tuner().confirm("key", tuner().search("key", chains()), lambda: comparison)
    assert tuned.is_settled
    assert tuned.marks == {}


def test_several_at_once_measure_only_once(machine):
    tuner().search("alone", chains())
    for_one, races = len(machine.timed), []

    def tune(_):
        return tuner().confirm("key", tuner().search("key", chains()), lambda: races.append(1) or WON).marks

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(tune, range(4))) == [{"log0": "cut"}] * 4
    assert (len(machine.timed), len(races)) == (2 * for_one, 1)


def test_only_a_search_that_ran_out_of_time_is_made_again_for_a_larger_budget(machine):
    assert tuner(1e-9).search("short", chains()).finalist == {}
    assert tuner(1e-9).recall("short")
    assert tuner(30).search("short", chains()).finalist
    assert tuner(60).recall("short")


@pytest.mark.parametrize("content", [b"", b"[]", b'{"timed": 3}', b"\xff"])
def test_a_damaged_result_is_measured_again(machine, tmp_path, content):
    tuner().search("key", chains())
    (tmp_path / "tuned" / "key.json").write_bytes(content)
    assert tuner().recall("key") is None
    assert tuner().search("key", chains()).finalist


def test_a_cache_that_cannot_be_written_costs_a_warning(machine, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FUSECOST_CACHE", str(tmp_path / "file" / "cache"))
    assert tuner().search("key", chains()).finalist
    assert sum(each.levelno == logging.WARNING and "cannot keep" in each.message for each in caplog.records) == 1


def test_what_cannot_be_built_is_not_chosen_or_tried_again(machine):
    machine.time = lambda jobs, seconds: {}
    found = tuner(3600).search("key", chains())
    assert (found.finalist, found.seconds) == ({}, None)


def test_a_search_whose_batch_ran_out_of_time_is_not_finished(machine, monkeypatch):
    monkeypatch.setattr("fusecost.measure.tuning.measured.LEAST_PATIENCE_SECONDS", 0)
    monkeypatch.setattr("fusecost.measure.tuning.measured.PATIENCE_SHARE", 0)
    machine.time = lambda jobs, seconds: {}
    assert tuner(30).search("key", chains()).seconds == 30


def test_a_race_that_fails_is_not_run_again(machine, caplog):
    assert tuner().confirm("key", tuner().search("key", chains()), lambda: 1 / 0).marks == {}
    assert tuner().recall("key").is_settled
    assert "ZeroDivisionError" in caplog.text


def test_an_interrupt_keeps_the_timings_but_no_result(machine, tmp_path, monkeypatch):
    def once(jobs, seconds):
        if machine.timed:
            raise KeyboardInterrupt
        return Machine.time(machine, jobs, seconds)

    machine.time = once
    monkeypatch.setattr("fusecost.measure.tuning.measured.MAX_BATCH", 1)
    with pytest.raises(KeyboardInterrupt):
        tuner().search("key", chains())
    assert machine.is_closed
    assert records.load("key") is None
    [folder] = (tmp_path / "timings").iterdir()
    assert len(read_dataset(folder).timings()) == len(machine.timed)


def test_the_timings_gather_in_a_data_set_with_their_marks(machine, tmp_path):
    tuner().search("first", chains())
    tuner().search("second", chains(2))
    [folder] = (tmp_path / "timings").iterdir()
    timings = read_dataset(folder).timings()
    assert {timing.family for timing in timings} == {"tuned_first", "tuned_second"}
    assert {(len(timing.group.marks), timing.time_us) for timing in timings} >= {(0, 5000), (1, 2500)}
    won = [pair for pair in read_dataset(folder).pairs() if pair.edits == (("cut", "log0"),)]
    assert [(pair.before.time_us, pair.after.time_us, pair.runs) for pair in won] == [(5000, 2500, 1), (5000, 2500, 2)]
    assert [len(pair.program.nodes) for pair in won] == [3, 6]


@pytest.mark.parametrize("marks", [{"x": "cut"}, {"y": "fuse"}, {"y": []}, []])
def test_bad_marks_in_a_graph_are_refused(marks):
    with pytest.raises(fusecost.GraphError, match="mark"):
        fusecost.load_graph(document({"x": [8]}, node("y", "Relu", "x")) | {"timed_marks": marks})


@pytest.mark.parametrize("seconds", [-1, 0, True, "30", float("nan"), float("inf")])
def test_a_bad_budget_is_refused(seconds):
    with pytest.raises(fusecost.InputError, match="seconds"):
        tuner(seconds)


def test_a_timing_moves_the_belief_in_changes_like_it_only():
    belief = Belief(least_speedup=1.04)
    guesses = [Guess(1.0, "exp", "here", 0), Guess(1.0, "exp", "there", 1), Guess(1.0, "add", "there", 2)]
    before = belief.expected_savings(guesses)
    belief.observe(Guess(1.0, "exp", "here", 3), speedup=1.5)
    after = belief.expected_savings(guesses)
    assert after[0] > after[1] > after[2] == pytest.approx(before[2])
    assert belief.expected_savings([Guess(0.8, "add", "there", 4)])[0] > 0


@pytest.mark.parametrize(
    ("ours", "wins"), [([0.5], True), ([1.0], False), ([1.5], False), ([0.7] * 3 + [1.3] * 3, False)]
)
def test_a_race_is_won_only_beyond_its_noise(ours, wins):
    times = cycle(ours)
    assert race(lambda: 1.0, lambda: next(times), same_results=True).wins == wins


def test_results_may_differ_only_by_rounding():
    stock = np.array([100, 50, 70, 80, 1e-3, np.nan, np.inf])
    assert are_close(stock + 1e-4, stock, 1e-4)
    assert not are_close(stock + 1, stock, 1e-4)
    assert not are_close(np.nan_to_num(stock), stock, 1e-4)
    assert not are_close(np.array([0, 0, -1e9]), np.array([1, 2, -1e9]), 1e-4)
    assert not are_close(stock[:2], stock, 1e-4)


def test_changes_to_a_fused_module_undo_each_other():
    module, target = fusecost.load_graph(ROOT / "examples" / "diffuse.hlo"), fusecost.load_model("xla-cpu").target
    own = own_plan(module, target)
    edits = [edit for place in own.at for edit in own.edits_in(place) if own.touched([edit])]
    assert len(edits) > 3
    for edit in edits:
        sides = own.sides(there := own.change([edit]))
        own.make(there)
        [back] = own.changes(own.edits_to({}))
        assert own.sides(back) == sides[::-1]
        assert {kernel.nodes for kernel in back.after} == {kernel.nodes for kernel in there.before}
        own.make(back)


def test_an_account_names_lines_and_says_what_was_measured(machine):
    sources = {f"log{layer}": {"file": "net.py", "line": 7} for layer in range(2)}
    layers = fusecost.load_graph(graph_to_json(chains(2)) | {"sources": sources})
    model, found = fusecost.load_model("inductor-cpu"), tuner().search("key", layers)
    title, line = account(layers, found.finalist, model, found.timed)
    assert "2 changes" in title
    assert line.startswith("  net.py:7 (cut log")
    assert line.endswith("2 times: 10,000.0 us become 5,000.0, 2.00x, measured")
    assert account(layers, found.finalist, model, {})[1].endswith("predicted")


STORED = {
    "version": records.VERSION,
    "finalist": {"sin": "cut"},
    "timed": [[1, 2, 30.0, 10.0]],
    "seconds": None,
    "comparison": {"stock_us": 3, "fusecost_us": 1, "speedup": 3, "low": 2, "high": 4, "same_results": True},
}
SPOILED = [
    {"version": None},
    {"seconds": "long"},
    {"finalist": {"sin": "fuse"}},
    {"finalist": [["sin", "cut"]]},
    {"timed": [[1, 2, 30.0, 0]]},
    {"timed": [[[1], 2, 30.0, 10.0]]},
    {"comparison": STORED["comparison"] | {"low": "2"}},
    {"comparison": STORED["comparison"] | {"same_results": "no"}},
    {"comparison": 0},
]


@pytest.mark.parametrize("fault", SPOILED, ids=str)
def test_a_stored_result_that_is_old_or_of_a_wrong_type_is_not_used(fault, tmp_path, monkeypatch):
    monkeypatch.setenv("FUSECOST_CACHE", str(tmp_path))
    (tmp_path / "tuned").mkdir()
    (tmp_path / "tuned" / "whole.json").write_text(json.dumps(STORED))
    (tmp_path / "tuned" / "spoiled.json").write_text(json.dumps(STORED | fault))
    assert records.load("whole").marks == {"sin": "cut"}
    assert records.load("spoiled") is None
