"""Surveys programs one after another, into a data set of pairs. A later run goes on where this one ends."""

from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Lock
from time import monotonic
from typing import NamedTuple

from tqdm import tqdm

from fusecost.graph.types import Graph
from fusecost.measure.recording import Recording, sole_writer
from fusecost.measure.runner import AnyRunner
from fusecost.measure.tuning.surveyed import survey
from fusecost.measure.tuning.trials import Trials
from fusecost.model.cost_model import CostModel
from fusecost.search.options import Options
from fusecost.search.task import Task
from fusecost.training.dataset import read_dataset
from fusecost.training.recorded import Recorded, recorded_programs


class Extent(NamedTuple):
    seconds: float  # after which no further program is begun
    most: int  # changes, in a program's first round
    labels: float


def survey_programs(
    graphs: Iterable[Graph], model: CostModel, runners: Sequence[AnyRunner], folder: Path, extent: Extent
) -> tuple[int, Counter[str]]:
    """Returns how many changes it has timed, and why kernels have failed. A free runner takes the next graph."""
    with sole_writer(folder), tqdm(unit=" changes", disable=None) as bar:
        end, target, waiting, taking = monotonic() + extent.seconds, runners[0].describe().target, iter(graphs), Lock()
        recording, counts, failures = Recording(folder, target), list[int](), list[str]()
        model = model.on(target["device_spec"]) if model.follows_rates and "device_spec" in target else model
        earlier = recorded_programs(read_dataset(folder).pairs() if recording.stored else [])
        known = {each.graph.name: each.pairs for each in earlier}

        def next_graph() -> Graph | None:
            with taking:
                return next(waiting, None) if monotonic() < end and sum(counts) < extent.labels else None

        def work(runner: AnyRunner) -> None:
            for given in iter(next_graph, None):
                graph = model.target.compiler.as_timed_on(given, target)
                trials = Trials(graph, runner, Path(graph.name).stem, recording.add_pairs)
                timed = Recorded(graph, known.get(trials.program.name, [])).first
                counts.append(count := survey(Task(graph, model, Options()), model, trials, extent.most, timed))
                failures.extend(trials.failures.elements())
                bar.update(count)

        pool = ThreadPoolExecutor(len(runners))
        try:
            list(pool.map(work, runners))
        finally:  # after an interrupt, closing the runners ends what is under way
            end = 0
            pool.shutdown(wait=False)
        return sum(counts), Counter(failures)
