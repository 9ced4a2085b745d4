"""Amends a graph that its compiler has already fused, by storing values that its kernels compute inside themselves.

One such value seldom gains alone: a loop stays slow until the last of several obstacles is gone. So the search first
stores all the values that might matter, and then inlines each again where that is no slower.
"""

from collections.abc import Iterable, Sequence
from math import fsum
from typing import NamedTuple

from fusecost.graph.cycles import schedule_partition
from fusecost.graph.dataflow import Dataflow, Group, inlined_into
from fusecost.graph.ops.kinds import Category, Form
from fusecost.graph.own_kernels import own_kernels
from fusecost.graph.refusal import Refusal
from fusecost.graph.types import Mark
from fusecost.model.scorer import Estimate
from fusecost.search.partition import in_running_order
from fusecost.search.task import Task
from fusecost.support.errors import InputError

MAX_SWEEPS = 4
MAX_KERNEL_NODES = 2000
LEAST_KERNEL_US = 5.0  # no faster kernel is split
LEAST_SHARE = 0.03  # of the kernels that it touches, that a stored value must save
# A new kernel takes about as long to compile as any other. It must save this share of the mean kernel's time.
SHARE_OF_MEAN_KERNEL = 0.1
LEAST_ELEMENTS = 64  # of a stored value
_FLIPS_AT_ONCE = 64  # between readings of the clock
_UPDATES = ("slice_scatter", "select_scatter", "scatter")

Kernels = dict[int, Group]  # by the node whose result each stores


class _Flip(NamedTuple):
    """Storing a value that is inlined, or inlining one that is stored."""

    node: int
    before: Kernels
    after: Kernels


def own_groups(task: Task) -> list[Group]:
    groups = schedule_partition(task.flow, own_kernels(task.graph))
    if isinstance(groups, Refusal):
        raise InputError(f"the kernels in the graph's 'fused' cannot run: {groups.message}")
    return groups


def split_groups(task: Task) -> tuple[list[Group], dict[str, Mark]]:
    """The kernels in an order in which they can run, and the values that are newly stored."""
    flow, groups = task.flow, own_groups(task)
    plain, stored = plain_kernels(flow, groups)
    kernels, added = dict(plain), set[int]()
    least_gain_us = SHARE_OF_MEAN_KERNEL * _total(task.caches[-1].estimate(groups)) / max(len(groups), 1)
    for cluster in _clusters(task, plain, least_gain_us):
        if task.budget.is_over():
            break
        splitter = _Splitter(task, cluster, stored, least_gain_us)
        if splitter.finds_a_sure_gain():
            kernels |= splitter.kernels
            added |= splitter.added
    return _with_split(flow, groups, plain, kernels, added), {flow.nodes[number].outputs[0]: "cut" for number in added}


def groups_storing(task: Task, added: set[int]) -> list[Group]:
    """The compiler's kernels once these nodes, which plain ones inline, are stored too."""
    flow, groups = task.flow, own_groups(task)
    plain, stored = plain_kernels(flow, groups)
    stored |= added
    kernels = {root: kernel_of(flow, root, stored) for root in (*plain, *sorted(added))}
    return _with_split(flow, groups, plain, kernels, added)


def _with_split(flow: Dataflow, groups: list[Group], plain: Kernels, split: Kernels, added: set[int]) -> list[Group]:
    """The groups, with the split kernels in place of the plain ones."""
    marked = {n: split[n]._replace(marks=frozenset([(flow.nodes[n].outputs[0], "cut")])) for n in added}
    others = [group for group in groups if plain.get(group.nodes[-1], Group(())).nodes != group.nodes]
    return in_running_order(flow, [*others, *(split | marked).values()]) or groups


def plain_kernels(flow: Dataflow, groups: Sequence[Group]) -> tuple[Kernels, set[int]]:
    """Those of the groups that can be split, and the nodes whose results any of the groups stores."""
    stored = {flow.writer[tensor] for group in groups for tensor in flow.stores(group)}
    roots = [group.nodes[-1] for group in groups if _is_plain(flow, group, stored)]
    return {root: kernel_of(flow, root, stored) for root in roots}, stored


def kernel_of(flow: Dataflow, root: int, stored: set[int]) -> Group:
    return Group(tuple(sorted(inlined_into(flow, [root], stored))), frozenset(flow.nodes[root].outputs))


def _is_plain(flow: Dataflow, group: Group, stored: set[int]) -> bool:
    """It stores the one result of its last node, and inlines just what that needs."""
    *inlined, root = group.nodes
    if not 0 < len(inlined) < MAX_KERNEL_NODES or root not in stored or not stored.isdisjoint(inlined):
        return False
    if not flow.library_calls.isdisjoint(group.nodes) or any([len(flow.nodes[n].outputs) != 1 for n in group.nodes]):
        return False
    return kernel_of(flow, root, stored).nodes == group.nodes


def _clusters(task: Task, kernels: Kernels, least_gain_us: float) -> list[Kernels]:
    """Kernels that share a node are split together, so that they can share its result too."""
    is_slow = {
        root: estimate.is_backed
        and estimate.time_us >= max(LEAST_KERNEL_US * task.flow.runs_of((root,)), least_gain_us)
        for root, estimate in zip(kernels, task.caches[-1].estimate(list(kernels.values())))
    }
    holders = _holders(kernels)
    clusters, seen = [], set[int]()
    for first in filter(is_slow.__getitem__, kernels):
        roots = [] if first in seen else [first]
        seen.add(first)
        for root in roots:  # grows as it goes
            fresh = {other for number in kernels[root].nodes for other in holders.pop(number, ())} - seen
            seen |= fresh
            roots += sorted(fresh)
        if roots:
            clusters.append({root: kernels[root] for root in roots})
    return clusters


def _holders(kernels: Kernels) -> dict[int, set[int]]:
    holders: dict[int, set[int]] = {}
    for root, group in kernels.items():
        for number in group.nodes:
            holders.setdefault(number, set()).add(root)
    return holders


def may_store(flow: Dataflow, number: int) -> bool:
    """An update, or what one goes into, might turn into an update in place once it is stored."""
    if flow.ops[number].name in _UPDATES or flow.ops[number].form is Form.FILL:
        return False
    for reader in flow.consumers[number]:
        is_base = flow.ops[reader].name in _UPDATES and flow.writer.get(flow.reads[reader][0]) == number
        if is_base or (flow.ops[reader].name == "copy" and _leads_to_update(flow, reader)):
            return False
    while flow.ops[number].name == "copy" and flow.producers[number]:
        number = flow.producers[number][0]
    return flow.ops[number].name not in _UPDATES


def _leads_to_update(flow: Dataflow, copy: int) -> bool:
    pending = [copy]
    for number in pending:  # grows as it goes
        pending += [reader for reader in flow.consumers[number] if flow.ops[reader].name == "copy"]
    return any(flow.ops[reader].name in _UPDATES for number in pending for reader in flow.consumers[number])


def might_matter(task: Task, number: int) -> bool:
    """Storing changes nothing but the traffic where one cheap op feeds one other, element by element."""
    flow, [result] = task.flow, task.flow.nodes[number].outputs
    if task.graph.tensors[result].numel < LEAST_ELEMENTS or not may_store(flow, number):
        return False
    readers = flow.consumers[number]
    if len(readers) != 1 or result not in flow.nodes[readers[0]].inputs:  # which then reads it through a view
        return True
    ops = flow.ops[number], flow.ops[readers[0]]
    return any([op.form is not Form.POINTWISE or op.category is Category.COMPLEX for op in ops])


class _Splitter:
    def __init__(self, task: Task, own: Kernels, stored: set[int], least_gain_us: float) -> None:
        self._task, self._flow, self._own, self._least_gain_us = task, task.flow, own, least_gain_us
        inlined = sorted({number for group in own.values() for number in group.nodes[:-1]})
        self._candidates = [number for number in inlined if might_matter(task, number)]
        self.added = set(self._candidates)
        self._stored = {number for group in own.values() for number in self._loaded(group, stored)} | self.added
        self._stored.update(own)
        self.kernels = self._kernels([*own, *self._candidates])
        self._holders = _holders(self.kernels)

    def finds_a_sure_gain(self) -> bool:
        for _ in range(MAX_SWEEPS):
            if not self._sweep():
                break
        if not self.added:
            return False
        [(before, after)] = self._estimates([_Flip(-1, self._own, self.kernels)])
        if not all(estimate.is_backed for estimate in before + after):
            return False
        return self._task.model.gain_curve.p_gain(_total(before), _total(after)) >= self._task.options.confidence

    def _loaded(self, group: Group, stored: set[int]) -> Iterable[int]:
        return stored.intersection([producer for number in group.nodes for producer in self._flow.producers[number]])

    def _kernels(self, roots: Iterable[int]) -> Kernels:
        return {root: kernel_of(self._flow, root, self._stored) for root in roots}

    def _sweep(self) -> bool:
        """Tries every flip at once, and then makes the best ones, each if it still gains. Tells whether any did."""
        budget, ranked = self._task.budget, list[tuple[float, _Flip]]()
        for start in range(0, len(self._candidates), _FLIPS_AT_ONCE):
            numbers = self._candidates[start : start + _FLIPS_AT_ONCE]
            flips = list(map(self._flip, numbers[: budget.take(len(numbers))]))
            ranked += zip(self._gains(flips), flips)
        ranked.sort(key=lambda pair: -pair[0])
        has_changed = False
        for gain, flip in ranked:
            if gain <= 0:
                break
            if any([self.kernels.get(root) is not group for root, group in flip.before.items()]):
                if not budget.take(1):
                    continue
                flip = self._flip(flip.node)
                [gain] = self._gains([flip])
            if gain > 0:
                self._make(flip)
                has_changed = True
        return has_changed

    def _flip(self, number: int) -> _Flip:
        if number in self.added:
            readers = {root for reader in self._flow.consumers[number] for root in self._holders.get(reader, ())}
            before, after = [number, *readers], list(readers)
        else:
            before = list(self._holders[number])
            after = [number, *before]
        self._stored ^= {number}
        changed = self._kernels(after)
        self._stored ^= {number}
        return _Flip(number, {root: self.kernels[root] for root in before}, changed)

    def _make(self, flip: _Flip) -> None:
        self._stored ^= {flip.node}
        self.added ^= {flip.node}
        for root in flip.before:
            for number in self.kernels.pop(root).nodes:
                self._holders[number].discard(root)
        for root, group in flip.after.items():
            self.kernels[root] = group
            for number in group.nodes:
                self._holders[number].add(root)

    def _gains(self, flips: Sequence[_Flip]) -> list[float]:
        """Where the two are close, XLA's choice to inline stands."""
        gains = []
        for flip, (before, after) in zip(flips, self._estimates(flips)):
            before_us, after_us = _total(before), _total(after)
            if flip.node in self.added:
                gains.append(before_us + self._least_gain_us - after_us * (1 - LEAST_SHARE))
            else:
                gains.append(before_us * (1 - LEAST_SHARE) - self._least_gain_us - after_us)
        return gains

    def _estimates(self, flips: Sequence[_Flip]) -> list[tuple[list[Estimate], list[Estimate]]]:
        groups = [group for flip in flips for side in (flip.before, flip.after) for group in side.values()]
        estimates = iter(self._task.caches[-1].estimate(groups))
        return [([next(estimates) for _ in flip.before], [next(estimates) for _ in flip.after]) for flip in flips]


def _total(estimates: Iterable[Estimate]) -> float:
    return fsum([estimate.time_us for estimate in estimates])
