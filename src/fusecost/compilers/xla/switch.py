"""Turns the pass on and off for the whole process."""

import atexit
import re
import signal
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import find_spec
from threading import Lock, Timer, get_ident
from time import sleep
from typing import TYPE_CHECKING
from weakref import finalize

import jax

from fusecost.compilers.planner import Planner
from fusecost.compilers.telling import warn_left
from fusecost.compilers.xla.names import function_name
from fusecost.compilers.xla.threads import available_threads
from fusecost.support.signals import send_to_self
from fusecost.support.warning import warn_once

if TYPE_CHECKING:
    from fusecost.compilers.xla.hook import Pass

# The pass relies on when XLA calls it, and on what it does afterwards. Both have been checked for these releases only.
OLDEST, FIRST_UNKNOWN = (0, 10, 2), (0, 13)
_RETURN_SECONDS = 0.05  # that the hook gets to return in

Rewrite = Callable[[bytes], bytes | None]


class _Hook:
    """There is one for the process. It hands each module to the rewrite that is meant for it."""

    def __init__(self) -> None:
        from fusecost.compilers.xla.caching import CacheGuard
        from fusecost.compilers.xla.registration import Registration

        self._pass: Pass | None = None
        self.apart: dict[str, Rewrite] = {}  # by the name of a module, what it gets instead
        self._cache = CacheGuard()
        self._cache.install()
        self._threads_inside: set[int] = set()
        self._registration = Registration(self, self._is_wanted_for, self._refuse, missed=self._cache.upset)
        self._registration.install()
        atexit.register(self._wait_for_threads)

    def plan_with(self, planner: Planner) -> None:
        from fusecost.compilers.xla.caching import NOT_STORED
        from fusecost.compilers.xla.hook import planned_pass

        self._pass = planned_pass(planner)
        self._pass.on_provisional = self._cache.upset
        self._registration.stand(True)
        self._cache.switch_to(
            f"fusecost {planner.cache_key} {available_threads()}" if planner.cache_key else NOT_STORED
        )

    def stand_aside(self) -> None:
        self._pass = None
        self._registration.stand(False)
        self._cache.switch_to("")

    def _is_wanted_for(self, name: str) -> bool:
        return self._pass is not None or name in self.apart

    def _refuse(self, name: str, kind: str) -> None:
        if (its := self._pass) and name not in self.apart:
            its.refuse(name, kind)
        else:
            warn_left(function_name(name), f"it does not plan {kind}")

    def __call__(self, proto: bytes) -> bytes | None:
        from fusecost.compilers.xla.own_loops import OwnLoopsWanted

        rewrite = self._pass.rewrite if self._pass else None
        self._threads_inside.add(get_ident())
        try:
            if self.apart and (own := self.apart.get(_name_of(proto))):
                self._cache.upset()  # its name never comes again, so storing it would be of no use
                return own(proto)
            return rewrite(proto) if rewrite else None
        except OwnLoopsWanted:
            raise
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


def rewrite_apart(name: str, rewrite: Rewrite, holder: object) -> None:
    """For the modules of the function of this name, as long as the holder lives."""
    if hook := hooked():
        hook.apart[f"jit_{name}"] = rewrite
        finalize(holder, hook.apart.pop, f"jit_{name}")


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
