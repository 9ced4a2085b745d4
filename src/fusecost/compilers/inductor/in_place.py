"""Makes updates of slices in place. docs/torch-safety.md has the argument that this changes no result.

Updates that follow one another form a chain, which has one buffer to itself:

    array -> copy -> update -> update -> its readers
                       '-> copy -> the readers of the first update's result

A copy costs nothing while it is inlined into loops that run before the next write. Otherwise Inductor stores it first.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import fx
from torch._inductor import ir
from torch._inductor.fx_utils import get_node_storage
from torch._inductor.lowering import clone, expand, to_dtype
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from fusecost.compilers.inductor.fx_ops import define_op, give_example_value
from fusecost.compilers.inductor.updates import DTYPES

aten = torch.ops.aten
_VIEW_OF = {aten.slice_scatter.default: aten.slice.Tensor, aten.select_scatter.default: aten.select.int}


def _lower_update(array: Any, window: Any, values: Any) -> Any:
    array.realize()
    array.freeze_layout()  # or a concatenation could take the buffer for a part of its own
    if window.get_name() != array.get_name():
        raise NotImplementedError("Inductor has not made a view of a slice")
    values = clone(expand(to_dtype(values, array.get_dtype()), window.get_size()))
    if array.get_name() in values.get_read_names():
        values.realize()
    ir.MutationLayoutSHOULDREMOVE.realize_into(values, window.data)
    return array


_UPDATE = define_op(
    "update(Tensor array, Tensor window, Tensor values) -> Tensor",  # the window is a view of the array
    _lower_update,
    lambda array, window, values: torch.empty_like(array),
    "Meta",
)


def is_possible(node: fx.Node) -> bool:
    if node.target not in _VIEW_OF or node.kwargs or str(node.meta["val"].dtype).removeprefix("torch.") not in DTYPES:
        return False
    # A new view could not be given a bound that only the data tells.
    return not any(free_unbacked_symbols(operand.meta["val"]) for operand in node.all_input_nodes)


def rewrite(updates: Sequence[Any]) -> None:
    """The updates are in their graph's order."""
    if not updates or any("as_strided" in str(node.target) for node in updates[0].graph.nodes):
        return  # that op reads memory by its layout, which a copy need not keep
    writes = {update: _write_of(update) for update in updates}
    chains: dict[fx.Node, list[Any]] = {}  # by the last update of each
    for update in updates:
        chains[update] = [*chains.pop(update.args[0], ()), update]
    for update, (views, values) in writes.items():
        _replace_with_write(update, views, values)
    for chain in chains.values():
        _give_a_buffer(chain)
    updates[0].graph.eliminate_dead_code()


def _write_of(update: Any) -> tuple[list[tuple[Any, tuple[Any, ...]]], fx.Node]:
    """The views that lead to what it changes, and the new values. An update of several axes is one inside another."""
    views = []
    while True:
        array, inner, *bounds = update.args
        view = _VIEW_OF[update.target]
        views.append((view, tuple(bounds)))
        if not is_possible(inner):
            return views, inner
        part = inner.args[0]
        if (part.target, part.args, part.kwargs) != (view, (array, *bounds), {}):
            return views, inner
        update = inner


def _replace_with_write(update: Any, views: Sequence[tuple[Any, tuple[Any, ...]]], values: fx.Node) -> None:
    window = array = update.args[0]
    with update.graph.inserting_before(update):
        for view, bounds in views:
            window = _call(view, window, *bounds)
    update.target, update.args = _UPDATE, (array, window, values)


def _give_a_buffer(chain: list[Any]) -> None:
    first, last = chain[0], chain[-1]
    for update, following in pairwise(chain):
        _hide(update, following)
    array = first.args[0]
    if copy_back := _copy_back(array, last):
        _hide(array, first, but_from=copy_back)
        _hide(last, None, but_from=copy_back)
    else:
        with first.graph.inserting_before(_outermost_view(first)):
            _point_at(first, _call(aten.clone.default, array))


def _copy_back(array: Any, last: fx.Node) -> fx.Node | None:
    """The node that ends a chain by writing it over the input that it began with. The chain can then use that input."""
    if array.op != "placeholder" or torch._debug_has_internal_overlap(array.meta["val"]):
        return None
    writers = [user for user in array.users if user.target is aten.copy_.default and user.args[0] is array]
    if [each.args for each in writers] != [(array, last)] or max(array.users) is not writers[0]:
        return None
    results = [node for node in array.graph.output_node().all_input_nodes if node is not writers[0]]
    is_returned = any(get_node_storage(node) == get_node_storage(array) for node in results)  # as a view
    return None if is_returned else writers[0]


def _hide(array: fx.Node, update: Any, but_from: fx.Node | None = None) -> None:
    """Every reader gets a copy, but for the update that writes over it."""
    readers = [user for user in array.users if user is not but_from]
    with array.graph.inserting_before(min(readers, default=but_from)):
        copy = _call(aten.clone.default, array)
    for reader in readers:
        reader.replace_input_with(array, copy)
    if update:
        _point_at(update, array)


def _point_at(update: Any, array: fx.Node) -> None:
    _outermost_view(update).update_arg(0, array)
    update.update_arg(0, array)


def _outermost_view(update: Any) -> Any:
    view = update.args[1]
    while view.args[0] is not update.args[0]:
        view = view.args[0]
    return view


def _call(op: Any, tensor: fx.Node, *others: Any) -> fx.Node:
    node = tensor.graph.call_function(op, (tensor, *others))
    give_example_value(node)
    return node
