"""The pass, as a JAX program meets it."""

import json
import logging
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fusecost.jax
from fusecost.compilers import asking, planner

jax = pytest.importorskip("jax")
jnp, lax = jax.numpy, jax.lax

from jax.experimental.layout import Format, Layout  # noqa: E402

from fusecost.compilers.xla import switch  # noqa: E402
from fusecost.compilers.xla.registration import MOST_CONSTANT_BYTES  # noqa: E402

TESTS = Path(__file__).parents[2]
SIDE = 256
DONATES = jax.__version_info__ >= (0, 11)  # from a module that the hook has changed


def diffuse(field):
    """XLA makes one loop of it, which branches at each `roll` and so computes each level many times."""
    for axis in (0, 1, 0, 1):
        field = 0.25 * (jnp.roll(field, 1, axis) + jnp.roll(field, -1, axis)) + 0.5 * field
    return field


def in_scan(field):
    return lax.scan(lambda carried, _: (diffuse(carried), carried[0]), field, length=2)


def in_while(field):
    return lax.while_loop(lambda state: state[0] < 2, lambda state: (state[0] + 1, diffuse(state[1])), (0, field))


def in_cond(field):
    return lax.cond(field[0, 0] < 100, diffuse, jnp.negative, field)


def before_update(field):
    return lax.fori_loop(0, 2, lambda _, each: each.at[1:-1].set(diffuse(each)[2:]), field)


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch):
    monkeypatch.setattr("fusecost.support.warning._warned_of", set())
    monkeypatch.setattr(asking, "_failed_at", {})
    yield
    fusecost.jax.disable()


@pytest.fixture
def field():
    return np.random.default_rng(0).normal(size=(SIDE, SIDE)).astype(np.float32)


def compiled(function, *arguments, **how):
    jax.clear_caches()
    return jax.jit(function, **how).lower(*arguments).compile()


def is_split(executable):
    return "_stored" in executable.as_text()


def warnings_in(caplog):
    return [each.message for each in caplog.records if each.name == "fusecost" and each.levelno >= logging.WARNING]


def assert_same(ours, stock):
    for pair in zip(jax.tree.leaves(ours), jax.tree.leaves(stock), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-4, atol=1e-4)


def run_script(script, *arguments, **environment):
    start = f"import sys; sys.path[:0] = {[str(TESTS), str(Path(__file__).parent)]}; from test_jax import *\n"
    command = [sys.executable, "-c", start + script, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)


@pytest.mark.parametrize("function", [diffuse, in_scan, in_while, in_cond, before_update])
def test_a_slow_fusion_is_split_and_gives_the_same_result(function, field, caplog):
    stock = compiled(function, field)
    fusecost.jax.enable(tune=0)
    ours = compiled(function, field)
    assert (is_split(stock), is_split(ours), warnings_in(caplog)) == (False, True, [])
    assert_same(ours(field), stock(field))


def test_a_donation_is_kept(field, caplog):
    def many_updates(each):
        return lax.fori_loop(0, 50, lambda _, old: old.at[1:-1].set(diffuse(old)[2:] / 50), each)

    expected, donated = compiled(many_updates, field)(field), jnp.array(field)
    fusecost.jax.enable(tune=0)
    ours, address = compiled(many_updates, field, donate_argnums=0), donated.unsafe_buffer_pointer()
    result = ours(donated)
    assert_same(result, expected)
    assert (donated.is_deleted(), result.unsafe_buffer_pointer()) == (True, address)
    assert (is_split(ours), any("donation" in each for each in warnings_in(caplog))) == (DONATES, not DONATES)


def test_a_ref_is_still_updated_in_place(field):
    state = jax.new_ref(jnp.array(field))
    address = state.unsafe_buffer_pointer()
    fusecost.jax.enable(tune=0)
    jax.jit(lambda: state.__setitem__(..., in_scan(state[...])[0]))()
    assert state.unsafe_buffer_pointer() == address
    assert_same(state[...], in_scan(field)[0])


@pytest.mark.parametrize("way", ["out_shardings", "device_put", "argument", "layouts"])
def test_memory_kinds_and_layouts_are_kept(way, field):
    on_device = jnp.array(field)
    host = on_device.sharding.with_memory_kind("pinned_host")
    by_columns = Format(Layout((1, 0)), on_device.sharding)
    function, argument, how = {
        "out_shardings": (diffuse, on_device, {"out_shardings": host}),
        "device_put": (lambda x: (diffuse(x), jax.device_put(x + 1, host)), on_device, {}),
        "argument": (diffuse, jax.device_put(field, host), {}),
        "layouts": (diffuse, jax.device_put(field, by_columns), {"out_shardings": by_columns}),
    }[way]
    stock = compiled(function, argument, **how)
    fusecost.jax.enable(tune=0)
    ours = compiled(function, argument, **how)
    assert (ours.input_formats, ours.output_formats) == (stock.input_formats, stock.output_formats)
    assert is_split(ours) == (way == "layouts")
    assert_same(ours(argument), stock(argument))


def test_xla_copies_a_module_for_the_hook_only_if_that_is_on_and_the_module_small(field, monkeypatch, caplog):
    seen = []
    monkeypatch.setattr(switch._Hook, "__call__", lambda _, proto: seen.append(len(proto)))
    table = np.random.default_rng(0).random(MOST_CONSTANT_BYTES // 4 + 1, np.float32)

    def look_up(place):
        return jnp.asarray(table)[place]

    fusecost.jax.enable(tune=0)
    assert compiled(look_up, 3)(3).item() == table[3]
    assert max(seen, default=0) < table.nbytes / 10  # later releases pass it as an argument
    assert bool(seen) != ("MiB of constants" in caplog.text)
    seen.clear()
    compiled(diffuse, field)
    fusecost.jax.disable()
    compiled(jnp.sin, field)
    assert len(seen) == 1


def test_a_module_that_xla_fails_on_under_the_hook_gets_stock_code(field, monkeypatch, caplog):
    monkeypatch.setattr("fusecost.compilers.xla.hook.Pass.rewrite", lambda *_: b"no module")
    fusecost.jax.enable(tune=0)
    assert not is_split(compiled(diffuse, field))
    [warning] = warnings_in(caplog)
    assert "XLA's own fusion stands" in warning
    with pytest.raises(jax.errors.JaxRuntimeError, match="no_such_option"):
        compiled(diffuse, field, compiler_options={"no_such_option": True})
    monkeypatch.undo()
    fusecost.jax.enable(tune=0)
    assert is_split(compiled(diffuse, field))


def test_it_can_be_switched_while_another_thread_compiles():
    script = """
import threading, time
from fusecost.compilers.xla.hook import Pass
inside = threading.Event()
Pass.rewrite = lambda *_: inside.set() or time.sleep(0.3)
fusecost.jax.enable(tune=0)
thread = threading.Thread(target=compiled, args=(jnp.sin, np.ones(3)))
thread.start(), inside.wait(), fusecost.jax.disable(), thread.join()
print("alive")
"""
    assert run_script(script).stdout == "alive\n"


def test_jax_can_still_be_configured_afterwards_and_interrupted():
    script = """
import signal, time
from fusecost.compilers.xla.hook import Pass
Pass.rewrite = lambda *_: os.kill(os.getpid(), signal.SIGINT) or time.sleep(1)
signal.signal(signal.SIGINT, signal.default_int_handler)
fusecost.jax.enable(tune=0)
jax.config.update("jax_num_cpu_devices", 3)
try:
    jax.jit(jnp.sin)(np.ones(3)), time.sleep(30)
except KeyboardInterrupt:
    print(jax.device_count())
"""
    assert run_script(script).stdout == "3\n"


def test_random_splits_of_random_programs_change_no_bit():
    command = [sys.executable, TESTS / "xla_equivalence.py", "0", "24"]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert found["different"] == []
    kinds = ("loops", "branches", "updates", "donation" if DONATES else "the old emitter", "several parts")
    assert min(found.get(f"with {kind}", 0) for kind in kinds) > 0


def test_disable_and_full_confidence_leave_xla_alone(field):
    fusecost.jax.enable(tune=0)
    fusecost.jax.enable(confidence=1)
    assert not is_split(compiled(diffuse, field))
    fusecost.jax.enable(tune=0)
    fusecost.jax.disable()
    assert not is_split(compiled(diffuse, field))


def test_a_good_fusion_is_left_as_it_is(field):
    fusecost.jax.enable(tune=0)
    assert not is_split(compiled(lambda each: jnp.tanh(each * 2 + 1) * each, field))


def test_a_tiny_module_is_not_even_planned(field, monkeypatch):
    planned = []
    monkeypatch.setattr(planner.Planner, "_predicted", lambda _, graph: planned.append(graph))
    fusecost.jax.enable(tune=0)
    compiled(diffuse, field[:8, :8])
    compiled(jnp.exp, field)
    assert not planned
    compiled(diffuse, field)
    assert planned


def test_a_module_with_complex_constants_is_planned(field):
    def turned(field):
        return diffuse(field) * 1j + np.complex64([1, 2j] * (SIDE // 2))

    fusecost.jax.enable(tune=0)
    executable = compiled(turned, field)
    assert is_split(executable)
    np.testing.assert_allclose(executable(field), turned(field), atol=1e-5)


def test_a_failure_gives_stock_code_and_one_warning(field, monkeypatch, caplog):
    monkeypatch.setattr("fusecost.compilers.xla.rewriting.split_fusions", lambda *_: 1 / 0)
    fusecost.jax.enable(tune=0)
    assert not any(is_split(compiled(function, field)) for function in (diffuse, in_cond))
    [warning] = warnings_in(caplog)
    assert "XLA's own fusion stands" in warning


def test_an_unknown_release_gives_stock_code_and_one_warning(field, monkeypatch, caplog):
    monkeypatch.setattr(jax, "__version__", "0.99.0")
    fusecost.jax.enable(tune=0)
    assert not is_split(compiled(diffuse, field))
    [warning] = warnings_in(caplog)
    assert "0.99.0" in warning


def test_another_platform_is_warned_of(monkeypatch, caplog):
    jax.devices()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    fusecost.jax.enable(tune=0)
    [warning] = warnings_in(caplog)
    assert "other platforms" in warning


def test_a_sharded_module_gives_stock_code_and_one_warning():
    script = """
mesh = jax.sharding.Mesh(jax.devices(), ["rows"])
field = jax.device_put(np.ones((512, 512), np.float32), jax.NamedSharding(mesh, jax.P("rows")))
fusecost.jax.enable(tune=0)
print([is_split(compiled(function, field)) for function in (diffuse, in_scan)])
"""
    ran = run_script(script, JAX_NUM_CPU_DEVICES="2")
    assert (ran.stdout, ran.stderr.count("sharded over devices")) == ("[False, False]\n", 1)


def test_the_persistent_cache_keeps_each_plan_apart(tmp_path):
    script = """
from jax.experimental.compilation_cache import compilation_cache
compilation_cache.set_cache_dir(sys.argv[1])
from fusecost.compilers.xla import rewriting
split_fusions, rewriting.split_fusions = rewriting.split_fusions, None
fusecost.jax.enable(tune=0)
compiled(diffuse, np.ones((SIDE, SIDE), np.float32))  # fails, and is not stored
rewriting.split_fusions = split_fusions
fusecost.jax.enable(tune=0, html=sys.argv[1])
compiled(diffuse, np.ones((SIDE, SIDE), np.float32))  # has no key
for _ in range(2):
    for options in (None, {"tune": 0}, {"confidence": 1}):
        fusecost.jax.enable(**options) if options else fusecost.jax.disable()
        print(is_split(compiled(diffuse, np.ones((SIDE, SIDE), np.float32))), end=" ")
"""
    ran = run_script(script, tmp_path, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0")
    assert ran.stdout.split() == ["False", "True", "False"] * 2
    assert len(list(tmp_path.glob("jit_diffuse*"))) == 3


def test_a_service_gives_the_same_plan_and_a_dead_one_gives_stock_code(field, url, caplog):
    from conftest import free_port

    fusecost.jax.enable(tune=0)
    local = compiled(in_scan, field).as_text().count("_stored")
    fusecost.jax.enable(url=url, timeout=60)
    assert compiled(in_scan, field).as_text().count("_stored") == local > 0
    fusecost.jax.enable(url=f"http://127.0.0.1:{free_port()}")
    assert not is_split(compiled(diffuse, field))
    assert len(warnings_in(caplog)) == 1


def test_a_page_shows_the_source_lines(field, tmp_path):
    fusecost.jax.enable(tune=0, html=tmp_path)
    compiled(diffuse, field)
    [page] = tmp_path.iterdir()
    assert "test_jax.py" in page.read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"confidence": 2}, "confidence"), ({"model": "nope"}, "nope"), ({"model": "inductor-cpu"}, "not for XLA")],
)
def test_a_bad_option_is_refused_at_once(options, cause):
    with pytest.raises(fusecost.InputError, match=cause):
        fusecost.jax.enable(**options)
