"""Calls versions of a function any number of times, and leaves its arguments and its closure as they were."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import jax
from jax._src.core import InternalMutableArrayEffect, NamedAxisEffect
from jax._src.state.types import RefEffect

from fusecost.compilers.xla.filtered import is_array
from fusecost.compilers.xla.given import Given
from fusecost.compilers.xla.variation import fixed_inputs, innermost
from fusecost.measure.turns import seconds_of
from fusecost.support.errors import InputError

_HARMLESS = (RefEffect, InternalMutableArrayEffect, NamedAxisEffect)  # a Ref gets a copy to write into


class _Traced:
    """The leaves of a call's arguments that a function traces, and the call with others in their places."""

    def __init__(self, function: Any, given: Given) -> None:
        info = function._jit_info if is_jitted(function) else None
        numbers, names = (info.static_argnums, info.static_argnames) if info else ((), ())
        count = len(given.positional)
        self._given = given
        self._places = [at for at in range(count) if at not in numbers and at - count not in numbers]
        named = {name: value for name, value in given.named.items() if name not in names}
        self._all, tree = jax.tree.flatten(([given.positional[at] for at in self._places], named))
        self._tree: Any = tree
        self._chosen = [at for at, leaf in enumerate(self._all) if info or is_array(leaf)]
        self.leaves = [self._all[at] for at in self._chosen]

    def given(self, leaves: Sequence[Any]) -> Given:
        every, positional = list(self._all), list(self._given.positional)
        for at, leaf in zip(self._chosen, leaves, strict=True):
            every[at] = leaf
        traced, named = self._tree.unflatten(every)
        for place, argument in zip(self._places, traced):
            positional[place] = argument
        return Given(positional, {**self._given.named, **named})


def is_jitted(function: object) -> bool:
    """A method or a wrapper may only look like one."""
    return isinstance(function, type(jax.jit(is_jitted)))


def traced(function: Any, given: Given) -> Any:
    """Its inputs are the leaves that it traces. The function is jitted, or filtered."""
    if is_jitted(function):
        return given.to(function.trace)
    arguments = _Traced(function, given)
    flat = jax.jit(lambda *leaves: list(filter(is_array, jax.tree.leaves(arguments.given(leaves).to(function)))))
    return flat.trace(*arguments.leaves)


class Calls:
    """A call's `inputs` are like `given`: the leaves of the arguments that are not static, then what each Ref holds."""

    def __init__(self, versions: Sequence[Any], arguments: Given) -> None:
        self._arguments = _Traced(versions[0], arguments)
        leaves = self._arguments.leaves

        cells: dict[Any, bool] = {}  # with whether each may vary
        self.may_vary = [True] * len(leaves)
        for closed in (traced(version, arguments).jaxpr for version in versions):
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
            return list(filter(is_array, jax.tree.leaves(self._call(function, arguments))))

    def seconds(self, function: Any) -> float:
        count = len(self._arguments.leaves)
        inputs = [*map(self._undeleted, self.given[:count]), *map(_copy, self.given[count:])]
        with self._arguments_of(jax.block_until_ready(inputs)) as arguments:
            return seconds_of(lambda: self._call(function, arguments))

    def _call(self, function: Any, arguments: Given) -> Any:
        results = arguments.to(function)
        return jax.block_until_ready((results, [cell._buf for cell in self._cells]))

    @contextmanager
    def _arguments_of(self, inputs: Sequence[Any]) -> Iterator[Given]:
        """The Refs hold the inputs meanwhile. Their own arrays are not touched, so even a failure loses nothing."""
        count = len(self._arguments.leaves)
        arguments = self._arguments.given(inputs[:count])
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
