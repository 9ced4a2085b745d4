"""Knows why jaxlib refuses some sound MLIR, so that a refusal can say what to bring instead."""

import re

_PACKED_BOOLEANS = re.compile(r"(line \d+: )?elements hex data size is invalid for provided type: '(tensor<\w*xi1>)'")
_FOREIGN = re.compile(r"[Dd]ialect [`'](\w+)' (?:not found|is unknown)|`!\"(\w+)\"<|(unregistered dialect)")
_LINE = re.compile(r"line (\d+):")
_GENERIC_OP = re.compile(rb'"(\w+)\.[\w.]+"\(')  # how MLIR writes an op of a dialect that it does not know

_ADVICE = {
    "onnx": "bring the ONNX model that it was made from",
    "torch": "bring the archive that torch.export.save writes, or have torch-mlir lower it to StableHLO",
    **dict.fromkeys(("tf", "tf_executor", "tfl"), "export the model to ONNX or to StableHLO"),
}


def mlir_refusal(content: bytes, cause: str) -> str | None:
    """From jaxlib's own words. None for any other fault."""
    if packed := _PACKED_BOOLEANS.search(cause):
        return (
            f"{packed[1] or ''}a constant of {packed[2]} seems to pack eight booleans into a byte, "
            "as older MLIR wrote them and this jaxlib cannot read; "
            "write the file again with this jax, or bring HLO text or a jax.export file"
        )
    if not (foreign := _FOREIGN.search(cause)):
        return None
    dialect = foreign[1] or foreign[2] or _dialect_at(content, cause)
    advice = _ADVICE.get(dialect, "bring the module from the stage at which it is StableHLO, or the model as ONNX")
    whose = f"the dialect {dialect!r}" if dialect else "another dialect"
    return f"it is MLIR with {whose}, and only StableHLO is read; {advice}"


def _dialect_at(content: bytes, cause: str) -> str:
    number = int(line[1]) if (line := _LINE.search(cause)) else 0
    op = _GENERIC_OP.search(b"".join(content.split(b"\n")[number - 1 : number]))
    return op[1].decode() if op else ""
