"""Checks the rows that are sent to a data set, as reading it will. A bad one costs only itself."""

import csv
from collections.abc import Callable, Sequence
from typing import Any

from fusecost.graph.types import Graph
from fusecost.model.targets.target import Target
from fusecost.readers.timings.dropped import IMPOSSIBLE_TIME, is_possible
from fusecost.support.errors import InputError, show
from fusecost.training.dataset import Timing, pair_in_program, reason_to_drop, timed_group
from fusecost.training.node_tables import nodes_cell

MAX_REASON = 2000  # characters of a compiler's words that are kept
_FORMS = ({"nodes", "time_us"}, {"nodes", "time_us", "batch"}, {"nodes", "refused"})


class SentRows:
    def __init__(self, graph: Graph, target: Target, timings: Sequence[Any], pairs: Sequence[Any]) -> None:
        self._graph, self._target = graph, target
        self.timed: list[Timing] = []  # of the good rows, with the sides of the pairs
        self.ids: list[str | None] = []  # of the row that each of those is from
        self.rejected: list[dict[str, str]] = []
        self._taken_ids: set[str] = set()
        self.good = {
            "timings": self._kept("timings", timings, self._timing),
            "pairs": self._kept("pairs", pairs, self._pair),
        }

    def _kept(self, field: str, rows: Sequence[Any], check: Callable[[Any], Any]) -> list[Any]:
        kept = []
        for at, row in enumerate(rows):
            try:
                kept.append(self._identified(row, check))
            except InputError as error:
                self.rejected.append({"at": f"{field}[{at}]", "why": str(error)})
        return kept

    def _identified(self, row: Any, check: Callable[[Any], Any]) -> Any:
        if type(row) is not dict or "id" not in row:
            row_id, good = None, check(row)
        elif type(row_id := row["id"]) is not str or row_id in self._taken_ids:
            raise InputError(f"a row's 'id' must be a string that no other row has, not {show(row_id)}")
        else:
            good = check({key: value for key, value in row.items() if key != "id"}) | {"id": row_id}
            self._taken_ids.add(row_id)
        self.ids += [row_id] * (len(self.timed) - len(self.ids))
        return good

    def _timing(self, row: Any) -> Any:
        if type(row) is not dict or row.keys() not in _FORMS:
            fields = "'nodes', either 'refused' or 'time_us' with any 'batch', any 'id', and nothing else"
            raise InputError(f"a row has {fields}; got {show(row)}")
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
        if type(row.get("batch", "")) not in (str, int):
            raise InputError(f"'batch' must be a string or a whole number, not {show(row['batch'])}")
        if len(nodes_cell(names)) > (limit := csv.field_size_limit()):
            raise InputError(f"its nodes' names are over {limit:,} characters, which a table's cell cannot hold")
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
