"""What has become of each function that a program compiled, as a table when the program ends."""

import atexit
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from fusecost.measure.tuning.results import Result, best_of_each, results_bytes
from fusecost.report.account import Row, summary_lines
from fusecost.support.errors import InputError
from fusecost.support.files import write_whole
from fusecost.support.prose import counted, listed, printable

MOST_NAMES = 12

OVERRIDES: dict[str, Any] = {}  # options that `fusecost run` gives every backend, whatever the program says


class Summary:
    def __init__(self) -> None:
        self.is_on = False
        self.export: Path | None = None
        self._rows = Counter[Row]()
        self._results: list[Result] = []
        self._plain: dict[str, None] = {}  # the functions that had no kernel to look into

    def start(self) -> None:
        if not self.is_on:
            self.is_on = True
            atexit.register(self.end)

    def add(self, row: Row, result: Result | None = None) -> None:
        self._rows[row] += 1
        self._results += [result] if result else []

    def add_plain(self, function: str) -> None:
        self._plain[function] = None

    def end(self, has_failed: bool = False) -> None:
        if not self.is_on:
            return
        self.is_on, named = False, {row.function for row in self._rows}
        lines = ["fusecost, by function:", *summary_lines(self._rows)] if self._rows else []
        if plain := [name for name in self._plain if name not in named]:
            lines.append(printable(f"fusecost found no kernel to look into in {listed(plain, MOST_NAMES)}"))
        if OVERRIDES.get("frozen") and not self.export:
            lines.append("fusecost does not list the functions that came from their compiler's cache")
        lines = lines or ["fusecost tried nothing: in this process, neither JAX nor torch.compile compiled for the CPU"]
        print("\n".join([*lines, *self._exported(has_failed)]), file=sys.stderr)

    def _exported(self, has_failed: bool) -> list[str]:
        if self.export is None:
            return []
        if has_failed:
            return [f"the script failed, so {self.export} is left as it is"]
        if not (results := best_of_each(self._results)):
            return [f"fusecost has no results, so {self.export} is left as it is"]
        try:
            write_whole(self.export, results_bytes(results))
        except (OSError, InputError) as error:
            return [f"fusecost could not export its results; `fusecost tuned -o FILE` still can: {error}"]
        return [f"fusecost wrote {counted(len(results), 'result')} to {self.export}"]


SUMMARY = Summary()
