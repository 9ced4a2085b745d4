"""What a caller may ask of a plan or a score, and the refusals that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.errors import InputError, show
from fusecost.graph.types import Graph
from fusecost.search.rules import RULE_SETS, Refusal, RuleSet, unlinked_pair


@dataclass(frozen=True, kw_only=True)
class Options:
    strategy: Literal["greedy", "amend"] = "greedy"  # merge from single nodes, or mark up the compiler's own fusion
    confidence: float = 0.9  # the p_gain that an amendment needs
    rules: str | RuleSet | None = None  # None: the model's
    horizontal: bool = True  # whether nodes that only share an input may be one group
    recompute: bool = True  # whether a node may be in several groups
    max_nodes: int | None = None  # in one group

    def __post_init__(self) -> None:
        wanted: dict[str, Any] = {
            "confidence": int | float,
            "horizontal": bool,
            "recompute": bool,
            "max_nodes": int | None,
        }
        for name, kind in wanted.items():
            if not isinstance(getattr(self, name), kind):
                raise InputError(f"{name} cannot be {show(getattr(self, name))}")
        if not (self.rules is None or isinstance(self.rules, str) or callable(self.rules)):
            raise InputError(f"rules must be a name or a function, not {show(self.rules)}")
        if self.strategy not in ("greedy", "amend"):
            raise InputError(f"strategy must be 'greedy' or 'amend', not {show(self.strategy)}")
        if not 0.5 <= self.confidence <= 1:
            raise InputError(f"confidence must be from 0.5 to 1, not {show(self.confidence)}")
        if self.max_nodes is not None and self.max_nodes < 1:
            raise InputError(f"max_nodes must be at least 1, not {self.max_nodes}")


class Legality:
    """All that can forbid a group, except a loop."""

    def __init__(self, graph: Graph, options: Options, default_rules: str) -> None:
        rules = default_rules if options.rules is None else options.rules
        if isinstance(rules, str) and rules not in RULE_SETS:
            raise InputError(f"unknown rules {show(rules)}; there are {', '.join(RULE_SETS)}")
        self._rules = RULE_SETS[rules] if isinstance(rules, str) else rules
        self._graph, self._flow, self._options = graph, dataflow_of(graph), options

    def refusal(self, numbers: Sequence[int]) -> Refusal | None:
        if len(numbers) == 1:
            return None
        limit = self._options.max_nodes
        if limit is not None and len(numbers) > limit:
            return Refusal("max_nodes", f"the group has {len(numbers)} nodes, and max_nodes is {limit}")
        if refusal := self._rules(self._graph, [self._flow.nodes[number] for number in numbers]):
            return refusal
        if not self._options.horizontal and (pair := unlinked_pair(self._flow, numbers, by_shared_inputs=False)):
            return Refusal("horizontal", f"horizontal merges are off, and no edges in the group link {pair}")
        return None
