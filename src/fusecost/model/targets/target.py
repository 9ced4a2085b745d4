"""The compiler and the device that timings were taken on, and that a model predicts for."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from fusecost.features import schema
from fusecost.features.featurizer import Rows, target_handle
from fusecost.graph.dataflow import Group
from fusecost.graph.types import Graph
from fusecost.model.targets.compiler import Compiler
from fusecost.model.targets.device import Device
from fusecost.model.targets.registry import FOR_UNKNOWN, compiler_names, find_compiler
from fusecost.support.errors import InputError, show
from fusecost.support.native.core import Handle, HoldsHandles

LEARNED = "learned"  # as the name of rules: those that the target itself holds
MACHINE_KEYS = ("compiler", "device", "threads", "codegen", "runner")  # timings that differ in one do not mix
_DEVICE_COLUMNS = [schema.COLUMN_INDEX[name] for name in ("device.wide_vectors", "device.probed", *schema.RATE_COLUMNS)]
_USUAL_VECTOR_BYTES = 32


@dataclass(frozen=True)
class Target(HoldsHandles):
    description: dict[str, Any]  # the content of target.json, with `codegen` and `rules` filled in
    schema_version: int = schema.VERSION  # of the features that describe its timings
    stored: dict[str, Any] | None = field(default=None, compare=False)  # as a file of an earlier release had it

    def __post_init__(self) -> None:
        if not isinstance(self.description, dict):
            raise InputError(f"a target must be a JSON object, not {show(self.description)}")
        for key in ("name", "compiler", "device", "rules", "codegen"):
            if not isinstance(self.description.get(key, ""), str):
                raise InputError(f"the target's {key!r} must be a string, not {show(self.description[key])}")
        try:
            self.compiler  # noqa: B018
        except InputError as error:
            raise InputError(f"the target's 'codegen': {error}") from None
        unstated = {"codegen": self.compiler.name, "rules": self.compiler.rules_name}
        object.__setattr__(self, "description", unstated | self.description)
        self.device  # noqa: B018

    @property
    def name(self) -> str:
        return str(self.description.get("name", "custom"))

    @property
    def rules(self) -> str:
        return str(self.description["rules"]).strip().lower()

    @property
    def learned_rules(self) -> dict[str, Any] | None:
        """As the content of a rule file."""
        return self.description.get("learned_rules")

    @property
    def is_split_by_signature(self) -> bool:
        """Whether its timings come from profiles, in which each kernel's signature is a family by itself."""
        return self.description.get("split") == "signature"

    @cached_property
    def compiler(self) -> Compiler:
        return find_compiler(self.description.get("codegen", FOR_UNKNOWN))

    @cached_property
    def device(self) -> Device:
        return self.compiler.device.with_stated(self.description.get("device_spec", {}))

    @cached_property
    def handle(self) -> Handle:
        device = self.device
        return target_handle(device.cores, device.threads, device.vector_bytes, device.tier_bytes, self.schema_version)

    def stating(self, **entries: Any) -> "Target":
        return replace(self, description=self.description | entries)

    def featurize(self, graph: Graph, groups: Sequence[Group]) -> Rows:
        """The one way to feature rows, for training and for serving: a row per group, in `schema.COLUMNS`."""
        rows = self.compiler.rows(graph, groups, self)
        if self._device_columns:
            rows[:, _DEVICE_COLUMNS] = self._device_columns
        return rows

    @cached_property
    def _device_columns(self) -> list[float]:
        """Empty if all are zero."""
        device = self.device
        flags = device.vector_bytes > _USUAL_VECTOR_BYTES, bool(device.rates)
        values = [*map(float, flags), *(device.rates.get(rate, 0.0) for rate in schema.RATES)]
        return values if self.compiler.scalings and any(values) else []


def assumed_compiler_warning(target: Target, doubt: str = "states no 'codegen'") -> str:
    advice = f"to choose, set 'codegen' in its target to one of {', '.join(compiler_names())}"
    return f"{show(target.name)} {doubt}, so {target.compiler.name} is assumed; {advice}"
