"""Times a batch: generates each candidate's code, builds all of it at once, and times each set of rivals together."""

from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import torch

from fusecost.compilers.inductor.timing.inputs import make_inputs
from fusecost.compilers.inductor.timing.lowering import generate
from fusecost.compilers.inductor.timing.reference import reference_graph
from fusecost.graph.types import Graph
from fusecost.model.targets.timing import Progress, Rivals

Built = Callable[[list[torch.Tensor]], object]


class InductorTimer:
    def __init__(self, device: str, threads: int) -> None:
        torch.set_num_threads(threads)
        self._device, self._backend = device, import_module(f"{__package__}.{device}")
        self._reference: Callable[[], object] | None = None

    def machine(self) -> dict[str, Any]:
        return dict(self._backend.describe())

    def time(self, batch: Sequence[Rivals], progress: Progress) -> None:
        sources = {}
        for rivals in batch:
            for job, graph in rivals.items():
                progress.touching([job])
                try:
                    sources[job] = generate(graph, self._device)
                except Exception as error:  # whatever PyTorch makes of an op that it cannot run
                    progress.failed(job, repr(error))
        progress.touching(list(sources))
        built = dict(zip(sources, self._build(list(sources.values()))))
        for rivals in batch:
            progress.waiting()
            with self._backend.exclusive():
                self._time_together({job: graph for job, graph in rivals.items() if job in built}, built, progress)

    def _build(self, sources: list[str]) -> list[Built]:
        """A CPU's speed drifts, so there the first batch also builds the reference kernel."""
        if self._reference or self._device != "cpu":
            return list(self._backend.build(sources))
        graph = reference_graph()
        *built, reference = self._backend.build([*sources, generate(graph, self._device)])
        self._reference = self._warmed_up(graph, reference)
        return list(built)

    def _time_together(self, rivals: Rivals, built: dict[int, Built], progress: Progress) -> None:
        runs = {}
        for job, graph in rivals.items():
            progress.touching([job])
            try:
                runs[job] = self._warmed_up(graph, built[job])
            except Exception as error:
                if self._device != "cpu" and not isinstance(error, torch.OutOfMemoryError):
                    raise  # any other error on a GPU spoils the whole process
                progress.failed(job, repr(error))
        progress.touching(list(runs))
        beside = [self._reference] if self._reference else []
        timed = self._backend.times_us([*runs.values(), *beside])
        times, noises = ({job: its[at] for job, its in zip(runs, timed)} for at in (0, 1))
        progress.timed(times, timed[-1][0] if beside else None, noises)

    def _warmed_up(self, graph: Graph, call: Built) -> Callable[[], object]:
        inputs = make_inputs(graph, self._device)

        def run() -> object:
            return call(list(inputs))  # a call empties its list

        run()
        torch.get_device_module(self._device).synchronize()
        return run
