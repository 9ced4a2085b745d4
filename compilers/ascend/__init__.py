"""Ascend's compilers, GE and MindSpore's graph kernels. They make one tiled kernel of each group."""

import re
from collections.abc import Mapping
from typing import Any

from fusecost.compilers.ascend.strategies import ascend_rules
from fusecost.compilers.generic import Generic
from fusecost.targets.device import Device
from fusecost.targets.rules import RuleSet


class Ascend(Generic):
    name = "ascend"
    device = Device(vector_bytes=256)
    device_kind = "ascend"
    device_name = "Ascend"
    default_model = "ascend"

    def rule_set(self) -> RuleSet:
        return ascend_rules()

    def is_named_in(self, text: str) -> bool:
        return re.search(r"ascend|mindspore|\b(akg|cann|atc|ge|graphengine)\b", text) is not None

    def is_implied_by(self, description: Mapping[str, Any]) -> bool:
        return bool(description.get("rules", "").strip().lower() == self.rules_name)
