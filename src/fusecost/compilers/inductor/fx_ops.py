"""Ops and nodes that we add to the graphs that Inductor lowers."""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._inductor.lowering import register_lowering
from torch._inductor.virtualized import V

_LIBRARY = torch.library.Library("fusecost", "FRAGMENT")


def define_op(
    schema: str, lower: Callable[..., Any], run: Callable[..., Any], key: str = "CompositeExplicitAutograd"
) -> Any:
    """`run` stands for the op outside Inductor, under that dispatch key."""
    name = _LIBRARY.define(schema)
    _LIBRARY.impl(name, run, key)
    op = getattr(torch.ops.fusecost, name).default
    register_lowering(op, type_promotion_kind=None)(lower)
    return op


def give_example_value(node: Any) -> None:
    """From those of its operands."""
    arguments, named = fx.map_arg((node.args, node.kwargs), lambda source: source.meta["val"])
    with V.fake_mode:
        node.meta["val"] = node.target(*arguments, **named)
