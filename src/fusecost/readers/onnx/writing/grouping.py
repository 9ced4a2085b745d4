"""Decides what goes into each function, and the order of the main graph.

A plan leaves out the nodes that compute shapes, here called glue. The file still needs them:

    a -> Shape -> Gather -> Concat -.       With a and Reshape in one group, the glue between them joins it.
     \\---------------------------> Reshape

Glue that only others need stays outside, but for a Shape of a value that the group never stores: the group gives the
shape instead. A group that needs the shape of something computed from its own result cannot be one call, and is split.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fusecost.graph.order import CycleError, producers_first
from fusecost.readers.onnx.writing.flattening import FlatStep
from fusecost.support.errors import show


class PlannedKernel(NamedTuple):
    """A group of a plan."""

    name: str
    nodes: tuple[str, ...]  # with those that it recomputes
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


class KernelPart(NamedTuple):
    """A kernel, or a piece of one, as places among the steps."""

    kernel: PlannedKernel
    members: frozenset[int]


@dataclass
class Unit:
    """One node of the main graph: a call, or a step by itself."""

    part: KernelPart
    is_call: bool = False
    body: set[int] = field(default_factory=set)  # the members and the glue that its outputs need
    inputs: dict[str, None] = field(default_factory=dict)
    outputs: dict[str, None] = field(default_factory=dict)


class Layout(NamedTuple):
    units: list[Unit]  # in an order in which they can run
    warnings: list[str]
    is_split: bool


_NO_KERNEL = PlannedKernel("", (), (), ())


def lay_out(steps: Sequence[FlatStep], kernels: Sequence[PlannedKernel], results: Sequence[str]) -> Layout:
    parts, warnings = _parts(steps, kernels)
    grouper, split = _Grouper(steps, parts, results), dict[str, None]()
    while True:
        units, home = grouper.units(parts)
        producers = [[home[tensor] for tensor in unit.inputs if tensor in home] for unit in units]
        try:
            order = producers_first(producers, [index for index, unit in enumerate(units) if unit.body])
            break
        except CycleError as cycle:
            index, pieces = _split_on(cycle.path, steps, units, home)
            split[parts[index].kernel.name] = None
            parts[index : index + 1] = pieces
    warnings += [f"{name} is split, as it needs the shape of a tensor that must wait for it" for name in split]
    return Layout([units[index] for index in order], warnings, bool(split))


def _parts(steps: Sequence[FlatStep], kernels: Sequence[PlannedKernel]) -> tuple[list[KernelPart], list[str]]:
    """An If that stays whole joins the kernel that has all of its nodes, or else runs alone."""
    place = {name: index for index, step in enumerate(steps) for name in (step.name, *step.inner)}
    members = [frozenset(place[name] for name in kernel.nodes) for kernel in kernels]
    owners = Counter(index for places in members for index in places if steps[index].inner)
    shared = sorted(index for index, count in owners.items() if count > 1)
    parts = [KernelPart(kernel, places.difference(shared)) for kernel, places in zip(kernels, members)]
    parts += [KernelPart(_NO_KERNEL, frozenset([index])) for index in shared]
    warnings = [
        f"the If {show(steps[index].name)} may take another branch at other sizes, so its nodes are in no function"
        for index in shared
    ]
    return parts, warnings


class _Grouper:
    def __init__(self, steps: Sequence[FlatStep], parts: Sequence[KernelPart], results: Sequence[str]) -> None:
        self._steps, self._results = steps, results
        self._writer = {tensor: index for index, step in enumerate(steps) for tensor in step.writes}
        self._stored = {tensor for part in parts for tensor in part.kernel.outputs}
        working = {index for part in parts for index in part.members}
        self._sources: dict[int, frozenset[int]] = {}  # of each piece of glue, the working steps that it follows from
        for index, step in enumerate(steps):
            if index not in working:
                writers = [self._writer[tensor] for tensor in step.reads if tensor in self._writer]
                self._sources[index] = frozenset().union(*(self._sources.get(each, (each,)) for each in writers))

    def units(self, parts: Sequence[KernelPart]) -> tuple[list[Unit], dict[str, int]]:
        """With the unit that gives each tensor. They are filled from the results back, so nothing dead is in them."""
        units = [Unit(part, self._is_fused(part)) for part in parts]
        home = self._homes(parts)
        for index in self._sources:
            step = self._steps[index]
            if self._is_shape_of_unstored(step, units, home):
                home.update(dict.fromkeys(step.writes, home[step.reads[0]]))
            else:
                home.update(dict.fromkeys(step.writes, len(units)))
                units.append(Unit(KernelPart(_NO_KERNEL, frozenset([index]))))
        wanted = list(self._results)
        while wanted:
            tensor = wanted.pop()
            if tensor in home and tensor not in units[home[tensor]].outputs:
                wanted += self._add_output(units[home[tensor]], tensor)
        return units, home

    def _is_fused(self, part: KernelPart) -> bool:
        """A whole If may hold all of a kernel's nodes."""
        holds_several = len(part.members) > 1 or any(self._steps[member].inner for member in part.members)
        return holds_several and len(part.kernel.nodes) > 1

    def _homes(self, parts: Sequence[KernelPart]) -> dict[str, int]:
        """All results of a step come from one part: that which stores any, or else the first that computes it."""
        home: dict[str, int] = {}
        for index, part in enumerate(parts):
            stored = set(part.kernel.outputs)
            for member in part.members:
                writes = self._steps[member].writes
                if not stored.isdisjoint(writes) or home.keys().isdisjoint(writes):
                    home.update(dict.fromkeys(writes, index))
        return home

    def _is_shape_of_unstored(self, step: FlatStep, units: Sequence[Unit], home: dict[str, int]) -> bool:
        if not step.reads_only_shape or step.reads[0] in self._stored or step.reads[0] not in home:
            return False
        return units[home[step.reads[0]]].is_call

    def _add_output(self, unit: Unit, output: str) -> list[str]:
        """Returns the inputs that the unit now needs as well."""
        unit.outputs[output] = None
        pending, fresh = [output], []
        while pending:
            tensor = pending.pop()
            writer = self._writer.get(tensor)
            if writer is not None and self._belongs(writer, unit):
                if writer not in unit.body:
                    unit.body.add(writer)
                    pending += self._steps[writer].reads
            elif tensor not in unit.inputs:
                unit.inputs[tensor] = None
                fresh.append(tensor)
        return fresh

    def _belongs(self, index: int, unit: Unit) -> bool:
        members = unit.part.members
        return index in members or (unit.is_call and not members.isdisjoint(self._sources.get(index, ())))


def _split_on(
    cycle: Sequence[int], steps: Sequence[FlatStep], units: Sequence[Unit], home: dict[str, int]
) -> tuple[int, list[KernelPart]]:
    """The steps have no cycle, so some unit on this one gives the next a tensor that needs nothing of the last."""
    ring = cycle[:-1]
    for position, index in enumerate(ring):
        unit, follower = units[index], units[ring[(position + 1) % len(ring)]]
        late = {tensor for tensor in unit.inputs if home.get(tensor) == ring[position - 1]}
        waiting = set()
        for member in sorted(unit.body):
            if not late.isdisjoint(steps[member].reads):
                late.update(steps[member].writes)
                waiting.add(member)
        if any(tensor in follower.inputs and tensor not in late for tensor in unit.outputs):
            kernel, members = unit.part
            return index, [KernelPart(kernel, members - waiting), KernelPart(kernel, members & waiting)]
    raise AssertionError("the steps are in order, so they cannot all wait for each other")
