"""JAX programs on which the model of XLA's kernels is trained and the pass is benchmarked.

Each module is one library, or one field of hand-written code, and a model is held out by that name. Libraries, JAX
among them, are imported inside the builders, so listing `PROGRAMS` needs none of them.

The benchmark's programs are each library's typical use, and were fixed before any was timed with or without the pass.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

from ._inputs import Inputs


class Unavailable(Exception):
    """What a program imports is not there, or not for this release of JAX. Skip the program."""


@dataclass(frozen=True)
class Program:
    name: str
    library: str
    is_third_party: bool  # the work is a call into an unmodified library other than JAX
    needs_x64: bool
    is_benchmark: bool  # otherwise it is only trained on
    is_in_study: bool  # one of the 14 benchmarks chosen for variety among programs where fusion could matter
    builder: Callable[[Inputs], tuple[Callable, list]]

    def build(self, scale: float = 1.0) -> tuple[Callable, list]:
        """A jittable function and its arguments, with the problem's sizes multiplied by `scale`.

        This sets `jax_enable_x64` for the process, so trace and call the function before building another program.
        """
        import jax

        jax.config.update("jax_enable_x64", self.needs_x64)
        try:
            return self.builder(Inputs(scale))
        except ImportError as error:
            raise Unavailable(str(error)) from error


PROGRAMS: dict[str, Program] = {}


def program(*, third_party: bool = False, x64: bool = False, benchmark: bool = False, study: bool = False):
    """Lists a builder under its own name, with its module as the library."""

    def register(builder):
        name = builder.__name__
        if name in PROGRAMS:
            raise ValueError(f"two programs are named {name}")
        library = builder.__module__.rpartition(".")[2]
        PROGRAMS[name] = Program(name, library, third_party, x64, benchmark or study, study, builder)
        return builder

    return register


for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f".{_module.name}", __name__)
