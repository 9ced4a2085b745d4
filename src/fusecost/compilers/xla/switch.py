"""Turns the pass on and off for the whole process."""

import atexit
import re
import signal
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import find_spec
from threading import Lock, Timer, get_ident
from time import sleep
from typing import Any
from weakref import finalize

import jax

from fusecost.compilers.planner import Planner
from fusecost.support.signals import send_to_self
from fusecost.support.warning import warn_once

# The pass relies on when XLA calls it, and on what it does afterwards. Both have been checked for these releases only.
OLDEST, FIRST_UNKNOWN = (0, 10, 2), (0, 13)
_RETURN_SECONDS = 0.05  # that the hook gets to return in

Rewrite = Callable[[bytes], bytes | None]
OptionsFor = Callable[[Any], Mapping[str, str]]  # XLA's options for a module of StableHLO, besides the caller's


class _Hook:
    """There is one for the process. It hands each module to the rewrite that is meant for it."""

    def __init__(self) -> None:
        from fusecost.compilers.xla.caching import CacheGuard
        from fusecost.compilers.xla.registration import Registration

        self._rewrite: Rewrite | None = None
        self.apart: dict[str, tuple[Rewrite, OptionsFor]] = {}  # by the name of a module, what it gets instead
        self._cache = CacheGuard()
        self._cache.install()
        self._threads_inside: set[int] = set()
        self._registration = Registration(self, self._is_wanted_for, self._options_for, missed=self._cache.upset)
        self._registration.install()
        atexit.register(self._wait_for_threads)

    def plan_with(self, planner: Planner) -> None:
        from fusecost.compilers.xla.caching import NOT_STORED
        from fusecost.compilers.xla.hook import available_threads, planned_pass

        self._rewrite = planned_pass(planner).rewrite
        self._registration.stand(True)
        self._cache.switch_to(
            f"fusecost {planner.cache_key} {available_threads()}" if planner.cache_key else NOT_STORED
        )

    def stand_aside(self) -> None:
        self._rewrite = None
        self._registration.stand(False)
        self._cache.switch_to("")

    def _is_wanted_for(self, name: str) -> bool:
        return self._rewrite is not None or name in self.apart

    def _options_for(self, name: str, module: Any) -> Mapping[str, str]:
        return own[1](module) if (own := self.apart.get(name)) else {}

    def __call__(self, proto: bytes) -> bytes | None:
        rewrite = self._rewrite
        self._threads_inside.add(get_ident())
        try:
            if self.apart and (own := self.apart.get(_name_of(proto))):
                self._cache.upset()  # its name never comes again, so storing it would be of no use
                return own[0](proto)
            return rewrite(proto) if rewrite else None
        except KeyboardInterrupt:  # XLA would make an error of its own of it, so it comes again once we are out
            Timer(_RETURN_SECONDS, send_to_self, (signal.SIGINT,)).start()
        except Exception as error:  # nothing of ours may fail a compile
            warn_once("fusecost could not rewrite a module, so XLA's own fusion stands", repr(error))
        finally:
            self._threads_inside.discard(get_ident())
        self._cache.upset()
        return None

    def _wait_for_threads(self) -> None:
        """After Ctrl-C, a thread of XLA's may still be compiling. It would crash in a Python that has shut down."""
        self.stand_aside()
        self._registration.end()
        self.apart = {}
        while self._threads_inside:
            sleep(_RETURN_SECONDS)
        sleep(_RETURN_SECONDS / 10)


_lock = Lock()
_hook: _Hook | None = None


def turn_on(planner: Planner) -> None:
    turn_off()
    if hook := hooked():
        with _lock:
            hook.plan_with(planner)


def hooked() -> _Hook | None:
    """None, after a warning, where the pass cannot run."""
    global _hook
    if not _is_known(jax.__version__):
        warn_once(f"fusecost does not know jax {jax.__version__}, so XLA's own fusion stands")
        return None
    try:
        if _may_use_an_accelerator():
            warn_once("fusecost plans only what JAX compiles for the CPU; on other platforms XLA's own fusion stands")
        import_module("fusecost.compilers.xla.hook")
        with _lock:
            _hook = _hook or _Hook()
            return _hook
    except Exception as error:  # whatever has moved in JAX
        warn_once(f"fusecost cannot hook into jax {jax.__version__}, so XLA's own fusion stands", repr(error))
        return None


def rewrite_apart(function: Callable[..., object], rewrite: Rewrite, options: OptionsFor) -> None:
    """For the modules that are named after this function, as long as it lives."""
    if hook := hooked():
        name = f"jit_{function.__name__}"
        hook.apart[name] = rewrite, options
        finalize(function, hook.apart.pop, name)


def turn_off() -> None:
    with _lock:
        if _hook:
            _hook.stand_aside()


def _is_known(version: str) -> bool:
    return OLDEST <= tuple(map(int, re.findall(r"\d+", version)[:3])) < FIRST_UNKNOWN


def _may_use_an_accelerator() -> bool:
    """Asking JAX would start its backends."""
    from jax._src import xla_bridge

    if xla_bridge.backends_are_initialized():
        return jax.default_backend() != "cpu"
    if chosen := jax.config.values["jax_platforms"]:
        return not chosen.startswith("cpu")
    return bool(entry_points(group="jax_plugins") or find_spec("libtpu"))


def _name_of(proto: bytes) -> str:
    from fusecost.compilers.xla.protos import Named

    return str(Named.FromString(proto).name)
