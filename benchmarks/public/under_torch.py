"""The variants of a PyTorch case."""

from functools import partial

import torch
from cases.torch_cases import CASES

from fusecost.compilers.inductor.backend import compile_graph
from fusecost.compilers.inductor.contest import contest

__all__ = ["CASES", "RELEASE", "Variants"]

RELEASE = f"torch {torch.__version__}"


class Variants:
    def __init__(self, case, threads: int) -> None:
        torch.compiler.reset()
        torch.set_num_threads(threads)
        torch.set_grad_enabled(False)
        self._case = case
        self._function, self._arguments = case.build()

    def stock(self):
        return self._compiled("inductor")

    def peers(self):
        return {"eager": lambda arguments: self._function(*arguments)}

    def untuned(self):
        return self._compiled(compile_graph)

    def tuned(self, seconds: float):
        # A backend that is a new object is compiled for anew.
        return self._compiled(partial(compile_graph, options={"tune": seconds}))

    def compare(self, stock, ours):
        return contest(stock, ours, self._arguments, self._case.mutates_arguments)

    def _compiled(self, backend):
        compiled = torch.compile(self._function, backend=backend, dynamic=False)
        compiled(*self._case.build()[1] if self._case.mutates_arguments else self._arguments)
        return lambda arguments: compiled(*arguments)
