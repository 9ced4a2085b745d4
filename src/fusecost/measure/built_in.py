"""The runner of a compiler that has a timer: `python -m fusecost.measure.built_in COMPILER THREADS`."""

import gc
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any, TextIO

from fusecost.graph.types import Graph
from fusecost.measure.protocol import NOTICE
from fusecost.model.targets.registry import find_compiler
from fusecost.readers.graph_json import read_json_graph
from fusecost.support.errors import InputError
from fusecost.support.json_text import json_text, parse_json


class _Reporter:
    def __init__(self, output: TextIO) -> None:
        self._output = output

    def notice(self, **fields: Any) -> None:
        self._print({NOTICE: fields})

    def touching(self, jobs: Sequence[int]) -> None:
        self.notice(working_on=list(jobs))

    def waiting(self) -> None:
        self.notice(waiting=True)

    def failed(self, job: int, why: str) -> None:
        self._print({"id": job, "error": why or "it cannot be run"})

    def timed(
        self, times: Mapping[int, float], reference_us: float | None = None, noises: Mapping[int, float] = {}
    ) -> None:
        for job, time_us in times.items():
            self._print({"id": job, "time_us": time_us, "reference_us": reference_us, "noise": noises.get(job)})

    def _print(self, document: dict[str, Any]) -> None:
        print(json_text(document), file=self._output, flush=True)


def _graphs(candidates: list[dict[str, Any]], reporter: _Reporter) -> dict[int, Graph]:
    graphs = {}
    for candidate in candidates:
        try:
            graphs[candidate["id"]] = read_json_graph(candidate["graph"]).bind()
        except InputError as error:
            reporter.failed(candidate["id"], str(error))
    return graphs


def main(compiler_name: str, threads: int) -> None:
    # The protocol gets the standard streams to itself, so that no library or C++ compiler can print into it or read it.
    with open(os.dup(0), "rb") as requests, open(os.dup(1), "w") as output, open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        compiler, reporter = find_compiler(compiler_name), _Reporter(output)
        timer = compiler.timer(threads)
        reporter.notice(batches=True, machine={"compiler": compiler.name, **timer.machine(), "codegen": compiler.name})
        gc.freeze()
        for request in map(parse_json, requests):
            timer.time([_graphs(candidates, reporter) for candidates in request.get("batch", [[request]])], reporter)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
