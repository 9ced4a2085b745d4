"""Jraph: graph neural networks."""

from . import program


def _random_graph(inputs, width):
    import jax.numpy as jnp
    import jraph

    nodes, edges = inputs.size(2000), inputs.size(10_000)
    return jraph.GraphsTuple(
        nodes=inputs.normal(nodes, width),
        edges=inputs.normal(edges, width),
        globals=inputs.normal(1, width),
        senders=inputs.integers(edges, below=nodes),
        receivers=inputs.integers(edges, below=nodes),
        n_node=jnp.array([nodes]),
        n_edge=jnp.array([edges]),
    )


@program(third_party=True, benchmark=True)
def graph_network(inputs):
    """One round of updates to edges, nodes and globals."""
    import jax
    import jraph

    def layer(weights):
        return jraph.concatenated_args(lambda features: jax.nn.relu(features @ weights))

    def update(weights, graph):
        edge, node, whole = map(layer, weights)
        graph = jraph.GraphNetwork(edge, node, whole)(graph)
        return graph.edges, graph.nodes, graph.globals

    width = inputs.size(64)
    weights = [inputs.normal(parts * width, width) / width for parts in (4, 4, 3)]
    return update, [weights, _random_graph(inputs, width)]


@program(third_party=True)
def graph_convolution_gradient(inputs):
    import jax
    import jraph

    def loss(weights, graph):
        convolve = jraph.GraphConvolution(lambda nodes: jax.nn.elu(nodes @ weights), add_self_edges=True)
        return -jax.nn.log_softmax(convolve(convolve(graph)).nodes)[:, 0].mean()

    width = inputs.size(32)
    return jax.grad(loss), [inputs.normal(width, width) / width, _random_graph(inputs, width)]


@program(third_party=True)
def graph_attention(inputs):
    import jax
    import jraph

    def score(sent, received, edges):
        return jax.nn.leaky_relu((sent * received + edges).sum(-1, keepdims=True))

    def attend(weights, graph):
        return jraph.GAT(lambda nodes: nodes @ weights, score, jax.nn.elu)(graph).nodes

    width = inputs.size(48)
    return attend, [inputs.normal(width, width) / width, _random_graph(inputs, width)]
