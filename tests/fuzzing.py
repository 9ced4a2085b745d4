"""Damages documents and files at random."""

import copy
import json
import os

from helpers import shipped_documents

import fusecost
from fusecost.graph.subgraph import extract
from fusecost.readers.graph_json import graph_to_json

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "300"))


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
