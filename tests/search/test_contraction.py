"""The core's merging and its cycle check, against networkx."""

import random
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest
from helpers import graph, node

import fusecost
from fusecost.model.baselines import FuseEverything
from fusecost.search.merging.merger import Merger
from fusecost.support.native.core import CoreError


def merger(producers, start=None, siblings=(), loners=(), max_nodes=64):
    start = start or [(number,) for number in range(len(producers))]
    limits = {"max_nodes": max_nodes, "siblings": siblings, "loners": loners, "tries": {}}
    return Merger(producers, start, np.ones(len(start)), **limits)


def merged(its, rng):
    """Every pair gains, by a random amount."""
    while pairs := its.advance(may_propose=True):
        indices = np.arange(len(pairs.unions))
        its.enqueue(indices, np.array([rng.random() - 1 for _ in indices]) + pairs.costs.sum(axis=1), 0 * indices)
    return [nodes for nodes, _ in its.groups()]


def contracted(producers, groups):
    """The groups must hold each node once, and come in an order in which they can run."""
    place = {number: at for at, nodes in enumerate(groups) for number in nodes}
    assert sorted(number for nodes in groups for number in nodes) == list(range(len(producers)))
    edges = {(place[source], place[number]) for number, sources in enumerate(producers) for source in sources}
    assert all(source <= target for source, target in edges)
    return nx.DiGraph([(source, target) for source, target in edges if source != target])


@pytest.mark.parametrize(("size", "window", "seeds"), [(12, 12, 200), (60, 8, 40), (400, 400, 4), (400, 30, 4)])
def test_merging_closes_no_cycle_and_stops_only_at_one(size, window, seeds):
    for rng in map(random.Random, range(seeds)):
        earlier = [range(max(number - window, 0), number) for number in range(size)]
        producers = [rng.sample(each, min(rng.randint(1, 2), len(each))) for each in earlier]
        loners = set(rng.sample(range(size), size // 3))
        siblings = [sorted(rng.sample(range(size), 2)) for _ in range(size // 6)]
        groups = merged(merger(producers, siblings=siblings, loners=loners, max_nodes=5), rng)
        dag = contracted(producers, groups)
        for a, b in nx.transitive_reduction(dag).edges:  # the edges with no other path beside them
            assert len(groups[a] + groups[b]) > 5 or not loners.isdisjoint(groups[a] + groups[b])


@pytest.mark.parametrize("in_order", [True, False])
def test_two_long_branches_are_zipped_together(in_order):
    length = 3000
    producers = [[number - 1] if number % length else [] for number in range(2 * length)]
    rungs = [(number, number + length) for number in range(0, length, 3)]
    loners = [number for number in range(2 * length) if number % 3]
    its = merger(producers, siblings=rungs, loners=loners)
    groups = merged(its, ConstantGain() if in_order else random.Random(0))
    contracted(producers, groups)
    assert [nodes for nodes in groups if len(nodes) > 1] == rungs


class ConstantGain:
    def random(self):
        return 0.5


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_path_through_many_groups_is_a_cycle_only_if_it_comes_back(is_linked):
    def branch(name, source):
        names = [source, *(f"{name}{index}" for index in range(100))]
        return [node(later, "MatMul", earlier, "w") for earlier, later in pairwise(names)]

    nodes = [node("first", "Relu", "x"), *branch("a", "first"), *branch("b", "a99" if is_linked else "x")]
    loaded = graph({"x": [8, 8], "w": [8, 8]}, *nodes, node("last", "Add", "first", "b99"), outputs=["a99", "last"])
    plan = fusecost.plan(loaded, FuseEverything(fusecost.load_model().info), fusecost.Options(recompute=False))
    assert (("first", "last") in [group.nodes for group in plan.groups]) != is_linked


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"producers": [[], [2]]}, "out of range"),
        ({"start": [(1,), (0,)]}, "comes before"),
        ({"start": [(0,)]}, "in no group"),
        ({"start": [(0, 1), (1,)]}, "in two groups"),
        ({"start": [(1, 0)]}, "do not rise"),
        ({"start": [(), (0, 1)]}, "is empty"),
        ({"siblings": [[0, 7]]}, "out of range"),
        ({"loners": [-1]}, "negative"),
    ],
)
def test_a_wrong_problem_is_refused(arguments, problem):
    with pytest.raises(CoreError, match=problem):
        merger(**{"producers": [[], [0]]} | arguments)


def test_only_a_proposed_pair_can_be_queued():
    its = merger([[], [0]])
    assert its.advance(may_propose=True).sides(0) == ((0,), (1,))
    with pytest.raises(CoreError, match="outside its array"):
        its.enqueue(np.array([1]), np.zeros(1), np.array([0]))
