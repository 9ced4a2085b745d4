"""Races two compiled versions of a function on the user's arguments, and leaves no trace of having run them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from fusecost.tuning.racing import TOLERANCES, Comparison, are_close, race, seconds_of

Compiled = Callable[[list[Any]], Any]  # it may empty the list


def contest(stock: Compiled, ours: Compiled, arguments: Sequence[Any], may_overwrite: bool) -> Comparison:
    leaves, layout = pytree.tree_flatten(list(arguments))
    copies = _Copies(leaves if may_overwrite else [])
    given = pytree.tree_unflatten(copies.values if may_overwrite else leaves, layout)
    gpus = sorted({leaf.device.index for leaf in leaves if isinstance(leaf, torch.Tensor) and leaf.is_cuda})

    def finished(compiled: Compiled) -> Any:
        result = compiled(list(given))
        for gpu in gpus:
            torch.cuda.synchronize(gpu)
        return result

    def results(compiled: Compiled) -> list[torch.Tensor]:
        """With what it leaves in its arguments. Each version starts from the same random state."""
        copies.restore()
        with torch.random.fork_rng(gpus):
            found = pytree.tree_leaves([finished(compiled), copies.values])
        return [each.detach().clone() for each in found if isinstance(each, torch.Tensor)]

    def seconds(compiled: Compiled) -> float:
        copies.restore()
        finished(lambda _: None)
        return seconds_of(lambda: finished(compiled))

    same = all(_agree(*pair) for pair in zip(results(ours), results(stock), strict=True))
    with torch.random.fork_rng(gpus):
        return race(lambda: seconds(stock), lambda: seconds(ours), same)


class _Copies:
    """They share memory where the originals do, and lie in it as those do."""

    def __init__(self, values: Sequence[Any]) -> None:
        self._storages: dict[int, tuple[torch.UntypedStorage, torch.UntypedStorage]] = {}
        self.values = [self._copy(each) if isinstance(each, torch.Tensor) else each for each in values]

    def restore(self) -> None:
        for original, copy in self._storages.values():
            copy.copy_(original)

    def _copy(self, tensor: torch.Tensor) -> torch.Tensor:
        original = tensor.untyped_storage()
        if original.data_ptr() not in self._storages:
            self._storages[original.data_ptr()] = original, original.clone()
        _, storage = self._storages[original.data_ptr()]
        copy = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
        copy.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
        return copy.requires_grad_(tensor.requires_grad)


def _agree(ours: torch.Tensor, stock: torch.Tensor) -> bool:
    if stock.is_complex():
        return _agree(*(torch.view_as_real(each.resolve_conj()) for each in (ours, stock)))
    if not stock.is_floating_point():
        return torch.equal(ours, stock)
    wide = torch.float64 if stock.dtype == torch.float64 else torch.float32
    return are_close(ours.to(wide).numpy(force=True), stock.to(wide).numpy(force=True), TOLERANCES[stock.itemsize])
