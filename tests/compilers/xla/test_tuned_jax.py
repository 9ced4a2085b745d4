"""Tuning, reports and comparisons under XLA. Races take the times of a recorded one."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from recorded_trials import recorded_race

import fusecost.jax
from fusecost.measure.tuning import racing
from fusecost.measure.tuning.confirmed import Confirmed
from fusecost.search.own_plan import own_plan
from fusecost.support.user_cache import cache_folder

jax = pytest.importorskip("jax")

from jax import numpy as jnp  # noqa: E402
from test_jax import DONATES, assert_same, diffuse  # noqa: E402

from fusecost.compilers.xla import versions  # noqa: E402

TARGET = fusecost.load_model("xla-cpu").target
FIELD = np.random.default_rng(0).normal(size=(256, 256)).astype(np.float32)


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch, tmp_path):
    monkeypatch.setenv("FUSECOST_CACHE", str(tmp_path))
    monkeypatch.setattr("fusecost.support.warning._warned_of", set())
    monkeypatch.setattr(racing, "METHOD", replace(racing.METHOD, least_rounds=3, most_rounds=3))
    yield
    fusecost.jax.disable()


@pytest.fixture
def recorded(monkeypatch):
    """The search keeps the model's plan. Each race is run, with the times of a recorded one."""
    monkeypatch.setattr(Confirmed, "ranked", lambda self, proposals: [])
    monkeypatch.setattr(versions, "race", recorded_race("diffuse"))


def is_split(function, *arguments):
    return "_stored" in function.lower(*arguments).compile().as_text()


def test_a_second_run_measures_nothing_and_the_timings_train(tmp_path, monkeypatch, capsys):
    assert_same(fusecost.jax.tune(diffuse, FIELD, seconds=5, report=True)(FIELD), diffuse(FIELD))
    first = capsys.readouterr().err
    [folder] = (tmp_path / "timings").iterdir()
    assert fusecost.evaluate(folder)["counts"]["timings"] > 1

    monkeypatch.setattr("fusecost.measure.tuning.tuner.Tuner.search", pytest.fail)
    monkeypatch.setattr(versions, "race", pytest.fail)
    assert_same(fusecost.jax.tune(diffuse, FIELD, seconds=5, report=True)(FIELD), diffuse(FIELD))
    assert first.endswith(capsys.readouterr().err)


def test_a_tuned_function_is_called_as_the_plain_one_is(recorded):
    fast = fusecost.jax.tune(diffuse, FIELD)
    jax.clear_caches()
    assert is_split(fast, FIELD)
    assert is_split(fast, FIELD[:128])  # by the model
    assert not is_split(jax.jit(diffuse), FIELD)
    assert_same((fast(field=FIELD), fast(FIELD[:128])), (diffuse(FIELD), diffuse(FIELD[:128])))
    assert_same(*(jax.grad(lambda field, f=f: f(field).sum())(FIELD[:8]) for f in (fast, diffuse)))


def test_a_loser_is_xlas_own_code_even_with_the_pass_on(recorded, monkeypatch):
    monkeypatch.setattr(versions, "race", recorded_race("diffuse", is_swapped=True))
    fusecost.jax.enable()
    assert not is_split(fusecost.jax.tune(diffuse, FIELD), FIELD)


def test_static_and_donated_arguments_stay_so_and_tuning_deletes_none(recorded):
    @partial(jax.jit, static_argnums=1, donate_argnums=0)
    def step(state, name):
        return {name: diffuse(state[name])}

    state = {"field": jnp.array(FIELD)}
    fast = fusecost.jax.tune(step, state, "field")
    np.testing.assert_array_equal(state["field"], FIELD)
    assert is_split(fast, state, "field") == DONATES
    assert_same(fast(state, "field"), {"field": diffuse(FIELD)})
    assert state["field"].is_deleted()


@pytest.mark.parametrize("call_back", [jax.debug.callback, lambda note, value: jax.pure_callback(note, value, value)])
def test_a_function_with_callbacks_is_not_run_and_gets_the_models_plan(recorded, caplog, call_back):
    calls = []

    def noisy(field):
        return diffuse(field), call_back(lambda value: calls.append(value) or value, field[0, 0])

    assert is_split(fusecost.jax.tune(noisy, FIELD), FIELD)
    jax.effects_barrier()
    assert not calls
    assert "side effects" in caplog.text


def speedups(monkeypatch, *figures):
    """The races end in these, in turn."""
    ends = iter(figures)

    def race(stock, ours, same_results):
        speedup = next(ends)
        return racing.Comparison(speedup, 1, speedup, 0.99 * speedup, 1.01 * speedup, same_results)

    monkeypatch.setattr(versions, "race", race)
    return ends


def text_of(function, *arguments):
    return function.lower(*arguments).compile().as_text()


def row_sums(field):
    return jnp.cos(field).sum(1), field @ field.T


def test_xlas_own_loops_are_raced_and_kept_for_the_tuned_shape_alone(recorded, monkeypatch, capsys):
    monkeypatch.setattr("fusecost.compilers.planner.Planner.plan", lambda self, read: None)
    monkeypatch.setattr("fusecost.measure.tuning.tuner.amended_plan", lambda task, _: own_plan(task.graph, TARGET))
    left = speedups(monkeypatch, 2)
    for _ in range(2):  # the second is recalled
        fast = fusecost.jax.tune(row_sums, FIELD, report=True)
        jax.clear_caches()
        assert [text_of(fast, each).count("__ynn_fusion") for each in (FIELD, FIELD[:128])] == [1, 2]
        assert "had XLA make loops" in capsys.readouterr().err
    assert not list(left)
    np.testing.assert_allclose(fast(FIELD)[0], row_sums(FIELD)[0], rtol=1e-5)


def test_xlas_own_loops_are_not_tried_where_they_could_compute_something_else(recorded, monkeypatch):
    monkeypatch.setattr("fusecost.compilers.xla.own_loops.ALIKE", frozenset())
    speedups(monkeypatch, 1, 1)
    fusecost.jax.tune(row_sums, FIELD)
    assert not any('"*"' in path.read_text() for path in cache_folder().glob("tuned/*"))


@pytest.mark.skipif(jax.__version_info__ >= (0, 12), reason="XLA makes these loops whole itself")
@pytest.mark.parametrize("speedup", [0.5, 2])
def test_whole_loops_are_raced_whatever_the_model_says(recorded, monkeypatch, speedup):
    def relax(field):
        return jax.lax.fori_loop(0, 5, lambda _, state: jnp.tanh(state), field)

    speedups(monkeypatch, speedup)
    assert ("%whole_loop" in text_of(fusecost.jax.tune(relax, FIELD), FIELD)) == (speedup > 1)


def test_a_jitted_method_keeps_its_object(recorded):
    class Solver:
        @partial(jax.jit, static_argnums=0)
        def step(self, field):
            return diffuse(field)

    assert_same(fusecost.jax.tune(Solver().step, FIELD)(FIELD), diffuse(FIELD))


def test_a_function_with_nothing_to_split_is_only_jitted(monkeypatch):
    monkeypatch.setattr("fusecost.measure.tuning.tuner.Tuner.search", pytest.fail)
    assert fusecost.jax.tune(lambda x: x + 1, 2.0)(2.0) == 3


def test_a_report_names_the_line(capsys):
    fusecost.jax.enable(report=True)
    jax.jit(partial(diffuse))(FIELD)
    report = capsys.readouterr().err
    assert f"test_jax.py:{diffuse.__code__.co_firstlineno + 3} (cut " in report
    assert "predicted" in report


def test_one_call_compares_with_stock(recorded, capsys):
    comparison = fusecost.jax.compare(diffuse, FIELD, report=True)
    assert "fusecost made" in capsys.readouterr().err
    assert comparison.same_results
    assert comparison.wins
    assert (comparison.stock_us, comparison.fusecost_us) == pytest.approx((370, 305), rel=0.05)
    assert not is_split(jax.jit(partial(diffuse)), FIELD)
