"""Gives a stored target with no `codegen` the compiler that earlier releases guessed from its free text.

Stored files rely on these answers, so they are frozen: a new compiler adds nothing here.
"""

import re
from dataclasses import replace
from typing import Any

from fusecost.model.targets.registry import BUILT_IN, compiler_names
from fusecost.model.targets.target import Target
from fusecost.support.errors import show

# PyTorch and Triton mean Inductor too, unless another compiler that PyTorch can drive is named with them.
_OTHERS = "xla|mlir|tensorrt|trt|tvm|iree|onnx|openvino|nvfuser|hidet|glow|eager|npu|ascend|cann|neuron"
_INDUCTOR = rf"inductor|torch\.compile|\A(?!.*({_OTHERS})).*\b((py)?torch(?![a-z])|triton\b)"
_NAMED_BY = {
    "triton": _INDUCTOR,
    "cpp": _INDUCTOR,
    "ascend": r"ascend|mindspore|\b(akg|cann|atc|ge|graphengine)\b",
    "flex-deployer": r"(?<![a-z])flex-deployer(?![a-z])",
    "generic": r"\Ageneric\Z",
    "xla": r"\A(?=.*xla)(?=.*cpu)",
}
_OF_SHIPPED_MODEL = {"inductor-h200": "triton", "inductor-cpu": "cpp", "ascend": "ascend", "xla-cpu": "xla"}
_OF_RULES = {"inductor": ("triton", "cpp"), "ascend": ("ascend",)}


def stored_target(description: Any, schema_version: int) -> Target:
    """That of a model or of rows. Those were counted for Inductor or Ascend, whatever compiler they name."""
    target = Target(description, schema_version)  # which checks it
    if {"codegen", "rules"} <= description.keys():
        return target
    return replace(target, description=_migrated(description), stored=description)


def as_stored(target: Target) -> dict[str, Any]:
    """A target that has not changed is written as it was read, so that its model keeps its digest."""
    if target.stored is not None and _migrated(target.stored) == target.description:
        return target.stored
    return target.description


def miscount_warning(target: Target) -> str | None:
    """For a stored model or rows that were counted for another compiler than they name."""
    if target.stored is None or "codegen" in target.stored:
        return None
    stated = target.stored.get("compiler", "").strip()
    if not stated or _is_named(target.compiler.name, stated):
        return None
    return (
        f"the timings are of {show(stated)}, but their features were counted as for {target.compiler.name} code; "
        "train again from the data set to mend that"
    )


def compiler_of_data_set(description: dict[str, Any]) -> tuple[str | None, str | None]:
    """For one of version 1: its compiler, if the text tells any; and the doubt about that, if there is one."""
    stated, implied = description.get("compiler", "").strip(), _implied(description)
    installed = [name for name in compiler_names() if name not in BUILT_IN]
    named = [name for name in (*installed, *_NAMED_BY) if _is_named(name, stated or description["name"])]
    if len(named) == 1 and stated:
        return named[0], None
    if implied in named:
        return implied, None
    if stated and named:
        return named[0], f"is of {show(stated)}, which fits {' and '.join(named)}"
    if stated:
        return None, f"is of {show(stated)}, a compiler that we do not know"
    by_rules = implied if implied in _OF_RULES.get(_rules(description), ()) else None
    hinted = _OF_SHIPPED_MODEL.get(description["name"], by_rules)
    return hinted, hinted and "names no compiler but by its name or rules"


def _migrated(description: dict[str, Any]) -> dict[str, Any]:
    return {"codegen": _implied(description) or "triton", "rules": "inductor"} | description


def _implied(description: dict[str, Any]) -> str | None:
    words = " ".join(description.get(key, "") for key in ("name", "compiler", "device")).lower()
    if re.search("triton|cuda|nvidia|gpu", words):
        return "triton"
    if "threads" in description or re.search(r"c\+\+|cpu", words):
        return "cpp"
    return "ascend" if _rules(description) == "ascend" else None


def _rules(description: dict[str, Any]) -> str:
    return str(description.get("rules", "")).strip().lower()


def _is_named(compiler: str, text: str) -> bool:
    pattern = _NAMED_BY.get(compiler, rf"(?<![a-z]){re.escape(compiler.lower())}(?![a-z])")
    return re.search(pattern, text.lower(), re.DOTALL) is not None
