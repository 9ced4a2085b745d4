"""The variants of a JAX case."""

import jax
from cases.jax_cases import CASES

import fusecost.jax
from fusecost.compilers.planner import Planner
from fusecost.compilers.xla.hook import planned_pass
from fusecost.compilers.xla.versions import contest, jitted, version_of

__all__ = ["CASES", "RELEASE", "Variants"]

RELEASE = f"jax {jax.__version__}"


class Variants:
    def __init__(self, case, threads: int) -> None:
        """XLA takes a thread for each core that the process may use."""
        function, self._arguments = case.build()
        self._function = jitted(function)

    def stock(self):
        return self._compiled(lambda module: None)

    def peers(self):
        return {}

    def untuned(self):
        return self._compiled(planned_pass(Planner("xla-cpu")).rewrite)

    def tuned(self, seconds: float):
        return fusecost.jax.tune(self._function, *self._arguments, seconds=seconds)

    def compare(self, stock, ours):
        return contest(stock, ours, self._arguments)

    def _compiled(self, rewrite):
        version = version_of(self._function, rewrite)
        version.lower(*self._arguments).compile()
        return version
