import json
import tomllib

import pytest
from helpers import FIXTURES, ROOT, document, node

import fusecost
from fusecost.readers.graph_json import graph_to_json
from fusecost.search.origin import graph_hash


def small(shape=("n", 8), first="a", op="Sin", read="x", **attrs):
    nodes = node(first, op, "x", **attrs), node("b", "Add", first, read)
    return document({"x": list(shape), "z": list(shape)}, *nodes)


def hash_of(source, n=4):
    return graph_hash(fusecost.load_graph(source, {"n": n}))


def test_the_hash_follows_all_that_a_graph_computes():
    halves = small() | {"tensors": {name: {"shape": [4, 8], "dtype": "float16"} for name in "xz"}}
    strided = small()
    strided["tensors"]["x"]["strides"] = [1, 4]
    others = [small(first="c"), small(op="Cos"), small(read="z"), small(alpha=2), small(alpha=3), halves, strided]
    hashes = [hash_of(small()), hash_of(small(), 5), hash_of(small() | {"outputs": ["a", "b"]}), *map(hash_of, others)]
    assert len(set(hashes)) == len(hashes)


def test_the_hash_ignores_how_a_graph_is_written():
    source = small(p=1, q=2)
    other = small((4, 8), q=2, p=1) | {"name": "other", "fused": {"k": ["a", "b"]}, "sources": {"a": {"line": 3}}}
    other |= {"nodes": other["nodes"][::-1], "tensors": dict(reversed(other["tensors"].items()))}
    assert hash_of(source) == hash_of(other)


@pytest.mark.parametrize(
    ("name", "stored"),
    [
        ("graph-v1.json", "2351be4eb06697c23979d7057ff916a8"),
        ("graph-v1-ge.json", "e315413ad0935d17412d00a7a919aecf"),
        ("graph-v1-hlo.json", "99eb919472743ad8f2e3d0576a813149"),
    ],
)
def test_stored_plans_keep_their_graphs(name, stored):
    graph = fusecost.load_graph(FIXTURES / name)
    assert graph_hash(graph) == graph_hash(fusecost.load_graph(graph_to_json(graph))) == stored


def test_a_plan_records_what_was_asked_and_not_what_the_search_made_of_it():
    there, back = node("t", "Transpose", "x", perm=[1, 0]), node("u", "Transpose", "t", perm=[1, 0])
    graph = fusecost.load_graph(document({"x": ["n", "m"]}, there, back, node("y", "Sin", "u")), {"n": (1, 8), "m": 4})
    asked = {"cancel_trans_ops": True, "device": {"threads": 1}, "forbid": [["y"]]}
    plan = fusecost.plan(graph, options=fusecost.Options(**asked, rules=lambda graph, nodes: None))
    assert plan.removed
    assert (plan.graph_hash, plan.dims) == (graph_hash(graph), {"n": (1, 8), "m": 4})
    assert plan.options == asked | {"rules": "(own)"}
    assert plan.release == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert fusecost.Plan.from_json(json.loads(json.dumps(plan.to_json()))) == plan
