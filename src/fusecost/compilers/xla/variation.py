"""Finds the inputs of a jaxpr that must not be given made-up values.

Those are the ones that may decide when a loop ends, or reach code that is not JAX's own, such as a callback or a
foreign kernel. All else that JAX does ends on any values: XLA defines an index out of range, and a division by zero.
"""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any

import jax
from jax.extend import core
from jax.extend.core import primitives

_LOOPS = frozenset({"while", "random_gamma"})
_PLAIN = frozenset(
    {
        each.name
        for module in (primitives, jax.lax, jax.lax.linalg)
        for each in vars(module).values()
        if isinstance(each, core.Primitive)
    }
    # These are not exported.
    | {"addupdate", "freeze", "new_ref", "random_unwrap", "random_wrap", "empty", "platform_index", "reshard"}
).difference(_LOOPS)


def fixed_inputs(jaxpr: Any) -> set[core.Var]:
    """Among its constants and its arguments. It errs towards too many."""
    if not any(map(_is_delicate, jaxpr.eqns)):
        return set()
    return _fixed(jaxpr, [False] * len(jaxpr.outvars))


def innermost(equation: core.JaxprEqn) -> Iterator[core.JaxprEqn]:
    """The equations in it that hold no others, or else itself."""
    inner = [each for jaxpr in core.jaxprs_in_params(equation.params) for each in jaxpr.eqns]
    for each in inner:
        yield from innermost(each)
    if not inner:
        yield equation


def _is_delicate(equation: core.JaxprEqn) -> bool:
    name, inner = equation.primitive.name, list(core.jaxprs_in_params(equation.params))
    if name in _LOOPS or not (inner or name in _PLAIN):
        return True
    return any(_is_delicate(each) for jaxpr in inner for each in jaxpr.eqns)


def _fixed(jaxpr: Any, results: Sequence[bool]) -> set[core.Var]:
    """The variables that must stay fixed, given which of its results must."""
    fixed = _variables(jaxpr.outvars, results)
    for equation in reversed(jaxpr.eqns):
        fixed |= _variables(equation.invars, _operands(equation, [each in fixed for each in equation.outvars]))
    return fixed


def _variables(atoms: Sequence[Any], are_chosen: Sequence[bool]) -> set[core.Var]:
    return {each for each in compress(atoms, are_chosen) if isinstance(each, core.Var)}


def _arguments(closed: Any, results: Sequence[bool]) -> list[bool]:
    fixed = _fixed(closed.jaxpr, results)
    return [each in fixed for each in closed.jaxpr.invars]


def _operands(equation: core.JaxprEqn, results: list[bool]) -> list[bool]:
    if equation.primitive.name == "jit":
        return _arguments(equation.params["jaxpr"], results)
    if equation.primitive.name == "while":
        return _operands_of_loop(equation.params, results)
    # What goes into a Ref can come out anywhere.
    return [any(results) or bool(equation.effects) or _is_delicate(equation)] * len(equation.invars)


def _operands_of_loop(loop: dict[str, Any], results: list[bool]) -> list[bool]:
    """They are the condition's constants, the body's, and what is carried from one trip to the next."""
    of_condition, in_condition, in_body = (
        _arguments(loop["cond_jaxpr"], [True]),
        loop["cond_nconsts"],
        loop["body_nconsts"],
    )
    carried = _either(results, of_condition[in_condition:])
    while True:
        of_body = _arguments(loop["body_jaxpr"], carried)
        before, carried = carried, _either(carried, of_body[in_body:])
        if carried == before:
            return [*of_condition[:in_condition], *of_body[:in_body], *carried]


def _either(first: Sequence[bool], second: Sequence[bool]) -> list[bool]:
    return [one or other for one, other in zip(first, second, strict=True)]
