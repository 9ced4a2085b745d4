"""Reads torch.export archives. PyTorch unpickles parts of them, so they must be trusted."""

import io
import logging
import warnings
from collections import Counter
from dataclasses import replace
from importlib import import_module
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram

from fusecost.graph.types import Graph
from fusecost.readers.source import Dims, GraphSource
from fusecost.readers.torch.fx import GUESSED_SIZE, hint, read_fx
from fusecost.support.errors import GraphError, show


def read_export(content: bytes, name: str) -> GraphSource:
    logging.getLogger("torch.export").setLevel(logging.ERROR)  # it logs a traceback before it raises
    with warnings.catch_warnings(action="ignore"):
        try:
            program = torch.export.load(io.BytesIO(content))
        except Exception as error:  # PyTorch raises whatever its zip, JSON and pickle readers do
            raise GraphError(f"not a torch.export archive that this PyTorch can read: {show(str(error))}") from None
        op_counts = Counter(str(node.target) for node in program.graph.nodes if node.op == "call_function")
        graph, notes = _decomposed(program)
    inputs = [node.meta.get("val") for node in graph.nodes if node.op == "placeholder"]
    sizes: list[Any] = [size for value in inputs if isinstance(value, torch.Tensor) for size in value.shape]
    symbols = {str(s): s for size in sizes if isinstance(size, torch.SymInt) for s in size.node.expr.free_symbols}

    def build(dims: Dims) -> Graph:
        guesses = set()

        def resolve(size: Any) -> Any:
            value = size.node.expr.subs({symbol: dims[name] for name, symbol in symbols.items()})
            if value.is_Integer:
                return int(value)
            if isinstance(size, torch.SymInt) and size.node.hint is None:
                guesses.add(f"some sizes depend on the data, and are guessed to be {GUESSED_SIZE}")
            return hint(size)

        ours = read_fx(graph, name, resolve)
        return replace(ours, warnings=(*ours.warnings, *notes, *guesses))

    return GraphSource("torch.export", name, op_counts, tuple(sorted(symbols)), build)


def _decomposed(program: ExportedProgram) -> tuple[fx.Graph, list[str]]:
    """Into the ops that Inductor would see, which the models were trained on. Or else as it is, with a warning."""
    try:
        import_module("torch._inductor.lowering")  # some decompositions use it without importing it
        table = import_module("torch._inductor.decomposition").select_decomp_table()
        return program.run_decompositions(table).graph, []
    except Exception as error:  # an op that cannot be traced, or an API that has moved
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        problem = f"torch {torch.__version__} cannot decompose this program as Inductor would ({show(cause)})"
        return program.graph, [f"{problem}, so its ops are costed as they were exported"]
