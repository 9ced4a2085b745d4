import random

import networkx as nx
import pytest

from fusecost.graph.order import components, disjoint_cycles


def random_producers(seed):
    rng = random.Random(seed)
    return [rng.sample(range(14), rng.choice([0, 1, 1, 2])) for _ in range(14)]


@pytest.mark.parametrize("seed", range(10))
def test_the_disjoint_cycles_are_cycles_and_leave_none(seed):
    producers = random_producers(seed)
    graph, cycles = nx.DiGraph(dict(enumerate(producers))), disjoint_cycles(producers)
    all_cycles = list(map(set, nx.simple_cycles(graph)))
    assert all(cycle in all_cycles for cycle in cycles)
    assert sum(map(len, cycles)) == len(set().union(*cycles))
    graph.remove_nodes_from(set().union(*cycles))
    assert nx.is_directed_acyclic_graph(graph)


@pytest.mark.parametrize("seed", range(10))
def test_components_come_in_the_order_of_their_vertices(seed):
    graph = nx.Graph(dict(enumerate(random_producers(seed))))
    assert components(range(14), graph.edges) == sorted(map(sorted, nx.connected_components(graph)))
