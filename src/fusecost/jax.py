"""Faster kernels from XLA's CPU backend: call `enable()` before JAX compiles. See docs/jax.md."""

import os
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from fusecost.compilers.planner import Host, Planner, with_overrides
from fusecost.compilers.summary import SUMMARY
from fusecost.compilers.xla import Xla
from fusecost.compilers.xla.given import Given
from fusecost.compilers.xla.threads import available_threads
from fusecost.measure.tuning.racing import Comparison
from fusecost.measure.tuning.results import Machine
from fusecost.search.options import Options
from fusecost.support.errors import InputError, show
from fusecost.support.host import cpu_name
from fusecost.support.plugins import require_extra

__all__ = ["Comparison", "compare", "disable", "enable", "tune"]

_Path = str | os.PathLike[str]


def enable(
    *,
    tune: float | None = None,
    frozen: bool | _Path = False,
    model: _Path | None = None,
    confidence: float = Options.confidence,
    url: str | None = None,
    share: str | None = None,
    timeout: float = 2.0,
    token: str | None = None,
    html: _Path | None = None,
    report: bool = False,
) -> None:
    """Plans every later XLA compile in this process. Calling it again replaces the options."""
    asking = {"url": url, "share": share, "timeout": timeout, "token": token}
    planner = _planner(model, tune=tune, frozen=frozen, confidence=confidence, html=html, report=report, **asking)
    from fusecost.compilers.xla.switch import turn_on

    if tune:
        SUMMARY.start()
    turn_on(planner)


def disable() -> None:
    """Later compiles are XLA's own again. What is already compiled stays as it is."""
    if find_spec("jax"):
        import_module("jax")
        from fusecost.compilers.xla.switch import turn_off

        turn_off()


def tune(
    function: Callable[..., Any],
    /,
    *arguments: Any,
    seconds: float = 30,
    model: _Path | None = None,
    report: bool = False,
    **named: Any,
) -> Callable[..., Any]:
    """The function jitted, under the fastest plan that measuring finds for arguments like these."""
    if seconds is None or seconds == 0:
        raise InputError(f"tuning needs a number of seconds above 0, not {show(seconds)}")
    tuning, usual = _planner(model, tune=seconds, report=report), _planner(model, report=report)
    from fusecost.compilers.xla.switch import hooked
    from fusecost.compilers.xla.versions import jitted

    given = Given(arguments, named)
    fast: Callable[..., Any] = jitted(function, given)
    if hooked():
        from fusecost.compilers.xla.tuned import tuned_function

        fast = tuned_function(tuning, usual, fast, given)
    return fast


def compare(
    function: Callable[..., Any],
    /,
    *arguments: Any,
    tune: float | None = None,
    model: _Path | None = None,
    confidence: float = Options.confidence,
    report: bool = False,
    **named: Any,
) -> Comparison:
    """Times a call under stock XLA and under the pass. A function from `tune` is timed as it is."""
    planner = _planner(model, tune=tune, confidence=confidence, report=report)
    from fusecost.compilers.xla.switch import hooked

    if not hooked():
        raise InputError("the pass cannot run with this release of JAX, so there is nothing to compare")
    from fusecost.compilers.xla.versions import compare_versions

    return compare_versions(planner, function, Given(arguments, named))


def _planner(model: _Path | None, **options: Any) -> Planner:
    require_extra("jax")
    jax = import_module("jax")  # before any module of ours does, since `fusecost run` acts on that import
    machine = Machine(f"jax {jax.__version__}", cpu_name(), available_threads())
    flags = [flag for flag in os.environ.get("XLA_FLAGS", "").split() if not flag.startswith("--xla_dump")]
    options = with_overrides(options)
    planner = Planner(
        model or Xla.default_model, Host(machine, not options.get("url"), None, " ".join(flags)), **options
    )
    if planner.compiler_name not in (None, Xla.name):
        raise InputError(f"the model {show(str(model))} is for {planner.compiler_name} code, not for XLA")
    return planner
