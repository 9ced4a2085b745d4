import gzip
import json
import random
from pathlib import Path

import networkx as nx
import pytest

import fusecost
from fusecost.features import schema
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.ops.dialect import DIALECTS
from fusecost.model.targets.target import Target

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests" / "fixtures"
DATASET = FIXTURES / "dataset-v1"
SAMPLES = ROOT.parent / "shared" / "samples"  # other people's files, which the repository does not hold
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="the vendors' sample files are not here")
EXAMPLE = ROOT / "examples" / "rotary_query.json"


def node(name, op, *inputs, **attrs):
    """A node whose one output has its name."""
    return {"name": name, "op": op, "inputs": list(inputs), "outputs": [name], "attrs": attrs}


def document(tensors, *nodes, outputs=None, dtype="float32"):
    described = {name: t if isinstance(t, dict) else {"shape": t, "dtype": dtype} for name, t in tensors.items()}
    outputs = nodes[-1]["outputs"] if outputs is None else outputs
    return {"version": 1, "name": "test", "tensors": described, "nodes": list(nodes), "outputs": outputs}


def graph(tensors, *nodes, **options):
    return fusecost.load_graph(document(tensors, *nodes, **options))


def row(graph, names=None, codegen="triton", **device):
    """The features of these nodes, or of all, by column name."""
    number = dataflow_of(graph).number
    group = Group(tuple(sorted(number[name] for name in names or number)))
    return dict(
        zip(schema.COLUMNS, Target({"codegen": codegen, "device_spec": device}).featurize(graph, [group])[0].tolist())
    )


def spellings(op):
    """Each name of one of our ops, in every dialect."""
    for dialect in DIALECTS.values():
        for name in dialect.ops.get(op.name, "").split():
            yield f"{dialect.name}.{name}" if dialect.name in ("aten", "hlo") else name


def random_document(seed, size=14):
    rng, nodes, values = random.Random(seed), [], ["x", "y"]
    for index in range(size):
        op, arity = rng.choice([("Add", 2), ("Mul", 2), ("Relu", 1), ("Sin", 1), ("MatMul", 2), ("aten.t.default", 1)])
        nodes.append(node(f"n{index}", op, *rng.choices(values[-6:], k=arity)))
        values.append(f"n{index}")
    rng.shuffle(nodes)
    return document({"x": [256, 256], "y": [256, 256]}, *nodes, outputs=values[-2:])


def shaped_document(seed, size):
    """With broadcasts and reductions, so that merges both help and hurt."""
    rng, nodes = random.Random(seed), []
    is_matrix = {"x": True, "column": False, "y": True}
    for name in (f"n{index}" for index in range(size)):
        a, b = rng.choices(list(is_matrix)[-5:], k=2)
        kind = rng.choice(["unary", "unary", "binary", "binary", "binary", "reduce", "matmul"])
        if kind == "reduce" and is_matrix[a]:
            nodes.append(node(name, "ReduceSum", a, axes=[1], keepdims=1))
        elif kind == "matmul":
            nodes.append(node(name, "MatMul", "y", a))
        elif kind == "binary":
            nodes.append(node(name, rng.choice(["Add", "Mul", "Div"]), a, b))
        else:
            nodes.append(node(name, rng.choice(["Sin", "Erf", "Relu", "Exp"]), a))
        is_matrix[name] = kind != "reduce" and (is_matrix[a] or (kind == "binary" and is_matrix[b]))
    return document({"x": [1024, 1024], "column": [1024, 1], "y": [1024, 1024]}, *nodes)


def all_partitions(names):
    if not names:
        yield []
        return
    for rest in all_partitions(names[1:]):
        yield [[names[0]], *rest]
        yield from ([*rest[:at], [names[0], *group], *rest[at + 1 :]] for at, group in enumerate(rest))


def as_candidate(plan):
    return {"groups": [[*group.nodes, *group.recomputed] for group in plan.groups]}


def dependencies(document):
    """The working nodes and their edges in networkx, worked out apart from the product."""
    writer = {tensor: n["name"] for n in document["nodes"] for tensor in n["outputs"]}
    dag = nx.DiGraph()
    dag.add_nodes_from(n["name"] for n in document["nodes"])
    dag.add_edges_from((writer[t], n["name"]) for n in document["nodes"] for t in n["inputs"] if t in writer)
    dag.add_edges_from((earlier, n["name"]) for n in document["nodes"] for earlier in n.get("after", ()))
    for view in (n["name"] for n in document["nodes"] if n["op"] == "aten.t.default"):
        dag.add_edges_from([(a, b) for a in dag.predecessors(view) for b in dag.successors(view)])
        dag.remove_node(view)
    return dag


def is_acyclic(dag, groups):
    owner = {name: index for index, group in enumerate(groups) for name in group}
    edges = [(owner.get(a, a), owner.get(b, b)) for a, b in dag.edges]
    return nx.is_directed_acyclic_graph(nx.DiGraph([(a, b) for a, b in edges if a != b]))


def shipped_documents(target):
    with gzip.open(ROOT / "data" / "timings" / target / "graphs.jsonl.gz") as lines:
        yield from map(json.loads, lines)


HOSTILE_NAMES = ("</script><b id=made>", "<img src=x onerror=f()>", 'a"]; x -> y [l="', "back\\n\\", "&amp; <!--", "層")


def chain_of(names):
    nodes = (node(name, "Relu", before) for before, name in zip(("x", *names), names))
    return document({"x": [64, 64]}, *nodes) | {"name": names[0]}
