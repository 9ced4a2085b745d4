"""Puts into words the few features that make a fused group faster or slower than its parts."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusecost.features import schema
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.types import Graph
from fusecost.model.analytical import Vector
from fusecost.model.cost_model import CostModel
from fusecost.model.scorer import Estimate
from fusecost.report.contributions import NAMES, contributions
from fusecost.search.cache import weight_of

MAX_REASONS, MAX_FEATURES = 3, 3
_MIN_SHARE = 0.08  # of the largest effect

# A topic's columns, and what is said of it when fusion helps and when it hurts. The first that matches takes a column.
_TOPICS = {
    "vectorization": (
        r".*scalar.*",
        "less of it runs as scalar code",
        "more of it would run as scalar code, not as vectors",
    ),
    "access": (
        r".*(strided|transposed|overfetched|uncoalesced|own_line|tiled|irregular|far|aliased|runs|indexed).*|main.stride",
        "it reads and writes memory in a better order",
        "it would read or write memory against the order in which that lies",
    ),
    "lookups": (r".*gather.*", "it looks up fewer elements", "it would look up more elements"),
    "masks": (r".*mask.*", "it tests fewer positions", "it would test more positions, for a pad or a concatenation"),
    "reductions": (
        r"(fold|serial|reduction|steps)\..*|kernels\.(reduction|.*split.*|.*stage)|bytes\.(outer|partial|mixed|.*split)",
        "its reductions run in a better shape",
        "its reductions would run in a worse shape",
    ),
    "parallelism": (
        r"(programs|launch|lanes)\..*|kernels.tuned",
        "it fills the device better",
        "it would fill the device less well",
    ),
    "memory": (
        r"bytes\..*|footprint|(load|store)\..*",
        "it makes fewer loads and stores",
        "it would make more loads and stores",
    ),
    "arithmetic": (
        r"(work|evaluations)\..*",
        "its arithmetic overlaps better",
        "its arithmetic would be slower in one loop",
    ),
    "library": (
        r"(library|library_fusion|cube)\..*",
        "the library's call is cheaper",
        "the library's call would be dearer",
    ),
    "launches": (
        r"calls|kernels.*|arguments|allocations",
        "it is one call, not several",
        "it would take more arguments or buffers",
    ),
    "body": (r"code\..*|main\.(cost|loads|stores|copies)", "its loop body is shorter", "its loop body would be longer"),
    "loops": (r"loops|spaces|iterations.*|main\..*", "it runs fewer loops", "its loops would have a worse shape"),
    "ops": (
        r"(op|category|dtype|format)\..*",
        "such ops were measured to run well together",
        "such ops were measured to run badly together",
    ),
    "size": (r".*", "kernels of its size were measured to be faster", "kernels of its size were measured to be slower"),
}
_TOPIC_OF = np.array([next(t for t, (pattern, *_) in _TOPICS.items() if re.fullmatch(pattern, name)) for name in NAMES])
_COLUMNS_OF = {topic: np.flatnonzero(topic == _TOPIC_OF) for topic in _TOPICS}


def byte_text(count: float) -> str:
    power = min(int(np.log10(max(count, 1))) // 3, 4)
    return f"{count / 1000**power:.3g} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}".replace("1e+03", "1000")


def reasons(
    graph: Graph, model: CostModel, groups: Sequence[Group], estimates: list[Estimate], with_trees: bool
) -> list[dict[str, Any]]:
    """The groups are the parts, and then the whole. An effect is the time fused less the time apart."""
    rows = model.target.featurize(graph, groups)
    weight = weight_of(dataflow_of(graph).runs_of(groups[-1].nodes))
    single_runs = [estimate._replace(time_us=estimate.time_us / weight) for estimate in estimates]
    parts = weight * contributions(model, rows, single_runs, with_trees)
    effects, apart, fused = parts[-1] - parts[:-1].sum(axis=0), rows[:-1].sum(axis=0, dtype=np.float64), rows[-1]
    totals = {topic: float(effects[columns].sum()) for topic, columns in _COLUMNS_OF.items()}
    least = _MIN_SHARE * max(map(abs, totals.values()))
    # Those that decided it come first, and then any that spoke against it.
    ranked = sorted((t for t in totals if abs(totals[t]) > least), key=lambda t: -abs(totals[t]))[:MAX_REASONS]
    found = []
    for topic in sorted(ranked, key=lambda topic: totals[topic] * effects.sum() < 0):
        text = _in_figures(topic, totals[topic] > 0, apart, fused)
        if topic == "arithmetic" and totals[topic] > 0:
            text = _repeated_work(graph, groups, model)
        columns = sorted(_COLUMNS_OF[topic], key=lambda column: -abs(effects[column]))[:MAX_FEATURES]
        features = {NAMES[column]: float(effects[column]) for column in columns if effects[column]}
        found.append(
            {"text": text or _TOPICS[topic][1 + (totals[topic] > 0)], "effect_us": totals[topic], "features": features}
        )
    rest = float(effects.sum()) - sum(totals[topic] for topic in ranked)
    if abs(rest) > least:
        found.append({"text": "all else", "effect_us": rest, "features": {}})
    return found


def _in_figures(topic: str, hurts: bool, apart: Vector, fused: Vector) -> str | None:
    """Only where the figures point the same way as the effect."""
    names = {"memory": ("bytes.read", "bytes.written"), "launches": ("kernels",)}.get(topic, ())
    before, after = (sum(float(row[schema.COLUMN_INDEX[name]]) for name in names) for row in (apart, fused))
    if abs(after - before) <= 0.05 * before or hurts != (after > before):
        return None
    if topic == "memory":
        return f"it moves {byte_text(after)} of memory, against {byte_text(before)} apart"
    return f"it is {after:.0f} kernel{'s' * (after != 1)}, against {before:.0f} apart"


def _repeated_work(graph: Graph, groups: Sequence[Group], model: CostModel) -> str | None:
    flow, target = dataflow_of(graph), model.target
    *parts, whole = (dict(zip(group.nodes, target.compiler.repeats(graph, group, target))) for group in groups)
    before = {number: repeats for part in parts for number, repeats in part.items()}
    grown = {n: flow.ops[n].cost * (repeats - before.get(n, 1)) for n, repeats in whole.items()}
    if not grown or grown[number := max(grown, key=grown.__getitem__)] <= 0:
        return None
    times = f"{whole[number]:,.1f}".removesuffix(".0")
    return f"{flow.nodes[number].name} would be evaluated {times} times per element"
