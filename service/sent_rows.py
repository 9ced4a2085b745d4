"""Checks the rows that are sent to a data set, as reading it will. A bad one costs only itself."""

from collections.abc import Callable, Sequence
from typing import Any

from fusecost.graph.types import Graph
from fusecost.model.targets.target import Target
from fusecost.readers.timings.dropped import IMPOSSIBLE_TIME, is_possible
from fusecost.support.errors import InputError, show
from fusecost.training.dataset import Timing, pair_in_program, reason_to_drop, timed_group

MAX_REASON = 2000  # characters of a compiler's words that are kept
_FORMS = ({"nodes", "time_us"}, {"nodes", "refused"})


class SentRows:
    def __init__(self, graph: Graph, target: Target, timings: Sequence[Any], pairs: Sequence[Any]) -> None:
        self._graph, self._target = graph, target
        self.timed: list[Timing] = []  # of the good rows, with the sides of the pairs
        self.rejected: list[dict[str, str]] = []
        self.good = {
            "timings": self._kept("timings", timings, self._timing),
            "pairs": self._kept("pairs", pairs, self._pair),
        }

    def _kept(self, field: str, rows: Sequence[Any], check: Callable[[Any], Any]) -> list[Any]:
        kept = []
        for at, row in enumerate(rows):
            try:
                kept.append(check(row))
            except InputError as error:
                self.rejected.append({"at": f"{field}[{at}]", "why": str(error)})
        return kept

    def _timing(self, row: Any) -> Any:
        if type(row) is not dict or row.keys() not in _FORMS:
            raise InputError(f"a row has 'nodes' and either 'time_us' or 'refused', and nothing else; got {show(row)}")
        if type(names := row["nodes"]) is not list or not {str}.issuperset(map(type, names)):
            raise InputError(f"'nodes' must be a list of node names, not {show(names)}")
        group = timed_group(self._graph, names)
        if "refused" in row:
            if type(why := row["refused"]) is not str:
                raise InputError(f"'refused' must say why in words, not {show(why)}")
            if not group.nodes:
                raise InputError("it names no node that does work")
            return {"nodes": names, "refused": why[:MAX_REASON]}
        if type(time_us := row["time_us"]) not in (int, float) or not time_us > 0:
            raise InputError(f"'time_us' must be a positive number, not {show(time_us)}")
        if not is_possible(time_us):
            raise InputError(IMPOSSIBLE_TIME)
        self._add(Timing(self._graph, group, time_us))
        return row

    def _pair(self, row: Any) -> Any:
        pair = pair_in_program(self._graph, row)
        self._add(pair.before, pair.after)
        return row

    def _add(self, *timings: Timing) -> None:
        for timing in timings:
            if reason := reason_to_drop(timing, self._target):
                raise InputError(reason)
        self.timed += timings
