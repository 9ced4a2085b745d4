"""Times changes to the marks on whole programs, each beside the kernels that it replaces.

The folder is a data set of the kernels. Its `pairs.jsonl` has a line for each change: the `program` in the shipped
suite, the `marks`, and the graph and the time of its kernels `before` and `after`.
"""

import argparse
import json
import random
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple

from timing_step import run_step

from fusecost.graph.dtypes import ITEM_BYTES
from fusecost.graph.types import Graph
from fusecost.measure.bench import Bench
from fusecost.measure.campaign import built_in_suite
from fusecost.measure.recording import Recording
from fusecost.measure.tuning.proposals import Proposal, Proposer
from fusecost.measure.tuning.trials import Trials
from fusecost.model.cost_model import CostModel
from fusecost.model.shipped import default_model
from fusecost.model.storage import load_model
from fusecost.search.changes import MarkedGraph, Structures

BOLDEST, AT_RANDOM = 3, 4  # changes of each program: those that the model likes best, and others to keep it honest
MAX_NODES, MAX_BYTES = 96, 2 << 30  # of one change's kernels
BATCH_SECONDS = 600


class Batch(NamedTuple):
    graph: Graph
    proposals: list[Proposal]
    trials: Trials


def chosen_changes(graph: Graph, model: CostModel, seen: set[Structures]) -> list[Proposal]:
    proposals = Proposer(graph, model).proposals(MarkedGraph(graph, {}, model.target))
    fresh = [each for each in proposals if each.structures not in seen and _is_affordable(graph, each)]
    fresh.sort(key=lambda each: -each.guess.speedup)
    others = fresh[BOLDEST:]
    chosen = fresh[:BOLDEST] + random.Random(graph.name).sample(others, min(AT_RANDOM, len(others)))
    seen.update(each.structures for each in chosen)
    return chosen


def _is_affordable(graph: Graph, proposal: Proposal) -> bool:
    kernels = proposal.changes[0].before
    written = sum(graph.tensors[name].numel * ITEM_BYTES[graph.tensors[name].dtype] for name in kernels.writes)
    return len(kernels.nodes) <= MAX_NODES and written <= MAX_BYTES


def programs(device: str, path: Path) -> Iterator[tuple[Graph, list[Proposal]]]:
    done = {json.loads(line)["program"] for line in path.read_text().splitlines()} if path.exists() else set()
    model, seen = load_model(default_model(device)), set()
    for graph in built_in_suite(default_model(device)):
        if graph.name not in done and (proposals := chosen_changes(graph, model, seen)):
            yield graph, proposals


def lines_of(batch: Batch, times: Sequence) -> Iterator[str]:
    for place, (proposal, timed) in enumerate(zip(batch.proposals, times)):
        if timed:
            change = proposal.changes[0]
            pair = {
                "program": batch.graph.name,
                "marks": change.marks,
                "chosen": "by the model" if place < BOLDEST else "at random",
                "predicted_speedup": round(proposal.guess.speedup, 3),
                "before": batch.trials.part(change.before).name,
                "after": batch.trials.part(change.after).name,
                "before_us": round(timed.before_us, 3),
                "after_us": round(timed.after_us, 3),
            }
            yield json.dumps(pair) + "\n"


def main(args: argparse.Namespace, benches: list[Bench]) -> None:
    path, pool = args.folder / "pairs.jsonl", ThreadPoolExecutor(len(benches))
    try:
        target, *_ = pool.map(lambda bench: bench.target(), benches)
        args.folder.mkdir(parents=True, exist_ok=True)
        recording, waiting, idle = Recording(args.folder, target), programs(args.device, path), list(benches)
        running: dict[Future, tuple[Bench, Batch]] = {}
        while True:
            while idle and (program := next(waiting, None)):
                (graph, proposals), bench = program, idle.pop()
                batch = Batch(graph, proposals, Trials(graph, bench, family=graph.name.partition(".")[0]))
                running[pool.submit(batch.trials.time, proposals, BATCH_SECONDS)] = bench, batch
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                bench, batch = running.pop(future)
                lines = list(lines_of(batch, future.result()))
                recording.add_whole(batch.trials.batches[0])
                with path.open("a") as file:
                    file.writelines(lines)
                print(f"{batch.graph.name}: {len(lines)} of {len(batch.proposals)} changes")
                idle.append(bench)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


if __name__ == "__main__":
    run_step(main, __doc__)
