"""What a caller may ask of a plan or a score."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from math import isfinite
from typing import Any, Literal, get_args

from fusecost.search.legality.basic import RuleSet
from fusecost.support.errors import InputError, show

Strategy = Literal["greedy", "exact", "amend"]
Demands = Sequence[Sequence[str]]

MAX_BEAM = 64
DEMANDS = ("force", "forbid", "force_ops", "forbid_ops")
_SWITCHES = ("horizontal", "recompute", "cancel_trans_ops", "allow_lossy")
_TYPES: dict[str, Any] = {"confidence": int | float, "beam": int, **dict.fromkeys(_SWITCHES, bool)}
_LEAST = {"max_nodes": 1, "max_arguments": 1, "max_memory": 1, "budget_steps": 0, "budget_seconds": 0}


@dataclass(frozen=True, kw_only=True)
class Options:
    """docs/planning.md says more of each."""

    strategy: Strategy = "greedy"  # merge and refine; try every partition; or mark up the compiler's own fusion
    confidence: float = 0.9  # the p_gain that an amendment needs
    rules: str | RuleSet | None = None  # None: the model's
    horizontal: bool = True  # whether nodes that only share an input may be one group
    recompute: bool = True  # whether a node may be in several groups
    max_nodes: int | None = None  # in one group
    max_arguments: int | None = None  # tensors that one group reads and writes
    max_memory: int | None = None  # bytes that are live at once
    force: Demands = ()  # each names nodes that must share a group
    forbid: Demands = ()  # each names nodes of which no two may share a group, or one that must run alone
    force_ops: Demands = ()  # the same, for every chain of nodes with these ops
    forbid_ops: Demands = ()
    beam: int = 1  # partitions that the search keeps side by side
    budget_steps: int | None = None  # groups that the search may price
    budget_seconds: float | None = None
    cancel_trans_ops: bool = False  # first remove casts and layout changes that undo or repeat each other
    allow_lossy: bool = False  # even a round trip through a narrower dtype

    def __post_init__(self) -> None:
        for name, kind in _TYPES.items():
            if not isinstance(getattr(self, name), kind):
                raise InputError(f"{name} cannot be {show(getattr(self, name))}")
        for name, least in _LEAST.items():
            value = getattr(self, name)
            is_seconds = name == "budget_seconds" and isinstance(value, float) and isfinite(value)
            if not (is_seconds or isinstance(value, int | None)):
                raise InputError(f"{name} cannot be {show(value)}")
            if value is not None and value < least:
                raise InputError(f"{name} must be at least {least}, not {value}")
        for name in DEMANDS:
            object.__setattr__(self, name, _as_tuples(name, getattr(self, name)))
        if not (self.rules is None or isinstance(self.rules, str) or callable(self.rules)):
            raise InputError(f"rules must be a name or a function, not {show(self.rules)}")
        if self.strategy not in get_args(Strategy):
            raise InputError(f"strategy must be 'greedy', 'exact' or 'amend', not {show(self.strategy)}")
        if not 0.5 <= self.confidence <= 1:
            raise InputError(f"confidence must be from 0.5 to 1, not {show(self.confidence)}")
        if self.allow_lossy and not self.cancel_trans_ops:
            raise InputError("allow_lossy goes with cancel_trans_ops")
        if not 1 <= self.beam <= MAX_BEAM:
            raise InputError(f"beam must be from 1 to {MAX_BEAM}, not {show(self.beam)}")

    def changed(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name)) != field.default}


def _as_tuples(name: str, demands: object) -> tuple[tuple[str, ...], ...]:
    if not isinstance(demands, list | tuple) or not all(
        isinstance(names, list | tuple) and set(map(type, names)) == {str} for names in demands
    ):
        raise InputError(f"{name} must be a list of lists of names, such as [['a', 'b']], not {show(demands)}")
    return tuple(map(tuple, demands))
