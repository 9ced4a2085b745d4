"""`while` loops as single kernels, which XLA leaves to us before jax 0.12."""

from dataclasses import replace
from math import inf
from types import SimpleNamespace

import numpy as np
import pytest

import fusecost
import fusecost.jax
from fusecost.compilers.xla.changes.whole import every_loop_whole
from fusecost.compilers.xla.rewriting import UnsafePlanError
from fusecost.graph.types import TALLY
from fusecost.readers.graph_json import graph_to_json, read_json_graph
from fusecost.search.own_plan import own_plan

jax = pytest.importorskip("jax")
jnp, lax = jax.numpy, jax.lax

from test_library_fusions import AMEND, MAPS, ODD, uniform  # noqa: E402
from test_xla import seen_by_the_hook  # noqa: E402
from xla_equivalence import run  # noqa: E402

from fusecost.compilers.decision import Decision  # noqa: E402
from fusecost.compilers.xla import protos  # noqa: E402
from fusecost.compilers.xla.hook import Pass  # noqa: E402
from fusecost.compilers.xla.whiles import XLA_DECIDES_FROM, read_whiles  # noqa: E402
from fusecost.compilers.xla.wholes import COMPUTED_ALIKE  # noqa: E402

pytestmark = pytest.mark.skipif(jax.__version_info__ >= XLA_DECIDES_FROM, reason="XLA makes these loops whole itself")


DENORMAL = 1e-38  # XLA flushes most of them to zero, in either way


def whole_pass(choose=every_loop_whole):
    return Pass(lambda _: Decision({}, 0), choose_whiles=lambda graph: Decision(choose(graph), inf))


def loops_of(function, *arrays):
    return read_whiles(protos.Module.FromString(seen_by_the_hook(function, *arrays)[0]), 1)


def smoother(rates, readings):
    """A chain of filters, whose every step is a kernel of a few numbers."""

    def step(levels, reading):
        following = []
        for level, rate in zip(levels, rates):
            reading = level + (reading - level) / (1 + jnp.exp(-rate - level))
            following.append(reading)
        return following, reading

    return lax.scan(step, list(0 * rates), readings)[1].var()


def of_floats(x, y):
    maps = (jnp.tan, jnp.ceil, lax.round, jnp.isfinite, lambda a: a.astype(jnp.int32), lambda a: a.view(jnp.int32))
    pairs = (
        jnp.add,
        jnp.maximum,
        jnp.minimum,
        jnp.arctan2,
        lax.rem,
        lax.pow,
        jnp.less,
        lambda a, b: lax.clamp(b, a, -b),
    )
    rows = jnp.stack([x, y], 1)
    folds = (
        (tall := jnp.tile(rows, 3)).max(1),
        tall.sum(1),
        rows @ y[2:4],
        lax.reduce_window(x, -inf, lax.max, [2], [1], "SAME"),
    )
    return [*(each(x) for each in (*MAPS, *maps)), *(each(x, y) for each in pairs), *folds]


def of_integers(x, y):
    pairs = (lax.div, lax.rem, lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic)
    bits = x & y, x | y, x ^ y, ~x, lax.population_count(x), lax.clz(x), x.astype(jnp.float32)
    return [*(each(x, y) for each in pairs), *bits, x.at[y].get(mode="clip")]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-13)])
def test_both_ways_give_the_same_for_nan_infinities_and_extremes(dtype, tolerance):
    def everything(*arrays):
        return lax.map(lambda given: [*of_floats(*given[:2]), *of_integers(*given[2:])], arrays)

    integers = np.array([0, 1, -1, 5, 31, 32, 33, -7, 2**31 - 1, -(2**31)], np.int32)
    pairs = [*np.meshgrid(*[np.array(ODD, dtype)] * 2), *np.meshgrid(integers, integers)]
    program = SimpleNamespace(function=everything, arrays=[np.tile(x.ravel(), (2, 1)) for x in pairs], donated=())
    with jax.enable_x64():
        (stock, _), (ours, text) = run(program, {}), run(program, {}, whole_pass().rewrite)
    assert "%whole_loop" in text
    assert {op for op in COMPUTED_ALIKE if f" {op}(" not in text} == set()
    for its, our in zip(stock, ours, strict=True):
        np.testing.assert_allclose(our, its, rtol=tolerance if its.dtype.kind == "f" else 0, atol=DENORMAL)


@pytest.mark.parametrize(
    "step",
    [
        jnp.sort,
        lambda x: x @ x,  # which a library sums in blocks
        lambda x: (x.astype(jnp.bfloat16) * 3).astype(x.dtype),
        lambda x: jax.pure_callback(np.sin, x, x),
    ],
)
def test_a_loop_that_a_kernel_cannot_hold_is_never_made_one(step):
    proto, compiled = seen_by_the_hook(lambda x: lax.fori_loop(0, 5, lambda _, y: step(y), x), uniform(64, 64))
    assert " while(" in compiled.as_text()
    assert whole_pass().rewrite(proto) is None


def nested(x):
    def trip(_, y):
        return jnp.cos(lax.fori_loop(0, 7, lambda _, z: jnp.tanh(z) + z[::-1], y))

    return lax.fori_loop(0, 5, trip, x)


def test_a_loop_is_priced_and_made_whole_with_those_inside_it():
    plan = own_plan(graph := loops_of(nested, uniform(500)), fusecost.load_model("xla-cpu").target)
    inner, outer = graph.nodes
    assert (inner.attrs[TALLY]["kernels"] % 35, outer.inputs) == (0, inner.outputs)
    [edit] = plan.edits_in(*plan.holders[1])
    plan.make_all([edit])
    assert [dict(group.marks) for group in plan.groups()] == [{inner.name: "whole"}, {outer.name: "whole"}]
    assert plan.edits_in(*plan.holders[0]) == []
    plan.make_all([edit._replace(undoes=True)])
    assert not any(group.marks for group in plan.groups())
    with pytest.raises(UnsafePlanError, match="what a kernel cannot"):
        whole_pass(lambda _: {"other": "whole"}).rewrite(seen_by_the_hook(nested, uniform(500))[0])


def test_the_model_makes_a_loop_of_tiny_kernels_whole_and_reports_its_line(capsys):
    given = uniform(12), uniform(600)
    fusecost.jax.enable(tune=0, report=True)
    try:
        compiled = jax.jit(jax.grad(smoother)).lower(*given).compile()
    finally:
        fusecost.jax.disable()
    assert compiled.as_text().count("to_apply=%whole_loop") == 2
    assert f"test_whole_loops.py:{smoother.__code__.co_firstlineno + 10} (whole while)" in capsys.readouterr().err
    np.testing.assert_allclose(compiled(*given), jax.jit(jax.grad(smoother))(*given), rtol=1e-4)


def test_the_model_leaves_a_loop_of_large_kernels():
    graph = loops_of(lambda x: lax.fori_loop(0, 5, lambda _, y: jnp.tanh(y) * x + 1, x), uniform(512, 512))
    assert not any(group.marks for group in fusecost.plan(graph, "xla-cpu", AMEND).groups)


def test_a_tally_goes_through_json_and_a_bad_one_is_refused():
    graph = loops_of(nested, uniform(500))
    copied = read_json_graph(graph_to_json(graph)).bind()
    assert fusecost.plan(copied, "xla-cpu").time_us == fusecost.plan(graph, "xla-cpu").time_us
    bad = replace(graph, nodes=tuple(replace(node, attrs={TALLY: {"kernels": -1}}) for node in graph.nodes))
    with pytest.raises(fusecost.GraphError, match="whole amounts of"):
        fusecost.plan(bad, "xla-cpu")
