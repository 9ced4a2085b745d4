"""Tuning, reports and comparisons under Inductor. Races take the times of a recorded one."""

import re
import zipfile
from dataclasses import replace
from uuid import uuid4

import pytest
from recorded_trials import recorded_race, trust_the_model

import fusecost
from fusecost.compilers.inductor.library.attributes import called_op
from fusecost.measure.tuning import racing, store
from fusecost.measure.tuning.confirmed import Confirmed
from fusecost.measure.tuning.prospects import Prospects
from fusecost.training.dataset import read_dataset

torch = pytest.importorskip("torch")

from torch._dynamo.utils import counters  # noqa: E402
from torch._inductor.utils import run_and_get_code  # noqa: E402
from torch.nn import functional  # noqa: E402

import fusecost.torch  # noqa: E402
from fusecost.compilers.inductor import confirming, contest, offers  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

REVISION = store.Results.revision
TUNE = {"tune": 1, "report": True}


@pytest.fixture(autouse=True)
def fresh_compiler(monkeypatch, tmp_path):
    salt = uuid4().hex
    monkeypatch.setenv("FUSECOST_CACHE", str(tmp_path))
    monkeypatch.setattr("fusecost.support.warning._warned_of", set())
    monkeypatch.setattr(racing, "METHOD", replace(racing.METHOD, least_rounds=3, most_rounds=3))
    monkeypatch.setattr(store.Results, "revision", lambda self: salt + REVISION(self))  # no cached code of other runs
    torch.compiler.reset()
    torch.manual_seed(0)
    torch.set_num_threads(1)


@pytest.fixture
def races(monkeypatch):
    """The search keeps the model's plan. Each race is run, with the times of a recorded one."""
    found, race = [], recorded_race("broadcast")
    trust_the_model(monkeypatch)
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
    torch.testing.assert_close(compiled(broadcast, tune=5, report=True)(*given), broadcast(*given))
    first = capsys.readouterr().err
    [folder] = (tmp_path / "timings").iterdir()
    assert {bool(timing.group.marks) for timing in read_dataset(folder).timings()} == {False, True}
    assert re.match(r"fusecost made .* to broadcast, (.|\n)*x, measured\n  as a whole", first)

    monkeypatch.setattr("fusecost.measure.tuning.search.timing_process", pytest.fail)
    monkeypatch.setattr(contest, "race", pytest.fail)
    torch.testing.assert_close(compiled(broadcast, tune=5, report=True)(*given), broadcast(*given))
    assert first.replace("measured", "recalled") == capsys.readouterr().err


@pytest.mark.parametrize("loses", ["nowhere", "its trial", "its race"])
def test_with_no_options_only_what_wins_is_kept_and_the_next_run_is_a_cache_hit(races, monkeypatch, loses):
    trust_the_model(monkeypatch, 0.5 if loses == "its trial" else 2)
    monkeypatch.setattr(contest, "race", recorded_race("broadcast", is_swapped=loses == "its race"))
    given = inputs()
    torch.testing.assert_close(compiled(broadcast)(*given), broadcast(*given))
    monkeypatch.setattr("fusecost.measure.tuning.search.timing_process", pytest.fail)
    monkeypatch.setattr(contest, "race", pytest.fail)
    counters.clear()
    _, [source] = run_and_get_code(compiled(broadcast), *given)
    assert source.count("for(int64_t x0=") == (2 if loses == "nowhere" else 1)
    assert counters["inductor"]["fxgraph_cache_hit"] == (loses != "its race")


def test_a_plan_whose_race_was_interrupted_is_not_cached(races, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(contest, "race", interrupt)
        with pytest.raises(KeyboardInterrupt):
            compiled(broadcast)(*inputs())
    compiled(broadcast)(*inputs())
    assert len(races) == 1


def test_with_no_options_the_random_state_is_never_wound_back(races, monkeypatch):
    monkeypatch.setattr(
        contest, "race", lambda *each: draws.append(torch.rand(())) or recorded_race("broadcast")(*each)
    )
    draws = []
    compiled(broadcast)(*inputs())
    assert draws != [torch.rand(())]
    compiled(lambda x, b: functional.dropout(broadcast(x, b)))(*inputs())
    assert len(draws) == 1


def test_a_float_that_becomes_an_integer_divisor_is_not_varied(races):
    def divided(x, b, counts, parts):
        return broadcast(x, b), counts % parts.long()

    compiled(divided, **TUNE)(*inputs(), torch.arange(64), torch.ones(64))
    assert [each.same_results for each in races] == [True]


def test_a_report_names_forward_and_backward(races, capsys):
    def wrapper(*given, **named):
        return broadcast(*given, **named)

    x, b = inputs()
    compiled(wrapper, report=True)(x, b.requires_grad_()).sum().backward()
    assert re.search(r"broadcast \(forward\)(.|\n)*broadcast \(backward\)", capsys.readouterr().err)


def test_with_no_options_a_graph_with_large_arguments_is_not_copied_for_a_race(races, monkeypatch, capsys):
    monkeypatch.setattr(offers, "MOST_RACED_BYTES", 1000)
    compiled(broadcast, report=True)(*inputs())
    assert ("measured" in capsys.readouterr().err, races) == (True, [])


def test_with_no_options_no_op_gets_another_answer_at_infinity(races):
    def resized(x):
        return functional.interpolate(x, scale_factor=2, mode="bicubic").softmax(1)

    seen = set()
    for options, ops in (({}, {"_softmax"}), ({"tune": 1}, {"_softmax", "upsample_bicubic2d"})):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(offers, "in_place", lambda graph: seen.update(map(called_op, graph.nodes)) or (graph, []))
            patch.setattr(Confirmed, "ranked", lambda self, proposals: [])
            patch.setattr(Prospects, "surest", {})
            compiled(resized, **options)(torch.rand(1, 2, 8, 8))
        assert seen - {"", "exp"} == ops


def test_tuning_says_when_it_has_tried_nothing(caplog):
    def negated(x):
        return -x

    compiled(negated, tune=1)(torch.ones(8))
    assert "fusecost did not tune negated: nothing was worth a trial" in caplog.text


def test_frozen_says_each_time_what_it_has_no_result_for(caplog):
    for _ in range(2):
        compiled(broadcast, frozen=True)(*inputs())
    assert caplog.text.count("fusecost did not tune broadcast: it has no stored result") == 2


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
    assert re.search("left broadcast.*lost as a whole\n.*the same results", capsys.readouterr().err)


def test_a_finalist_with_other_results_is_dropped(races, monkeypatch, capsys):
    def spoiled(*arguments):
        ours = finalist(*arguments)
        ours.current_callable = lambda given: (torch.zeros(512, 256),)
        return ours

    finalist, given = confirming.GraphCompile._finalist, inputs()
    monkeypatch.setattr(confirming.GraphCompile, "_finalist", spoiled)
    torch.testing.assert_close(compiled(broadcast, **TUNE)(*given), broadcast(*given))
    assert re.search("results differed\n.*RESULTS DIFFER", capsys.readouterr().err)


def test_a_finalist_that_compiles_for_too_long_is_given_up(races, monkeypatch, caplog):
    monkeypatch.setattr(confirming, "SPARE_COMPILE_SECONDS", -1e9)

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
    assert re.search(r"test_tuned_torch.py:\d+ \(cut update\)", capsys.readouterr().err)


def test_a_failure_of_ours_leaves_inductors_own_plan(races, monkeypatch, caplog):
    monkeypatch.setattr(offers, "in_place", lambda graph: 1 / 0)
    given = inputs()
    torch.testing.assert_close(compiled(broadcast, **TUNE)(*given), broadcast(*given))
    assert "ZeroDivisionError" in caplog.text


def test_a_graph_with_a_custom_op_is_run_only_once_but_its_kernels_are_timed(races, capsys):
    calls = []

    @torch.library.custom_op("fusecost_tests::note", mutates_args=())
    def note(x: torch.Tensor) -> torch.Tensor:
        calls.append(1)
        return x.clone()

    note.register_fake(torch.empty_like)
    compiled(lambda x, b: broadcast(note(x), b), **TUNE)(*inputs())
    assert (len(calls), races) == (1, [])
    assert "measured" in capsys.readouterr().err


def test_other_settings_are_raced_again(races):
    for count, settings in [(1, {}), (2, {"cpp.min_chunk_size": 99}), (2, {})]:
        compiled(broadcast, **TUNE, **settings)(*inputs())
        assert len(races) == count


def test_dynamic_shapes_keep_one_tuned_graph(races):
    fast = torch.compile(broadcast, backend="fusecost", dynamic=True, options=TUNE)
    for rows in (512, 100):
        given = torch.randn(rows, 256), torch.randn(256)
        torch.testing.assert_close(fast(*given), broadcast(*given))
    assert len(races) == 1


def test_a_report_names_the_line_on_every_run(capsys):
    for options in ({}, {"report": True}, {"report": True}):
        compiled(broadcast, tune=0, **options)(*inputs())
        report = capsys.readouterr().err
        assert (LINE in report and "predicted" in report) == bool(options)


@pytest.mark.parametrize("options", [{"tune": "long"}, {"tune": 1, "url": "http://127.0.0.1:1"}, {"report": "yes"}])
def test_bad_options_are_refused(options):
    with pytest.raises(Exception, match=r"InputError: .*(tun|report)"):
        compiled(broadcast, **options)(*inputs())


def test_one_call_compares_with_stock_and_changes_nothing(races):
    norm, (x, _) = torch.nn.BatchNorm1d(256), inputs()
    before = x.clone(), torch.get_rng_state()
    comparison = fusecost.torch.compare(torch.nn.Sequential(torch.nn.Dropout(inplace=True), norm).forward, x)
    assert comparison.same_results
    assert races[-1] == comparison
    assert (comparison.stock_us, comparison.fusecost_us) == pytest.approx((420, 82), rel=0.1)
    assert norm.num_batches_tracked == 0
    torch.testing.assert_close((x, torch.get_rng_state()), before)


def test_keyword_arguments_and_a_training_step_are_compared(races):
    class Scaled(torch.nn.Linear):
        def forward(self, x, *, scale):
            return {"loss": (super().forward(x) * scale).square().mean()}

    model, steps = Scaled(8, 8), []
    x = torch.randn(4, 8, requires_grad=True)
    with pytest.MonkeyPatch.context() as patch:
        grad = torch.autograd.grad
        patch.setattr(torch.autograd, "grad", lambda *each, **how: steps.append(len(each[1])) or grad(*each, **how))
        assert fusecost.torch.compare(model, x=x, scale=2.0, backward=True, options={"tune": 0}).same_results
    assert steps.count(3) > 10
    assert (model.weight.grad, x.grad) == (None, None)
    with torch.no_grad(), pytest.raises(fusecost.InputError, match="requires a gradient"):
        fusecost.torch.compare(model, x=x, scale=2.0, backward=True, options={"tune": 0})


def test_a_step_with_its_own_optimizer_is_compared_and_trains_nothing(races):
    model = torch.nn.Linear(8, 8)
    optimizer, before = torch.optim.SGD(model.parameters(), lr=0.1), model.weight.clone()

    def step(x):
        optimizer.zero_grad()
        (loss := model(x).square().mean()).backward()
        optimizer.step()
        return loss.detach()

    assert fusecost.torch.compare(step, torch.randn(4, 8), options={"tune": 0}).same_results
    torch.testing.assert_close(model.weight, before, rtol=0, atol=0)


def test_aot_inductor_takes_the_results_of_torch_compile(races, cli, tmp_path, monkeypatch):
    class Broadcast(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.bias = torch.nn.Parameter(torch.randn(256))

        def forward(self, x):
            return broadcast(x, self.bias)

    model, x = Broadcast().half(), inputs()[0].half()  # for which the graph is scheduled twice
    with torch.no_grad():
        expected = compiled(model)(x)
    results = tmp_path / "tuned.json"
    assert cli("tuned", "-o", results)[0] == 0
    monkeypatch.setenv("FUSECOST_CACHE", str(tmp_path / "another"))
    how = {"package_path": str(tmp_path / "model.pt2"), "options": {"frozen": results}}
    path = fusecost.torch.aoti_compile_and_package(torch.export.export(model, (x,)), **how)
    torch.testing.assert_close(torch._inductor.aoti_load_package(path)(x), expected)
    with zipfile.ZipFile(path) as package:
        [source] = [package.read(name).decode() for name in package.namelist() if name.endswith("kernel.cpp")]
    assert ["erf(" in nest for nest in source.split("for(int64_t x0=")[1:]] == [True, False]
