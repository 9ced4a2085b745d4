"""Large graphs of several kinds, made from a seed."""

import random

_UNARY = ("relu", "sigmoid", "tanh", "exp", "neg", "abs", "sqrt", "erf")
_BINARY = ("add", "mul", "sub", "div", "maximum")


class _Builder:
    def __init__(self):
        self.tensors, self.nodes = {}, []

    def input(self, *shape):
        self.tensors[name := f"x{len(self.tensors)}"] = {"shape": list(shape), "dtype": "float32"}
        return name

    def add(self, op, *inputs, **attrs):
        name = f"n{len(self.nodes)}"
        self.nodes.append(
            {"name": name, "op": f"aten.{op}.default", "inputs": inputs, "outputs": [name], "attrs": attrs}
        )
        return name

    def document(self, *outputs):
        nodes = [node | {"inputs": list(node["inputs"])} for node in self.nodes]
        return {"version": 1, "name": "generated", "tensors": self.tensors, "nodes": nodes, "outputs": list(outputs)}


def layers(count, seed=0):
    """Matmuls with about 20 random ops between them. No two layers have one width, so none repeats."""
    rng, graph, width = random.Random(seed), _Builder(), 64
    latest = graph.input(256, width)
    while len(graph.nodes) < count:
        latest, width = graph.add("mm", latest, graph.input(width, width + 1)), width + 1
        values = [latest]
        for _ in range(rng.randint(10, 28)):
            kind, recent = rng.random(), rng.choice(values[-3:])
            if kind < 0.45:
                values.append(graph.add(rng.choice(_UNARY), values[-1]))
            elif kind < 0.75:
                values.append(graph.add(rng.choice(_BINARY), values[-1], recent))
            elif kind < 0.9:
                values.append(graph.add(rng.choice(_BINARY), values[-1], graph.input(width)))
            else:
                values.append(graph.add("sub", values[-1], graph.add("amax", recent, dim=[1], keepdim=True)))
        latest = values[-1]
    return graph.document(latest)


def wide(count, seed=0):
    """One tensor that every node reads."""
    rng, graph = random.Random(seed), _Builder()
    shared = graph.add("relu", graph.input(256, 512))
    return graph.document(*(graph.add(rng.choice(_UNARY), shared) for _ in range(count - 1)))


def chain(count, seed=0):
    rng, graph = random.Random(seed), _Builder()
    latest = graph.input(256, 512)
    for _ in range(count):
        latest = graph.add(rng.choice(_UNARY), latest)
    return graph.document(latest)


def dense_skips(count, seed=0):
    """Each node also reads one from anywhere before it."""
    rng, graph = random.Random(seed), _Builder()
    values = [graph.input(256, 256)]
    for _ in range(count):
        values.append(graph.add("mm" if rng.random() < 0.1 else rng.choice(_BINARY), values[-1], rng.choice(values)))
    return graph.document(values[-1])
