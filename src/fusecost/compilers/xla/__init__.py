"""XLA's CPU backend. `hook` has it run our plans."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from fusecost.compilers.xla import lowering
from fusecost.compilers.xla.changes import KINDS
from fusecost.compilers.xla.prices import prior_prices
from fusecost.compilers.xla.words import COLUMN_WORDS
from fusecost.features.featurizer import Rows
from fusecost.features.schema import TERMS
from fusecost.graph.dataflow import Group
from fusecost.graph.types import IN_WHOLE, Graph, Node
from fusecost.model.targets.compiler import Compiler, Hardware
from fusecost.model.targets.rules import LinkedLoops, RuleSet
from fusecost.model.targets.scalings import cpu_scalings
from fusecost.model.targets.timing import Timer, TimerNeeds


class Xla(Compiler):
    name = "xla"
    device_kind = "xla"
    title = "XLA on a CPU"
    stands_in_for = ("tpu",)
    column_words = COLUMN_WORDS
    default_model = "xla-cpu"
    is_one_kernel = False
    change_kinds = KINDS
    scalings = cpu_scalings([term for term in TERMS if not term.startswith("while_")])  # no timing of those has rates
    rows_tell_settings_apart = True
    gains_carry_over = True  # as its timings of three processors show
    # Freed memory stays mapped. What page faults cost depends on a whole module, so `scratch` prices them apart.
    timer_needs = TimerNeeds(
        extra="jax",
        environment={"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31)},
        only_own_kernels=True,
        confirming_seconds=1.0,
        batch_seconds=0.1,
        node_seconds=0.001,
    )

    def rule_set(self) -> RuleSet:
        return LinkedLoops()

    def prior_prices(self) -> dict[str, float]:
        return prior_prices()

    def rows(self, graph: Graph, groups: Sequence[Group], target: Hardware) -> Rows:
        return lowering.rows(graph, groups, target)

    def repeats(self, graph: Graph, group: Group, target: Hardware) -> list[float]:
        return lowering.repeats(graph, group)

    def as_timed_on(self, graph: Graph, machine: Mapping[str, Any]) -> Graph:
        return replace(graph, threads=machine["threads"], compiler_version=machine["jax"])

    def is_timed_as_run(self, nodes: Iterable[Node]) -> bool:
        return not any([IN_WHOLE in node.attrs for node in nodes])

    def timer(self, threads: int) -> Timer:
        from fusecost.compilers.xla.timer import XlaTimer  # it imports JAX

        return XlaTimer(threads)
