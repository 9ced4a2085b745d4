"""What a caller should know before trusting an answer."""

from collections.abc import Sequence

from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.ops.table import UNKNOWN
from fusecost.graph.types import Graph
from fusecost.model.scorer import Estimate
from fusecost.support.errors import show


def graph_warnings(graph: Graph) -> list[str]:
    flow = dataflow_of(graph)
    unknown: dict[str, list[str]] = {}
    for node, op in zip(flow.nodes, flow.ops):
        if op is UNKNOWN:
            unknown.setdefault(node.op, []).append(node.name)
    found = [f"unknown op {show(op)} stays a kernel of its own, at {show(names)}" for op, names in unknown.items()]
    return [*graph.warnings, *found]


def estimate_warnings(estimates: Sequence[Estimate]) -> list[str]:
    untimed = {(estimate.basis, name) for estimate in estimates for name in estimate.untimed_ops}
    warnings = [
        f"the model has no timings of {', '.join(names)}; their cost is {source}"
        for basis, source in (("analytical", "an analytical estimate"), ("learned", "learned from similar ops"))
        if (names := sorted(name for its_basis, name in untimed if its_basis == basis and name != UNKNOWN.name))
    ]
    if far := [estimate.unfamiliar for estimate in estimates if estimate.unfamiliar]:
        features = show(sorted({name for names in far for name in names}))
        warnings.append(f"the model's timings fall far short of {len(far)} of the groups, in {features}")
    return warnings + sorted({estimate.note for estimate in estimates if estimate.note})
