"""Loops in place of the fusions that XLA hands to its library."""

from dataclasses import replace
from math import inf
from types import SimpleNamespace

import numpy as np
import pytest

import fusecost
from fusecost.compilers.xla.library_fusions import ALIKE, EXTREMA, KEEPS_NAN_FROM
from fusecost.compilers.xla.rewriting import UnsafePlanError
from fusecost.graph.types import BY_LIBRARY
from fusecost.search.own_plan import own_plan

jax = pytest.importorskip("jax")
jnp = jax.numpy

import xla_loops  # noqa: E402
from test_xla import seen_by_the_hook  # noqa: E402
from xla_equivalence import run  # noqa: E402

from fusecost.compilers.decision import Decision  # noqa: E402
from fusecost.compilers.xla import protos  # noqa: E402
from fusecost.compilers.xla.hook import Pass  # noqa: E402
from fusecost.compilers.xla.own_loops import library_use  # noqa: E402

TARGET = fusecost.load_model("xla-cpu").target
AMEND = fusecost.Options(strategy="amend")
ODD = [0, -0.0, 1, -1, inf, -inf, np.nan, 1e-40, 1e-30, 3e38, -3e38, 88, 89, -88, -104, 1e4, 1e9, 0.5, -0.5, 2.5, 1e-6]
MAPS = (
    *(jnp.exp, jnp.expm1, jnp.log, jnp.log1p, jnp.tanh, jax.lax.erf, jnp.sin, jnp.cos, jnp.sqrt, jax.lax.rsqrt),
    *(jnp.sign, jnp.floor, jnp.round, jnp.abs, jnp.negative, jax.nn.sigmoid, jax.nn.relu),
    *(lambda x: x**1.5, lambda x: 1 - x * x, lambda x: 1 / x, lambda x: jnp.minimum(x, 0)),
)


def uniform(*shape, dtype=np.float32):
    return np.random.default_rng(0).uniform(0, 1, shape).astype(dtype)


def both_ways(function, *arrays):
    """The results under stock XLA and with every loop that is offered, and the ops that went into those loops."""
    ops = set()

    def every_loop(graph):
        plan = own_plan(graph, TARGET)
        plan.make_all([edit for place in plan.at for edit in plan.edits_in(place) if edit.name == "loop"])
        members = {name for root in plan.marks for name in graph.fused[root]}
        ops.update(node.op.removeprefix("hlo.") for node in graph.nodes if node.name in members)
        return Decision(plan.marks, inf)

    program = SimpleNamespace(function=function, arrays=arrays, donated=())
    return run(program, {})[0], run(program, {}, Pass(every_loop).rewrite)[0], ops


def graph_seen(function, *arrays):
    seen = []
    Pass(lambda graph: seen.append(graph) or Decision({}, 0)).rewrite(seen_by_the_hook(function, *arrays)[0])
    return seen[0]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-13)])
def test_both_give_the_same_for_nan_infinities_and_extremes(dtype, tolerance):
    def everything(*arrays):
        *odd, gaps, more_gaps, counted = arrays
        sums = [each(x).sum(-1) for each, x in zip(MAPS, odd)]
        started = jax.lax.reduce(counted, dtype(5), jax.lax.add, [1])
        return [*sums, (gaps * gaps).max(-1), (more_gaps * more_gaps).min(-1), started]

    odd, gaps = np.resize(np.repeat(np.array(ODD, dtype), 3), (4096, 3)), uniform(4096, 3, dtype=dtype)
    np.fill_diagonal(gaps, np.nan)
    with jax.enable_x64():
        stock, ours, ops = both_ways(everything, *[odd] * len(MAPS), gaps, gaps, uniform(4096, 3, dtype=dtype))
    for its, our in zip(stock, ours, strict=True):
        np.testing.assert_allclose(our, its, rtol=tolerance)
    if jax.__version_info__ >= KEEPS_NAN_FROM:
        assert ops | {"copy"} == ALIKE | EXTREMA
    else:
        assert {"reduce.add", "exponential"} <= ops <= ALIKE


@pytest.mark.parametrize(
    ("shape", "axis"), [((2_000_000,), 0), ((500_000, 3), 0), ((8, 100_000), 1), ((999, 999), None)]
)
def test_a_long_sum_is_as_accurate_as_the_librarys(shape, axis):
    terms = uniform(*shape)
    [stock, *_], [ours, *_], ops = both_ways(lambda x: [(x * x).sum(axis)], terms)
    exact = np.square(terms).astype(np.float64).sum(axis)
    assert "reduce.add" in ops
    assert np.abs(ours - exact).max() <= max(np.abs(stock - exact).max(), 6e-8 * exact.max())


def test_a_long_sum_of_float64_stays_the_librarys():
    with jax.enable_x64():
        assert both_ways(lambda x: [(x * x).sum(1)], uniform(5000, 3, dtype=np.float64))[2]
        assert not both_ways(lambda x: [(x * x).sum(0)], uniform(5000, 3, dtype=np.float64))[2]
        proto, _ = seen_by_the_hook(lambda x: (x * x).sum(0), uniform(5000, 3, dtype=np.float64))

    def all_the_same(graph):
        return Decision({node.outputs[0]: "loop" for node in graph.nodes if BY_LIBRARY in node.attrs}, inf)

    with pytest.raises(ValueError, match="could change its result"):
        Pass(all_the_same).rewrite(proto)


@pytest.mark.parametrize(
    ("step", "is_offered"),
    [
        (lambda x: 1 / -x, False),
        (lambda x: jax.lax.rsqrt(jnp.sign(x) * 2), False),
        (lambda x: -x / (1 + jnp.exp(-x)), True),
    ],
)
def test_no_loop_divides_by_a_zero_whose_sign_the_library_would_change(step, is_offered):
    def summed(x):
        return [step(x).sum(-1)]

    zeros = np.resize(np.repeat(np.float32([0, -0.0]), 3), (4096, 3))
    [stock, *_], [ours, *_], ops = both_ways(summed, zeros)
    np.testing.assert_array_equal(ours, stock)
    use = library_use(protos.Module.FromString(seen_by_the_hook(summed, zeros)[0]))
    assert bool(ops) == use.may_become_loops == is_offered


def kernel_sums(points):
    return jnp.sqrt(jnp.square(points).sum(-1) + 1).sum(-1)


def test_a_library_fusion_is_split_only_as_a_loop():
    plan = own_plan(graph := graph_seen(kernel_sums, uniform(64, 64, 3)), TARGET)
    [loop] = plan.edits_in(*plan.at)
    plan.make_all([loop])
    [undo, cut, *_] = sorted(plan.edits_in(*plan.at), key=lambda edit: not edit.undoes)
    assert (loop.name, undo.name, cut.name) == ("loop", "inline", "cut")
    assert plan.change([undo, cut]) is None
    plan.make_all([cut])
    assert not plan.offers(undo)
    plan.make_all(plan.edits_to({}))
    assert [len(kernel.nodes) for kernel in plan.groups()] == list(map(len, graph.fused.values()))

    proto, _ = seen_by_the_hook(kernel_sums, uniform(64, 64, 3))
    with pytest.raises(UnsafePlanError, match="which a library runs"):
        Pass(lambda _: Decision({plan.result(cut.node): "cut"}, inf)).rewrite(proto)


def distances(first, second):
    return jnp.square(first[:, None] - second).sum(-1)


def test_the_model_makes_a_loop_over_short_rows_and_not_over_long_ones():
    short, long = graph_seen(distances, uniform(256, 3), uniform(200, 3)), graph_seen(jnp.sum, uniform(10**6))
    for graph, expected in [(short, ["loop"]), (long, [])]:
        groups = fusecost.plan(graph, "xla-cpu", AMEND).groups
        assert [mark for group in groups for mark in group.marks.values()] == expected


def test_a_file_of_hlo_gets_the_price_and_the_mark_that_the_pass_does(tmp_path):
    given = uniform(256, 3), uniform(200, 3)
    (path := tmp_path / "module.hlo").write_text(jax.jit(distances).lower(*given).compile().as_text())
    of_file = fusecost.plan(fusecost.load_graph(path), "xla-cpu", AMEND)
    of_pass = fusecost.plan(replace(graph_seen(distances, *given), threads=1), "xla-cpu", AMEND)
    [group] = [group for group in of_file.groups if group.marks]
    assert (list(group.marks.values()), group.basis, group.unplanned) == (["loop"], "learned", False)
    assert of_file.compiler_us == pytest.approx(of_pass.compiler_us, rel=0.3)
    capped = fusecost.plan(fusecost.load_graph(path), "xla-cpu", replace(AMEND, max_memory=10**9))
    assert capped.groups == of_file.groups


def test_random_loops_in_random_programs_are_as_accurate():
    found = xla_loops.check(range(12))
    assert found["worse"] == {}
    assert min(found.get(f"with {kind}", 0) for kind in ("a wide sum", "splits")) > 0
