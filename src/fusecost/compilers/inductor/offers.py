"""What tuning may do with one of Inductor's graphs: which further changes it may try, and whether it may race it."""

from collections.abc import Callable
from functools import partial

import torch
from torch import fx
from torch._inductor import config
from torch._ops import OpOverload

from fusecost.compilers.inductor.library.finding import with_library_calls
from fusecost.compilers.inductor.marking import InnerGraph
from fusecost.compilers.inductor.updates import in_place
from fusecost.compilers.planner import Planner
from fusecost.graph.types import Graph
from fusecost.measure.tuning.tuner import Offer
from fusecost.readers.torch.fx import hint, read_fx, with_sources
from fusecost.search.climbing.steps import Marked, Step, Values
from fusecost.support.warning import warn_once

# A race calls a graph some 25 times, on copies of its arguments. With no options, only a graph within these races.
MOST_RACED_US, MOST_RACED_BYTES = 100_000, 256 << 20
# The namespaces of ops that are known only to compute. Others may talk to other processes, or call the user's code.
_REPEATABLE = {"aten", "prims", "rngprims", "inductor", "mkl", "mkldnn", "onednn", "quantized", "quantized_decomposed"}


def read_graph(planner: Planner, graph: fx.Graph, function: str) -> Graph | None:
    try:
        ours = read_fx(graph, function)
        return with_sources(ours, graph) if planner.teller.shows_lines else ours
    except MemoryError:
        raise
    except Exception as error:
        warn_once("fusecost could not plan a graph, so the compiler's own fusion stands", repr(error))
        return None


def offer(
    planner: Planner, ours: Graph, graph: fx.Graph, may_race: Callable[[bool, float], bool], is_asked_for: bool
) -> Offer:
    """No kernel's timing tells what updating a slice in place gains, so that takes a race."""
    offered = with_library_calls(ours, graph, only_alike=not is_asked_for)
    left, updates = in_place(offered)
    if updates and planner.tuner:
        before_us, after_us = map(planner.tuner.predicted_us, (offered, left))
        if after_us < before_us and may_race(is_asked_for, before_us):
            numbers = Values(ours).numbers
            marks = tuple(Marked(numbers[name], "update", "cut") for name in updates)
            return Offer(left, lambda _: True, given=(Step(marks, before_us, after_us, is_measured=False),))
    return Offer(offered, partial(may_race, is_asked_for))


def may_race(inner: InnerGraph | None, is_asked_for: bool, predicted_us: float) -> bool:
    if inner is None or config.triton.cudagraphs or any(map(_has_effects, inner.graphs)):
        return False
    is_small = predicted_us <= MOST_RACED_US and sum(map(_bytes, inner.inputs)) <= MOST_RACED_BYTES
    return is_asked_for or (is_small and not is_random(inner))


def is_random(inner: InnerGraph) -> bool:
    """A race then winds PyTorch's generator back, so that another thread could get the same numbers twice."""
    ops = [op for graph in inner.graphs for op in _ops(graph)]
    return any([torch.Tag.nondeterministic_seeded in op.tags or op.namespace == "rngprims" for op in ops])


def _has_effects(graph: fx.Graph) -> bool:
    return any([op.namespace not in _REPEATABLE or op.name() == "aten::_print" for op in _ops(graph)])


def _ops(graph: fx.Graph) -> list[OpOverload]:
    ops = [op for node in graph.nodes for op in (node.target, *node.args[:2])]  # some take the one that they run
    return [op for op in ops if isinstance(op, OpOverload)]


def _bytes(value: object) -> int:
    if not isinstance(value, torch.Tensor):
        return 0
    count = value.untyped_storage().nbytes() if value.layout is torch.strided else value.numel() * value.itemsize
    return int(count if isinstance(count, int) else hint(count))
