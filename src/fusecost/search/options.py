"""What a caller may ask of a plan or a score: in Python, by a flag, or in a request."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, Literal, cast, get_args

from fusecost.model.targets.device import Device
from fusecost.model.targets.rules import RuleSet
from fusecost.model.targets.stated import stated_device
from fusecost.support.errors import InputError, show
from fusecost.support.options import check_options, option

Strategy = Literal["greedy", "exact", "amend"]
Demands = Sequence[Sequence[str]]

MAX_BEAM = 64
SEARCH, LEGALITY, TRANS_OPS, DEVICE = "search", "what may be fused", "trans ops", "the device"  # the topics

_search = partial(option, topic=SEARCH)
_legality = partial(option, topic=LEGALITY)
_trans_ops = partial(option, topic=TRANS_OPS)


@dataclass(frozen=True, kw_only=True)
class Options:
    """What a plan or a score must obey, and how to search. Each flag of `fusecost plan` describes its option."""

    strategy: Strategy = _search(
        "text",
        "greedy",
        "merge and refine; try every partition of a small graph; or mark up the compiler's own fusion",
        choices=get_args(Strategy),
    )
    confidence: float = _search("number", 0.9, "the p_gain that an amendment needs", least=0.5, most=1, metavar="P")
    cautious: bool = _search("switch", False, "keep the graph's `fused` kernels, but where a gain has that confidence")
    rules: str | RuleSet | None = _legality(
        "any", None, "a rule set, such as inductor or ascend; none checks only for cycles (default: the model's)"
    )
    horizontal: bool = _legality("switch", True, "fuse nodes that only share an input")
    recompute: bool = _legality("switch", True, "let a node be in several groups")
    max_nodes: int | None = _legality("count", None, "the most nodes in one group", least=1)
    max_arguments: int | None = _legality("count", None, "the most tensors that a group reads and writes", least=1)
    max_memory: int | None = _search("bytes", None, "the most bytes that may be live at once", least=1)
    force: Demands = _legality("groups", (), "nodes that must share a group", metavar="A,B")
    forbid: Demands = _legality("groups", (), "nodes to keep apart, or a single one to keep alone", metavar="A,B")
    force_ops: Demands = _legality("groups", (), "force each chain with these ops; * is a wildcard", metavar="OP,OP")
    forbid_ops: Demands = _legality("groups", (), "forbid each chain with these ops", metavar="OP,OP")
    beam: int = _search("count", 1, "partitions that the search keeps side by side", least=1, most=MAX_BEAM)
    budget_steps: int | None = _search("count", None, "the most groups that the search may price", least=0)
    budget_seconds: float | None = _search("number", None, "the longest that it may search", least=0, metavar="S")
    cancel_trans_ops: bool = _trans_ops("switch", False, "first remove the trans ops that undo or repeat each other")
    allow_lossy: bool = _trans_ops("switch", False, "remove even a round trip through a narrower dtype")
    device: Device | Mapping[str, Any] | str | None = option(
        "object", None, "the one to predict for (default: the model's own)", topic=DEVICE, metavar="DEVICE"
    )

    def __post_init__(self) -> None:
        check_options(self)
        if not (self.rules is None or isinstance(self.rules, str) or callable(self.rules)):
            raise InputError(f"rules must be a name or a function, not {show(self.rules)}")
        if self.allow_lossy and not self.cancel_trans_ops:
            raise InputError("allow_lossy goes with cancel_trans_ops")
        if self.cautious and (self.force or self.force_ops):
            raise InputError("a cautious plan keeps the compiler's own kernels, so it cannot force others")
        if self.device is not None:
            object.__setattr__(self, "device", stated_device(self.device))

    @property
    def device_fields(self) -> Mapping[str, Any] | None:
        """Those that are stated, however that was."""
        return cast(Mapping[str, Any] | None, self.device)

    def changed(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name)) != field.default}
