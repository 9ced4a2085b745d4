"""Feeds comparisons to benches until the budget or the candidates run out."""

import gzip
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import islice
from pathlib import Path
from time import monotonic
from typing import Any, Protocol

from tqdm import tqdm

from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.subgraph import extract
from fusecost.graph.types import Graph
from fusecost.measure.bench import Jobs, Outcome
from fusecost.measure.recording import Recording, sole_writer
from fusecost.measure.selection import Comparison, comparisons
from fusecost.model.cost_model import CostModel
from fusecost.model.shipped import SHIPPED
from fusecost.model.targets.compiler import Compiler
from fusecost.readers.graph_json import graph_to_json
from fusecost.readers.loading import read_content
from fusecost.support.errors import InputError, show

BATCH = range(4, 41)  # comparisons built at once
SECONDS_PER_COMPARISON = 0.6  # roughly; it only sizes the last batches
GRACE_SECONDS = 120  # for the last batch; the first build on a machine alone takes 20
MAX_SUITE_GRAPH_BYTES = 400_000  # larger graphs repeat their layers, and take long to search


class AnyBench(Protocol):
    def target(self) -> dict[str, Any]: ...

    def time(self, jobs: Jobs, seconds: float) -> Outcome: ...


def built_in_suite(target: str) -> Iterator[Graph]:
    """The graphs behind a shipped model: real architectures and hard patterns, at many shapes."""
    with gzip.open(SHIPPED.parent / "timings" / target / "graphs.jsonl.gz") as file:
        lines = [line for line in file if len(line) <= MAX_SUITE_GRAPH_BYTES]
    for line in random.Random(0).sample(lines, len(lines)):
        yield read_content(line).bind()


def profile(
    graphs: Iterator[Graph],
    compiler: Compiler,
    model: CostModel,
    benches: Sequence[AnyBench],
    folder: Path,
    seconds: float,
    stops_at_failure: bool = False,
) -> tuple[int, Counter[str]]:
    """Returns how many labels it added, and why the others failed."""
    start = monotonic()
    # Workers take turns on a GPU, so large batches would all end late, and an interrupt would lose them.
    largest = BATCH.start if compiler.timer_needs.gpus else BATCH[-1]
    pool, lock = ThreadPoolExecutor(len(benches)), sole_writer(folder)
    try:
        with lock, tqdm(total=round(seconds), bar_format="{l_bar}{bar}| {elapsed}{postfix}", mininterval=1) as bar:
            first, *others = pool.map(lambda bench: bench.target(), benches)
            if unlike := [other for other in others if _without_rates(other) != _without_rates(first)]:
                raise InputError(f"the workers differ, so their times do not mix: {show(first)} and {show(unlike[0])}")
            recording, failures = Recording(folder, first | {"workers": len(benches)}), Counter[str]()
            graphs = (compiler.as_timed_on(graph, first) for graph in graphs)
            waiting = comparisons(graphs, compiler, model, recording.done)
            running: dict[Future[Outcome], tuple[AnyBench, list[Comparison]]] = {}
            idle, started = list(benches), False
            while True:
                left = seconds - (monotonic() - start)
                # However short the budget, it gets one batch.
                while idle and (left > BATCH.start * SECONDS_PER_COMPARISON or not started):
                    size = min(max(int(left / SECONDS_PER_COMPARISON), BATCH.start), largest)
                    if not (batch := list(islice(waiting, size))):
                        break
                    bench, started = idle.pop(), True
                    running[pool.submit(bench.time, _jobs(batch), max(left, 0) + GRACE_SECONDS)] = bench, batch
                if not running:
                    return recording.labels, failures
                for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                    (bench, batch), outcome = running.pop(future), future.result()
                    times = map(outcome.times.get, range(3 * len(batch)))
                    references = [outcome.references.get(3 * position) for position in range(len(batch))]
                    recording.add([(comparison, list(islice(times, 3))) for comparison in batch], references)
                    failures.update(why[:160] for why in outcome.failures.values())
                    if failures and stops_at_failure:
                        return recording.labels, failures
                    idle.append(bench)
                bar.set_postfix_str(f"{recording.labels} labels", refresh=False)
                bar.update(min(round(monotonic() - start), round(seconds)) - bar.n)
    finally:
        pool.shutdown(wait=False)


def _without_rates(target: dict[str, Any]) -> dict[str, Any]:
    """Like machines never measure quite the same."""
    return target | {"device_spec": target.get("device_spec", {}) | {"rates": None}}


def _jobs(batch: list[Comparison]) -> Jobs:
    return [
        [
            (3 * position + side, graph_to_json(extract(graph, map(dataflow_of(graph).number.__getitem__, names))))
            for side, names in enumerate(groups)
        ]
        for position, (graph, groups) in enumerate(batch)
    ]
