"""The one entry to the search."""

from fusecost.graph.errors import InputError
from fusecost.graph.types import Graph
from fusecost.model.cost_model import CostModel
from fusecost.model.scorer import Scorer
from fusecost.search import amend, greedy
from fusecost.search.options import Options
from fusecost.search.plan import Plan


def plan(graph: Graph, scorer: Scorer, options: Options) -> Plan:
    if options.strategy == "greedy":
        return greedy.plan(graph, scorer, options)
    if not isinstance(scorer, CostModel):
        raise InputError("the amend strategy needs the model itself; with a service, call client.plan()")
    if options.rules not in (None, "inductor") or options.max_nodes or not (options.horizontal and options.recompute):
        raise InputError("the amend strategy starts from Inductor's own fusion, so it takes no other rules or limits")
    return amend.plan(graph, scorer, options.confidence)
