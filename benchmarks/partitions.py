"""Whole partitions scored for each second of processor time on one core.

They go through `fusecost.score`, through `fusecost score`, and over HTTP.
"""

import argparse
import gzip
import json
import random
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from new_candidates import rates_in_words, start_server
from processes import ROOT, environment, use_one_core

import fusecost
from fusecost.graph.dataflow import dataflow_of, linked_pieces

GRAPHS = {"inductor-cpu": "olmo2.b64s1.bfloat16.backward", "xla-cpu": "jax_cosmo.db74f9da4b242523"}
COUNT, REQUESTS = 1000, (10, 100)  # partitions in a round, and in one request
# Each defines `score`, which takes a file of candidates. It is timed after a first call, so without the start.
IN_PYTHON = """
graph, read = fusecost.load_graph("graph.json"), {name: [*map(json.loads, open(name))] for name in ("first", "all")}
score = lambda name: fusecost.score(graph, read[name])
"""
BY_COMMAND = """
from fusecost.cli.main import main
score = lambda name: main(["score", "graph.json", name, "-o", "scores.jsonl", "--workers", "1"])
"""
TIMED = """
import json, time, fusecost
{}
score("first")
start = time.process_time()
score("all")
print(time.process_time() - start)
"""


def shipped_document(dataset, name):
    """Without its compiler's name, so that any checkout scores it with its default model."""
    with gzip.open(ROOT / "data/timings" / dataset / "graphs.jsonl.gz") as lines:
        document = next(json.loads(line) for line in lines if name.encode() in line)
    return {key: document[key] for key in ("version", "name", "tensors", "nodes", "outputs")}


def drawn(flow, rng):
    """A legal partition: a random order in which the nodes can run, in stretches of random lengths."""
    ranks = []
    for number, producers in enumerate(flow.producers):
        ranks.append(max([number + rng.uniform(0, 6), *(ranks[producer] + 0.001 for producer in producers)]))
    stretches = [[]]
    for number in sorted(range(len(ranks)), key=ranks.__getitem__):
        if number in flow.library_calls or rng.random() < 0.15:
            stretches.append([])
        if number not in flow.library_calls:
            stretches[-1].append(number)
    return [piece for nodes in filter(None, stretches) for piece in linked_pieces(flow, sorted(nodes), True)]


def with_splits(groups, rng):
    groups = list(groups)
    for _ in range(3):
        *rest, last = groups.pop(rng.randrange(len(groups)))
        groups += [[number] for number in rest] + [[last]]
    return groups


def with_trouble(flow, groups, rng):
    """A group computes a producer again, or takes in another group, which is seldom legal."""
    groups = with_splits(groups, rng)
    taker = groups.pop(rng.randrange(len(groups)))
    copies = [number for number in flow.producers[taker[0]] if number not in flow.library_calls]
    return [*groups, taker + (copies if rng.random() < 0.7 else groups.pop(rng.randrange(len(groups))))]


def kinds_of_partitions(flow, rng):
    base = drawn(flow, rng)
    return {
        "sharing most groups": lambda: with_splits(base, rng),
        "drawn apart": lambda: drawn(flow, rng),
        "recomputing or illegal": lambda: with_trouble(flow, base, rng),
    }


def in_process(code, checkout, document, candidates):
    with tempfile.TemporaryDirectory() as folder:
        for name, lines in {"graph.json": [document], "first": candidates[:1], "all": candidates}.items():
            Path(folder, name).write_text("".join(json.dumps(line) + "\n" for line in lines))
        command = [sys.executable, "-c", TIMED.format(code)]
        run = subprocess.run(command, cwd=folder, env=environment(checkout), capture_output=True, check=True)
    return len(candidates) / float(run.stdout)


def over_http(rate, size, candidates):
    return rate([candidates[start : start + size] for start in range(0, len(candidates), size)])


def compare(document, checkouts, rounds):
    flow, rng = dataflow_of(fusecost.load_graph(document)), random.Random(0)
    print(f"{document['name']}, with {len(flow.nodes)} nodes that do work")
    with ExitStack() as stack:
        ways = {
            way: [partial(in_process, code, checkout, document) for checkout in checkouts]
            for way, code in (("in Python", IN_PYTHON), ("by the command", BY_COMMAND))
        }
        for size in REQUESTS:
            servers = [start_server(stack, checkout, document) for checkout in checkouts]
            ways[f"over HTTP, {size} at a time"] = [partial(over_http, rate, size) for rate in servers]
        for kind, make in kinds_of_partitions(flow, rng).items():
            batches = [[{"groups": list(map(flow.names, make()))} for _ in range(COUNT)] for _ in range(rounds)]
            for way, sides in ways.items():
                rates = [[rate(batch) for rate in sides] for batch in batches]
                print(f"  {kind}, {way}: {rates_in_words(rates)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path, nargs="*", help="other checkouts")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    use_one_core()
    for named in GRAPHS.items():
        compare(shipped_document(*named), [None, *given.peers], given.rounds)
