"""Sends timings to a service's SQLite store while another caller scores, with the service on one core.

The callers share another core. Rounds with and without timings alternate.
"""

import argparse
import os
import random
import sys
import tempfile
import time
from http.client import HTTPConnection
from multiprocessing import Pool
from statistics import median, quantiles

import graphs
from serving import CLIENT_CORE, free_port, running

from fusecost.support.json_text import json_bytes, parse_json

NODES, ROUNDS, SECONDS = 2000, 7, 3
SCORES_A_SECOND, CANDIDATES = 100, 32


def post(connection, route, body):
    connection.request("POST", route, body)
    answer = connection.getresponse()
    content = answer.read()
    assert answer.status == 200, content
    return content


def stretch(rng):
    start = rng.randrange(NODES - 12)
    return [f"n{at}" for at in range(start, start + rng.randint(1, 12))]


def paced(port, route, bodies, a_second):
    """How long each took to be answered, with the answer."""
    connection, start, taken = HTTPConnection("127.0.0.1", port), time.perf_counter(), []
    for number, body in enumerate(bodies):
        time.sleep(max(start + number / a_second - time.perf_counter(), 0))
        began = time.perf_counter()
        answer = post(connection, route, body)
        taken.append((time.perf_counter() - began, answer))
    return taken, time.perf_counter() - start


def sent_a_second(port, graph_id, rows, a_second, count):
    rng = random.Random()
    batches = [[{"nodes": stretch(rng), "time_us": rng.uniform(5, 500)} for _ in range(rows)] for _ in range(count)]
    bodies = [
        json_bytes({"dataset": "d", "id": rng.random().hex(), "graph_id": graph_id, "timings": each})
        for each in batches
    ]
    taken, seconds = paced(port, "/v1/timings", bodies, a_second / rows)
    return sum(parse_json(answer)["stored"] for _, answer in taken) / max(seconds, count * rows / a_second)


def score_seconds(port, graph_id):
    rng = random.Random()
    asked = [[{"nodes": stretch(rng)} for _ in range(CANDIDATES)] for _ in range(SECONDS * SCORES_A_SECOND)]
    bodies = [json_bytes({"graph_id": graph_id, "candidates": each}) for each in asked]
    return [seconds for seconds, _ in paced(port, "/v1/score", bodies, SCORES_A_SECOND)[0]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=10_000, help="timings a second")
    parser.add_argument("--rows", type=int, default=500, help="in a request")
    parser.add_argument("--store", help="default: a temporary folder")
    args, port = parser.parse_args(), free_port()
    os.sched_setaffinity(0, [CLIENT_CORE])
    with tempfile.TemporaryDirectory() as folder, Pool(1) as sender:
        flags = ["--port", str(port), "--store", args.store or folder]
        with running([sys.executable, "-m", "fusecost", "serve", *flags], port, "/readyz"):
            uploaded = post(HTTPConnection("127.0.0.1", port), "/v1/graphs", json_bytes(graphs.layers(NODES, 0)))
            where, alone, beside, rates = (port, parse_json(uploaded)["id"]), [], [], []
            sent_a_second(*where, args.rows, args.rate, 2)
            score_seconds(*where)
            for _ in range(ROUNDS):
                alone += score_seconds(*where)
                sending = sender.apply_async(
                    sent_a_second, (*where, args.rows, args.rate, (SECONDS + 1) * args.rate // args.rows)
                )
                time.sleep(0.7)
                beside += score_seconds(*where)
                rates.append(sending.get())
            most = median(sent_a_second(*where, args.rows, 1e9, 40) for _ in range(ROUNDS))
    print(f"timings stored a second: {median(rates):,.0f} beside scores, and at most {most:,.0f} alone")
    for label, seconds in (("alone", alone), ("beside timings", beside)):
        middle, tail = 1000 * median(seconds), 1000 * quantiles(seconds, n=100)[-1]
        print(f"scores {label}: median {middle:.2f} ms, 99th percentile {tail:.2f} ms")


if __name__ == "__main__":
    main()
