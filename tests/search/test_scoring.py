import random

import pytest
from helpers import dependencies, graph, is_acyclic, node, random_document
from hypothesis import given
from hypothesis import strategies as st

import fusecost
from fusecost import Options

GRAPH = graph(
    {"x": [512, 512], "z": [512, 512], "odd": [512, 512]},
    node("a", "Relu", "x"),
    node("view", "aten.t.default", "a"),
    node("b", "Neg", "view"),
    node("c", "Abs", "b"),
    node("d", "Add", "a", "c"),
    node("sibling", "Sin", "x"),
    node("far", "Cos", "z"),
    node("mm", "MatMul", "d", "far"),
    node("odd", "Mystery", "mm"),
    outputs=["odd", "sibling"],
)


def score(candidate, on=GRAPH, **options):
    return fusecost.score(on, [candidate], options=Options(**options))[0]


def time_of(*names):
    return score({"nodes": names}).time_us


@pytest.mark.parametrize(
    ("candidate", "options", "code", "said"),
    [
        ({"nodes": ["a", "d"]}, {}, "cycle", "a -> b -> c -> d"),
        ({"left": ["a"], "right": ["d"]}, {"rules": "none"}, "cycle", "a -> b -> c -> d"),
        ({"groups": [["a", "c"], ["b", "d"]]}, {}, "cycle", "b"),
        ({"nodes": ["a", "ghost"]}, {}, "unknown_node", "ghost"),
        ({"nodes": []}, {}, "empty", "nodes"),
        ({"left": ["view"], "right": ["a"]}, {}, "empty", "left"),
        ({"left": ["a", "b"], "right": ["b"]}, {}, "overlap", "'b'"),
        ({"nodes": ["d", "mm"]}, {}, "opaque", "'mm'"),
        ({"groups": [["far", "mm"]]}, {}, "opaque", "'mm'"),
        ({"nodes": ["odd", "sibling"]}, {}, "unknown_op", "Mystery"),
        ({"nodes": ["a", "far"]}, {}, "disconnected", "'far'"),
        ({"nodes": ["a", "sibling"]}, {"horizontal": False}, "horizontal", "'sibling'"),
        ({"nodes": ["a", "b", "c"]}, {"max_nodes": 2}, "max_nodes", "3"),
        ({"groups": [["a", "b"], ["a", "sibling"]]}, {"recompute": False}, "recompute", "'a'"),
    ],
)
def test_a_refusal_says_why(candidate, options, code, said):
    refused = score(candidate, **options)
    assert (refused.legal, refused.reason.code, refused.time_us, refused.p_gain) == (False, code, None, None)
    assert said in refused.reason.message


def test_baselines():
    group = score({"nodes": ["a", "view", "b", "c"]})
    assert group.baseline_us == pytest.approx(time_of("a") + time_of("b") + time_of("c"))
    assert group.gain_us == group.baseline_us - group.time_us
    assert 0.5 < group.low_us / group.time_us < 0.99 < 1.01 < group.high_us / group.time_us < 2.5
    merge = score({"left": ["a"], "right": ["b", "c"]})
    assert (merge.time_us, merge.baseline_us) == (group.time_us, pytest.approx(time_of("a") + time_of("b", "c")))
    partition = score({"groups": [["a", "b", "c"], ["view"], ["mm"]]})
    assert partition.baseline_us == score({"groups": []}).time_us
    assert partition.gain_us == pytest.approx(group.gain_us)


def test_groups_that_are_legal_alone_can_be_cyclic_together():
    nodes = node("a", "Relu", "x"), node("b", "Neg", "x"), node("c", "Add", "a", "b"), node("d", "Mul", "a", "b")
    crossed = graph({"x": [64]}, *nodes, outputs=["c", "d"])
    assert score({"nodes": ["a", "c"]}, crossed).legal
    assert score({"nodes": ["b", "d"]}, crossed).legal
    assert score({"groups": [["a", "c"], ["b", "d"]]}, crossed).reason.code == "cycle"
    assert score({"groups": [["a", "b", "c"], ["b", "d"]]}, crossed).legal  # recomputing b breaks the loop


def test_a_value_recomputed_by_all_its_readers_is_never_written():
    nodes = node("a", "Relu", "x"), node("b", "Neg", "a"), node("c", "Abs", "a")
    fork, line = graph({"x": [2**20]}, *nodes, outputs=["b", "c"]), graph({"x": [2**20]}, *nodes[:2])
    recomputed = score({"groups": [["a", "b"], ["a", "c"]]}, fork)
    assert recomputed.time_us == pytest.approx(2 * score({"nodes": ["a", "b"]}, line).time_us, rel=0.05)


def test_ops_without_timings_are_marked():
    loaded = graph({"x": [256, 256]}, node("mm", "MatMul", "x", "x"), node("a", "Relu", "mm"))
    product, loop, both = fusecost.score(loaded, [{"nodes": ["mm"]}, {"nodes": ["a"]}, {"groups": []}], "inductor-h200")
    assert (product.basis, product.untimed_ops) == ("analytical", ("matmul",))
    assert (loop.basis, both.basis) == ("learned", "mixed")
    assert score({"nodes": ["mm"]}, loaded).basis == "learned"  # the CPU's were timed
    [tangent] = fusecost.score(graph({"x": [64]}, node("y", "Tan", "x")), [{"nodes": ["y"]}], "inductor-h200")
    assert tangent.untimed_ops == ("tan",)


@pytest.mark.parametrize("model", ["inductor-cpu", "inductor-h200"])
def test_shipped_models_know_a_good_fusion_from_a_bad_one(model):
    heavy = [node("s", "Sin", "x"), node("t", "Atan", "s"), node("u", "Cos", "t")]
    wide = graph({"x": [4096], "b": [4096, 4096]}, *heavy, node("add", "Add", "u", "b"), node("y", "Relu", "add"))
    candidates = [{"nodes": ["add", "y"]}, {"left": ["s", "t", "u"], "right": ["add"]}]
    good, bad = fusecost.score(wide, candidates, model)
    assert good.p_gain > 0.9 > 0.2 > bad.p_gain


@pytest.mark.parametrize("model", ["inductor-cpu", "inductor-h200"])
def test_time_follows_size_far_beyond_the_timings(model):
    sized = (graph({"x": [size, 1024]}, node("y", "Relu", "x")) for size in (2**20, 2**24))
    small, large = (fusecost.score(each, [{"nodes": ["y"]}], model)[0].time_us for each in sized)
    assert large / small == pytest.approx(16, rel=0.1)


@pytest.mark.parametrize("candidate", [[], {}, {"left": ["a"]}, {"nodes": "a"}, {"groups": ["a"]}, {"nodes": [1]}])
def test_a_malformed_candidate_is_an_error(candidate):
    with pytest.raises(fusecost.InputError, match=r"candidates\[1\]"):
        fusecost.score(GRAPH, [{"nodes": ["a"]}, candidate])


@given(st.integers(0, 10**6), st.randoms(use_true_random=False))
def test_cycle_checks_agree_with_networkx(seed, rng):
    source = random_document(seed)
    dag, loaded = dependencies(source), fusecost.load_graph(source)
    names = rng.sample(sorted(dag), min(len(dag), 6))
    groups = [names[:2], names[2:4], names[4:]]
    assert score({"nodes": names[:3]}, loaded, rules="none").legal == is_acyclic(dag, [names[:3]])
    assert score({"groups": [g for g in groups if g]}, loaded, rules="none").legal == is_acyclic(dag, groups)


def test_the_order_of_overlapping_groups_does_not_matter():
    fork = graph(
        {"x": [2**20]}, node("a", "Exp", "x"), node("b", "Sin", "a"), node("c", "Cos", "a"), outputs=["b", "c"]
    )
    assert score({"groups": [["a", "b"], ["a"]]}, fork) == score({"groups": [["a"], ["a", "b"]]}, fork)


def test_a_convolution_costs_the_same_in_any_layout():
    def time_in(layout, image, weights):
        tensors = {name: {"shape": image, "dtype": "float32", "format": layout} for name in "xy"} | {"w": weights}
        return score({"nodes": ["y"]}, graph(tensors, node("y", "Conv2D", "x", "w"))).time_us

    plain = pytest.approx(time_in("NCHW", [8, 64, 56, 56], [64, 64, 3, 3]))
    assert time_in("NHWC", [8, 56, 56, 64], [3, 3, 64, 64]) == plain
    assert time_in("NC1HWC0", [8, 4, 56, 56, 16], [36, 4, 16, 16]) == plain


def test_a_candidate_far_from_the_timings_says_so_and_is_less_certain():
    def scored(size, dtype="float32"):
        return score({"nodes": ["y"]}, graph({"x": [size]}, node("y", "Relu", "x"), dtype=dtype))

    usual, huge, odd = scored(2**20), scored(2**32), scored(2**20, "int16")
    assert (usual.unfamiliar, "footprint" in huge.unfamiliar, odd.unfamiliar) == ((), True, ("dtype.int16",))
    assert scored(2**20, "complex64").unfamiliar == ("dtype.complex64",)
    assert all(far.high_us / far.low_us > 1.5 * usual.high_us / usual.low_us for far in (huge, odd))
    plan = fusecost.plan(graph({"x": [2**32]}, node("y", "Relu", "x")))
    assert plan.groups[0].unfamiliar == huge.unfamiliar
    assert "fall far short" in plan.warnings[0]


@pytest.mark.parametrize("options", [{}, {"max_nodes": 3}, {"rules": "none"}, {"horizontal": False}])
def test_candidates_score_together_as_each_does_alone(options):
    rng, options = random.Random(0), fusecost.Options(**options)
    loaded = fusecost.load_graph(random_document(5, 120))
    names = [f"n{index}" for index in range(120)] + ["absent"]
    candidates = []
    for start in rng.choices(range(len(names) - 4), k=300):
        nodes = rng.choices(names[start : start + rng.choice([3, 5, 90])], k=rng.randint(0, 5))
        cut = rng.randint(0, len(nodes))
        candidates += [{"nodes": nodes, "id": start}, {"left": nodes[:cut], "right": nodes[cut:]}]
    together = fusecost.score(loaded, candidates, options=options)
    assert together == [fusecost.score(loaded, [each], options=options)[0] for each in candidates]
    assert {None, "cycle", "overlap", "empty", "unknown_node"} <= {
        each.reason and each.reason.code for each in together
    }
