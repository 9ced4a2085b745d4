"""The backward half of a training step, for `compare`."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from fusecost.compilers.inductor.copies import reached_from
from fusecost.support.errors import InputError


class Gradients:
    def __init__(self, function: object) -> None:
        self._parameters = list(filter(_needs_gradient, reached_from(function)))
        self._weights: list[torch.Tensor] = []

    def of(self, results: Any, arguments: Sequence[Any]) -> list[torch.Tensor | None]:
        """Those of the results' `loss`, if they have one, and else of a weighted sum of them all."""
        loss = results.get("loss") if isinstance(results, dict) else getattr(results, "loss", None)
        outputs = list(filter(_needs_gradient, pytree.tree_leaves(results if loss is None else loss)))
        sources = [*self._parameters, *filter(_needs_gradient, arguments)]
        if not (outputs and sources):
            raise InputError("`backward` needs a result that requires a gradient, of a parameter or an argument")
        self._weights = self._weights or list(map(_weights_for, outputs))
        return list(torch.autograd.grad(outputs, sources, self._weights, allow_unused=True))


def _needs_gradient(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.requires_grad


def _weights_for(output: torch.Tensor) -> torch.Tensor:
    """Under equal ones, the gradients of a softmax or a norm would be nothing but rounding."""
    weights = torch.rand(output.shape, generator=torch.Generator().manual_seed(0), device="cpu") + 0.5
    return weights.to(output.device, output.dtype)
