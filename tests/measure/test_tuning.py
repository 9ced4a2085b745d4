"""The measured search, against a made-up machine whose times the tests choose."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from itertools import cycle

import numpy as np
import pytest
from helpers import ROOT, document, graph, node

import fusecost
from fusecost.compilers.closeness import are_close
from fusecost.measure.protocol import Answer
from fusecost.measure.runner import Description
from fusecost.measure.tuning import results, store
from fusecost.measure.tuning.belief import Belief, Guess
from fusecost.measure.tuning.racing import Comparison, race
from fusecost.measure.tuning.tuner import Finalist, Offer, Tuner
from fusecost.readers.graph_json import graph_to_json
from fusecost.report.account import Account, account_lines
from fusecost.search.climbing.steps import Values
from fusecost.search.options import Options
from fusecost.search.own_plan import own_plan
from fusecost.training.dataset import read_dataset

WON = Comparison(200, 100, 2, 1.9, 2.1, same_results=True)
WINNERS = ("aten.log1p.default", "aten.erf.default")
HERE = results.Machine("torch 2.13.0", "made up", threads=1)


def broadcasts(*widths):
    """The model is sure that each gains by a cut."""
    tensors, nodes = {}, []
    for at, width in enumerate(widths):
        tensors |= {f"x{at}": [512, width], f"b{at}": [width]}
        nodes.append(node(f"erf{at}", "aten.erf.default", f"b{at}"))
        nodes.append(node(f"mul{at}", "aten.mul.Tensor", f"x{at}", f"erf{at}"))
    return graph(tensors, *nodes, outputs=[f"mul{at}" for at in range(len(widths))])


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
    """A cut after one of the WINNERS has this effect on a kernel's time, and any other mark adds a tenth."""

    def __init__(self):
        self.timed, self.effect, self.noise = [], 0.5, 0

    def describe(self):
        return Description({"compiler": "Inductor C++ backend", "device": "made up", "threads": 1, "codegen": "cpp"})

    def time(self, batch, seconds):
        self.timed += [part for rivals in batch for part in rivals.values()]
        return {key: Answer(self.time_us(part), noise=self.noise) for rivals in batch for key, part in rivals.items()}

    def time_us(self, part):
        ops = {each["outputs"][0]: each["op"] for each in part["nodes"]}
        return 5000 * np.prod([self.effect if ops[name] in WINNERS else 1.1 for name in part.get("timed_marks", ())])


@pytest.fixture
def machine(monkeypatch, tmp_path):
    monkeypatch.setenv("FUSECOST_CACHE", str(tmp_path))
    monkeypatch.setattr("fusecost.support.warning._warned_of", set())
    made_up = Machine()
    monkeypatch.setattr("fusecost.measure.tuning.search.timing_process", lambda *_: nullcontext(made_up))
    return made_up


def tuner(seconds=30, on=HERE, is_far=False):
    return Tuner(fusecost.load_model("inductor-cpu"), Options(strategy="amend"), seconds, on, "", is_far)


def marks(program, seconds=30, **how):
    return Values(program).marks(tuner(seconds, **how).tune(program).result.steps)


def raced(program, *comparisons, seconds=30):
    result, _, finalists, needs_race = tuner(seconds).tune(program, lambda _: Offer(program, is_raced=lambda _: True))
    entrants = [Finalist(steps, race) for steps, race in zip(finalists, comparisons)]
    return tuner(seconds).race(result, entrants, needs_race) if entrants else result


def test_the_machine_decides_and_no_kernel_is_timed_twice(machine):
    assert marks(chains(3)) == {"log0": "cut", "log1": "cut", "log2": "cut"}
    assert len({json.dumps(part) for part in machine.timed}) <= 6  # as many as one of the chains has
    machine.timed.clear()
    assert marks(chains()) == {"log0": "cut"}  # another graph of the same kernel
    assert not machine.timed
    assert marks(chains(), on=replace(HERE, compiler="torch 2.14.0")) == {"log0": "cut"}
    assert machine.timed


@pytest.mark.parametrize(("effect", "expected"), [(0.5, {"erf0": "cut"}), (0.99, {}), (1.6, {})])
def test_with_no_options_what_the_model_is_sure_of_stands_only_if_it_wins(machine, effect, expected):
    machine.effect = effect
    assert any(group.marks for group in fusecost.plan(broadcasts(256), options=Options(strategy="amend")).groups)
    assert marks(broadcasts(256), seconds=0) == expected
    machine.timed.clear()
    assert tuner(0).tune(broadcasts(256)).is_recalled
    assert not machine.timed


def test_with_no_options_a_graph_without_hope_is_not_timed(machine):
    cheap = graph({"x": [1 << 20]}, node("erf", "aten.erf.default", "x"), node("neg", "aten.neg.default", "erf"))
    assert tuner(0).tune(cheap).result.note == "nothing was worth a trial"
    assert not machine.timed
    assert marks(cheap) == marks(cheap, seconds=0) == {"erf": "cut"}  # what tuning has found is then used


@pytest.mark.parametrize(("is_far", "expected"), [(False, {"erf0": "cut"}), (True, {})])
@pytest.mark.parametrize("fault", ["broken", "noisy", "unbuildable", "taken"])
def test_without_timings_only_the_surest_stand_and_none_on_a_far_device(machine, monkeypatch, fault, is_far, expected):
    with monkeypatch.context() as patch:
        if fault == "broken":
            patch.setattr(machine, "describe", lambda: 1 / 0)
        elif fault == "noisy":
            patch.setattr(machine, "noise", 1)
        elif fault == "taken":
            patch.setattr(store, "measuring_alone", lambda **_: nullcontext(False))
        else:
            patch.setattr(machine, "time", lambda *_: {})
        result = tuner(0, is_far=is_far).tune(broadcasts(256)).result
    assert Values(broadcasts(256)).marks(result.steps) == expected
    assert not any(step.is_measured for step in result.steps)
    assert tuner(0, is_far=is_far).tune(broadcasts(256)).is_recalled == (fault == "unbuildable")  # the others may pass


def test_a_gain_within_the_noise_is_not_taken(machine):
    machine.effect, machine.noise = 0.9, 0.1
    assert marks(broadcasts(256), seconds=0) == {}


def test_a_program_with_no_options_waits_for_its_turn_only_once(machine, monkeypatch):
    def is_given_a_turn():
        with store.measuring_alone(is_patient=False) as is_our_turn:
            return is_our_turn

    with store.measuring_alone(), ThreadPoolExecutor(1) as pool:
        for patience in (0.01, 3600):
            monkeypatch.setattr(store, "PATIENCE_SECONDS", patience)
            assert not pool.submit(is_given_a_turn).result(timeout=60)
    assert is_given_a_turn()


def test_too_little_of_a_graph_that_cannot_race_is_not_risked(machine):
    machine.time_us = lambda part: 2 if part.get("timed_marks") else 4
    assert "cannot be raced" in tuner(0).tune(broadcasts(256)).result.note
    assert raced(broadcasts(512), lambda: WON, seconds=0).steps


@pytest.mark.parametrize(
    ("comparison", "stands"),
    [
        (WON, True),
        (Comparison(101, 100, 1.01, 0.99, 1.03, same_results=True), True),  # its kernels have shown the gain
        (Comparison(200, 100, 2, 1.9, 2.1, same_results=False), False),
        (Comparison(99, 100, 0.99, 0.95, 1.3, same_results=True), False),
    ],
)
def test_a_finalist_that_is_slower_as_a_whole_or_has_other_results_is_dropped(machine, comparison, stands):
    assert bool(raced(chains(), lambda: comparison).steps) == stands
    assert bool(marks(chains())) == stands
    assert tuner().revision == ""


def test_a_plan_is_not_kept_before_its_race_and_a_new_one_outdates_cached_code(machine):
    assert tuner(0).tune(broadcasts(256), lambda _: Offer(broadcasts(256), is_raced=lambda _: True)).finalists
    assert not store.all_results()
    assert raced(broadcasts(256), lambda: WON, seconds=0).steps
    assert not raced(broadcasts(256), lambda: replace(WON, same_results=False)).steps
    assert tuner().revision


def test_tuning_falls_back_on_what_no_options_would_give(machine):
    tensors = {"x": [512, 256], "b": [256], "v": [1 << 18]}
    nodes = [node("erf", "aten.erf.default", "b"), node("mul", "aten.mul.Tensor", "x", "erf")]
    nodes += [node("far", "aten.erf.default", "v"), node("neg", "aten.neg.default", "far")]
    both, lost = graph(tensors, *nodes, outputs=["mul", "neg"]), replace(WON, speedup=0.5, low=0.4, high=0.6)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fusecost.measure.tuning.search.BRIEF_LEAST_SHARE", 0.1)
        assert Values(both).marks(raced(both, lambda: lost, lambda: WON).steps) == {"erf": "cut"}


def test_tuning_races_the_models_own_plan_even_if_its_trial_has_lost(machine):
    machine.effect = 1.6
    assert not raced(broadcasts(256), lambda: WON, seconds=0).steps
    assert raced(broadcasts(256), lambda: WON).steps


def test_several_at_once_measure_only_once(machine):
    races = []
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: raced(chains(), lambda: races.append(1) or WON).steps, range(4)))
    assert all(found)
    assert len(races) == 1
    assert len(read_dataset(next((store.cache_folder() / "timings").iterdir())).timings()) == len(machine.timed)


def test_only_a_search_that_ran_out_of_time_is_made_again_for_a_larger_budget(machine):
    many = broadcasts(*range(128, 128 + 16 * 30, 16))
    assert not tuner(1e-9).tune(many).result.is_finished
    assert tuner(1e-9).tune(many).is_recalled
    assert tuner(30).recall(results.graph_digest(many)) is None
    assert marks(many)
    assert tuner(60).recall(results.graph_digest(many))


@pytest.mark.parametrize("content", [b"", b"[]", b'{"timed": 3}', b"\xff", b'["key", 1, 0, 0, 0]'])
def test_a_damaged_result_or_verdict_is_measured_again(machine, tmp_path, content):
    marks(chains())
    for path in [*tmp_path.glob("tuned/*"), *tmp_path.glob("verdicts/*")]:
        path.write_bytes(content)
    machine.timed.clear()
    assert marks(chains())
    assert machine.timed


def test_a_cache_that_cannot_be_written_costs_a_warning(machine, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FUSECOST_CACHE", str(tmp_path / "file" / "cache"))
    assert marks(chains())
    assert sum(each.levelno == logging.WARNING and "cannot keep" in each.message for each in caplog.records) == 1


def test_a_search_whose_batch_ran_out_of_time_is_not_finished(machine, monkeypatch):
    monkeypatch.setattr("fusecost.measure.tuning.measured.LEAST_PATIENCE_SECONDS", 0)
    monkeypatch.setattr("fusecost.measure.tuning.measured.PATIENCE_SHARE", 0)
    machine.time = lambda jobs, seconds: {}
    assert not tuner(30).tune(chains()).result.is_finished


@pytest.mark.parametrize(("effect", "stands"), [(0.5, True), (0.95, False)])
def test_after_a_race_that_fails_only_what_needs_none_stands(machine, caplog, effect, stands):
    machine.time_us = lambda part: 5000 * (effect if part.get("timed_marks") else 1)
    assert bool(raced(chains(), lambda: 1 / 0).steps) == stands
    assert tuner().tune(chains()).is_recalled
    assert "ZeroDivisionError" in caplog.text


def test_an_interrupt_keeps_the_timings_but_no_result(machine, tmp_path, monkeypatch):
    def once(jobs, seconds):
        if machine.timed:
            raise KeyboardInterrupt
        return Machine.time(machine, jobs, seconds)

    machine.time = once
    monkeypatch.setattr("fusecost.measure.tuning.measured.MAX_BATCH", 1)
    with pytest.raises(KeyboardInterrupt):
        marks(chains())
    assert not store.all_results()
    [folder] = (tmp_path / "timings").iterdir()
    assert len(read_dataset(folder).timings()) == len(machine.timed)


def test_the_timings_gather_in_a_data_set_with_their_marks_and_no_bar_goes_into_a_pipe(machine, tmp_path, capsys):
    marks(chains(2))
    [folder] = (tmp_path / "timings").iterdir()
    timings = read_dataset(folder).timings()
    assert {(len(timing.group.marks), timing.time_us) for timing in timings} >= {(0, 5000), (1, 2500)}
    [won] = [pair for pair in read_dataset(folder).pairs() if pair.edits == (("cut", "log0"),)]
    assert (won.before.time_us, won.after.time_us, won.runs, len(won.program.nodes)) == (5000, 2500, 2, 6)
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("marks", [{"x": "cut"}, {"y": "fuse"}, {"y": []}, []])
def test_bad_marks_in_a_graph_are_refused(marks):
    with pytest.raises(fusecost.GraphError, match="mark"):
        fusecost.load_graph(document({"x": [8]}, node("y", "Relu", "x")) | {"timed_marks": marks})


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


def test_an_account_names_the_function_and_its_lines_and_says_what_was_measured(machine):
    sources = {f"log{layer}": {"file": "net.py", "line": 7} for layer in range(2)}
    layers = fusecost.load_graph(graph_to_json(chains(2)) | {"sources": sources})
    account = Account("Net.forward (backward)", tuner().tune(layers).result.steps)
    title, line = account_lines(account, layers)
    assert "2 changes to Net.forward (backward)" in title
    assert line.startswith("  net.py:7 (cut log")
    assert line.endswith("2 times: 10,000.0 us become 5,000.0, 2.00x, measured")
    assert account_lines(account._replace(is_recalled=True), layers)[1].endswith("recalled")
