"""The variants of a JAX case."""

from contextlib import contextmanager

import jax
from cases.jax_cases import CASES

import fusecost.jax
from fusecost.compilers.xla.given import Given
from fusecost.compilers.xla.hook import planned_pass
from fusecost.compilers.xla.versions import contest, jitted, version_of

__all__ = ["CASES", "RELEASE", "Variants"]

RELEASE = f"jax {jax.__version__}"


class Variants:
    def __init__(self, case, threads: int) -> None:
        """XLA takes a thread for each core that the process may use."""
        function, arguments = case.build()
        self._given = Given(arguments)
        self._function = jitted(function, self._given)

    @contextmanager
    def cold(self):
        """JAX keeps what it has traced of inner functions, so each timed compile comes after one that is not."""
        self.stock()
        yield

    def stock(self):
        return self._compiled(lambda module: None)

    def peers(self):
        return {}

    def ours(self, **options):
        return self._compiled(planned_pass(fusecost.jax._planner(None, **options)).rewrite)

    def tuned(self, seconds: float):
        return fusecost.jax.tune(self._function, *self._given.positional, seconds=seconds)

    def compare(self, stock, ours):
        return contest(stock, ours, self._given)

    def _compiled(self, rewrite):
        version = version_of(self._function, rewrite)
        self._given.to(version.lower).compile()
        return version
