"""Puts into words the few features that make a fused group faster or slower than its parts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusecost.features import schema
from fusecost.features.descriptions import DESCRIPTIONS
from fusecost.features.featurizer import Rows
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.types import Graph
from fusecost.model.cost_model import CostModel
from fusecost.model.scorer import Estimate
from fusecost.model.targets.compiler import Compiler
from fusecost.report.contributions import NAMES, contributions
from fusecost.search.cache import weight_of
from fusecost.support.prose import listed

MAX_REASONS, MAX_FEATURES = 3, 3
_MIN_SHARE = 0.08  # of the largest effect

_SAME = 1e-5  # amounts that differ by less than this share are not told apart
_TOPIC_OF = np.array([DESCRIPTIONS[name].topic for name in schema.COLUMNS])
_COLUMNS_OF = {topic: np.flatnonzero(topic == _TOPIC_OF) for topic in dict.fromkeys(filter(None, _TOPIC_OF.tolist()))}
_ADDS_UP = np.array([DESCRIPTIONS[name].adds_up for name in schema.COLUMNS])
_TRAFFIC = [schema.COLUMN_INDEX[name] for name in ("bytes.read", "bytes.written")]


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
    all_effects = parts[-1] - parts[:-1].sum(axis=0)
    # The model also goes by what a kernel lacks, or has either way. That is no reason to give, so it is all else.
    effects = all_effects[: len(schema.COLUMNS)] * _is_changed(rows)
    totals = {topic: float(effects[columns].sum()) for topic, columns in _COLUMNS_OF.items()}
    least = _MIN_SHARE * max(map(abs, totals.values()))
    # Those that decided it come first, and then any that spoke against it.
    ranked = sorted((t for t in totals if abs(totals[t]) > least), key=lambda t: -abs(totals[t]))[:MAX_REASONS]
    found = []
    for topic in sorted(ranked, key=lambda topic: totals[topic] * all_effects.sum() < 0):
        hurts, columns = totals[topic] > 0, _COLUMNS_OF[topic]
        lead = columns[np.argmax(effects[columns] * totals[topic])]
        text = _in_figures(topic, hurts, rows) or column_text(model.target.compiler, NAMES[lead], rows[:, lead], hurts)
        if topic == "arithmetic" and hurts and (repeated := _repeated_work(graph, groups, model)):
            text = f"{repeated}, and {text}" if "scalar" in NAMES[lead] else repeated
        others = (column for column in columns[np.argsort(-abs(effects[columns]))] if column != lead)
        features = {
            NAMES[column]: float(effects[column]) for column in [lead, *others][:MAX_FEATURES] if effects[column]
        }
        found.append({"text": text, "effect_us": totals[topic], "features": features})
    rest = float(all_effects.sum()) - sum(totals[topic] for topic in ranked)
    if abs(rest) > least:
        found.append({"text": "all else", "effect_us": rest, "features": {}})
    return found


def _is_changed(rows: Rows) -> NDArray[np.bool_]:
    """By column, whether the whole differs from its parts."""
    parts, fused = rows[:-1], rows[-1]
    is_other_amount = ~np.isclose(fused, parts.sum(axis=0), rtol=_SAME, atol=0)
    is_other_figure = ~np.isclose(fused, parts, rtol=_SAME, atol=0).all(axis=0)
    return np.asarray(np.where(_ADDS_UP, is_other_amount, is_other_figure), np.bool_)


def column_text(compiler: Compiler, column: str, amounts: Rows, hurts: bool) -> str:
    """What the amounts of the parts, and then of the whole, show of a column. It claims no more than they do."""
    (_, words, adds_up), (*parts, fused) = DESCRIPTIONS[column], amounts.tolist()
    words = compiler.column_words.get(column, words)
    if not adds_up:
        return f"{words} is {_figure(fused)}, against {listed(map(_figure, parts))} apart"
    apart = sum(parts)
    change = ("has more" if apart else "adds") if fused > apart else ("has fewer" if fused else "has no")
    surprise = "" if hurts == (fused > apart) else f", which the model counts {'against' if hurts else 'for'} it"
    return f"it {change} {words}{surprise}"


def _figure(amount: float) -> str:
    return f"{amount:,.0f}" if amount >= 100 else f"{amount:.3g}"


def _in_figures(topic: str, hurts: bool, rows: Rows) -> str | None:
    """Only where the figures point the same way as the effect."""
    columns = {"memory": _TRAFFIC, "launches": [schema.COLUMN_INDEX["kernels"]]}.get(topic, [])
    before, after = (float(its[:, columns].sum(dtype=np.float64)) for its in (rows[:-1], rows[-1:]))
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
