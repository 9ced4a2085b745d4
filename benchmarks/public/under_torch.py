"""The variants of a PyTorch case."""

import os
import tempfile
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import torch
from cases.torch_cases import CASES
from torch._inductor.codecache import CppPythonBindingsCodeCache, PyCodeCache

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

    @contextmanager
    def cold(self):
        """With empty caches, but for what is done once on a machine: the probes, and Inductor's header."""
        with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, TORCHINDUCTOR_CACHE_DIR=folder):
            CppPythonBindingsCodeCache.cache_clear()
            PyCodeCache.cache_clear()
            torch.compile(lambda x: x + 1, backend=partial(compile_graph))(torch.ones(64))
            yield

    def stock(self):
        return self._compiled(lambda module, inputs: torch._inductor.compile(module, inputs))

    def peers(self):
        return {"eager": lambda arguments: self._function(*arguments)}

    def ours(self, **options):
        return self._compiled(partial(compile_graph, options=options))

    def tuned(self, seconds: float):
        return self.ours(tune=seconds)

    def compare(self, stock, ours):
        return contest(stock, ours, self._arguments, self._case.mutates_arguments)

    def _compiled(self, backend):
        """A backend that is a new object is compiled for anew."""
        compiled = torch.compile(self._function, backend=backend, dynamic=False)
        compiled(*self._case.build()[1] if self._case.mutates_arguments else self._arguments)
        return lambda arguments: compiled(*arguments)
