"""The compiler and device that timings were taken on."""

import re
from dataclasses import dataclass
from typing import Any

from fusecost.features import schema
from fusecost.features.codegen import CODEGENS, Codegen, codegen_for
from fusecost.support.errors import InputError, show


@dataclass(frozen=True)
class Target:
    description: dict[str, Any]  # the content of target.json
    schema_version: int = schema.VERSION  # of the features that describe its timings

    def __post_init__(self) -> None:
        if not isinstance(self.description, dict):
            raise InputError(f"a target must be a JSON object, not {show(self.description)}")
        for key in ("name", "compiler", "device", "rules", "codegen"):
            if not isinstance(self.description.get(key, ""), str):
                raise InputError(f"the target's {key!r} must be a string, not {show(self.description[key])}")
        if self.description.get("codegen", "cpp") not in CODEGENS:
            raise InputError(f"the target's 'codegen' must be one of {list(CODEGENS)}")

    @property
    def name(self) -> str:
        return str(self.description.get("name", "custom"))

    @property
    def rules(self) -> str:
        return str(self.description.get("rules", "inductor")).strip().lower()

    @property
    def is_split_by_signature(self) -> bool:
        """Whether its timings come from profiles, in which each kernel's signature is a family by itself."""
        return self.description.get("split") == "signature"

    @property
    def codegen(self) -> Codegen:
        return codegen_for(self.stated_codegen or "triton", self.schema_version)

    @property
    def stated_codegen(self) -> str | None:
        words = " ".join(self.description.get(key, "") for key in ("name", "compiler", "device")).lower()
        is_cpu = "threads" in self.description or re.search(r"c\+\+|cpu", words)
        implied = "triton" if re.search("triton|cuda|nvidia|gpu", words) else "cpp" if is_cpu else None
        implied = implied or ("ascend" if self.rules == "ascend" else None)
        return self.description.get("codegen") or implied
