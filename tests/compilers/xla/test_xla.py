"""The parts of the XLA backend: its features, its search, what it refuses to rewrite, and its timer."""

import csv
import json
from dataclasses import replace
from math import inf

import numpy as np
import pytest

import fusecost
from fusecost.compilers.xla import protos
from fusecost.compilers.xla.rewriting import UnsafePlanError
from fusecost.compilers.xla.scratch import scratch_bytes
from fusecost.compilers.xla.writing import split_config
from fusecost.features.schema import COLUMNS
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.readers.loading import read_content

jax = pytest.importorskip("jax")
jnp = jax.numpy

FIELD = np.ones((256, 256), np.float32)
AMEND = fusecost.Options(strategy="amend")


def smooth(field, levels=3):
    for level in range(levels):
        field = jnp.tanh(jnp.roll(field, 1, level % 2) - jnp.roll(field, -1, level % 2))
    return field


def seen_by_the_hook(function, *arguments):
    """The module's proto, and what XLA then compiled."""
    from jax.extend import xla

    seen = []
    lowered = jax.jit(lambda *each: function(*each)).lower(*arguments)
    xla.register_hlo_module_transformation(seen.append, name="test", platforms="cpu")
    try:
        executable = lowered.compile()
    finally:
        xla.clear_hlo_module_transformation("test", platforms="cpu")
    return seen[0], executable


def graph_of(function, *arguments):
    graph = read_content(jax.jit(function).lower(*arguments).compile().as_text().encode()).bind()
    return replace(graph, threads=1)


def whole_row(graph):
    everything = Group(tuple(range(len(dataflow_of(graph).nodes))))
    return dict(zip(COLUMNS, fusecost.load_model("xla-cpu").target.featurize(graph, [everything])[0]))


def pass_that_stores(wanted, gain_us=inf):
    from fusecost.compilers.decision import Decision
    from fusecost.compilers.xla.hook import Pass

    def choose(graph):
        results = dataflow_of(graph).results
        stored = [node.outputs[0] for node in graph.nodes if wanted(node) and node.outputs[0] not in results]
        return Decision(dict.fromkeys(stored, "cut"), gain_us)

    return Pass(choose)


def test_rolls_branch_and_evaluate_their_operand_again():
    rolled, plain = whole_row(graph_of(smooth, FIELD)), whole_row(graph_of(lambda x: jnp.tanh(x * x + 1), FIELD))
    assert (plain["main.scalar"], plain["branches.inner"], plain["evaluations.shared"]) == (0, 0, 0)
    assert min(rolled["main.scalar"], rolled["branches.inner"], rolled["evaluations.shared"]) > 0


def test_only_a_kernel_with_enough_work_is_shared_out():
    small, large = (graph_of(lambda x: jnp.tanh(x) + x, np.ones(size, np.float32)) for size in (2**10, 2**20))
    parts = [
        whole_row(replace(graph, threads=threads))["launch.parts"] for graph in (small, large) for threads in (1, 4)
    ]
    assert parts == [1, 1, 1, 4]


def test_amending_only_stores_more_and_scores_as_it_plans():
    graph = graph_of(smooth, FIELD)
    plan = fusecost.plan(graph, options=AMEND)
    assert (plan.model_name, {mark for group in plan.groups for mark in group.marks.values()}) == ("xla-cpu", {"cut"})
    assert plan.time_us < plan.baseline_us / 1.5
    untouched = fusecost.plan(graph, options=replace(AMEND, confidence=1))
    assert untouched.time_us == pytest.approx(plan.baseline_us)


def test_a_new_kernel_is_shared_out_over_the_threads(monkeypatch):
    proto, _ = seen_by_the_hook(smooth, np.ones((1024, 512), np.float32))
    configs = []
    for threads in ("1", "2"):
        monkeypatch.setenv("PJRT_NPROC", threads)
        module = protos.Module.FromString(pass_that_stores(lambda node: node.op == "hlo.tanh").rewrite(proto))
        instructions = [each for computation in module.computations for each in computation.instructions]
        configs.append({each.backend_config for each in instructions if each.name.endswith("_stored")})
    assert configs == [{b""}, {b'{"outer_dimension_partitions":["2"]}'}]


@pytest.mark.parametrize(
    ("parts", "sizes", "counts"),
    [
        (2, [1024, 512], [2]),
        (2, [1, 1024, 1024], [1, 2]),
        (4, [3, 1000], [1, 4]),
        (8, [2] * 20, [2, 2, 2]),
        (8, [3, 2], [3, 2]),
        (2, [1, 1], []),
        (2, [], []),
    ],
)
def test_no_dimension_is_cut_into_more_parts_than_its_size(parts, sizes, counts):
    config = json.loads(split_config(parts, sizes) or "{}")
    assert list(map(int, config.get("outer_dimension_partitions", []))) == counts


def test_no_two_threads_write_into_one_byte(monkeypatch):
    def through_nibbles(x):
        return jnp.roll(jnp.tanh(x * 3).astype(jnp.int4), 1, 1).astype(x.dtype) * x

    proto, _ = seen_by_the_hook(through_nibbles, np.ones((41, 111), np.float32))
    monkeypatch.setattr("fusecost.compilers.xla.lowering.parts", lambda _, kernel: dict.fromkeys(kernel.writes, 7))
    module = protos.Module.FromString(pass_that_stores(lambda node: node.op == "hlo.convert").rewrite(proto))
    new = [each for its in module.computations for each in its.instructions if each.name.endswith("_stored")]
    assert {(each.shape.layout.element_size_in_bits, bool(each.backend_config)) for each in new} == {
        (4, False),
        (0, True),
    }


@pytest.mark.parametrize("op", ["hlo.dynamic-update-slice", "hlo.tanh"])
def test_no_plan_can_store_an_update_or_what_it_overwrites(op):
    def update(field, start):
        return jnp.exp(jax.lax.dynamic_update_slice(jnp.tanh(field), field[:8] * 2, (start, 0))) + field

    proto, _ = seen_by_the_hook(update, FIELD, 3)
    with pytest.raises(UnsafePlanError, match="overwrite or update in place"):
        pass_that_stores(lambda node: node.op == op).rewrite(proto)


def test_temporaries_are_counted_about_as_xla_allocates_them():
    def layers(x):
        for _ in range(4):
            x = jnp.roll(x @ FIELD, 1, 1) + x
        return x

    proto, executable = seen_by_the_hook(layers, np.ones((4096, 256), np.float32))
    allocated = executable.memory_analysis().temp_size_in_bytes
    assert allocated <= scratch_bytes(protos.Module.FromString(proto)) <= 2 * allocated


def test_a_small_gain_does_not_pay_for_memory_that_each_call_faults_in():
    def stores(side, gain_us):
        proto, _ = seen_by_the_hook(lambda x: (x - x * x) * x, jax.ShapeDtypeStruct((side, side), np.float32))
        return pass_that_stores(lambda node: node.op == "hlo.subtract", gain_us).rewrite(proto) is not None

    assert [stores(512, 100), stores(4096, 100), stores(4096, 1e7)] == [True, False, True]


def test_profile_times_kernels_that_then_train_a_model(cli, tmp_path):
    module, folder = tmp_path / "smooth.hlo", tmp_path / "timings"
    module.write_text(jax.jit(smooth).lower(FIELD).compile().as_text())
    assert cli("profile", module, "--compiler", "xla", "-o", folder, "--budget", "0.3")[0] == 0
    target = json.loads((folder / "target.json").read_text())
    assert (target["codegen"], target["jax"], target["threads"]) == ("xla", jax.__version__, 1)
    with (folder / "timings.csv").open() as file:
        assert len({row["time_us"] for row in csv.DictReader(file)}) >= 12
    assert cli("train", folder, "--from", "xla-cpu", "-o", tmp_path / "mine.model")[0] == 0
