"""When an estimate is `learned`, and what it is otherwise."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import DATASET, EXAMPLE, FIXTURES, graph, node

import fusecost
from fusecost.graph.dataflow import Group
from fusecost.model.storage import with_digest
from fusecost.model.targets.target import Target
from fusecost.training import boosting, fitting, metrics
from fusecost.training.dataset import Timing
from fusecost.training.samples import join, samples_of
from fusecost.training.sources import read_samples

CPU = fusecost.load_model("inductor-cpu")


def whole(loaded, model=CPU):
    candidate = {"nodes": [each.name for each in loaded.nodes]}
    return fusecost.score(loaded, [candidate], model, fusecost.Options(rules="none"))[0]


def matmul(dtype="float32", rows=128):
    return graph({"a": [rows, 384], "b": [384, 1536]}, node("y", "MatMul", "a", "b"), dtype=dtype)


def convolution():
    return graph({"x": [1, 64, 56, 56], "w": [64, 64, 3, 3]}, node("y", "Conv", "x", "w"))


def loop(op="Relu", dtype="float32", size=2**20):
    return graph({"x": [size]}, node("y", op, "x"), dtype=dtype)


def made_up(graphs, times, target):
    """Samples with made-up times, each graph a family of its own."""
    named = [replace(each, name=f"family{at}") for at, each in enumerate(graphs)]
    timings = [Timing(each, Group(tuple(range(len(each.nodes)))), time) for each, time in zip(named, times)]
    return samples_of(timings, target)


def as_an_earlier_release_stored(model):
    data = {key: value for key, value in model.data.items() if key not in ("timed", "inherited")}
    return with_digest(replace(model, data=data, calibration=replace(model.calibration, widening=None)))


def quickly_fitted(samples, base):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fitting, "FOLDS", 2)
        patch.setattr(fitting, "extreme_splits", lambda rows, tests: [])
        return fitting.fit(replace(samples, batches=0 * samples.batches - 1, sources=0 * samples.sources), base=base)


@pytest.fixture(scope="module")
def adapted():
    """To a machine whose loops are four times as fast, from timings with no library call."""
    samples = read_samples([DATASET], CPU.target.schema_version)
    return quickly_fitted(replace(samples, times=samples.times / 4), CPU)


@pytest.mark.parametrize("model", [CPU, as_an_earlier_release_stored(CPU)], ids=["stated", "inferred"])
@pytest.mark.parametrize(("dtype", "factor"), [("int8", 1), ("uint8", 1), ("int32", 1), ("float64", 2)])
def test_a_product_in_a_dtype_never_timed_is_priced_from_float32(model, dtype, factor):
    usual, other = whole(matmul(), model), whole(matmul(dtype), model)
    assert (usual.basis, usual.note, other.basis) == ("learned", None, "analytical")
    assert f"no timings of matmul in {dtype.removeprefix('u')}" in other.note
    assert other.time_us == pytest.approx(factor * usual.time_us, rel=0.25)


@pytest.mark.parametrize("name", ["inductor-h200", "ascend"])
def test_a_narrow_product_keeps_the_speed_of_hardware_that_has_narrow_units(name):
    wide, half, narrow = (whole(matmul(dtype, 2**16), name) for dtype in ("float32", "bfloat16", "int8"))
    assert narrow.basis == "analytical"
    assert narrow.time_us < min(wide.time_us, 1.5 * half.time_us)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_emulated_half_precision_is_not_called_learned(dtype):
    half = whole(matmul(dtype))
    assert (half.basis, f"emulates matmul in {dtype}" in half.note) == ("analytical", True)
    assert half.time_us > 10 * whole(matmul()).time_us  # as it was timed
    assert whole(matmul("bfloat16"), "ascend").basis == "learned"


@pytest.mark.parametrize("name", ["inductor-cpu", "inductor-h200"])
def test_a_loop_is_backed_in_dtypes_that_lie_among_the_timed_ones(name):
    for dtype in ("float32", "float16", "bfloat16", "uint8", "int16", "int32", "int64"):
        assert whole(loop("Abs", dtype), name).basis == "learned"
    if name == "inductor-cpu":
        assert whole(loop("Abs", "float64"), name).basis == "learned"
    for dtype in ("float8", "complex64", *(["float64"] if name == "inductor-h200" else [])):
        score = whole(loop("Abs", dtype), name)
        assert (score.basis, f"no timings of {dtype} tensors" in score.note) == ("analytical", True)


@pytest.mark.parametrize("name", ["inductor-cpu", "inductor-h200"])
def test_random_numbers_and_scatters_are_not_backed(name):
    tensors = {"x": [4096, 64], "at": {"shape": [512, 64], "dtype": "int64"}, "new": [512, 64]}
    for first in (node("a", "RandomUniformLike", "x"), node("a", "ScatterElements", "x", "at", "new")):
        score = whole(graph(tensors, first, node("y", "Relu", "a")), name)
        assert (score.basis, "no timings of" in score.note) == ("analytical", True)


def test_an_op_is_backed_by_timings_of_others_of_its_kind():
    model = FIXTURES / "model-v1-schema2.model"  # it has timed a sine and a sum, but no scan
    tangent = whole(loop("Tan"), model)
    assert (tangent.basis, tangent.untimed_ops) == ("learned", ("tan",))
    scan = whole(graph({"x": [64, 64]}, node("y", "aten.cumsum.default", "x", dim=1)), model)
    assert (scan.basis, "no timings of cumsum" in scan.note) == ("analytical", True)


@pytest.mark.parametrize("codegen", ["cpp", "triton", "generic"])
def test_timings_of_single_ops_back_no_fused_group(codegen):
    sizes = [2**power for power in range(10, 16)]
    graphs = [loop(op, size=size) for op in ("Relu", "Softmax") for size in sizes]  # a softmax has several steps
    model = fitting.fit(made_up(graphs, [size / 100 for size in sizes * 2], Target({"codegen": codegen})))
    fused = whole(graph({"x": [4096]}, node("a", "Relu", "x"), node("y", "Relu", "a")), model)
    assert whole(loop(size=4096), model).basis == "learned"
    assert (fused.basis, "no fused measurement" in fused.note) == ("analytical", True)
    assert 0.3 * fused.baseline_us < fused.time_us < fused.baseline_us


def test_long_timed_groups_back_longer_ones():
    nodes = [node(f"n{at + 1}", "Neg", f"n{at}") for at in range(40)]
    assert whole(graph({"n0": [2**16]}, *nodes), "inductor-h200").basis == "learned"


def test_an_adapted_model_keeps_the_price_of_what_it_did_not_time_and_says_so(adapted):
    assert whole(loop(), adapted).basis == "learned"
    assert whole(loop(), adapted).time_us < 0.5 * whole(loop()).time_us
    for library_call in (matmul(), convolution()):
        score = whole(library_call, adapted)
        assert (score.basis, "adapted from" in score.note) == ("analytical", True)
        assert score.time_us == pytest.approx(whole(library_call).time_us, rel=0.35)
    assert "adapted from had timings of int8" in whole(loop(dtype="int8"), adapted).note
    assert "no timings of matmul in int8" in whole(matmul("int8"), adapted).note


def test_adapting_again_moves_untimed_products_as_the_timed_ones_moved(adapted):
    products = [matmul(rows=rows) for rows in range(64, 704, 64)]
    loops = read_samples([DATASET], CPU.target.schema_version)
    timed = made_up(products, [whole(each).time_us / 10 for each in products], loops.target)
    both = join([replace(loops, times=loops.times / 4), timed])
    again = quickly_fitted(both, adapted)
    assert whole(matmul(), again).basis == "learned"
    guessed = whole(convolution(), again)
    assert "adapted from" in guessed.note
    assert guessed.time_us == pytest.approx(whole(convolution(), adapted).time_us / 10, rel=0.5)
    assert whole(matmul("float16"), again).time_us == pytest.approx(whole(matmul("float16"), adapted).time_us, rel=0.1)


def test_a_model_adapted_by_an_earlier_release_vouches_for_no_library_call(adapted):
    older = as_an_earlier_release_stored(replace(adapted, timed_range=CPU.timed_range))
    assert (whole(loop(), older).basis, whole(matmul(), older).basis) == ("learned", "analytical")
    assert "does not record" in whole(matmul(), older).note


@pytest.mark.parametrize("timed", [None, {"ops": []}, {"ops": "add", "dtypes": [], "products": []}])
def test_damaged_kinds_are_refused_on_loading(timed, tmp_path):
    damaged = replace(CPU, data=dict(CPU.data))
    damaged.data["timed"] = timed
    fusecost.save_model(damaged, tmp_path / "model")
    with pytest.raises(fusecost.ModelError, match="is damaged"):
        fusecost.load_model(tmp_path / "model")


def test_the_readmes_example_has_no_warning():
    plan = fusecost.plan(fusecost.load_graph(EXAMPLE))
    assert (plan.warnings, plan.backed_share) == ((), 1)


def test_untimed_kinds_are_folded_into_one_warning_with_the_costliest_first():
    tensors = {name: {"shape": [512, 512], "dtype": dtype} for name, dtype in (("a", "int8"), ("b", "float64"))}
    nodes = node("p", "MatMul", "a", "a"), node("q", "MatMul", "b", "b")
    [warning] = fusecost.plan(graph(tensors, *nodes, outputs=["p", "q"])).warnings
    assert "no timings of matmul in float64 and matmul in int8" in warning


@pytest.mark.parametrize("noise", [0.05, 2])
def test_unfamiliar_intervals_are_as_wide_as_the_errors_beyond_the_timings(noise, monkeypatch):
    """Made-up times, with this noise at the largest sizes and little at the others. No one guess suits both."""
    monkeypatch.setattr(boosting, "TREES", 5)
    rng, target = np.random.default_rng(0), Target({"codegen": "generic"})

    def drawn(powers):
        sizes = (2**powers).astype(int)
        errors = np.where(powers > 34, noise, 0.05) * rng.normal(size=len(sizes))
        return made_up([loop(size=int(size)) for size in sizes], (2 + sizes / 1e4) * np.exp(errors), target)

    def coverage():
        model, test = fitting.fit(drawn(rng.uniform(10, 40, 550))), drawn(rng.uniform(42, 44, 300))
        estimates = model.estimate_rows(test.rows)
        assert all(estimate.unfamiliar for estimate in estimates)
        _, low, high = np.array([estimate[:3] for estimate in estimates]).T
        return metrics.coverage(test.times, low, high)

    assert 0.83 < np.mean([coverage() for _ in range(3)]) < 0.97  # one draw is off by 4 points either way
