"""Faster kernels from XLA's CPU backend: call `enable()` before JAX compiles. See docs/jax.md."""

from collections.abc import Callable
from importlib.util import find_spec
from os import PathLike
from typing import Any

from fusecost.compilers.planner import Cpu, Planner
from fusecost.compilers.xla import Xla
from fusecost.measure.tuning.racing import Comparison
from fusecost.search.options import Options
from fusecost.support.errors import InputError, show
from fusecost.support.plugins import require_extra

__all__ = ["Comparison", "compare", "disable", "enable", "tune"]

_Path = str | PathLike[str]


def enable(
    *,
    model: _Path | None = None,
    confidence: float = Options.confidence,
    url: str | None = None,
    timeout: float = 2.0,
    token: str | None = None,
    html: _Path | None = None,
    report: bool = False,
) -> None:
    """Plans every later XLA compile in this process. Calling it again replaces the options."""
    planner = _planner(model, confidence=confidence, url=url, timeout=timeout, token=token, html=html, report=report)
    from fusecost.compilers.xla.switch import turn_on

    turn_on(planner)


def disable() -> None:
    """Later compiles are XLA's own again. What is already compiled stays as it is."""
    if find_spec("jax"):
        from fusecost.compilers.xla.switch import turn_off

        turn_off()


def tune(
    function: Callable[..., Any], *arguments: Any, seconds: float = 30, model: _Path | None = None, report: bool = False
) -> Callable[..., Any]:
    """The function jitted, under the fastest plan that measuring finds for arguments like these."""
    planner = _planner(model, report=report)
    from fusecost.compilers.xla.switch import hooked
    from fusecost.compilers.xla.versions import jitted

    fast: Callable[..., Any] = jitted(function)
    if hooked():
        from fusecost.compilers.xla.tuned import tuned_function

        fast = tuned_function(planner, seconds, fast, arguments)
    return fast


def compare(
    function: Callable[..., Any],
    *arguments: Any,
    model: _Path | None = None,
    confidence: float = Options.confidence,
    report: bool = False,
) -> Comparison:
    """Times a call under stock XLA and under the pass. A function from `tune` is timed as it is."""
    planner = _planner(model, confidence=confidence, report=report)
    from fusecost.compilers.xla.switch import hooked

    if not hooked():
        raise InputError("the pass cannot run with this release of JAX, so there is nothing to compare")
    from fusecost.compilers.xla.versions import compare_versions

    return compare_versions(planner, function, arguments)


def _planner(model: _Path | None, **options: Any) -> Planner:
    require_extra("jax")
    planner = Planner(model or Xla.default_model, **options, cpu=None if options.get("url") else Cpu())
    if planner.compiler_name not in (None, Xla.name):
        raise InputError(f"the model {show(str(model))} is for {planner.compiler_name} code, not for XLA")
    return planner
