"""Versions of one function that are compiled under different plans, and a race between two of them."""

from collections.abc import Callable
from typing import Any

import jax

from fusecost.compilers.planner import Planner
from fusecost.compilers.xla.agreement import agree
from fusecost.compilers.xla.calls import Calls, is_jitted
from fusecost.compilers.xla.filtered import filtered_version, needs_filtering
from fusecost.compilers.xla.given import Given
from fusecost.compilers.xla.names import is_version, version_name
from fusecost.compilers.xla.switch import Rewrite, rewrite_apart
from fusecost.measure.tuning.racing import Comparison, race


def jitted(function: Callable[..., Any], given: Given) -> Any:
    """One that is jitted already keeps its static and donated arguments."""
    if is_jitted(function):
        return function
    return filtered_version(function, _name_of(function))[0] if needs_filtering(function, given) else jax.jit(function)


def version_of(function: Any, rewrite: Rewrite) -> Any:
    """One like this from `jitted`, whose modules get this rewrite, whether or not the pass is enabled."""
    name = version_name(function)
    version, holder = _jitted_version(function, name) if is_jitted(function) else filtered_version(function, name)
    rewrite_apart(name, rewrite, holder)
    return version


def compare_versions(planner: Planner, function: Callable[..., Any], given: Given) -> Comparison:
    from fusecost.compilers.xla.hook import planned_pass

    plain = jitted(function, given)
    ours = function if is_version(function) else version_of(plain, planned_pass(planner).rewrite)
    return contest(version_of(plain, lambda _: None), ours, given)


def contest(stock: Any, ours: Any, given: Given) -> Comparison:
    calls = Calls([stock, ours], given)
    return race(lambda: calls.seconds(stock), lambda: calls.seconds(ours), agree(calls, stock, ours))


def _jitted_version(function: Any, name: str) -> tuple[Any, object]:
    from jax._src.pjit import _cpp_pjit

    def version(*arguments: Any, **named: Any) -> Any:
        return function._fun(*arguments, **named)

    version.__name__, version.__doc__ = name, function.__doc__
    return _cpp_pjit(version, function._jit_info._replace(fun_sourceinfo=name)), version


def _name_of(function: object) -> str:
    return str(getattr(function, "__name__", type(function).__name__))
