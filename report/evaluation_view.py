"""All that the page of an evaluation shows, as one JSON document."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fusecost.model.analytical import Vector
from fusecost.model.cost_model import CostModel
from fusecost.report.plan_view import node_views
from fusecost.training import metrics
from fusecost.training.evaluation import Trial, merge_speedups, predicted_table

MAX_POINTS, MAX_FAMILIES, WORST_CASES, MAX_DRAWN_NODES = 3000, 60, 12, 80
_CHANCES = (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1)


def evaluation_view(trial: Trial, model: CostModel, report: dict[str, Any], name: str) -> dict[str, Any]:
    table = predicted_table(model, trial.timings)
    measured, predicted = table.T[:2]
    # A profile's families are single kernels, so there they go by op.
    families = np.array([each.signature.rpartition("-")[0] or each.family for each in trial.timings], np.str_)
    decades = np.floor(np.log10(measured))
    by_family = _errors(table, ((str(family), families == family) for family in np.unique(families)))
    errors = np.abs(np.log(predicted / measured)) * (measured >= min(metrics.MIN_TIME_US, measured.max(initial=0)))
    worst = [
        {
            "graph": timing.signature or timing.graph.name,
            "times": table[index].tolist(),
            "nodes": node_views(timing.graph, timing.group.nodes[:MAX_DRAWN_NODES]),
        }
        for index in np.argsort(-errors, kind="stable")[:WORST_CASES]
        for timing in [trial.timings[index]]
    ]
    step = -(-len(table) // MAX_POINTS) or 1
    return {
        "name": name,
        "report": {key: value for key, value in report.items() if key not in ("dropped", "gains")},
        "points": [[*row[:2], family] for row, family in zip(table[::step].tolist(), families[::step].tolist())],
        "families": sorted(by_family, key=lambda each: -each["error"])[:MAX_FAMILIES],
        "sizes": _errors(
            table, ((f"{10**d:,.9g} to {10 ** (d + 1):,.9g} µs", decades == d) for d in np.unique(decades))
        ),
        "chances": _chances(trial, model),
        "worst": worst,
    }


def _errors(table: Vector, masks: Iterable[tuple[str, Any]]) -> list[dict[str, Any]]:
    found = []
    for name, mask in masks:
        measured, predicted, low, high = table[mask].T
        found.append(
            {
                "name": name,
                "count": len(measured),
                "error": float(np.abs(predicted / measured - 1).mean()),
                "bias": float(np.median(predicted / measured)),
                "coverage": metrics.coverage(measured, low, high),
            }
        )
    return found


def _chances(trial: Trial, model: CostModel) -> list[dict[str, Any]]:
    """For merges of about one `p_gain`, how many did gain."""
    measured, predicted = merge_speedups(model, trial.merges)
    chances = np.array([model.calibration.p_gain(speedup, 1) for speedup in predicted])
    bands = np.digitize(chances, _CHANCES[1:-1])
    return [
        {"said": float(chances[its].mean()), "was": float((measured[its] > 1).mean()), "count": int(its.sum())}
        for its in (bands == band for band in np.unique(bands))
    ]
