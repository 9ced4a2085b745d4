"""New candidates scored over HTTP, for each second of the server's processor time.

python benchmarks/new_candidates.py [ANOTHER_CHECKOUT]
"""

import os
import sys
import time
from contextlib import ExitStack
from operator import truediv
from statistics import median

import graphs
import httpx
from processes import environment
from serving import BATCH, CLIENT_CORE, ROUNDS, candidate, free_port, latencies, new_groups, request, running

import fusecost

REQUESTS = 40  # in a round


def processor_seconds(process):
    return time.clock_gettime(~process.pid << 3 | 2)  # Linux's clock for that process; /proc counts in steps of 10 ms


def start_server(stack, checkout, document):
    """Returns what scores some batches on it, and gives the candidates a second."""
    port = free_port()
    command = [sys.executable, "-m", "fusecost", "serve", "--port", str(port)]
    process = stack.enter_context(running(command, port, "/readyz", env=environment(checkout)))
    graph_id = httpx.post(f"http://127.0.0.1:{port}/v1/graphs", json=document, timeout=60).json()["id"]

    def rate(batches):
        before = processor_seconds(process)
        latencies(port, [request("/v1/score", {"graph_id": graph_id, "candidates": batch}) for batch in batches])
        return sum(map(len, batches)) / (processor_seconds(process) - before)

    return rate


def rates_in_words(rounds):
    """Each round has our rate, and then any peer's."""
    ours, *peers = zip(*rounds)
    ratios = [f", {median(map(truediv, ours, its)):.1f}x the peer's {median(its):,.0f}" for its in peers]
    return f"{median(ours):,.0f} a second{''.join(ratios)}"


def main(peers):
    document = graphs.layers(40_000)
    graph = fusecost.load_graph(document)
    unseen, rounds = iter(new_groups(graph)), []
    with ExitStack() as stack:
        servers = [start_server(stack, checkout, document) for checkout in (None, *peers)]
        os.sched_setaffinity(0, [CLIENT_CORE])
        for _ in range(ROUNDS + 1):
            batches = [[candidate(graph, next(unseen)) for _ in range(BATCH)] for _ in range(REQUESTS)]
            rounds.append([rate(batches) for rate in servers])
    print(f"new candidates: {rates_in_words(rounds[1:])}")


if __name__ == "__main__":
    main(sys.argv[1:])
