"""A compiler: all that only it knows. docs/compilers.md shows how to add one."""

import platform
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from types import MappingProxyType
from typing import Any, Protocol

from fusecost.features import schema
from fusecost.features.featurizer import Rows, as_amounts, as_rows, generic_rows
from fusecost.graph.changes.kinds import ChangeKind
from fusecost.graph.changes.regrouping import Merge, Move
from fusecost.graph.changes.splitting import Split
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.refusal import Refusal
from fusecost.graph.types import Graph, Mark, Node
from fusecost.model.targets.device import Device
from fusecost.model.targets.prices import ONE_KERNEL_PRICES, by_term
from fusecost.model.targets.rules import LinkedLoops, RuleSet
from fusecost.model.targets.scalings import Scaling
from fusecost.model.targets.timing import Progress, Rivals, Timer, TimerNeeds
from fusecost.support.errors import InputError, show
from fusecost.support.native.core import Handle


class Hardware(Protocol):
    """The side of a Target that its compiler lowers for: the device, and the same as the C++ core holds it."""

    @property
    def device(self) -> Device: ...
    @property
    def handle(self) -> Handle: ...


class Compiler:
    """A plug-in sets `name`, and may override `device`, `prices`, `refusal`, `lower` and `time_us`."""

    name: str  # as `codegen` in target.json, and as its entry point
    device = Device()  # where a target states none
    prices: Mapping[str, float] = MappingProxyType({})  # first guesses in microseconds, by the start of a term's name

    def refusal(self, graph: Graph, nodes: Sequence[Node]) -> Refusal | None:
        """Its rules: why these nodes may not be one group."""
        return LinkedLoops()(graph, nodes)

    def lower(self, graph: Graph, nodes: Sequence[Node], device: Device, counts: dict[str, float]) -> dict[str, float]:
        """The group's features by column, given those that it has as one kernel. Names must play no part."""
        return counts

    def time_us(self, graph: Graph, threads: int) -> float:
        """Builds the graph as one group, and times it. What it raises is reported, and costs only this candidate."""
        raise NotImplementedError

    # The rest is internal, for the compilers of this package.

    device_kind = ""  # as a graph's `compiled_for` names it
    title = ""  # as a sentence names it, with its kind of device
    stands_in_for: tuple[str, ...] = ()  # other kinds of device that it compiles for, of which no model has timings
    column_words: Mapping[str, str] = MappingProxyType({})  # where it counts something narrower than is described
    device_name = ""  # of all its chips, where profiles cannot tell them apart
    default_model = ""  # the shipped one
    is_one_kernel = True  # whether every group is, so that the column `loops` counts its nodes
    rows_tell_settings_apart = False  # so that what else differs between its data sets is not taken for drift
    gains_carry_over = False  # from one CPU to another, so its trees are not told which, and only threads make one far
    scalings: tuple[Scaling, ...] = ()  # first guesses at how its prices follow a device's rates, if they do
    row_format = ""  # as `module:name`, a RowFormat for files of rows in columns of its own
    timer_needs = TimerNeeds()
    change_kinds: Sequence[ChangeKind] = (Split(), Merge(), Move())  # that it can enforce on its own plan

    @property
    def rules_name(self) -> str:
        return self.name

    @property
    def can_time(self) -> bool:
        return type(self).time_us is not Compiler.time_us or type(self).timer is not Compiler.timer

    def rule_set(self) -> RuleSet:
        return self.refusal

    def prior_prices(self) -> dict[str, float]:
        for prefix, price in self.prices.items():
            if not by_term({prefix: price}) or not 0 <= price < inf:
                problem = f"prices {show(prefix)} at {show(price)}; prices are from 0 up, by the start of a term"
                raise InputError(f"the compiler {show(self.name)} {problem}")
        return by_term(ONE_KERNEL_PRICES) | by_term(self.prices)

    def learned_prices(self) -> list[dict[str, float]]:
        """Those of other compilers, in its terms. A fit starts from one of them if that suits its timings better."""
        return []

    def rows(self, graph: Graph, groups: Sequence[Group], target: Hardware) -> Rows:
        nodes, described = dataflow_of(graph).nodes, []
        for group, row in zip(groups, generic_rows(graph, groups, target.handle)):
            counts = self.lower(graph, [nodes[number] for number in group.nodes], target.device, as_amounts(row))
            for column, amount in counts.items():
                if column not in schema.COLUMN_INDEX or not 0 <= amount < inf:
                    problem = f"gave {show(amount)} for {show(column)}; features are the schema's columns, from 0 up"
                    raise InputError(f"the compiler {show(self.name)} {problem}")
            if counts.get("loops") != len(group.nodes):
                raise InputError(f"the compiler {show(self.name)} must leave 'loops' as it is: the count of nodes")
            described.append(counts)
        return as_rows(described, target.handle)

    def repeats(self, graph: Graph, group: Group, target: Hardware) -> list[float]:
        """For each of the group's nodes, how many times it is evaluated per element."""
        return [1.0] * len(group.nodes)

    def default_groups(self, graph: Graph, marks: Mapping[str, Mark], target: Hardware) -> list[Group] | None:
        """Its own fusion under these marks, in an order in which it can run. None if we cannot predict that."""
        return None

    def as_timed_on(self, graph: Graph, machine: Mapping[str, Any]) -> Graph:
        """With what its rows need to know of the machine that a timer describes, if one model serves several such."""
        return graph

    def timer(self, threads: int) -> Timer:
        return _OneByOne(self, threads)

    def is_timed_as_run(self, nodes: Iterable[Node]) -> bool:
        """Whether its timer builds their kernels as their program will."""
        return True

    def prepare_fork(self) -> None:
        """Does in this process what its timer would otherwise do in each fork of it."""


@dataclass(frozen=True)
class _OneByOne:
    compiler: Compiler
    threads: int

    def machine(self) -> dict[str, Any]:
        return {"device": platform.machine(), "threads": self.threads, "device_spec": self.compiler.device.to_json()}

    def time(self, batch: Sequence[Rivals], progress: Progress) -> None:
        for rivals in batch:
            times = {}
            for job, graph in rivals.items():
                progress.touching([job])
                try:
                    times[job] = self._time(graph)
                except Exception as error:  # whatever the compiler makes of a group that it cannot build
                    progress.failed(job, repr(error))
            progress.timed(times)

    def _time(self, graph: Graph) -> float:
        time_us = float(self.compiler.time_us(graph, self.threads))
        if not 0 < time_us < inf:
            raise ValueError(f"a time must be a positive number, not {time_us}")
        return time_us
