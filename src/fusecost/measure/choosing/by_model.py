"""Chooses for a compiler whose rules we know: first what a model is least sure of."""

import gzip
import random
from collections import deque
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from math import fsum, log1p
from typing import Any

from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.ops.kinds import Category
from fusecost.graph.ops.table import UNKNOWN
from fusecost.graph.types import Graph
from fusecost.measure.choosing.candidates import Candidate, content_key
from fusecost.measure.choosing.chooser import Chooser, weighted_shuffle
from fusecost.measure.choosing.own_plan import kernel_cuts, marked_cuts
from fusecost.measure.choosing.sources import every_product, greedy_merges
from fusecost.model.cost_model import CostModel
from fusecost.model.shipped import SHIPPED
from fusecost.model.targets.compiler import Compiler
from fusecost.readers.loading import read_content
from fusecost.search.cache import EstimateCache
from fusecost.search.options import Options
from fusecost.search.task import Task

PER_VISIT = 6  # candidates taken from one graph before the next gets its turn
MAX_NODES = 200
MAX_PREDICTED_US = 20_000
MAX_SUITE_GRAPH_BYTES = 400_000  # larger graphs repeat their layers, and take long to search
_AT_ONCE_ON_A_GPU = 4  # workers take turns on one, so large batches would all end late, and an interrupt lose them
_SURE_WEIGHT = 0.1  # what the model is sure of still gets some labels: on new hardware it may be wrong


def built_in_suite(target: str) -> Iterator[Graph]:
    """The graphs behind a shipped model: real architectures and hard patterns, at many shapes."""
    with gzip.open(SHIPPED.parent / "timings" / target / "graphs.jsonl.gz") as file:
        lines = [line for line in file if len(line) <= MAX_SUITE_GRAPH_BYTES]
    for line in random.Random(0).sample(lines, len(lines)):
        yield read_content(line).bind()


class ByModel(Chooser):
    def __init__(self, graphs: Iterable[Graph], compiler: Compiler, model: CostModel) -> None:
        """The model may be another compiler's."""
        self._graphs, self._compiler, self._model = graphs, compiler, model
        self._done: Container[str] = ()
        self._seen: set[str] = set()
        if compiler.timer_needs.gpus:
            self.most_at_once = _AT_ONCE_ON_A_GPU

    def begin(self, target: Mapping[str, Any], done: Container[str]) -> None:
        self._graphs, self._done = (self._compiler.as_timed_on(graph, target) for graph in self._graphs), done

    def choices(self, *_: float) -> Iterator[Candidate]:
        """Takes the graphs in turns, and looks at each only when its first turn comes."""
        first_turns, later_turns = map(self._unseen, self._graphs), deque[Iterator[tuple[str, Candidate]]]()
        while queue := next(first_turns, None) or (later_turns.popleft() if later_turns else None):
            taken = list(islice(queue, PER_VISIT))
            # What is done still takes its turn, so that two short runs cover what one long run would.
            yield from (candidate for key, candidate in taken if key not in self._done)
            if len(taken) == PER_VISIT:
                later_turns.append(queue)

    def _unseen(self, graph: Graph) -> Iterator[tuple[str, Candidate]]:
        for candidate in self._ranked(graph):
            key = content_key(candidate.standalone.graph.name)
            if key not in self._seen and 0 < candidate.bytes_moved <= self._compiler.timer_needs.max_bytes:
                self._seen.add(key)
                yield key, candidate

    def _ranked(self, graph: Graph) -> list[Candidate]:
        graph, candidates = self._candidates(graph)
        groups = [group for candidate in candidates for group in (candidate.whole, *candidate.sides)]
        estimates, ops = iter(EstimateCache(graph, self._model).estimate(groups)), dataflow_of(graph).ops
        kept, weights = [], []
        for candidate in candidates:
            fused, *apart = islice(estimates, 1 + len(candidate.sides))
            apart_us = fsum(estimate.time_us for estimate in apart or [fused])
            its_ops = [ops[number] for number in candidate.whole.nodes]
            if UNKNOWN not in its_ops and max(apart_us, fused.time_us) < MAX_PREDICTED_US:
                is_decision = bool(apart) and its_ops[0].category is not Category.CUBE
                p_gain = self._model.calibration.p_gain(apart_us, fused.time_us)
                doubt = 4 * p_gain * (1 - p_gain) * is_decision + max(len(fused.untimed_ops), not fused.is_backed)
                kept.append(candidate)
                weights.append((doubt + _SURE_WEIGHT) * log1p(apart_us))
        return weighted_shuffle(kept, weights, random.Random(graph.name))

    def _candidates(self, graph: Graph) -> tuple[Graph, list[Candidate]]:
        """With the graph in the form that they are of."""
        compiler, model = self._compiler, self._model
        if compiler.timer_needs.only_own_kernels:
            graph = replace(graph, blocks={})  # a kernel is timed once, however often its loop runs it
            return graph, kernel_cuts(graph, random.Random(graph.name))
        graph = replace(graph, fused={})
        rules = None if model.target.compiler.name == compiler.name else compiler.rule_set()
        weighed, _ = greedy_merges(Task(graph, model, Options(rules=rules)))
        merges = [*weighed, *marked_cuts(graph, model.target.stating(codegen=compiler.name))]
        return graph, [*(merge for merge in merges if len(merge.whole.nodes) <= MAX_NODES), *every_product(graph)]
