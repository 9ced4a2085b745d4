"""All that the page of an evaluation shows, as one JSON document."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusecost.model.analytical import Vector
from fusecost.model.cost_model import CostModel
from fusecost.readers.timings.dropped import describe_dropped
from fusecost.report.nodes import node_views
from fusecost.training import metrics
from fusecost.training.dataset import Dataset, Timing
from fusecost.training.evaluation import Cases, merge_speedups, predicted_table
from fusecost.training.profiles import Profiled

MAX_POINTS, MAX_FAMILIES, MAX_DRAWN_NODES = 3000, 200, 80
WORST_CASES, WORST_OF_FAMILY = 12, 5
_CHANCES = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1)


def evaluation_view(
    dataset: Dataset | Profiled, cases: Cases, model: CostModel, report: dict[str, Any], name: str
) -> dict[str, Any]:
    table = predicted_table(model, cases.timings)
    # A profile's families are single kernels, so there they go by op.
    families = np.array([each.signature.rpartition("-")[0] or each.family for each in cases.timings], np.str_)
    by_family = [_errors(str(family), table[families == family]) for family in np.unique(families)]
    by_family.sort(key=lambda each: -(each["error"] or 0))
    ranked = _worst_first(table)

    def shown(indices: NDArray[np.intp]) -> list[dict[str, Any]]:
        return [_case(cases.timings[index], table[index]) for index in indices]

    step = -(-len(table) // MAX_POINTS) or 1
    return {
        "name": name,
        "report": {key: value for key, value in report.items() if key not in ("dropped", "gains")},
        "drift": _drift(dataset, cases),
        "dropped": [describe_dropped(entry, most_ranges=None) for entry in report["dropped"]],
        "dropped_count": sum(entry["count"] for entry in report["dropped"]),
        "least_us": metrics.MIN_TIME_US,
        "points": [[*row[:2], family] for row, family in zip(table[::step].tolist(), families[::step].tolist())],
        "family_count": len(by_family),
        "families": [
            each | {"worst": shown(ranked[families[ranked] == each["name"]][:WORST_OF_FAMILY])}
            for each in by_family[:MAX_FAMILIES]
        ],
        "sizes": _errors_by_size(table),
        "chances": _chances(cases, model),
        "worst": shown(ranked[:WORST_CASES]),
    }


def _drift(dataset: Dataset | Profiled, cases: Cases) -> dict[str, Any] | None:
    """How many of the judged times were corrected by a reference kernel, and what they were divided by."""
    judged = {(timing.graph, timing.group) for timing in cases.timings}
    rows = dataset.table_rows if isinstance(dataset, Dataset) else []
    factors = [slowdown for timing, slowdown in rows if slowdown != 1 and (timing.graph, timing.group) in judged]
    return {"count": len(factors), "least": min(factors), "most": max(factors)} if factors else None


def _worst_first(table: Vector) -> NDArray[np.intp]:
    """By the factor that a prediction is off. Timings too short to count in the mean error come last."""
    measured, predicted = table.T[:2]
    return np.lexsort((-np.abs(np.log(predicted / measured)), measured < metrics.MIN_TIME_US))


def _case(timing: Timing, times: Vector) -> dict[str, Any]:
    return {
        "graph": timing.signature or timing.graph.name,
        "times": times.tolist(),
        "node_count": len(timing.group.nodes),
        "nodes": node_views(timing.graph, timing.group.nodes[:MAX_DRAWN_NODES]),
    }


def _errors(name: str, table: Vector) -> dict[str, Any]:
    """The error and the coverage are the report's own measures, of fewer timings."""
    measured, predicted, low, high = table.T
    return {
        "name": name,
        "count": len(measured),
        "counted": int((measured >= metrics.MIN_TIME_US).sum()),
        "error": metrics.mape(measured, predicted),
        "bias": float(np.median(predicted / measured)),
        "coverage": metrics.coverage(measured, low, high),
    }


def _errors_by_size(table: Vector) -> list[dict[str, Any]]:
    measured = table[:, 0]
    decades = [10**power for power in range(1, int(np.log10(measured.max(initial=1))) + 2)]
    return [
        _errors(f"{low:,.9g} to {high:,.9g} µs", table[inside])
        for low, high in pairwise([0, metrics.MIN_TIME_US, *decades])
        if (inside := (low <= measured) & (measured < high)).any()
    ]


def _chances(cases: Cases, model: CostModel) -> list[dict[str, Any]]:
    """For merges of about one `p_gain`, how many did gain."""
    measured, predicted = merge_speedups(model, cases.merges)
    chances = np.array([model.calibration.p_gain(speedup, 1) for speedup in predicted])
    bands = np.digitize(chances, _CHANCES[1:-1])
    return [
        {"said": float(chances[its].mean()), "was": float((measured[its] > 1).mean()), "count": int(its.sum())}
        for its in (bands == band for band in np.unique(bands))
    ]
