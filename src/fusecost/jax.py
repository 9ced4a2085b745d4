"""Faster kernels from XLA's CPU backend: call `enable()` before JAX compiles. See docs/jax.md."""

from importlib.util import find_spec
from os import PathLike

from fusecost.compilers.planner import Planner
from fusecost.compilers.xla import Xla
from fusecost.search.options import Options
from fusecost.support.errors import InputError, show

__all__ = ["disable", "enable"]


def enable(
    *,
    model: str | PathLike[str] | None = None,
    confidence: float = Options.confidence,
    url: str | None = None,
    timeout: float = 2.0,
    token: str | None = None,
    html: str | PathLike[str] | None = None,
) -> None:
    """Plans every later XLA compile in this process. Calling it again replaces the options."""
    if not find_spec("jax"):
        raise InputError("this needs JAX; install fusecost with its `jax` extra")
    from fusecost.compilers.xla.switch import turn_on

    planner = Planner(model or Xla.default_model, confidence, url, timeout, token, html)
    if planner.compiler_name not in (None, Xla.name):
        raise InputError(f"the model {show(str(model))} is for {planner.compiler_name} code, not for XLA")
    turn_on(planner, writes_pages=bool(html))


def disable() -> None:
    """Later compiles are XLA's own again. What is already compiled stays as it is."""
    if find_spec("jax"):
        from fusecost.compilers.xla.switch import turn_off

        turn_off()
