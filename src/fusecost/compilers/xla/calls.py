"""Calls versions of a function any number of times, and leaves its arguments and its closure as they were."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
from jax._src.core import InternalMutableArrayEffect, NamedAxisEffect
from jax._src.state.types import RefEffect

from fusecost.compilers.xla.variation import fixed_inputs, innermost
from fusecost.measure.turns import seconds_of
from fusecost.support.errors import InputError

_HARMLESS = (RefEffect, InternalMutableArrayEffect, NamedAxisEffect)  # a Ref gets a copy to write into


class Calls:
    """A call's `inputs` are like `given`: the leaves of the arguments that are not static, then what each Ref holds."""

    def __init__(self, versions: Sequence[Any], arguments: Sequence[Any]) -> None:
        static = versions[0]._jit_info.static_argnums
        self._arguments = list(arguments)
        self._places = [at for at in range(len(arguments)) if at not in static and at - len(arguments) not in static]
        leaves, tree = jax.tree.flatten([arguments[at] for at in self._places])
        self._tree: Any = tree

        cells: dict[Any, bool] = {}  # with whether each may vary
        self.may_vary = [True] * len(leaves)
        for closed in (version.trace(*arguments).jaxpr for version in versions):
            _refuse_effects(closed.jaxpr)
            fixed = fixed_inputs(closed.jaxpr)
            variables = [*closed.jaxpr.constvars, *closed.jaxpr.invars]
            for value, variable in zip([*closed.consts, *leaves], variables, strict=True):
                cells |= {cell: cells.get(cell, True) and variable not in fixed for cell in _cells(value)}
            self.may_vary = [may and each not in fixed for may, each in zip(self.may_vary, closed.jaxpr.invars)]
        self._cells = list(cells)
        self.given = [*leaves, *(cell._buf for cell in self._cells)]
        self.may_vary += cells.values()
        self._copies: dict[int, jax.Array] = {}  # of the given arguments, by their ids

    def results(self, function: Any, inputs: Sequence[Any]) -> list[Any]:
        """With what the Refs hold afterwards."""
        with self._arguments_of(list(map(_copy, inputs))) as arguments:
            return jax.tree.leaves(self._call(function, arguments))

    def seconds(self, function: Any) -> float:
        count = self._tree.num_leaves
        inputs = [*map(self._undeleted, self.given[:count]), *map(_copy, self.given[count:])]
        with self._arguments_of(jax.block_until_ready(inputs)) as arguments:
            return seconds_of(lambda: self._call(function, arguments))

    def _call(self, function: Any, arguments: Sequence[Any]) -> Any:
        results = function(*arguments)
        return jax.block_until_ready((results, [cell._buf for cell in self._cells]))

    @contextmanager
    def _arguments_of(self, inputs: Sequence[Any]) -> Iterator[list[Any]]:
        """The Refs hold the inputs meanwhile. Their own arrays are not touched, so even a failure loses nothing."""
        count, arguments = self._tree.num_leaves, list(self._arguments)
        for place, argument in zip(self._places, self._tree.unflatten(inputs[:count])):
            arguments[place] = argument
        try:
            self._fill(inputs[count:])
            yield arguments
        finally:
            self._fill(self.given[count:])

    def _fill(self, arrays: Sequence[jax.Array]) -> None:
        for cell, array in zip(self._cells, arrays, strict=True):
            cell._buf = array

    def _undeleted(self, leaf: Any) -> Any:
        """A call deletes the arrays that it is donated. The copies of the others last."""
        if not isinstance(leaf, jax.Array):
            return leaf
        if id(leaf) not in self._copies or self._copies[id(leaf)].is_deleted():
            self._copies[id(leaf)] = _copy(leaf)
        return self._copies[id(leaf)]


def _copy(leaf: Any) -> Any:
    return jax.device_put(leaf, may_alias=False) if isinstance(leaf, jax.Array) else leaf


def _cells(value: Any) -> list[Any]:
    """Where a Ref keeps its arrays. Any other value has none."""
    if not isinstance(value, jax.Ref):
        return []
    return [cell for part in jax.tree.leaves(value._refs) for cell in _cells(part) or [part]]


def _refuse_effects(jaxpr: Any) -> None:
    for equation in (each for outer in jaxpr.eqns for each in innermost(outer)):
        name = equation.primitive.name
        if name != "debug_print" and not all(isinstance(effect, _HARMLESS) for effect in equation.effects):
            raise InputError(f"a comparison would repeat the side effect of {name} hundreds of times; leave that out")
