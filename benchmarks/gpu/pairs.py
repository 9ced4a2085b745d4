"""Times changes to the marks on whole programs, each beside the kernels that it replaces, into a data set of pairs."""

import argparse
import random
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from timing_step import run_step

from fusecost.graph.dtypes import ITEM_BYTES
from fusecost.graph.types import Graph
from fusecost.measure.bench import Bench
from fusecost.measure.campaign import built_in_suite
from fusecost.measure.recording import Recording
from fusecost.measure.tuning.climbing import trial_of
from fusecost.measure.tuning.proposals import Proposal, Proposer
from fusecost.measure.tuning.trials import Trial, Trials
from fusecost.model.cost_model import CostModel
from fusecost.model.shipped import default_model
from fusecost.model.storage import load_model
from fusecost.search.changes import MarkedGraph, Structures
from fusecost.training.dataset import family

BOLDEST, AT_RANDOM = 3, 4  # changes of each program: those that the model likes best, and others to keep it honest
MAX_NODES, MAX_BYTES = 96, 2 << 30  # of one change's kernels
BATCH_SECONDS = 600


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


def programs(device: str) -> Iterator[tuple[Graph, list[Trial]]]:
    model, seen = load_model(default_model(device)), set()
    for graph in built_in_suite(default_model(device)):
        if proposals := chosen_changes(graph, model, seen):
            yield graph, list(map(trial_of, proposals))


def main(args: argparse.Namespace, benches: list[Bench]) -> None:
    pool = ThreadPoolExecutor(len(benches))
    try:
        target, *_ = pool.map(lambda bench: bench.target(), benches)
        args.folder.mkdir(parents=True, exist_ok=True)
        recording, waiting, idle = Recording(args.folder, target), programs(args.device), list(benches)
        running: dict[Future, tuple[Bench, str]] = {}
        while True:
            while idle and (program := next(waiting, None)):
                graph, changes = program
                trials = Trials(graph, idle[-1], family(graph), recording)
                if trials.program.name not in recording.stored:
                    running[pool.submit(trials.time, changes, BATCH_SECONDS)] = idle.pop(), graph.name
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                (bench, name), times = running.pop(future), future.result()
                print(f"{name}: {sum(map(bool, times))} of {len(times)} changes")
                idle.append(bench)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


if __name__ == "__main__":
    run_step(main, __doc__)
