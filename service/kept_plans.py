"""Tuned plans in a store. One stands for its graph, a model's name, and what the request demands of the groups."""

from dataclasses import replace
from functools import cached_property
from math import inf
from time import time
from typing import Any

from fusecost.graph.types import Graph
from fusecost.model.cost_model import CostModel
from fusecost.report.stored_plans import checked_plan, options_in, restored
from fusecost.search.legality.registry import NO_RULES
from fusecost.search.options import Options
from fusecost.search.origin import dims_of, graph_hash, recorded
from fusecost.search.planning import Outcome
from fusecost.store.database import Database
from fusecost.store.errors import StoreUnavailableError
from fusecost.store.tuned import find_tuned, keep_tuned
from fusecost.support.errors import InputError

# These say only how to search, which timings have done better.
_OF_THE_SEARCH = ("confidence", "cautious", "beam", "budget_steps", "budget_seconds")
_OF_THE_RULES = ("boundary", "in_place")  # refusals that hold under any rule set, and that no option causes


class KeptPlans:
    def __init__(self, store: str, most_bytes: int) -> None:
        self._store, self._most_bytes = store, most_bytes

    @cached_property
    def _database(self) -> Database:
        return Database(self._store, self._most_bytes)

    def keep(self, graph: Graph, model: CostModel, document: dict[str, Any]) -> None:
        try:
            plan = checked_plan(document)
            if plan.graph_hash != graph_hash(graph):
                raise InputError("its 'graph_hash' is not that of this graph at these sizes")
            if not all(0 <= time_us < inf for group in plan.groups for time_us in (group.time_us, group.baseline_us)):
                raise InputError("its groups' times must be numbers from 0 up")
            options = options_in(plan)
            outcome = restored(plan, graph, model, replace(options, rules=NO_RULES))
            _check_demands(outcome)
        except InputError as error:
            raise InputError(f"plan: {error}") from None
        origin = {"at": time(), "model": document["model"], "tuning": document.get("tuning")}
        keep_tuned(self._database, _subject(graph, model, options), outcome.plan.to_json() | {"kept": origin})

    def find(self, graph: Graph, model: CostModel, options: Options) -> dict[str, Any] | None:
        """It names the model that answers now, since a client goes on to ask for that one."""
        try:
            kept = find_tuned(self._database, _subject(graph, model, options))
        except StoreUnavailableError:
            return None
        asked = {"model": {"name": model.info.name, "digest": model.info.digest}, "dims": dims_of(graph)}
        return dict(kept) | asked if kept else None


def _check_demands(outcome: Outcome) -> None:
    """It will answer requests that have its options, so it must obey them. A tuned plan may overrule the rules."""
    legality = outcome.task.legality
    whole = legality.partition_refusal(group.nodes for group in outcome.groups)
    for refusal in filter(None, [whole, *map(legality.refusal, outcome.groups)]):
        if refusal.code not in _OF_THE_RULES:
            raise InputError(f"it does not obey its own options: {refusal.message}")


def _subject(graph: Graph, model: CostModel, options: Options) -> list[Any]:
    demands = {name: value for name, value in recorded(options).items() if name not in _OF_THE_SEARCH}
    return ["plan", graph_hash(graph), model.info.name, demands]
