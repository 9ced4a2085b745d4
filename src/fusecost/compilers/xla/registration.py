"""Has the hook registered with XLA only while it is wanted, and can do no harm.

For any registered hook, XLA copies each module three times, and fails on one of over 2 GiB. That is before the hook
can decline. So each compile passes through here first, while its module is still JAX's own.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from math import prod
from threading import Lock
from typing import Any

import jax
from jax._src import compiler
from jaxlib import (
    _jax,
    _xla,  # the public function that registers would start JAX's backends, which may yet be configured
)
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from fusecost.compilers.xla import own_loops, protos
from fusecost.support.warning import warn_once

MOST_CONSTANT_BYTES = 16 << 20
_NAME, _BEFORE_SCHEDULING = "fusecost", 0


class Registration:
    def __init__(
        self,
        hook: Callable[[bytes], bytes | None],
        is_wanted_for: Callable[[str], bool],
        refuse: Callable[[str, str], None],
        missed: Callable[[], None],
    ) -> None:
        """The two in the middle get a module's name. `missed` hears of each compile that may have missed the hook."""
        self._hook, self._is_wanted_for, self._refuse, self._missed = hook, is_wanted_for, refuse, missed
        self._lock = Lock()
        self._is_standing = self._is_registered = False
        self._hooked_compiles = self._unhooked_compiles = 0  # that are under way
        self._withdrawals = 0
        self._callbacks: list[object] = []

    def install(self) -> None:
        compiler.backend_compile_and_load = partial(self._compile, compiler.backend_compile_and_load)

    def stand(self, is_standing: bool) -> None:
        """Whether the hook stays registered between compiles."""
        with self._changing():
            self._is_standing = is_standing

    def end(self) -> None:
        """For good, whatever is being compiled."""
        with self._changing():
            self._unhooked_compiles += 1

    def _compile(self, theirs: Callable[..., Any], backend: Any, module: ir.Module, *rest: Any, **named: Any) -> Any:
        build = partial(theirs, backend, module, *rest, **named)
        if backend.platform != "cpu":
            return build()
        name = ir.StringAttr(module.operation.attributes["sym_name"]).value
        is_wanted = self._is_wanted_for(name)
        if constant_bytes(module) <= MOST_CONSTANT_BYTES:
            return self._with_hook(build) if is_wanted else build()
        if is_wanted:
            self._refuse(
                name, f"modules with over {MOST_CONSTANT_BYTES >> 20} MiB of constants; pass those as arguments"
            )
        with self._unhooked():
            return build()

    def _with_hook(self, build: "partial[Any]") -> Any:
        """A compile that fails is made again without it. An error of the program's own then comes again."""
        try:
            with self._hooked():
                return build()
        except jax.errors.JaxRuntimeError as error:
            cause = str(error)
        if own_loops.REQUEST in cause and (executable := self._with_own_loops(build, cause)):
            return executable
        self._missed()
        with self._unhooked():
            executable = build()
        if own_loops.REQUEST not in cause:
            warn_once("XLA could not compile a module with fusecost's pass, so XLA's own fusion stands", cause)
        return executable

    def _with_own_loops(self, build: "partial[Any]", request: str) -> Any:
        """None if the user has set that option, or if the library then has other products than it had."""
        [options] = [each for each in (*build.args, *build.keywords.values()) if isinstance(each, _jax.CompileOptions)]
        theirs = list(options.env_option_overrides)
        if own_loops.OPTION in f"{theirs} {os.environ.get('XLA_FLAGS')}":
            return None
        options.env_option_overrides = [*theirs, (own_loops.OPTION, own_loops.ONLY_PRODUCTS)]
        try:
            with self._hooked():
                executable = build()
        except jax.errors.JaxRuntimeError:
            return None
        finally:
            options.env_option_overrides = theirs
        module = protos.Module.FromString(executable.hlo_modules()[0].as_serialized_hlo_module_proto())
        return executable if own_loops.library_use(module).request in request else None

    @contextmanager
    def _hooked(self) -> Iterator[None]:
        with self._changing():
            self._hooked_compiles += 1
            withdrawals_ended = self._withdrawals - self._unhooked_compiles
        try:
            yield
        finally:
            with self._changing():
                self._hooked_compiles -= 1
            if self._withdrawals != withdrawals_ended:
                self._missed()

    @contextmanager
    def _unhooked(self) -> Iterator[None]:
        """Other threads go without the hook meanwhile. To wait could be for ever, since a compile may start another."""
        with self._changing():
            self._unhooked_compiles += 1
            self._withdrawals += 1
        try:
            yield
        finally:
            with self._changing():
                self._unhooked_compiles -= 1

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock:
            yield
            should_be_registered = (self._is_standing or self._hooked_compiles > 0) and not self._unhooked_compiles
            if should_be_registered and not self._is_registered:
                # A thread that is compiling when this is cleared drops its reference later, without Python's lock.
                # That is harmless only if the object is never freed, and no other registration counts on it.
                self._callbacks.append(partial(self._hook))
                _xla.register_xla_transform(_NAME, _BEFORE_SCHEDULING, self._callbacks[-1])
            elif self._is_registered and not should_be_registered:
                _xla.clear_xla_transform(_NAME, _BEFORE_SCHEDULING)
            self._is_registered = should_be_registered


def constant_bytes(module: ir.Module) -> int:
    """XLA gets a constant whose elements are all alike as a scalar."""
    sizes = []

    def count(constant: Any) -> ir.WalkResult:
        if not _is_splat(constant):
            tensor = constant.result.type
            sizes.append(prod(tensor.shape) * _item_bytes(tensor.element_type))
        return ir.WalkResult.ADVANCE

    module.operation.walk(count, op_class=stablehlo.ConstantOp)
    return sum(sizes)


def _is_splat(constant: Any) -> bool:
    try:
        value = constant.attributes["value"]
    except TypeError:  # jaxlib has no class for some attributes, such as those of complex numbers
        return False
    return isinstance(value, ir.DenseElementsAttr) and bool(value.is_splat)


def _item_bytes(element: Any) -> int:
    if isinstance(element, ir.ComplexType):
        return 2 * _item_bytes(element.element_type)
    return max(int(element.width) // 8, 1)
