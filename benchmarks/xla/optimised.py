"""Takes a program's module from XLA at the point where the pass sees it."""

import jax
from jax.extend import xla
from jaxlib import _hlo


class _SeenError(Exception):
    """Ends a compile before it generates code, which is most of its time."""


def optimised_text(function, arguments) -> str:
    modules = []

    def keep(proto: bytes) -> None:
        modules.append(_hlo.HloModule.from_serialized_hlo_module_proto(proto).to_string())
        raise _SeenError

    lowered = jax.jit(function).lower(*arguments)
    xla.register_hlo_module_transformation(keep, name="keep", platforms="cpu")
    try:
        lowered.compile()
    except jax.errors.JaxRuntimeError:
        if not modules:
            raise
    finally:
        xla.clear_hlo_module_transformation("keep", platforms="cpu")
    return modules[0]
