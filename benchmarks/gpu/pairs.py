"""Times changes to the marks on whole programs, each beside the kernels that it replaces, into a data set of pairs."""

import argparse
import random
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from timing_step import run_step

from fusecost.graph.dataflow import Group
from fusecost.graph.dtypes import ITEM_BYTES
from fusecost.graph.types import Graph
from fusecost.measure.choosing.by_model import built_in_suite
from fusecost.measure.recording import Recording
from fusecost.measure.runner import Runner
from fusecost.measure.tuning.measured import Effort, Measured
from fusecost.measure.tuning.trials import Trial, Trials
from fusecost.model.cost_model import CostModel
from fusecost.model.shipped import default_model
from fusecost.model.storage import load_model
from fusecost.search.climbing.timed import Structures
from fusecost.search.own_plan import own_plan
from fusecost.training.dataset import family

BOLDEST, AT_RANDOM = 3, 4  # changes of each program: those that the model likes best, and others to keep it honest
MAX_NODES, MAX_BYTES = 96, 2 << 30  # of one change's kernels
BATCH_SECONDS = 600


def chosen_trials(graph: Graph, model: CostModel, seen: set[Structures]) -> list[Trial]:
    plan = own_plan(graph, model.target)
    cost = Measured(plan, model, Trials(graph, None), Effort(seconds=60))
    changes = (plan.change([edit]) for place in cost.places() for edit in plan.edits_in(place))
    proposals = cost.proposals(list(filter(None, changes)))
    fresh = [each for each in proposals if each.structures not in seen and _is_affordable(graph, *each.before)]
    fresh.sort(key=lambda each: cost.once_us(each.after) / cost.once_us(each.before))
    others = fresh[BOLDEST:]
    chosen = fresh[:BOLDEST] + random.Random(graph.name).sample(others, min(AT_RANDOM, len(others)))
    seen.update(each.structures for each in chosen)
    return list(map(cost.trial, chosen))


def _is_affordable(graph: Graph, kernels: Group) -> bool:
    written = sum(graph.tensors[name].numel * ITEM_BYTES[graph.tensors[name].dtype] for name in kernels.writes)
    return len(kernels.nodes) <= MAX_NODES and 0 < written <= MAX_BYTES


def programs(device: str) -> Iterator[tuple[Graph, list[Trial]]]:
    model, seen = load_model(default_model(device)), set()
    for graph in built_in_suite(default_model(device)):
        if trials := chosen_trials(graph, model, seen):
            yield graph, trials


def main(args: argparse.Namespace, runners: list[Runner]) -> None:
    pool = ThreadPoolExecutor(len(runners))
    try:
        target, *_ = pool.map(lambda runner: runner.describe().target, runners)
        args.folder.mkdir(parents=True, exist_ok=True)
        recording, waiting, idle = Recording(args.folder, target), programs(args.device), list(runners)
        running: dict[Future, tuple[Runner, str]] = {}
        while True:
            while idle and (program := next(waiting, None)):
                graph, changes = program
                trials = Trials(graph, idle[-1], family(graph), recording.add_pairs)
                if trials.program.name not in recording.stored:
                    running[pool.submit(trials.time, changes, BATCH_SECONDS)] = idle.pop(), graph.name
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                (runner, name), times = running.pop(future), future.result()
                print(f"{name}: {sum(map(bool, times))} of {len(times)} changes")
                idle.append(runner)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


if __name__ == "__main__":
    run_step(main, __doc__)
