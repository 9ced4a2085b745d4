"""Lets us look at the loops that Inductor has scheduled, before it builds them."""

from collections.abc import Callable
from typing import Any

from torch import fx
from torch._inductor.virtualized import V

from fusecost.compilers.inductor.fx_ops import define_op


def watch(graph: fx.Graph, on_schedule: Callable[[Any], None]) -> None:
    """Inductor's own hook for this would turn its caches off, so an op without effects gets us to its scheduler."""
    with graph.inserting_before(graph.output_node()):
        graph.call_function(_WATCH).meta["on_schedule"] = on_schedule


def _lower_watch() -> None:
    lowering: Any = V.graph
    schedule, on_schedule = lowering._update_scheduler, lowering.current_node.meta["on_schedule"]

    def schedule_and_tell() -> None:
        schedule()
        on_schedule(lowering.scheduler)

    lowering._update_scheduler = schedule_and_tell


_WATCH = fx.has_side_effect(define_op("watch() -> ()", _lower_watch, lambda: None))
