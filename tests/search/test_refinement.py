"""The search beyond greedy merging, against brute force and against the exact strategy."""

import random
from itertools import islice
from statistics import geometric_mean

import pytest
from helpers import all_partitions, as_candidate, graph, node, shaped_document, shipped_documents
from hypothesis import given, settings
from hypothesis import strategies as st

import fusecost
from fusecost import Options
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.subgraph import extract
from fusecost.model.cost_model import unmeasured

MODELS = ["inductor-cpu", "inductor-h200"]
INFO = fusecost.load_model().info


class Table:
    """Each node costs 10, and a group 1 more than its nodes, unless it is listed."""

    info = INFO

    def __init__(self, **costs):
        self.costs = {frozenset(names): cost for names, cost in costs.items()}

    def estimate(self, graph, groups):
        names = [frozenset(dataflow_of(graph).nodes[number].name for number in group.nodes) for group in groups]
        return [unmeasured(self.costs.get(each, 10 * len(each) + (len(each) > 1))) for each in names]


def chain(names):
    """No two of its ops are alike, since a scorer may depend on structure alone."""
    ops = "Sin Cos Exp Log Tanh Erf Neg Abs Relu Sqrt Add Mul Sub Div Sign Atan Sigmoid Round Reciprocal Pow"
    nodes = [
        node(name, op, *[source] * (2 if op in ("Add", "Mul", "Sub", "Div", "Pow") else 1))
        for name, op, source in zip(names, ops.split(), ["x", *names])
    ]
    return graph({"x": [64]}, *nodes)


def spelled(plan):
    return ["".join(group.nodes) for group in plan.groups if len(group.nodes) > 1]


LONG = "abcdefghijklmnopqrst"  # too long to be solved outright


@pytest.mark.parametrize(
    ("costs", "best"),
    [
        ({"def": 5}, ["def"]),  # the first merge loses and the second wins
        ({"bc": 5, "ab": 8, "cd": 8}, ["ab", "cd"]),  # the best first merge must be undone
        ({"ef": 5, "efg": 6, "def": 7, "defg": 9, "de": 6, "fg": 6, "cde": 7, "fgh": 7}, ["cde", "fgh"]),
    ],
)
def test_refinement_gets_past_where_greedy_stalls(costs, best):
    assert spelled(fusecost.plan(chain(LONG), Table(**costs))) == best


def test_a_beam_goes_through_many_losing_merges():
    slope = {LONG[:length]: 10 * length + 0.5 for length in range(2, 12)} | {LONG[:12]: 5}
    assert spelled(fusecost.plan(chain(LONG), Table(**slope))) == []
    assert spelled(fusecost.plan(chain(LONG), Table(**slope), Options(beam=4))) == [LONG[:12]]


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from(MODELS), st.booleans())
def test_exact_is_the_best_of_all_legal_partitions(seed, model, horizontal):
    loaded, options = fusecost.load_graph(shaped_document(seed, 7)), {"horizontal": horizontal, "recompute": False}
    candidates = [{"groups": groups} for groups in all_partitions(list(dataflow_of(loaded).number))]
    best = min(s.time_us for s in fusecost.score(loaded, candidates, model, Options(**options)) if s.legal)
    assert fusecost.plan(loaded, model, Options(strategy="exact", **options)).time_us == pytest.approx(best)


@pytest.mark.parametrize("model", MODELS)
def test_the_default_search_is_within_half_a_percent_of_exact(model):
    rng, ratios = random.Random(0), []
    for source in islice(shipped_documents(model), 3, None, 16):
        whole = fusecost.load_graph(source)
        count = len(dataflow_of(whole).nodes)
        start = rng.randrange(max(count - 16, 1))
        region = extract(whole, range(start, min(start + 16, count)))
        found, best = (fusecost.plan(region, model, Options(strategy=s, recompute=False)) for s in ("greedy", "exact"))
        ratios.append(found.time_us / best.time_us)
    assert min(ratios) > 1 - 1e-9
    assert geometric_mean(ratios) < 1.005


def test_exact_refuses_a_large_region_but_not_many_small_ones():
    def layers(op):
        steps = [(op, "w"), ("Add", "w"), ("Tanh",)] * 40
        nodes = [node(f"n{index + 1}", op, f"n{index}", *rest) for index, (op, *rest) in enumerate(steps)]
        return graph({"n0": [64, 64], "w": [64, 64]}, *nodes)

    assert len(fusecost.plan(layers("MatMul"), options=Options(strategy="exact", horizontal=False)).groups) == 80
    with pytest.raises(fusecost.InputError, match="has 120 nodes, and too many partitions"):
        fusecost.plan(layers("Mul"), options=Options(strategy="exact"))


def test_exact_finds_a_pattern_whose_parts_are_illegal_and_is_not_put_off_by_many_orders():
    def only_whole(_, nodes):
        return None if len(nodes) == 3 else fusecost.Refusal("pattern", "not the whole pattern")

    assert spelled(fusecost.plan(chain("abc"), Table(abc=5), Options(strategy="exact", rules=only_whole))) == ["abc"]
    products = [node(f"m{index}", "MatMul", "a", "x") for index in range(20)]
    fan = graph({"x": [8, 8]}, node("a", "Relu", "x"), *products, node("y", "Sum", "a", *(p["name"] for p in products)))
    assert len(fusecost.plan(fan, options=Options(strategy="exact")).groups) == 22


def test_refining_takes_bounded_effort_under_a_callers_rules():
    def checks(readers):
        calls, nodes = [], [node(f"n{index}", "Relu", "hub") for index in range(readers)]
        fan = graph({"x": [4096]}, node("hub", "Sin", "x"), *nodes)
        fusecost.plan(fan, Table(), Options(rules=lambda _, group: calls.append(len(group))))
        return sum(calls)

    assert checks(800) < 200 * 800


def test_a_cheap_tensor_is_recomputed_where_no_merge_reaches():
    nodes = [
        node("mask", "Add", "row", "column"),
        node("a", "Add", "x", "mask"),
        node("mm", "MatMul", "a", "x"),
        node("b", "Add", "mm", "mask"),
    ]
    loaded = graph({"x": [4096, 4096], "row": [4096], "column": [4096, 1]}, *nodes)
    copied, stored = (fusecost.plan(loaded, "inductor-h200", Options(recompute=on)) for on in (True, False))
    assert [(g.nodes, g.recomputed) for g in copied.groups] == [(("mask", "a"), ()), (("mm",), ()), (("b",), ("mask",))]
    assert not any(group.recomputed for group in stored.groups)
    assert copied.time_us < stored.time_us
    assert copied.peak_bytes == stored.peak_bytes - 4 * 4096 * 4096


@given(st.integers(0, 10**6), st.sampled_from(MODELS), st.sampled_from([1, 3]), st.sampled_from([None, 0, 7, 60]))
def test_any_plan_runs_and_scores_as_it_says_in_any_order_of_the_file(seed, model, beam, steps):
    source, options = shaped_document(seed, 18), Options(beam=beam, budget_steps=steps)
    loaded = fusecost.load_graph(source)
    plan, flow = fusecost.plan(loaded, model, options), dataflow_of(loaded)
    done = set()
    for group in plan.groups:
        assert done.isdisjoint(group.nodes)
        assert done.issuperset(group.recomputed)
        done.update(group.nodes)
        assert all(flow.nodes[p].name in done for name in group.nodes for p in flow.producers[flow.number[name]])
    assert done == flow.number.keys()
    assert fusecost.score(loaded, [as_candidate(plan)], model)[0].time_us == pytest.approx(plan.time_us)
    assert fusecost.plan(fusecost.load_graph(source | {"nodes": source["nodes"][::-1]}), model, options) == plan


@pytest.mark.parametrize("strategy", ["greedy", "exact", "amend"])
@pytest.mark.parametrize("budget", ["budget_steps", "budget_seconds"])
def test_a_budget_stops_the_search_and_says_so(strategy, budget):
    loaded = graph({"x": [4096, 1], "b": [4096, 512]}, node("s", "Sin", "x"), node("t", "Mul", "s", "b"))
    starved, fed = (fusecost.plan(loaded, options=Options(strategy=strategy, **{budget: n})) for n in (0, 1000))
    assert (starved.stopped_early, fed.stopped_early) == (True, False)
    assert "stopped early" in starved.warnings[-1]
    assert sorted(name for group in starved.groups for name in group.nodes) == ["s", "t"]
    assert fed == fusecost.plan(loaded, options=Options(strategy=strategy))


def test_steps_bound_what_the_model_is_asked_and_buy_a_better_plan():
    times = []
    for steps in (0, 5, 20, 400):
        asked, table = [], Table(**{LONG[:length]: 10 for length in range(2, 21)})
        estimate = table.estimate
        table.estimate = lambda g, groups, asked=asked, estimate=estimate: asked.extend(groups) or estimate(g, groups)
        times.append(fusecost.plan(chain(LONG), table, Options(budget_steps=steps)).time_us)
        assert len(asked) <= len(LONG) + steps
    assert times == sorted(times, reverse=True)
    assert (times[0], times[-1]) == (200, 10)
