import networkx as nx
from hypothesis import given, settings
from hypothesis import strategies as st

from fusecost.search.merging.contraction import ContractedGraph


@settings(max_examples=300)
@given(st.randoms(use_true_random=False), st.integers(2, 16), st.sampled_from([0.1, 0.2, 0.5]))
def test_contraction_agrees_with_networkx(rng, size, density):
    producers = [[source for source in range(vertex) if rng.random() < density] for vertex in range(size)]
    ours, theirs = ContractedGraph(dict(enumerate(producers))), nx.DiGraph()
    theirs.add_nodes_from(range(size))
    theirs.add_edges_from((source, vertex) for vertex in range(size) for source in producers[vertex])
    for _ in range(size):
        if len(theirs) < 2:
            break
        kept, absorbed = rng.sample(sorted(theirs), 2)
        merged = nx.contracted_nodes(theirs, kept, absorbed, self_loops=False)
        legal = nx.is_directed_acyclic_graph(merged)
        assert ours.can_merge(kept, absorbed) == legal
        assert ours.merge(kept, absorbed) == legal
        theirs = merged if legal else theirs
        assert {(a, b) for a in ours.successors for b in ours.successors[a]} == set(theirs.edges)
        assert {(a, b) for b in ours.predecessors for a in ours.predecessors[b]} == set(theirs.edges)
        assert all(ours.rank[a] < ours.rank[b] for a, b in theirs.edges)
        assert len(set(ours.rank.values())) == len(theirs)
