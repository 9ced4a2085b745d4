"""Times the service beside MLServer's LightGBM runtime on the same trees, each on one core, in alternating rounds.

MLServer pins other releases of FastAPI, so give it an environment of its own:

    python -m venv peer && peer/bin/pip install mlserver mlserver-lightgbm
    python benchmarks/serving.py peer/bin/mlserver
"""

import json
import os
import random
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from itertools import cycle
from pathlib import Path
from statistics import median

import graphs
import httpx
import numpy as np

import fusecost
from fusecost.features.program import program_of
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.model.tree_inputs import INPUT_NAMES

ROUNDS, BATCH = 7, 256
SERVER_CORE, CLIENT_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def running(command, port, ready, cores=(SERVER_CORE,), env=None):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=env, preexec_fn=lambda: os.sched_setaffinity(0, cores), **quiet) as process:
        try:
            while process.poll() is None:
                try:
                    httpx.get(f"http://127.0.0.1:{port}{ready}").raise_for_status()
                    break
                except httpx.HTTPError:
                    time.sleep(0.2)
            yield process
        finally:
            process.terminate()


def request(path, document, raw=b""):
    header = json.dumps(document, separators=(",", ":")).encode()
    extra = f"Inference-Header-Content-Length: {len(header)}\r\n" * bool(raw)
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n{extra}"
    return f"{head}Content-Length: {len(header) + len(raw)}\r\n\r\n".encode() + header + raw


def latencies(port, requests):
    """One connection, one request at a time. A library's client would take longer than the service does."""
    with socket.create_connection(("127.0.0.1", port)) as connection, connection.makefile("rb") as answers:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        seconds = []
        for each in requests:
            start = time.perf_counter()
            connection.sendall(each)
            head = b"".join(iter(answers.readline, b"\r\n")).lower()
            body = answers.read(int(head.partition(b"content-length:")[2].split()[0]))
            seconds.append(time.perf_counter() - start)
            assert head.startswith(b"http/1.1 200"), body
        return np.array(seconds)


def new_groups(graph):
    """Legal groups of 2 to 8 nodes, no two of which are the same computation."""
    flow = dataflow_of(graph)
    runs = (tuple(range(start, start + size)) for size in range(2, 9) for start in range(len(flow.nodes) - size))
    groups = [Group(nodes) for nodes in runs if flow.library_calls.isdisjoint(nodes)]
    groups = list(dict(zip(program_of(graph).structures(groups), groups)).values())
    random.Random(0).shuffle(groups)
    scores = fusecost.score(graph, [candidate(graph, group) for group in groups])
    return [group for group, score in zip(groups, scores) if score.legal]


def candidate(graph, group):
    return {"nodes": [dataflow_of(graph).nodes[number].name for number in group.nodes]}


def rows_request(model, rows, is_binary=False):
    tensor = {"name": "features", "shape": list(rows.shape), "datatype": "FP32"}
    if is_binary:
        tensor["parameters"] = {"binary_data_size": rows.nbytes}
        return request(f"/v2/models/{model}/infer", {"inputs": [tensor]}, rows.tobytes())
    return request(f"/v2/models/{model}/infer", {"inputs": [tensor | {"data": rows.ravel().tolist()}]})


def start_peer(stack, executable, model):
    folder, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_port()
    (folder / "model.bst").write_text(model.predictor.forest.text)
    described = {"name": "trees", "implementation": "mlserver_lightgbm.LightGBMModel"}
    (folder / "model-settings.json").write_text(json.dumps(described | {"parameters": {"uri": "./model.bst"}}))
    ports = {"http_port": port, "grpc_port": free_port(), "metrics_port": free_port(), "metrics_dir": str(folder)}
    fastest = {"parallel_workers": 0, "debug": False, "environments_dir": str(folder)}
    (folder / "settings.json").write_text(json.dumps({"host": "127.0.0.1", **ports, **fastest}))
    stack.enter_context(running([executable, "start", folder], port, "/v2/models/trees/ready"))
    return port


def main(mlserver):
    document, model = graphs.layers(40_000), fusecost.load_model()
    graph = fusecost.load_graph(document)
    groups = new_groups(graph)
    rows = model.target.featurize(graph, groups[: 8 * BATCH])
    names = model.predictor.forest.feature_names
    inputs = model.predictor.roofline.tree_inputs(rows)[:, [INPUT_NAMES.index(name) for name in names]]
    with ExitStack() as stack:
        ours = free_port()
        stack.enter_context(running([sys.executable, "-m", "fusecost", "serve", "--port", str(ours)], ours, "/readyz"))
        peer = start_peer(stack, mlserver, model)
        os.sched_setaffinity(0, [CLIENT_CORE])
        graph_id = httpx.post(f"http://127.0.0.1:{ours}/v1/graphs", json=document, timeout=60).json()["id"]
        unseen = iter(groups)

        def scores(size):
            candidates = [candidate(graph, next(unseen)) for _ in range(size)]
            return request("/v1/score", {"graph_id": graph_id, "candidates": candidates})

        def repeated(name, table, size, is_binary=False):
            requests = cycle([rows_request(name, table[at : at + size], is_binary) for at in range(0, 8 * size, size)])
            return lambda: next(requests)

        works = {  # the port, what makes a request, the items in one, and the requests in a round
            "new candidates": (ours, lambda: scores(BATCH), BATCH, 40),
            "rows as JSON": (ours, repeated(model.info.name, rows, BATCH), BATCH, 60),
            "rows in binary": (ours, repeated(model.info.name, rows, BATCH, True), BATCH, 120),
            "MLServer, rows as JSON": (peer, repeated("trees", inputs, BATCH), BATCH, 20),
            "one candidate": (ours, lambda: scores(1), 1, 1500),
            "MLServer, one row": (peer, repeated("trees", inputs, 1), 1, 500),
        }
        timed = {name: [] for name in works}
        for _ in range(ROUNDS + 1):
            for name, (port, make, _, count) in works.items():
                timed[name].append(latencies(port, [make() for _ in range(count)]))
    rates = {name: np.array([works[name][2] / each.mean() for each in rounds[1:]]) for name, rounds in timed.items()}
    for name, rate in rates.items():
        ratio = median(rate / rates["MLServer, one row" if works[name][2] == 1 else "MLServer, rows as JSON"])
        middle, worst = np.percentile(np.concatenate(timed[name][1:]), [50, 99]) * 1000
        print(f"{name}: {median(rate):,.0f} a second, {ratio:.1f}x MLServer; {middle:.2f} ms, and {worst:.2f} at 99%")


if __name__ == "__main__":
    main(sys.argv[1])
