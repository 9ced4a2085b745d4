"""Races two compiled versions of a function on the user's arguments, and leaves no trace of having run them."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from fusecost.compilers.closeness import are_close, tolerance
from fusecost.compilers.inductor.copies import TensorCopies
from fusecost.compilers.inductor.variation import vary
from fusecost.measure.tuning.racing import Comparison, race
from fusecost.measure.turns import seconds_of

Compiled = Callable[[list[Any]], Any]  # it may empty the list


def contest(
    stock: Compiled,
    ours: Compiled,
    arguments: Sequence[Any],
    may_overwrite: bool,
    variable: Collection[int] = (),
    is_brief: bool = False,
    is_random: bool = True,
) -> Comparison:
    """Results are compared on the arguments, and again with other values for those at the `variable` places."""
    copies = TensorCopies()
    given = [copies.of(each) if isinstance(each, torch.Tensor) else each for each in arguments]
    gpus = sorted({each.device.index for each in given if isinstance(each, torch.Tensor) and each.is_cuda})

    def finished(compiled: Compiled) -> Any:
        result = compiled(list(given))
        for gpu in gpus:
            torch.cuda.synchronize(gpu)
        return result

    def results(compiled: Compiled, varied: Collection[int]) -> list[torch.Tensor]:
        """With what it leaves in its arguments. Each version starts from the same random state."""
        copies.restore()
        vary(given, varied)
        with torch.random.fork_rng(gpus, enabled=is_random):
            found = pytree.tree_leaves([finished(compiled), given])
        return [each.detach().to_dense().to("cpu", copy=True) for each in found if isinstance(each, torch.Tensor)]

    def agree(varied: Collection[int]) -> bool:
        return all(_agree(*pair) for pair in zip(results(ours, varied), results(stock, varied), strict=True))

    def seconds(compiled: Compiled) -> float:
        if may_overwrite:
            copies.restore()
        finished(lambda _: None)
        return seconds_of(lambda: finished(compiled))

    same = agree(()) and (not variable or agree(variable))
    copies.restore()
    with torch.random.fork_rng(gpus, enabled=is_random):
        return race(lambda: seconds(stock), lambda: seconds(ours), same, is_brief)


def _agree(ours: torch.Tensor, stock: torch.Tensor) -> bool:
    if stock.is_complex():
        return _agree(*(torch.view_as_real(each.resolve_conj()) for each in (ours, stock)))
    if not stock.is_floating_point():
        return torch.equal(ours, stock)
    wide = torch.float64 if stock.dtype == torch.float64 else torch.float32
    return are_close(ours.to(wide).numpy(), stock.to(wide).numpy(), tolerance(torch.finfo(stock.dtype).eps))
