"""Chooses what to time: merges that the searches really weigh, those that the model is least sure of first."""

import hashlib
import json
import random
import re
from collections import deque
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from math import fsum, log1p
from typing import NamedTuple

from fusecost.graph.dataflow import Group, dataflow_of, inlined_into
from fusecost.graph.dtypes import ITEM_BYTES
from fusecost.graph.ops.kinds import Category, Form
from fusecost.graph.ops.table import UNKNOWN
from fusecost.graph.subgraph import anonymous, extract
from fusecost.graph.types import Graph
from fusecost.measure.kernel_cuts import kernel_cuts
from fusecost.model.cost_model import CostModel
from fusecost.model.targets.compiler import Compiler
from fusecost.readers.graph_json import graph_to_json
from fusecost.search.cache import EstimateCache
from fusecost.search.merging import greedy
from fusecost.search.merging.forcing import starting_groups
from fusecost.search.options import Options
from fusecost.search.own_plan import own_plan
from fusecost.search.task import Task

PER_VISIT = 6  # merges taken from one graph before the next gets its turn
MAX_NODES = 200
MAX_EPILOGUE = 6
MAX_PREDICTED_US = 20_000
_SURE_WEIGHT = 0.1  # what the model is sure of still gets some labels: on new hardware it may be wrong


class Comparison(NamedTuple):
    """A merge as a small graph of its own. Its name ends in a hash of its content, so that nothing is timed twice."""

    graph: Graph
    groups: tuple[tuple[str, ...], ...]  # the two sides and their union; or a kernel of one node

    @property
    def key(self) -> str:
        return key_of(self.graph.name)


def key_of(graph_name: str) -> str:
    return graph_name.rpartition(".")[2]


def comparisons(
    graphs: Iterable[Graph], compiler: Compiler, model: CostModel, done: Container[str]
) -> Iterator[Comparison]:
    """Takes the graphs in turns, and looks at each only when its first turn comes. The model may be another's."""
    seen: set[str] = set()

    def fresh(graph: Graph) -> Iterator[Comparison]:
        for comparison in _by_value(graph, compiler, model):
            if comparison.key not in seen:
                seen.add(comparison.key)
                yield comparison

    first_turns, later_turns = map(fresh, graphs), deque[Iterator[Comparison]]()
    while queue := next(first_turns, None) or (later_turns.popleft() if later_turns else None):
        taken = list(islice(queue, PER_VISIT))
        # What is done still takes its turn, so that two short runs cover what one long run would.
        yield from (comparison for comparison in taken if comparison.key not in done)
        if len(taken) == PER_VISIT:
            later_turns.append(queue)


def _by_value(graph: Graph, compiler: Compiler, model: CostModel) -> Iterator[Comparison]:
    if graph.fused:
        graph = replace(graph, blocks={})  # a kernel is timed once, however often its loop runs it
        merges = kernel_cuts(Task(graph, model, Options()))
    else:
        merges = [(left, whole) for left, whole in _visited(graph, compiler, model) if len(whole.nodes) <= MAX_NODES]
        merges += _with_epilogues(graph)
    sides = [_sides(left, whole) for left, whole in merges]
    estimates = iter(EstimateCache(graph, model).estimate([group for groups in sides for group in groups]))
    rng, ranked, ops = random.Random(graph.name), [], dataflow_of(graph).ops
    for position in range(len(merges)):
        *apart, fused = islice(estimates, 3)
        apart_us = fsum(estimate.time_us for estimate in apart)
        is_cube = ops[merges[position][1].nodes[0]].category is Category.CUBE
        is_known = UNKNOWN not in [ops[number] for number in merges[position][1].nodes]
        if is_known and max(apart_us, fused.time_us) < MAX_PREDICTED_US:
            p_gain = model.calibration.p_gain(apart_us, fused.time_us)
            doubt = (0 if is_cube else 4 * p_gain * (1 - p_gain)) + max(len(fused.untimed_ops), not fused.is_backed)
            ranked.append((rng.expovariate((doubt + _SURE_WEIGHT) * log1p(apart_us)), position))  # a weighted shuffle
    for _, position in sorted(ranked):
        comparison = standalone(graph, *merges[position])
        small = comparison.graph
        made = {name for node in small.nodes for name in node.outputs}.difference(small.outputs)
        size = sum(t.numel * ITEM_BYTES[t.dtype] for name, t in small.tensors.items() if name not in made)
        if 0 < size <= compiler.timer_needs.max_bytes:
            yield comparison


def _sides(left: Group, whole: Group) -> tuple[Group, Group, Group]:
    """Each side writes what the other and the whole need, whatever else in the graph reads its values."""
    right = tuple(sorted({*whole.nodes} - {*left.nodes}))
    return left, Group(right, whole.writes if left.writes else None) if right else whole, whole


def _visited(graph: Graph, compiler: Compiler, model: CostModel) -> list[tuple[Group, Group]]:
    """(one side, the union) of each merge that the greedy search scores, and of each cut that amending tries."""
    flow = dataflow_of(graph)
    found: list[tuple[Group, Group]] = []
    is_its_model = model.target.compiler.name == compiler.name
    task = Task(graph, model, Options(rules=None if is_its_model else compiler.rule_set()))
    greedy.merge(task, starting_groups(task), found)
    plan = own_plan(graph, model.target.stating(codegen=compiler.name))
    for whole, edit in ((plan.at[at], edit) for at in plan.at for edit in plan.edits_in(at)) if plan else ():
        outside = {producer for number in whole.nodes for producer in flow.producers[number]} - {*whole.nodes}
        left = inlined_into(flow, [edit.node], outside)
        if edit.name == "cut" and whole.writes and len(left) < len(whole.nodes) <= MAX_NODES:
            found.append((Group(tuple(sorted(left))), whole._replace(marks=frozenset())))
    return found


def _with_epilogues(graph: Graph) -> Iterator[tuple[Group, Group]]:
    """Each matmul, convolution or attention, and the same with the few ops that follow it."""
    flow = dataflow_of(graph)
    for number, op in enumerate(flow.ops):
        if op.category is Category.CUBE:
            chain = [number]
            while len(chain) <= MAX_EPILOGUE and (readers := {r for n in chain for r in flow.consumers[n]} - {*chain}):
                if flow.ops[following := min(readers)].form is Form.LIBRARY:
                    break
                chain.append(following)  # all that lies between it and the chain would have a lower number
            if len(chain) > 1:
                yield Group((number,)), Group(tuple(chain))


def standalone(graph: Graph, left: Group, whole: Group) -> Comparison:
    flow, part = dataflow_of(graph), extract(graph, whole.nodes)
    outputs = part.outputs if whole.writes is None else [name for name in part.outputs if name in whole.writes]
    small = anonymous(replace(part, outputs=tuple(outputs)))
    node = {old.name: new.name for old, new in zip(part.nodes, small.nodes)}
    names, first = ([node[flow.nodes[number].name] for number in group.nodes] for group in (whole, left))
    groups: tuple[tuple[str, ...], ...] = (
        tuple(first),
        tuple(name for name in names if name not in first),
        tuple(names),
    )
    if graph.fused:
        small = replace(small, fused={names[-1]: tuple(names)})
    if not all(groups):
        groups = groups[:1]
    digest = hashlib.sha256(json.dumps([graph_to_json(small), groups]).encode()).hexdigest()[:16]
    family = re.sub(r"[^\w-]+", "_", graph.name.partition(".")[0]).strip("-_") or "graph"
    return Comparison(replace(small, name=f"{family}.{digest}"), groups)
