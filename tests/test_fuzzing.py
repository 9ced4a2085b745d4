"""Damaged input to each parser of ours gives an InputError, or an answer made of finite numbers.

FUZZ_ROUNDS sets how many inputs each parser gets.
"""

import copy
import json
import os
import random
from math import isfinite

import pytest
from ge_files import as_text, convolutions
from helpers import EXAMPLE, FIXTURES, shipped_documents
from test_composites import composite, tensor
from test_profiles import HEADER, mul, table

import fusecost
from fusecost.graph.subgraph import extract
from fusecost.readers.graph_json import graph_to_json
from fusecost.readers.loading import read_content
from fusecost.training.profiles.reading import Join, read_profiles

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "300"))
MODELS = [fusecost.load_model(name) for name in ("inductor-cpu", "inductor-h200", "ascend", "xla-cpu")]
ODDITIES = [
    None,
    True,
    -1,
    0,
    1,
    2,
    7,
    2**31,
    2**55,
    2**70,
    1.5,
    "",
    "\ud800",
    "NC1HWC0",
    "FRACTAL_NZ",
    "bool",
    [],
    [[]],
    {},
]
ODDITIES += [
    [0],
    [-1],
    [2**27, 2**27],
    "Conv2D",
    "ConcatD",
    "SoftmaxV2",
    "MatMul",
    "Split",
    "Pooling",
    "Transpose",
    "Select",
]


def damaged(document, rng):
    document = copy.deepcopy(document)
    for _ in range(rng.choice([1, 1, 2, 4])):
        places, pending = [], [document]
        while pending:
            parent = pending.pop()
            for key in parent if isinstance(parent, dict) else range(len(parent)):
                places.append((parent, key))
                pending += [parent[key]] if isinstance(parent[key], dict | list) else []
        (parent, key), (donor, its_key) = rng.choices(places, k=2)
        parent[key] = copy.deepcopy(rng.choice([*rng.choices(ODDITIES, k=2), donor[its_key]]))
    return json.dumps(document).encode()


def mangled(content, rng):
    start, other = rng.randrange(len(content)), rng.randrange(len(content))
    patch = rng.choice([b"", b"-", b"9" * 30, b'"', b";", b"\n", b"\\", rng.randbytes(2), content[other : other + 30]])
    return content[:start] + patch + content[start + rng.choice([0, 1, 9]) :]


def real_fragments():
    graphs = [fusecost.load_graph(each) for each in shipped_documents("inductor-cpu") if 60 < len(each["nodes"]) < 200]
    return [graph_to_json(extract(graph, range(start, start + 6))) for graph in graphs[::8] for start in (0, 8)]


def plan_all(content):
    graph = read_content(content).bind()
    for model in MODELS:
        assert isfinite(fusecost.plan(graph, model, fusecost.Options(budget_steps=50)).time_us)


def count_refusals(read, inputs):
    refused = 0
    for content in inputs:
        try:
            read(content)
        except fusecost.InputError:
            refused += 1
        except BaseException as error:
            error.add_note(repr(content))
            raise
    assert 0 < refused < ROUNDS


@pytest.mark.parametrize("kind", ["json", "ge", "composite"])
def test_graph_documents(kind):
    rng, axis = random.Random(0), {"name": "axis", "value": [1]}
    seeds = {
        "json": lambda: [
            json.loads(EXAMPLE.read_text()),
            json.loads((FIXTURES / "graph-v1-ge.json").read_text()),
            *real_fragments(),
        ],
        "ge": lambda: [convolutions(fused, layers=1) for fused in (True, False)],
        "composite": lambda: [
            composite(
                ("Mul", [[tensor("x")]] * 2, tensor("a")), ("ReduceSum", [[tensor("a")]], tensor("b", [64]), axis)
            )
        ],
    }[kind]()
    count_refusals(plan_all, (damaged(rng.choice(seeds), rng) for _ in range(ROUNDS)))


def test_ge_text():
    rng, text = random.Random(0), as_text(convolutions(False, layers=1)).encode()
    count_refusals(plan_all, (mangled(text, rng) for _ in range(ROUNDS)))


def test_kernel_tables(tmp_path):
    rng, text = random.Random(0), table(tmp_path / "t.csv", HEADER, mul(4, 3), mul(8, 1.5)).read_bytes()

    def read(content):
        (tmp_path / "t.csv").write_bytes(content)
        assert all(isfinite(each.time_us) for each in read_profiles([tmp_path / "t.csv"], Join()).measured)

    count_refusals(read, (mangled(text, rng) for _ in range(ROUNDS)))


def test_candidates():
    rng, graph = random.Random(0), fusecost.load_graph(EXAMPLE)
    candidates = [json.loads(line) for line in EXAMPLE.with_name("candidates.jsonl").read_text().splitlines()]
    candidates.append({"nodes": ["cos", "mul_cos"], "writes": ["cos"], "marks": {"cos": "cut"}})
    count_refusals(
        lambda text: fusecost.score(graph, json.loads(text)), (damaged(candidates, rng) for _ in range(ROUNDS))
    )
