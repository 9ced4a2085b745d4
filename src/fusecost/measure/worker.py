"""The process that compiles and times. It takes a batch at a time, and tells the Bench how that goes."""

import gc
import sys
from collections.abc import Mapping, Sequence

from fusecost.graph.types import Graph
from fusecost.measure.bench import Jobs
from fusecost.model.targets.registry import find_compiler
from fusecost.readers.graph_json import read_json_graph
from fusecost.support.errors import InputError
from fusecost.support.workers import Supervisor


class _Reporter:
    def __init__(self, supervisor: Supervisor) -> None:
        self._send = supervisor.send

    def touching(self, jobs: Sequence[int]) -> None:
        self._send({"at": list(jobs)})

    def waiting(self) -> None:
        self._send({"waiting": True})

    def failed(self, job: int, why: str) -> None:
        self._send({"failures": {job: why}})

    def timed(self, times: Mapping[int, float], reference_us: float | None = None) -> None:
        self._send({"times": dict(times), "references": dict.fromkeys(times, reference_us) if reference_us else {}})


def _read(batch: Jobs, reporter: _Reporter) -> list[dict[int, Graph]]:
    comparisons: list[dict[int, Graph]] = [{} for _ in batch]
    for comparison, jobs in zip(comparisons, batch):
        for job, document in jobs:
            try:
                comparison[job] = read_json_graph(document).bind()
            except InputError as error:
                reporter.failed(job, str(error))
    return comparisons


def main(compiler_name: str, threads: int) -> None:
    supervisor, compiler = Supervisor(), find_compiler(compiler_name)
    timer, reporter = compiler.timer(threads), _Reporter(supervisor)
    supervisor.send({"compiler": compiler.name, **timer.machine(), "codegen": compiler.name})
    gc.freeze()
    for batch in supervisor.requests():
        timer.time(_read(batch, reporter), reporter)
        supervisor.send({"finished": True})


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
