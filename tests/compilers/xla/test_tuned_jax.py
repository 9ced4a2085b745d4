"""Tuning, reports and comparisons under XLA. Races take the times of a recorded one."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from conftest import running_service
from recorded_trials import recorded_race, trust_the_model

import fusecost.jax
from fusecost.compilers.summary import SUMMARY
from fusecost.measure.tuning import racing
from fusecost.support.user_cache import cache_folder
from fusecost.training.dataset import read_dataset

jax = pytest.importorskip("jax")

from jax import numpy as jnp  # noqa: E402
from test_jax import DONATES, assert_same, diffuse, in_scan  # noqa: E402

from fusecost.compilers.xla import versions  # noqa: E402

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
    trust_the_model(monkeypatch)
    monkeypatch.setattr(versions, "race", recorded_race("diffuse"))


def is_split(function, *arguments):
    return "_stored" in function.lower(*arguments).compile().as_text()


def test_a_second_run_measures_nothing_and_the_timings_train(tmp_path, monkeypatch, capsys):
    assert_same(fusecost.jax.tune(diffuse, FIELD, seconds=5, report=True)(FIELD), diffuse(FIELD))
    first = capsys.readouterr().err
    [folder] = (tmp_path / "timings").iterdir()
    assert fusecost.evaluate(folder)["counts"]["timings"] > 1

    monkeypatch.setattr("fusecost.measure.tuning.search.timing_process", pytest.fail)
    monkeypatch.setattr(versions, "race", pytest.fail)
    assert_same(fusecost.jax.tune(diffuse, FIELD, seconds=5, report=True)(FIELD), diffuse(FIELD))
    assert first.replace("measured", "recalled") == capsys.readouterr().err.replace(" (recalled)", "")


def test_with_share_trials_go_to_the_service_and_a_like_machine_measures_nothing(tmp_path, monkeypatch, cli):
    def compiled(machine, **options):
        monkeypatch.setenv("FUSECOST_CACHE", str(tmp_path / machine))
        fusecost.jax.enable(timeout=60, **options)
        jax.clear_caches()
        return jax.jit(diffuse).lower(FIELD).compile().as_text().count("_stored")

    with running_service("--store", tmp_path / "store", "--log-level", "error") as url:
        splits = compiled("first", tune=2, share=url)
        monkeypatch.setattr("fusecost.measure.tuning.search.timing_process", pytest.fail)
        assert compiled("second", share=url) == compiled("third", url=url) == splits
    [folder] = (tmp_path / "first" / "timings").iterdir()
    assert cli("pull", folder.name, "-o", tmp_path / "sent", "--store", tmp_path / "store")[0] == 0
    sent, kept = (
        [pair.to_json() | {"program": 0} for pair in read_dataset(each).pairs()] for each in (tmp_path / "sent", folder)
    )
    assert sent == kept != []


def test_a_tuned_function_is_called_as_the_plain_one_is(recorded):
    fast = fusecost.jax.tune(diffuse, FIELD)
    jax.clear_caches()
    assert is_split(fast, FIELD)
    assert is_split(fast, FIELD[:128])  # as with no options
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
def test_a_function_with_callbacks_is_not_run_but_its_kernels_are_timed(recorded, call_back):
    calls = []

    def noisy(field):
        return diffuse(field), call_back(lambda value: calls.append(value) or value, field[0, 0])

    assert is_split(fusecost.jax.tune(noisy, FIELD), FIELD)
    jax.effects_barrier()
    assert not calls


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


def test_xlas_own_loops_are_raced_and_kept_for_the_tuned_shape_alone(recorded, monkeypatch, capfd):
    monkeypatch.setattr("fusecost.measure.tuning.prospects.Prospects.surest", {})  # so that there is one race
    left = speedups(monkeypatch, 2)
    for _ in range(2):  # the second is recalled
        fast = fusecost.jax.tune(row_sums, FIELD, report=True)
        jax.clear_caches()
        assert [text_of(fast, each).count("__ynn_fusion") for each in (FIELD, FIELD[:128])] == [1, 2]
        assert "the whole graph (loop reductions)" in capfd.readouterr().err
    assert not list(left)
    np.testing.assert_allclose(fast(FIELD)[0], row_sums(FIELD)[0], rtol=1e-5)

    fusecost.jax.enable(frozen=True)  # a plain `jit` gets it too, unless its caller has set that option
    theirs = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_REDUCE,LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}
    plain = [jax.jit(partial(row_sums), compiler_options=options) for options in (None, theirs)]
    assert [text_of(each, FIELD).count("__ynn_fusion") for each in plain] == [1, 2]
    assert not capfd.readouterr().err


def test_xlas_own_loops_are_not_tried_where_they_could_compute_something_else(recorded, monkeypatch):
    monkeypatch.setattr("fusecost.compilers.xla.own_loops.ALIKE", frozenset())
    speedups(monkeypatch, 1, 1)
    fusecost.jax.tune(row_sums, FIELD)
    assert not any('"value": null' in path.read_text() for path in cache_folder().glob("tuned/*"))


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


def test_a_function_with_nothing_to_split_is_only_jitted_and_that_is_said_each_time(caplog):
    for _ in range(2):
        assert fusecost.jax.tune(lambda x: x + 1, 2.0)(2.0) == 3
    assert caplog.text.count("fusecost left lambda to its compiler: it has no kernel to look into") == 2


def test_keyword_arguments_are_passed_on(recorded):
    @partial(jax.jit, static_argnames="name")
    def step(scale, *, field, name):
        return {name: scale * diffuse(field)}

    fast = fusecost.jax.tune(step, 2.0, name="u", field=FIELD)
    assert "_stored" in fast.lower(2.0, name="u", field=FIELD).compile().as_text()
    assert fusecost.jax.compare(fast, 2.0, name="u", field=FIELD).same_results
    assert_same(fast(2.0, name="u", field=FIELD), {"u": 2 * diffuse(FIELD)})


@pytest.mark.parametrize("way", ["filter_jit", "donating", "plain", "module"])
def test_equinoxs_functions_keep_what_is_no_array_static(recorded, way, capsys):
    equinox = pytest.importorskip("equinox")

    class Smoother(equinox.Module):
        scale: jax.Array
        activation: object

        def __call__(self, field, label=None):
            return self.activation(diffuse(self.scale * field)), label

    def apply(smoother, field, label):
        return smoother(field, label)

    smoother, field = Smoother(jnp.float32(2), jnp.tanh), jnp.array(FIELD)
    function, arguments = {
        "filter_jit": (equinox.filter_jit(apply), (smoother, field)),
        "donating": (equinox.filter_jit(apply, donate="all-except-first"), (smoother, field)),
        "plain": (apply, (smoother, field)),
        "module": (smoother, (field,)),
    }[way]
    fast = fusecost.jax.tune(function, *arguments, label="text", report=True)
    assert ("fusecost made" in capsys.readouterr().err) == (DONATES or way != "donating")
    assert fusecost.jax.compare(fast, *arguments, label="text").same_results
    result, label = fast(*arguments, label="text")
    assert (label, field.is_deleted()) == ("text", way == "donating")
    assert_same(result, smoother(FIELD)[0])


@pytest.mark.parametrize("speedup", [0.5, 2])
def test_with_no_options_a_timing_decides_and_the_next_run_recalls_it(monkeypatch, speedup):
    trust_the_model(monkeypatch, speedup)
    for _ in range(2):
        fusecost.jax.enable()
        assert is_split(jax.jit(partial(diffuse)), FIELD) == (speedup > 1)
        monkeypatch.setattr("fusecost.measure.tuning.search.timing_process", pytest.fail)


@pytest.mark.parametrize("speedup", [1.5, 3])
def test_inside_a_whole_loop_a_narrow_win_needs_a_sure_model(monkeypatch, speedup):
    trust_the_model(monkeypatch, speedup)
    monkeypatch.setattr("fusecost.measure.tuning.measured.SURE", 2)
    monkeypatch.setattr("fusecost.compilers.xla.fusions.is_whole_call", lambda each: each.opcode == "while")
    fusecost.jax.enable()
    assert is_split(jax.jit(partial(diffuse)), FIELD)
    assert is_split(jax.jit(partial(in_scan)), FIELD) == (speedup == 3)


def test_enabled_tuning_covers_each_shape_and_ends_with_a_table(recorded, capsys, monkeypatch):
    monkeypatch.setattr("fusecost.jax.SUMMARY", summary := type(SUMMARY)())
    monkeypatch.setattr("fusecost.compilers.telling.SUMMARY", summary)
    fusecost.jax.enable(tune=1)
    jax.clear_caches()
    assert all(is_split(jax.jit(diffuse), FIELD[:rows]) for rows in (256, 200))
    jax.jit(jnp.negative)(FIELD)
    summary.end()
    _, header, *rows, rest = capsys.readouterr().err.splitlines()
    assert header.split() == ["function", "graphs", "changes", "gain", "basis"]
    assert {(row.split()[0], row.split()[-1]) for row in rows} == {("diffuse", "measured")}
    assert sum(int(row.split()[1]) for row in rows) == 2
    assert "no kernel to look into in negative" in rest


def test_a_report_names_the_line(capsys):
    fusecost.jax.enable(tune=0, report=True)
    jax.jit(partial(diffuse))(FIELD)
    report = capsys.readouterr().err
    assert f"test_jax.py:{diffuse.__code__.co_firstlineno + 3} (cut " in report
    assert "predicted" in report
    assert "to diffuse," in report


def test_one_call_compares_with_stock(recorded, capsys):
    comparison = fusecost.jax.compare(diffuse, FIELD, report=True)
    assert "fusecost made" in capsys.readouterr().err
    assert comparison.same_results
    assert comparison.wins
    assert (comparison.stock_us, comparison.fusecost_us) == pytest.approx((370, 305), rel=0.05)
    assert not is_split(jax.jit(partial(diffuse)), FIELD)
