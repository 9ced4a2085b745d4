"""Knows files that look like graphs but that we cannot read, so that a refusal can say what to bring instead."""


def refusal_of(content: bytes) -> str:
    """For content that no reader recognises."""
    return "not a graph: it is neither JSON nor an ONNX model, nor GE's protobuf text"
