"""Damaged input to each parser of ours gives an InputError, or an answer made of finite numbers.

FUZZ_ROUNDS sets how many inputs each parser gets.
"""

import json
import random
from math import isfinite

import pytest
from composites import composite, tensor
from fuzzing import ODDITIES, ROUNDS, count_refusals, damaged, mangled, real_fragments
from ge_files import as_text, convolutions
from helpers import EXAMPLE, FIXTURES
from profile_files import HEADER, mul, table

import fusecost
from fusecost.readers.loading import read_content
from fusecost.readers.timings.launches import Join
from fusecost.training.profiles import read_profiles

MODELS = [fusecost.load_model(name) for name in ("inductor-cpu", "inductor-h200", "ascend", "xla-cpu")]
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


def plan_all(content):
    graph = read_content(content).bind()
    for model in MODELS:
        assert isfinite(fusecost.plan(graph, model, fusecost.Options(budget_steps=50)).time_us)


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
