"""Tuning, reports and comparisons under Inductor. Races take the times of a recorded one."""

import re
import zipfile
from dataclasses import replace

import pytest
from recorded_trials import recorded_race

import fusecost
from fusecost.measure.tuning import racing
from fusecost.measure.tuning.confirmed import Confirmed
from fusecost.training.dataset import read_dataset

torch = pytest.importorskip("torch")

from torch.nn import functional  # noqa: E402

import fusecost.torch  # noqa: E402
from fusecost.compilers.inductor import contest, tuned  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

TUNE = {"tune": 1, "report": True}


@pytest.fixture(autouse=True)
def fresh_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("FUSECOST_CACHE", str(tmp_path))
    monkeypatch.setattr("fusecost.support.warning._warned_of", set())
    monkeypatch.setattr(racing, "METHOD", replace(racing.METHOD, least_rounds=3, most_rounds=3))
    torch.compiler.reset()
    torch.manual_seed(0)
    torch.set_num_threads(1)


@pytest.fixture
def races(monkeypatch):
    """The search keeps the model's plan. Each race is run, with the times of a recorded one."""
    found, race = [], recorded_race("broadcast")
    monkeypatch.setattr(Confirmed, "ranked", lambda self, proposals: [])
    monkeypatch.setattr(contest, "race", lambda *arguments: found.append(race(*arguments)) or found[-1])
    return found


def broadcast(x, b):
    return x * functional.gelu(b).sin()


LINE = f"{__file__}:{broadcast.__code__.co_firstlineno + 1} (cut "


def inputs():
    return torch.randn(512, 256), torch.randn(256)


def compiled(function, **options):
    torch.compiler.reset()
    return torch.compile(function, backend="fusecost", options=options)


def test_tuning_times_marks_and_a_second_run_measures_nothing(tmp_path, monkeypatch, capsys):
    given = inputs()
    monkeypatch.setattr(contest, "race", recorded_race("broadcast"))
    torch.testing.assert_close(compiled(broadcast, tune=120, report=True)(*given), broadcast(*given))
    first = capsys.readouterr().err
    [folder] = (tmp_path / "timings").iterdir()
    assert {bool(timing.group.marks) for timing in read_dataset(folder).timings()} == {False, True}
    assert "fusecost is tuning" in first
    assert re.search(r"x, measured\n.*was kept", first)

    monkeypatch.setattr("fusecost.measure.tuning.tuner.Tuner.search", pytest.fail)
    monkeypatch.setattr(contest, "race", pytest.fail)
    torch.testing.assert_close(compiled(broadcast, tune=120, report=True)(*given), broadcast(*given))
    assert first.endswith(capsys.readouterr().err)


def test_a_race_leaves_tensors_buffers_and_random_state_as_one_call_does(races):
    class Counting(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(()))
            self.bias = torch.nn.Parameter(torch.linspace(0, 1, 512))

        def forward(self, x):
            self.calls += 1
            x.mul_(2)
            return broadcast(x.t().detach(), self.bias), torch.rand(100)

    def trace(**how):
        torch.compiler.reset()
        torch.manual_seed(1)
        model, x = Counting(), torch.ones(512, 256)
        result = torch.compile(model, **how)(x)
        result[0].sum().backward()
        return result, x, model.calls, model.bias.grad, torch.rand(4)

    torch.testing.assert_close(trace(backend="fusecost", options=TUNE), trace())
    assert races
    assert all(each.same_results for each in races)


def test_a_finalist_that_loses_its_race_is_dropped(races, monkeypatch, capsys):
    monkeypatch.setattr(contest, "race", recorded_race("broadcast", is_swapped=True))
    compiled(broadcast, **TUNE)(*inputs())
    assert re.search("left a graph.*\n.*dropped.*the same results", capsys.readouterr().err)


def test_a_finalist_with_other_results_is_dropped(races, monkeypatch, capsys):
    def spoiled(*arguments):
        ours = finalist(*arguments)
        ours.current_callable = lambda given: (torch.zeros(512, 256),)
        return ours

    finalist, given = tuned._finalist, inputs()
    monkeypatch.setattr(tuned, "_finalist", spoiled)
    torch.testing.assert_close(compiled(broadcast, **TUNE)(*given), broadcast(*given))
    assert re.search("dropped.*RESULTS DIFFER", capsys.readouterr().err)


def test_a_finalist_that_compiles_for_too_long_is_given_up(races, monkeypatch, caplog):
    monkeypatch.setattr(tuned, "SPARE_COMPILE_SECONDS", -1e9)

    def two_loops(x, b):
        return broadcast(x, b), x + 1

    given = inputs()
    torch.testing.assert_close(compiled(two_loops, fx_graph_cache=False, **TUNE)(*given), two_loops(*given))
    assert "too long" in caplog.text
    assert not races


def test_slices_are_updated_in_place_with_the_same_results(races, capsys):
    def relax(field, source):
        flux = torch.zeros_like(field)
        for column in range(3):
            flux[1:-1, 1:-1, column] = (field[2:, 1:-1, column] - source[:-2, 1:-1, column]).tanh()
        field[1:, :, 0] = field[:-1, :, 0] + flux[1:, :, 1]  # it reads what it overwrites
        field[:, 1:, 1] += flux[:, :-1, 2]
        return flux

    field, source = torch.randn(2, 128, 128, 8).clone().unbind()
    ours, eager = field.clone(), field.clone()
    torch.testing.assert_close((compiled(relax, **TUNE)(ours, source), ours), (relax(eager, source), eager))
    assert re.search(
        r"made \d updates of slices in place, at .*test_tuned_torch.py(.|\n)*kept", capsys.readouterr().err
    )


def test_a_failure_of_ours_leaves_inductors_own_plan(races, monkeypatch, caplog):
    monkeypatch.setattr(tuned, "in_place", lambda graph: 1 / 0)
    given = inputs()
    torch.testing.assert_close(compiled(broadcast, **TUNE)(*given), broadcast(*given))
    assert "ZeroDivisionError" in caplog.text


def test_a_graph_with_a_custom_op_is_run_only_once(races, caplog):
    calls = []

    @torch.library.custom_op("fusecost_tests::note", mutates_args=())
    def note(x: torch.Tensor) -> torch.Tensor:
        calls.append(1)
        return x.clone()

    note.register_fake(torch.empty_like)
    compiled(lambda x, b: broadcast(note(x), b), **TUNE)(*inputs())
    assert (len(calls), races) == (1, [])
    assert "fusecost_tests::note" in caplog.text


def test_other_settings_or_a_users_pass_are_raced_again(races):
    def users_pass(graph):
        pass

    for count, settings in enumerate([{}, {"post_grad_custom_post_pass": users_pass}, {"cpp.min_chunk_size": 99}], 1):
        compiled(broadcast, **TUNE, **settings)(*inputs())
        assert len(races) == count
    compiled(broadcast, **TUNE)(*inputs())
    assert len(races) == 3


def test_dynamic_shapes_keep_one_tuned_graph(races):
    fast = torch.compile(broadcast, backend="fusecost", dynamic=True, options=TUNE)
    for rows in (512, 100):
        given = torch.randn(rows, 256), torch.randn(256)
        torch.testing.assert_close(fast(*given), broadcast(*given))
    assert len(races) == 1


def test_a_report_names_the_line_on_every_run(capsys):
    for options in ({}, {"report": True}, {"report": True}):
        compiled(broadcast, **options)(*inputs())
        report = capsys.readouterr().err
        assert (LINE in report and "predicted" in report) == bool(options)


@pytest.mark.parametrize("options", [{"tune": "long"}, {"tune": 1, "url": "http://127.0.0.1:1"}, {"report": "yes"}])
def test_bad_options_are_refused(options):
    with pytest.raises(Exception, match=r"InputError: .*(tuning|report)"):
        compiled(broadcast, **options)(*inputs())


def test_one_call_compares_with_stock_and_changes_nothing(races):
    norm, (x, _) = torch.nn.BatchNorm1d(256), inputs()
    before = x.clone(), torch.get_rng_state()
    comparison = fusecost.torch.compare(torch.nn.Sequential(torch.nn.Dropout(inplace=True), norm).forward, x)
    assert comparison.same_results
    assert races == [comparison]
    assert (comparison.stock_us, comparison.fusecost_us) == pytest.approx((420, 82), rel=0.1)
    assert norm.num_batches_tracked == 0
    torch.testing.assert_close((x, torch.get_rng_state()), before)


def test_marks_hold_under_aot_inductor(tmp_path):
    class Broadcast(torch.nn.Module):
        def forward(self, x, b):
            return broadcast(x, b)

    given = tuple(each.half() for each in inputs())  # for which the graph is scheduled twice
    program = torch.export.export(Broadcast(), given)
    path = fusecost.torch.aoti_compile_and_package(program, package_path=str(tmp_path / "model.pt2"))
    torch.testing.assert_close(torch._inductor.aoti_load_package(path)(*given), torch.compile(broadcast)(*given))
    with zipfile.ZipFile(path) as package:
        [source] = [package.read(name).decode() for name in package.namelist() if name.endswith("kernel.cpp")]
    assert ["erf(" in nest for nest in source.split("for(int64_t x0=")[1:]] == [True, False]
