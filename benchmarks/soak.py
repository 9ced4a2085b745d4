"""Loads two workers with scores, uploads and plans for a minute, swaps their model every 5 s, and kills one midway."""

import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import graphs
from serving import free_port, running

import fusecost
from fusecost.model.storage import with_digest

SECONDS, CALLERS = 60, 4


def workers_of(process):
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return [int(pid) for pid in children if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def megabytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 10**6


def compile_graphs(url, seed, end):
    """As a compiler would: a new graph, some batches of scores, and a plan."""
    rng, outcomes = random.Random(seed), Counter()
    with fusecost.Client(url) as client:
        while time.monotonic() < end:
            graph = fusecost.load_graph(graphs.layers(200, rng.random()))
            for turn in range(50):
                pairs = [{"left": [f"n{at}"], "right": [f"n{at + 1}"]} for at in rng.sample(range(199), 32)]
                try:
                    client.score(graph, pairs) if turn else client.plan(graph)
                    outcomes["scored" if turn else "planned"] += 1
                except (fusecost.InputError, fusecost.ServiceUnavailableError) as error:
                    outcomes[f"FAILED: {error}"] += 1
    return outcomes


def main():
    shipped = map(fusecost.load_model, ("inductor-cpu", "inductor-h200"))
    models, port = [with_digest(replace(each, info=replace(each.info, name="chip"))) for each in shipped], free_port()
    with tempfile.TemporaryDirectory() as folder:
        fusecost.save_model(models[0], path := Path(folder, "chip.model"))
        flags = ["--port", str(port), "--workers", "2", "--model", str(path), "--cache-bytes", "32MiB"]
        command, cores = [sys.executable, "-m", "fusecost", "serve", *flags], os.sched_getaffinity(0)
        with running(command, port, "/readyz", cores) as process, ThreadPoolExecutor(CALLERS) as pool:
            end = time.monotonic() + SECONDS
            callers = [pool.submit(compile_graphs, f"http://127.0.0.1:{port}", seed, end) for seed in range(CALLERS)]
            for step in range(1, SECONDS // 5 + 1):
                time.sleep(5)
                print(f"{5 * step} s: workers hold {list(map(megabytes, workers := workers_of(process)))} MB")
                fusecost.save_model(models[step % 2], path)
                if step == SECONDS // 10:
                    os.kill(max(workers, key=megabytes), signal.SIGKILL)
                    print("killed the busier")
            print(dict(sum((caller.result() for caller in callers), Counter())))


if __name__ == "__main__":
    main()
