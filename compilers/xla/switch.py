"""Turns the pass on and off for the whole process."""

import re
from collections.abc import Callable
from importlib.metadata import entry_points
from importlib.util import find_spec
from threading import Lock
from uuid import uuid4

import jax

from fusecost.compilers.planner import Planner, warn_once

# The pass relies on when XLA calls it, and on what it does afterwards. Both have been checked for these releases only.
OLDEST, FIRST_UNKNOWN = (0, 10, 2), (0, 13)
_NAME = "fusecost"

_lock = Lock()
_undo: list[Callable[[], object]] = []


def turn_on(planner: Planner, writes_pages: bool) -> None:
    with _lock:
        _turn_off()
        if not _is_known(jax.__version__):
            warn_once(f"fusecost does not know jax {jax.__version__}, so XLA's own fusion stands")
            return
        try:
            _register(planner, writes_pages)
        except (ImportError, AttributeError, TypeError) as error:
            _turn_off()
            warn_once(f"fusecost cannot hook into jax {jax.__version__}, so XLA's own fusion stands", repr(error))


def turn_off() -> None:
    with _lock:
        _turn_off()


def _turn_off() -> None:
    while _undo:
        _undo.pop()()


def _is_known(version: str) -> bool:
    return OLDEST <= tuple(map(int, re.findall(r"\d+", version)[:3])) < FIRST_UNKNOWN


def _register(planner: Planner, writes_pages: bool) -> None:
    from jax._src import cache_key
    from jax.extend import xla

    from fusecost.compilers.xla.hook import Pass, available_threads, planned_by

    if _may_use_an_accelerator():
        warn_once("fusecost plans only what JAX compiles for the CPU; on other platforms XLA's own fusion stands")
    theirs = cache_key.custom_hook

    def our_key() -> str:
        """JAX's persistent cache knows nothing of the pass. A plan that has no key of its own is never found again."""
        return f"{theirs()} fusecost {planner.cache_key or uuid4()} {available_threads()}"

    cache_key.custom_hook = our_key
    _undo.append(lambda: setattr(cache_key, "custom_hook", theirs))
    xla.register_hlo_module_transformation(Pass(planned_by(planner), writes_pages), name=_NAME, platforms="cpu")
    _undo.append(lambda: xla.clear_hlo_module_transformation(_NAME, platforms="cpu"))


def _may_use_an_accelerator() -> bool:
    """Asking JAX would start its backends, and the program may not have configured them yet."""
    from jax._src import xla_bridge

    if xla_bridge.backends_are_initialized():
        return jax.default_backend() != "cpu"
    if chosen := jax.config.values["jax_platforms"]:
        return not chosen.startswith("cpu")
    return bool(entry_points(group="jax_plugins") or find_spec("libtpu"))
