"""The featurizer's loops against Inductor's own, by way of benchmarks/loop_agreement.py."""

from collections import defaultdict
from importlib import import_module

import pytest
from helpers import EXAMPLE, ROOT, graph, node

import fusecost
from fusecost.graph.subgraph import extract
from fusecost.model.targets.target import Target
from fusecost.training.dataset import read_dataset

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.__version__.startswith("2.13."), reason="the featurizer follows torch 2.13")

AVX2 = Target({"codegen": "cpp", "device_spec": {"vector_bytes": 32, "threads": 1}})
GROUPS_PER_KIND = 10
# The kernels by which they may miss in all, and how many may differ in their stored values and in their main loop.
# Lower these as the featurizer improves.
MOST_MISSES = {
    "pointwise": (0, 0, 0),
    "window or lookup": (1, 4, 1),
    "concatenation or update": (3, 0, 2),
    "other reduction": (1, 0, 0),
    "mean or variance": (25, 1, 1),
    "library call, scan or scatter": (1, 0, 1),
}


@pytest.fixture(scope="module")
def benchmark():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT / "benchmarks")
        return import_module("loop_agreement")


@pytest.fixture(scope="module")
def groups_by_kind(benchmark):
    dataset = read_dataset(benchmark.TIMINGS / "inductor-cpu-workloads")
    by_kind = defaultdict(list)
    for whole, group, _ in benchmark.sample_groups([dataset], count=500, seed=0):
        by_kind[benchmark.kind_of(extract(whole, group.nodes))].append((whole, group))
    return by_kind


@pytest.mark.parametrize("kind", MOST_MISSES)
def test_agreement_does_not_drop(benchmark, groups_by_kind, kind):
    comparisons = [benchmark.compare_group(*each, AVX2) for each in groups_by_kind[kind][:GROUPS_PER_KIND]]
    benchmark.print_disagreements(comparisons)
    misses = (
        sum(abs(ours.kernels - theirs.kernels) for _, ours, theirs in comparisons),
        sum(ours.stored != theirs.stored for _, ours, theirs in comparisons),
        sum(ours.main_loop != theirs.main_loop for _, ours, theirs in comparisons),
    )
    assert len(comparisons) == GROUPS_PER_KIND
    assert all(count <= most for count, most in zip(misses, MOST_MISSES[kind])), misses


def test_the_example_is_predicted_as_a_whole(benchmark):
    _, predicted, generated = benchmark.compare_whole(fusecost.load_graph(EXAMPLE), AVX2)
    assert predicted.stored == generated.stored
    assert predicted.main_loop == generated.main_loop
    assert generated.kernels - predicted.kernels in (0, 1)  # the mean's division is a nest of its own


def test_an_inlined_value_is_told_from_a_stored_one(benchmark):
    def code_under_a_broadcast(op):
        nodes = node("inner", op, "column"), node("sum", "aten.add.Tensor", "inner", "x")
        return benchmark.generated_code(graph({"column": [64, 1], "x": [64, 64]}, *nodes), AVX2)

    assert code_under_a_broadcast("aten.sin.default") == (1, {"sum"}, "vector")
    assert code_under_a_broadcast("aten.exp.default") == (2, {"inner", "sum"}, "vector")


@pytest.mark.parametrize(
    ("view", "shape", "mode"),
    [
        (node("view", "aten.permute.default", "x", dims=[0, 1]), [64, 64], "vector"),
        (node("view", "aten.permute.default", "x", dims=[1, 0]), [64, 64], "tiled"),
        (node("view", "aten.select.int", "x", dim=2, index=0), [64, 64, 4], "scalar"),
    ],
)
def test_the_mode_is_that_of_the_source(benchmark, view, shape, mode):
    added = graph({"x": shape, "y": [64, 64]}, view, node("sum", "aten.add.Tensor", "y", "view"))
    assert benchmark.generated_code(added, AVX2).main_loop == mode
    with benchmark.compiling_for(AVX2.device):
        source = benchmark.generate(added, "cpu")
    assert ("Vectorized" in source) == (mode != "scalar")
    assert ("transpose_mxn" in source) == (mode == "tiled")


def _strided_formula(uses):
    """It reads one strided value so many times, and has 20 other ops."""
    nodes = [node("v0", "aten.select.int", "x", dim=1, index=0), node("n0", "aten.neg.default", "v0")]
    for at in range(1, 21):
        inputs = ("aten.add.Tensor", f"n{at - 1}", "v0") if at < uses else ("aten.abs.default", f"n{at - 1}")
        nodes.append(node(f"n{at}", *inputs))
    return graph({"x": [4096, 2]}, *nodes)


def _grid(*shape):
    nodes = [
        node("i", "prims.iota.default", length=64, start=0, step=1, dtype="int64", requires_grad=False),
        node("t", "prims.convert_element_type.default", "i", dtype="float32"),
        node("e", "aten.exp.default", "t"),
        node("z", "aten.mul.Tensor", "x", "e"),
        node("y", "aten.add.Tensor", "z", "e"),
    ]
    return graph({"x": list(shape)}, *nodes)


def _normalised():
    nodes = [
        node("most", "aten.amax.default", "x", dim=[1], keepdim=True),
        node("less", "aten.sub.Tensor", "x", "most"),
        node("total", "aten.sum.dim_IntList", "less", dim=[1], keepdim=True),
    ]
    return graph({"x": [4096, 3]}, *nodes, outputs=["most", "total"])


@pytest.mark.parametrize(
    ("program", "code"),
    [
        (_strided_formula(uses=1), (1, {"n20"}, "vector")),
        (_strided_formula(uses=6), (1, {"n20"}, "scalar")),  # each use counts, though the value is loaded once
        (_grid(64), (1, {"y"}, "vector")),  # though an exp with two readers is usually stored
        (_grid(64, 64), (2, {"e", "y"}, "vector")),
        (_normalised(), (1, {"most", "total"}, "scalar")),
    ],
)
def test_ops_count_as_inductor_traces_them(benchmark, program, code):
    _, predicted, generated = benchmark.compare_whole(program, AVX2)
    assert predicted == generated == code
