"""A race under XLA changes no state, and finds a difference that the given inputs hide."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import fusecost.jax
from fusecost.measure.tuning import racing

jax = pytest.importorskip("jax")
jnp, lax = jax.numpy, jax.lax

from fusecost.compilers.xla import switch  # noqa: E402
from fusecost.compilers.xla.calls import Calls  # noqa: E402
from fusecost.compilers.xla.given import Given  # noqa: E402
from fusecost.compilers.xla.versions import contest  # noqa: E402

ZEROS = np.zeros((16, 32), np.float32)


@pytest.fixture(autouse=True)
def short_races(monkeypatch):
    monkeypatch.setattr(racing, "METHOD", replace(racing.METHOD, most_rounds=2))


def are_same(stock, ours, *arguments):
    return contest(jax.jit(stock), jax.jit(ours), Given(arguments)).same_results


def shifted(by):
    return lambda x: jnp.roll(x, by, 0)


def test_refs_keep_their_values_and_their_memory():
    held, passed = jax.new_ref(jnp.arange(4.0)), jax.new_ref(jnp.ones(4))
    addresses = [each.unsafe_buffer_pointer() for each in (held, passed)]

    def step(own, x):
        jax.jit(lambda: held.__setitem__(..., held[...] + 1))()
        own[...] *= x
        return held[...] + own[...]

    assert fusecost.jax.compare(step, passed, 2.0).same_results
    assert fusecost.jax.compare(fusecost.jax.tune(step, passed, 2.0), passed, 2.0).same_results
    assert [each.unsafe_buffer_pointer() for each in (held, passed)] == addresses
    np.testing.assert_array_equal(step(passed, 2.0), [3, 4, 5, 6])


def test_a_ref_outlives_a_call_that_fails():
    held = jax.new_ref(jnp.arange(4.0))

    def step(x):
        held[...] += jax.pure_callback(lambda _: 1 / 0, x, x)

    with pytest.raises(Exception, match="division by zero"):
        fusecost.jax.compare(step, jnp.ones(4))
    np.testing.assert_array_equal(held[...], range(4))


def test_an_array_that_is_donated_and_also_in_the_closure_stays():
    held = jnp.arange(4.0)
    step = jax.jit(lambda _, x: x + held, static_argnums=-2, donate_argnums=1)
    assert fusecost.jax.compare(step, "static", held).same_results
    np.testing.assert_array_equal(held, range(4))


@pytest.mark.parametrize("call_back", [jax.debug.callback, lambda note, x: jax.experimental.io_callback(note, None, x)])
def test_a_side_effect_is_refused_before_it_happens(call_back):
    notes = []
    with pytest.raises(fusecost.InputError, match=r"side effect of \w+_callback"):
        fusecost.jax.compare(lambda x: lax.cond(x > 0, partial(call_back, notes.append), lambda _: None, x), 1.0)
    assert not notes


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "complex64", "int8", "bool"])
def test_a_mistake_that_zeros_hide_is_found(dtype):
    zeros = jnp.zeros(ZEROS.shape, dtype)
    assert are_same(shifted(1), shifted(1), zeros)
    assert not are_same(shifted(1), shifted(2), zeros)


def test_so_is_one_behind_a_root_a_sign_a_scalar_or_a_ref():
    assert not are_same(*(lambda x, by=by: jnp.roll(jnp.sqrt(x) @ jnp.sqrt(x).T, by, 0) for by in (1, 2)), ZEROS)
    assert not are_same(jnp.abs, lambda x: x, ZEROS + 1)
    assert not are_same(lambda x, dt: x + dt, lambda x, dt: x - dt, ZEROS, 0.0)
    held = jax.new_ref(jnp.array(ZEROS))
    assert not are_same(*(lambda by=by: held.__setitem__(..., jnp.roll(held[...], by, 0)) for by in (1, 2)))


def test_rounding_that_a_program_magnifies_is_no_mistake():
    def chaos(step):
        return lambda x: lax.fori_loop(0, 100, lambda _, old: step(old), jnp.abs(x))

    plain, expanded = chaos(lambda x: 3.9 * x * (1 - x)), chaos(lambda x: 3.9 * x - 3.9 * x * x)
    assert not np.allclose(plain(0.3), expanded(0.3), rtol=1e-2)
    assert are_same(plain, expanded, ZEROS)
    assert are_same(plain, expanded, np.linspace(0.1, 0.9, 64, dtype=np.float32))


def test_what_ends_a_loop_stays_as_it_is_given_and_the_rest_is_checked():
    def count_down(by):
        def run(field, start, step, places):
            def body(state):
                left, next_step, old = state
                return left - next_step, step, jnp.roll(old, by, 0)[places]

            return lax.while_loop(lambda state: state[0] != 0, body, (start, 1.0, field))[2]

        return jax.jit(run)

    arguments = ZEROS, jnp.array(3.0), 1.0, jnp.arange(16)
    assert Calls([count_down(1)], Given(arguments)).may_vary == [True, False, False, True]
    assert are_same(count_down(1), count_down(1), *arguments)
    assert not are_same(count_down(1), count_down(2), *arguments)


def test_a_callback_gets_only_the_given_values():
    seen = set()

    def checked(field, level):
        return field * jax.pure_callback(lambda value: seen.add(float(value)) or value, level, level * 2)

    assert fusecost.jax.compare(checked, ZEROS, jnp.float32(3)).same_results
    assert seen == {6}


def test_random_inputs_run_the_code_that_is_raced(monkeypatch):
    names = []
    monkeypatch.setattr(switch._Hook, "__call__", lambda _, proto: names.append(switch._name_of(proto)))
    weak, committed = jnp.full(4, 0.0), jax.device_put(ZEROS, jax.devices()[0])
    arguments = weak, committed, jnp.array(ZEROS), np.float32(0), 1, jax.random.key(0)
    with jax.debug_nans(True):
        assert fusecost.jax.compare(lambda *each: (each, jnp.sqrt(each[1])), *arguments).same_results
    assert len(names) == 2
