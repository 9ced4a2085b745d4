"""Versions of one function that are compiled under different plans, and a race between two of them."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import jax

from fusecost.compilers.planner import Planner
from fusecost.compilers.xla.agreement import agree
from fusecost.compilers.xla.calls import Calls
from fusecost.compilers.xla.switch import OptionsFor, Rewrite, rewrite_apart
from fusecost.measure.tuning.racing import Comparison, race

_PREFIX = "fusecost_version_"


def jitted(function: Callable[..., Any]) -> Any:
    """One that is jitted already keeps its static and donated arguments."""
    is_jitted = isinstance(function, type(jax.jit(jitted)))  # a method or a wrapper may only look like one
    return function if is_jitted else jax.jit(function)


def version_of(function: Any, rewrite: Rewrite, options: OptionsFor = lambda _: {}) -> Any:
    """A jitted function like this one, whose modules get this rewrite, whether or not the pass is enabled."""
    from jax._src.pjit import _cpp_pjit

    def version(*arguments: Any, **named: Any) -> Any:
        return function._fun(*arguments, **named)

    # The hook tells its modules from all others by their name.
    version.__name__ = f"{_PREFIX}{os.urandom(6).hex()}"
    version.__doc__ = function.__doc__
    rewrite_apart(version, rewrite, options)
    return _cpp_pjit(version, function._jit_info._replace(fun_sourceinfo=version.__name__))


def compare_versions(planner: Planner, function: Callable[..., Any], arguments: Sequence[Any]) -> Comparison:
    from fusecost.compilers.xla.hook import planned_pass

    given = jitted(function)
    is_a_version = getattr(given, "__name__", "").startswith(_PREFIX)
    ours = given if is_a_version else version_of(given, planned_pass(planner).rewrite)
    return contest(version_of(given, lambda _: None), ours, arguments)


def contest(stock: Any, ours: Any, arguments: Sequence[Any]) -> Comparison:
    calls = Calls([stock, ours], arguments)
    return race(lambda: calls.seconds(stock), lambda: calls.seconds(ours), agree(calls, stock, ours))
