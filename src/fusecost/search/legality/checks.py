"""All that can forbid a group, except a cycle: the compiler's rules, and the caller's limits and demands."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fusecost.graph.dataflow import Group, Nodes, dataflow_of
from fusecost.graph.refusal import Refusal
from fusecost.graph.types import Graph
from fusecost.model.scorer import ModelInfo
from fusecost.model.targets.rules import Rules, RuleSet, as_rules, unlinked_pair
from fusecost.model.targets.target import LEARNED, Target
from fusecost.search.legality.demands import demanded
from fusecost.search.legality.registry import find_rules
from fusecost.search.options import Options
from fusecost.support.errors import InputError, show
from fusecost.support.native.arrays import Integers

NO_CIRCLE = -1


class Screening(NamedTuple):
    """What the core needs to pass most groups by itself: any linked nodes of one circle are allowed, up to a size."""

    circles: Integers  # by node
    max_nodes: int
    by_shared_inputs: bool  # whether those link nodes, as edges do


def learned_settings(model: ModelInfo) -> dict[str, Any]:
    if not (model.target and model.target.learned_rules):
        raise InputError(f"{show(model.name)} has learned no rules; it has those named {show(model.rules)}")
    return model.target.learned_rules


def _chosen_rules(rules: str | RuleSet, model: ModelInfo) -> Rules:
    if rules != LEARNED:
        return find_rules(rules) if isinstance(rules, str) else as_rules(rules)
    from fusecost.search.legality.rule_files import stored_rules  # most plans do not wait for it to load

    return stored_rules(learned_settings(model))


def check_rules(target: Target) -> None:
    """Raises what planning with a model of this target would."""
    try:
        _chosen_rules(target.rules, ModelInfo(target.name, "", target.rules, target=target))
    except InputError as error:
        raise InputError(f"the target's 'rules': {error}") from None


class Legality:
    def __init__(self, graph: Graph, options: Options, model: ModelInfo) -> None:
        self._rules = _chosen_rules(model.rules if options.rules is None else options.rules, model)
        self.looks_only_inside = self._rules.looks_only_inside
        self.has_priorities = type(self._rules).merge_priority is not Rules.merge_priority
        self.may_lift = type(self._rules).is_lifted is not Rules.is_lifted
        self._graph, self._flow, self._options = graph, dataflow_of(graph), options
        self._has_boundaries = bool(self._flow.block or self._flow.updates_in_place)
        self.forced = demanded(self._flow, "force", options.force, options.force_ops)
        forbidden = demanded(self._flow, "forbid", options.forbid, options.forbid_ops)
        self._solitary = {nodes[0] for nodes in forbidden if len(nodes) == 1}
        self.bans: dict[int, list[frozenset[int]]] = {}  # by node, the forbidden sets that it is in
        for nodes in map(frozenset, forbidden):
            for number in nodes:
                self.bans.setdefault(number, []).append(nodes)

    def loners(self) -> frozenset[int] | None:
        """The nodes that must run alone, if any other neighbours may merge. None if the answer is less simple."""
        if not self.looks_only_inside or self.bans or self._options.max_arguments or self._flow.controlled:
            return None
        if self._has_boundaries:
            return None
        return self._rules.loners(self._flow, range(len(self._flow.nodes)))

    @cached_property
    def screening(self) -> Screening:
        flow, count = self._flow, len(self._flow.nodes)
        circles = np.full(count, NO_CIRCLE, np.int64)
        if self.looks_only_inside and not self._options.max_arguments:
            numbers = {block: number for number, block in enumerate(dict.fromkeys(flow.block.values()), start=1)}
            circles[:] = 0
            circles[list(flow.block)] = list(map(numbers.__getitem__, flow.block.values()))
            circles[[*self._rules.loners(flow, range(count)), *self.bans, *flow.updates_in_place]] = NO_CIRCLE
        return Screening(circles, min(self._options.max_nodes or count, count), self._options.horizontal)

    def refusal(self, group: Group) -> Refusal | None:
        if len(numbers := group.nodes) == 1:
            return None
        if (limit := self._options.max_nodes) and len(numbers) > limit:
            return Refusal("max_nodes", f"the group has {len(numbers)} nodes, and max_nodes is {limit}")
        if refusal := self.kind_refusal(numbers) or self._rules.size_refusal(self._graph, group):
            return refusal
        if (limit := self._options.max_arguments) and (count := self.arguments(group)) > limit:
            return Refusal("max_arguments", f"the group reads and writes {count} tensors, and max_arguments is {limit}")
        return None

    def kind_refusal(self, numbers: Nodes) -> Refusal | None:
        """A refusal that is not a matter of size."""
        if self.bans and (refusal := self._ban(numbers)):
            return refusal
        if self._has_boundaries and (refusal := self.boundary_refusal(numbers)):
            return refusal
        if refusal := self._rules.refusal(self._graph, numbers):
            return refusal
        if not self._options.horizontal and (pair := unlinked_pair(self._flow, numbers, by_shared_inputs=False)):
            return Refusal("horizontal", f"horizontal merges are off, and no edges in the group link {pair}")
        return None

    def boundary_refusal(self, numbers: Nodes) -> Refusal | None:
        """Whatever the rules, no kernel spans two blocks, or computes a value and then updates that in place."""
        if not self._has_boundaries:
            return None
        flow, first = self._flow, numbers[0]
        for number in numbers:
            if flow.block.get(number) != flow.block.get(first):
                return Refusal("boundary", f"{self._placed(first)}, and {self._placed(number)}")
            if number in flow.updates_in_place and (writer := flow.updates_in_place[number]) in numbers:
                update, base = show(flow.nodes[number].name), show(flow.nodes[writer].name)
                return Refusal("in_place", f"{update} updates the result of {base} in place, so that is stored first")
        return None

    def _placed(self, number: int) -> str:
        name, block = show(self._flow.nodes[number].name), self._flow.block.get(number)
        return f"{name} is outside all loops and branches" if block is None else f"{name} is in {show(block)}"

    def priority(self, left: Nodes, right: Nodes) -> int:
        """Of merging two groups. The rules want higher ones made first."""
        return self._rules.merge_priority(self._graph, left, right)

    def is_lifted(self, numbers: Nodes) -> bool:
        """Whether the compiler would hand the group back to its library's ops."""
        return self._rules.is_lifted(self._graph, numbers)

    def partition_refusal(self, groups: Iterable[Nodes]) -> Refusal | None:
        """Refuses a partition that repeats what cannot be repeated, or parts nodes which are forced together."""
        groups, once = list(groups), self._flow.unrepeatable
        counts = Counter(number for nodes in groups for number in once.intersection(nodes))
        if repeated := [number for number, count in counts.items() if count > 1]:
            name = show(self._flow.nodes[min(repeated)].name)
            return Refusal("recompute", f"{name} is random or works in place, so it cannot be in several groups")
        homes: dict[int, set[int]] = {number: set() for nodes in self.forced for number in nodes}
        for index, nodes in enumerate(groups):
            for number in homes.keys() & nodes:
                homes[number].add(index)
        for nodes in self.forced:
            if not set.intersection(*map(homes.__getitem__, nodes)):
                return Refusal("forced", f"{self._flow.show(nodes)} are forced into one group")
        return None

    def _ban(self, numbers: Nodes) -> Refusal | None:
        if solitary := self._solitary.intersection(numbers):
            return Refusal("forbidden", f"{show(self._flow.nodes[min(solitary)].name)} is forbidden to fuse")
        # A node may be in thousands of sets. Any set that it shares is found from the other node.
        banned = sorted([number for number in numbers if number in self.bans], key=lambda n: len(self.bans[n]))
        for nodes in (nodes for number in banned[:-1] for nodes in self.bans[number]):
            if len(together := nodes.intersection(banned)) > 1:
                return Refusal("forbidden", f"{self._flow.show(sorted(together))} are forbidden to share a group")
        return None

    def arguments(self, group: Group) -> int:
        tensors = self._graph.tensors
        loaded = [name for name in self._flow.loads(group) if not tensors[name].is_immediate]
        return len(loaded) + len(self._flow.stores(group))
