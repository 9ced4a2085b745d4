"""Stored results, for a compile that may measure nothing."""

import os
from dataclasses import replace
from pathlib import Path

from fusecost.measure.tuning import store
from fusecost.measure.tuning.results import Machine, Result, read_results, results_bytes
from fusecost.support.errors import InputError, show
from fusecost.support.json_text import json_digest


class Frozen:
    def __init__(self, source: object, machine: Machine) -> None:
        """The source is a file, or True for this machine's own results."""
        if source is True:
            results = [each for each in store.all_results() if each.machine == machine]
        elif isinstance(source, str | os.PathLike):
            results = read_results(Path(source))
        else:
            raise InputError(f"the option 'frozen' must be True, False or a file of tuned results, not {show(source)}")
        self._machine, self._results = machine, dict[str, list[Result]]()
        for result in results:
            self._results.setdefault(result.graph, []).append(result)
        self.digest = json_digest([results_bytes(results).decode(), str(machine)])

    def result(self, graph: str, function: str) -> Result:
        """A file is meant to travel, so another device's result will do. With none to be had, a provisional one."""
        ours, known = self._machine, self._results.get(graph, [])
        if usable := [each for each in known if each.machine.compiler == ours.compiler]:
            best = min(usable, key=lambda each: (each.machine.threads != ours.threads, each.machine != ours))
            return replace(best, is_provisional=False)
        note = (
            f"it has no stored result{f' for {ours.compiler}, only for {known[0].machine.compiler}' if known else ''}"
        )
        return Result(function, graph, ours, note=note, is_provisional=True)
