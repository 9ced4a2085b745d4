"""Greedy merging by predicted gain. The core chooses pairs and merges them; here the rules and the scorer answer."""

from itertools import takewhile
from operator import itemgetter

import numpy as np

from fusecost.graph.dataflow import Group, Nodes, plain_groups
from fusecost.model.analytical import Vector
from fusecost.search.merging.merger import Merger, Pairs
from fusecost.search.partition import Priced
from fusecost.search.task import Task
from fusecost.support.native.arrays import Integers

WIDE_NODE_BUDGET = 32768  # a very wide node is priced only so often: this many tensors, over all its pricings


def merge(task: Task, start: list[Nodes], scored: list[tuple[Group, Group]] | None = None) -> list[Priced]:
    """Groups come and go in an order in which they can run. `scored` gains one side and the union of each pair."""
    merger = Merger(
        task.flow.producers,
        start,
        _starting_costs(task, start),
        max_nodes=task.max_nodes,
        siblings=_siblings(task) if task.options.horizontal else [],
        loners=task.loners,
        tries={number: WIDE_NODE_BUDGET // width for number, width in task.wide.items()},
    )
    while pairs := merger.advance(may_propose=not task.budget.is_spent):
        legal = np.arange(len(pairs.unions)) if task.allows_all_else else _allowed(task, pairs)
        if scored is not None:
            scored += [(Group(pairs.sides(index)[0]), pairs.unions[index]) for index in legal.tolist()]
        priced, costs = _priced(task, pairs, legal)
        merger.enqueue(priced, costs, _priorities(task, pairs, priced, costs))
    return merger.groups()


def _starting_costs(task: Task, start: list[Nodes]) -> Vector:
    costs = np.array(task.costs_alone)[np.fromiter(map(itemgetter(0), start), np.int64, len(start))]
    several = [place for place, nodes in enumerate(start) if len(nodes) > 1]
    costs[several] = task.costs(plain_groups([start[place] for place in several]))
    return costs


def _siblings(task: Task) -> list[list[int]]:
    tensors = task.graph.tensors
    return [readers for name, readers in task.flow.readers.items() if len(readers) > 1 and tensors[name].numel > 1]


def _allowed(task: Task, pairs: Pairs) -> Integers:
    """The indices of those that the rules allow, as far as the budget goes."""
    in_time = takewhile(lambda _: not task.budget.is_over(), pairs.unions) if task.budget.is_set else pairs.unions
    return np.flatnonzero(list(map(task.allows, in_time)))


def _priced(task: Task, pairs: Pairs, indices: Integers) -> tuple[Integers, Vector]:
    """Those that the budget covers, with the costs of their unions."""
    if task.budget.is_set:  # it may run out, so the costliest go first
        indices = indices[np.argsort(-pairs.costs[indices].sum(axis=1), kind="stable")]
    elif len(indices) == len(pairs.unions):
        return indices, task.cost_array(pairs.unions)
    costs = np.array(task.costs_in_budget(pairs.unions.take(indices)))
    return indices[: len(costs)], costs


def _priorities(task: Task, pairs: Pairs, indices: Integers, costs: Vector) -> Integers:
    """The rules are asked only about the pairs that gain."""
    priorities = np.zeros_like(indices)
    if task.legality.has_priorities:
        left, right = pairs.costs[indices].T
        for at in np.flatnonzero(costs - left - right < 0).tolist():
            priorities[at] = task.legality.priority(*pairs.sides(indices[at]))
    return priorities
