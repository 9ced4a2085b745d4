"""Partitions are scored many at once in the core. Here that is compared with a plain way to score one."""

import random
from concurrent.futures import ThreadPoolExecutor
from math import fsum

import pytest
from helpers import graph, node, random_document

import fusecost
from fusecost import Options, Refusal
from fusecost.graph.cycles import schedule_partition
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.model.scorer import Estimate
from fusecost.search.legality.checks import Legality
from fusecost.search.partitions import judging
from fusecost.search.scoring import CandidateScorer
from fusecost.support.diagnostics import Diagnostic

MODEL = fusecost.load_model("inductor-h200")  # it has no timings of matmuls, so its estimates are of several kinds
NAMES = [f"n{index}" for index in range(40)]


def varied_graph(seed):
    """With views, a function's call and a random op; and with control edges or a loop."""
    document, rng = random_document(seed, len(NAMES)), random.Random(seed)
    nodes = {each["name"]: each for each in document["nodes"]}
    working = [name for name in NAMES if nodes[name]["op"] != "aten.t.default"]
    nodes[working[5]] |= {"op": "aten.rand_like.default", "inputs": nodes[working[5]]["inputs"][:1]}
    if seed % 3 == 1:
        for first, second in (sorted(rng.sample(range(len(working)), 2)) for _ in range(3)):
            nodes[working[second]]["after"] = [working[first]]
    if seed % 3 == 2:
        document["blocks"] = {"loop/body": {"nodes": NAMES[10:20], "runs": 7}}
    return fusecost.load_graph(document | {"folded": ["call"], "inlined": {"call": working[-2:]}})


def random_partitions(loaded, rng, count):
    flow = dataflow_of(loaded)
    planned = [list(group.nodes) for group in fusecost.plan(loaded, MODEL, Options(recompute=False)).groups]
    for _ in range(count):
        groups = [list(names) for names in planned if rng.random() < 0.8]
        for names in rng.choices(groups, k=rng.choice([0, 1, 1, 2])):
            producers = flow.names(flow.producers[flow.number[names[0]]])
            names += rng.choice(
                [producers[:1], producers, [rng.choice(NAMES)], [rng.choice(["call", "call", "ghost"])]]
            )
        if rng.random() < 0.1:
            groups += [flow.names(flow.unrepeatable)] * 2
        rng.shuffle(groups)
        yield groups


def plain_schedule(flow, parts):
    """None if the groups wait for each other."""
    parts, home = flow.with_the_rest_alone(parts), {}
    needs = [{producer for number in nodes for producer in flow.producers[number]} - set(nodes) for nodes in parts]
    order = [place for place, needed in enumerate(needs) if not needed]
    for place in order:
        for number in parts[place]:
            home.setdefault(number, place)
            order += [other for other, needed in enumerate(needs) if other not in order and needed <= home.keys()]
    if len(order) < len(parts):
        return None
    if sum(map(len, parts)) == len(flow.nodes):
        return list(map(Group, parts))
    loaded = flow.results.union(*(flow.loads(Group(nodes)) for nodes in parts))
    made = ([t for n in nodes if home[n] == at for t in flow.nodes[n].outputs] for at, nodes in enumerate(parts))
    return [Group(nodes, loaded.intersection(tensors)) for nodes, tensors in zip(parts, made)]


def plain_groups(loaded, options, named):
    """Or a refusal, or only its code."""
    flow, legality = dataflow_of(loaded), Legality(loaded, options, MODEL.info)
    if flow.first_unknown(name for names in named for name in names):
        return "unknown_node"
    parts = sorted(flow.each_named(named), key=lambda nodes: (len(nodes), nodes))
    if not options.recompute and len(set().union(*parts)) < sum(map(len, parts)):
        return "recompute"
    groups, scheduled = plain_schedule(flow, parts), schedule_partition(flow, parts)
    assert groups == (None if isinstance(scheduled, Refusal) else scheduled)
    if groups is None:
        return scheduled
    refusals = [*map(legality.refusal, groups), legality.partition_refusal(group.nodes for group in groups)]
    return next(filter(None, refusals), groups)


def assert_is_the_sum(score, loaded, groups):
    flow = dataflow_of(loaded)
    singles = [Group((number,)) for number in range(len(flow.nodes))]
    estimates = dict(zip(groups + singles, MODEL.estimate(loaded, groups + singles)))

    def total(some, field=0):
        return fsum(estimates[group][field] * flow.runs_of(group.nodes) for group in some)

    assert (score.time_us, score.low_us, score.high_us) == tuple(total(groups, field) for field in range(3))
    assert score.baseline_us == total(singles)
    fused, apart = total(set(groups) - set(singles)), total(set(singles) - set(groups))
    assert score.p_gain == (MODEL.info.gain_curve.p_gain(apart, fused) if fused else 0)
    bases = {estimates[group].basis for group in groups}
    assert score.basis == (bases.pop() if len(bases) == 1 else "mixed")
    assert set(score.untimed_ops) == {name for group in groups for name in estimates[group].untimed_ops}


@pytest.mark.parametrize(
    ("options", "codes"),
    [
        ({}, {"cycle", "unknown_node", "opaque", "disconnected", "boundary", "recompute"}),
        ({"recompute": False, "horizontal": False}, {"recompute", "horizontal"}),
        ({"max_nodes": 4, "rules": "none"}, {"max_nodes"}),
        ({"max_arguments": 5}, {"max_arguments"}),
        ({"force_ops": [["Relu", "Sin"]]}, {"forced"}),
        ({"forbid_ops": [["Relu", "Sin"]]}, {"forbidden"}),
        ({"rules": "ascend"}, {"cube"}),
    ],
)
def test_partitions_score_together_as_each_does_the_plain_way(options, codes, monkeypatch):
    monkeypatch.setattr(judging, "BATCH_NODES", 500)
    options, seen = Options(**options), set()
    for seed in range(3):
        loaded = varied_graph(seed)
        partitions = list(random_partitions(loaded, random.Random(seed), 40))
        scores = fusecost.score(loaded, [{"groups": named} for named in partitions], MODEL, options)
        for score, named in zip(scores, partitions, strict=True):
            expected = plain_groups(loaded, options, named)
            seen.add(score.reason and score.reason.code)
            if isinstance(expected, list):
                assert_is_the_sum(score, loaded, expected)
            else:
                assert expected in (score.reason, score.reason.code)
    assert seen >= {None, *codes}


def test_a_cycle_of_groups_is_told_edge_by_edge():
    nodes = node("a", "Relu", "x"), node("b", "Neg", "x"), node("c", "Add", "a", "b"), node("d", "Mul", "a", "b")
    [score] = fusecost.score(graph({"x": [64]}, *nodes, outputs=["c", "d"]), [{"groups": [["a", "c"], ["b", "d"]]}])
    assert score.reason.message.endswith(": a -> d -> b -> c -> a")


def test_threads_that_share_a_scorer_get_what_one_gets(monkeypatch):
    monkeypatch.setattr("fusecost.search.cache.MAX_ENTRIES", 20)  # so that they also forget under each other
    loaded = varied_graph(0)
    candidates = [{"groups": named} for named in random_partitions(loaded, random.Random(0), 60)]
    scorer = CandidateScorer(loaded, MODEL, Options())
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(scorer.score, [candidates] * 8)) == [fusecost.score(loaded, candidates, MODEL)] * 8


class Noting:
    """Each estimate's note names its nodes."""

    info = MODEL.info

    def __init__(self):
        self.asked = []

    def estimate(self, loaded, groups):
        names = ["".join(dataflow_of(loaded).names(group.nodes)) for group in groups]
        self.asked += names
        return [Estimate(1.0, 1.0, 1.0, "analytical", note=Diagnostic("test", each)) for each in names]


def test_a_scorer_is_asked_once_about_a_group_and_never_about_an_illegal_partitions():
    nodes = node("a", "Relu", "x"), node("b", "Neg", "a"), node("c", "Sin", "b"), node("d", "MatMul", "c", "c")
    candidates = [{"groups": groups} for groups in ([["a", "b"], ["c", "d"]], [["b", "c"]], [["c", "b"]], [["d"]])]
    scores = fusecost.score(graph({"x": [8, 8]}, *nodes), candidates, scorer := Noting())
    assert sorted(scorer.asked) == ["a", "b", "bc", "c", "d"]
    assert [score.note for score in scores] == [None, "bc", "bc", "a"]


@pytest.mark.parametrize("odd", ["a\0b", "\0", "\ud800", "層"])
def test_any_text_may_be_a_name(odd):
    loaded = graph({"x": [64]}, node("a", "Relu", "x"), node("b", "Neg", "a"), node(odd, "Sin", "b"))
    for candidate in ({"groups": [["b", odd], ["a"]]}, {"nodes": ["b", odd]}):
        [alone] = fusecost.score(loaded, [candidate])
        assert alone.gain_us == pytest.approx(fusecost.score(loaded, [{"left": ["b"], "right": [odd]}])[0].gain_us)
        assert fusecost.score(loaded, [candidate] * 20) == [alone] * 20
    assert fusecost.score(loaded, [{"groups": [["a", odd + "\0"]]}])[0].reason.code == "unknown_node"
