"""Surveys programs one after another, into a data set of pairs. A later run goes on where this one ends."""

import random
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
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
from fusecost.training.replay import Recorded, recorded_programs


class Extent(NamedTuple):
    seconds: float  # after which no further program is begun
    most: int  # changes, in a program's first round
    labels: float


def survey_programs(
    graphs: Sequence[Callable[[], Graph]], model: CostModel, runners: Sequence[AnyRunner], folder: Path, extent: Extent
) -> int:
    """Returns how many changes it has timed. The graphs are loaded in a random order, each when its turn comes."""
    with sole_writer(folder), ThreadPoolExecutor(len(runners)) as pool, tqdm(unit=" changes") as bar:
        end, target = monotonic() + extent.seconds, runners[0].describe().target
        recording, compiler = Recording(folder, target), model.target.compiler
        model = model.on(target["device_spec"]) if model.follows_rates else model
        earlier = recorded_programs(read_dataset(folder).pairs() if recording.stored else [])
        known, waiting = {each.graph.name: each.pairs for each in earlier}, random.Random(0).sample(graphs, len(graphs))

        def work(runner: AnyRunner) -> None:
            while waiting and monotonic() < end and bar.n < extent.labels:
                graph = compiler.as_timed_on(waiting.pop()(), target)
                trials = Trials(graph, runner, Path(graph.name).stem, recording.add_pairs)
                pairs = known.get(trials.program.name, [])
                timed = Recorded.of(graph, pairs).first
                task, most_bytes = Task(graph, model, Options()), compiler.timer_needs.max_bytes
                bar.update(survey(task, model, trials, extent.most, most_bytes, timed))

        try:
            list(pool.map(work, runners))
        finally:
            waiting.clear()
        return int(bar.n)
