"""Reads the program of a torch.export archive, and decomposes it as Inductor would."""

import warnings
from collections import Counter
from dataclasses import replace
from importlib import import_module
from typing import Any

import torch
from torch import fx

from fusecost.graph.types import Graph
from fusecost.readers.source import Dims, GraphSource
from fusecost.readers.torch.fx import GUESSED_SIZE, hint, read_fx
from fusecost.readers.torch.program import LoadedProgram, load_program
from fusecost.support.diagnostics import Diagnostic
from fusecost.support.errors import GraphError, show

_GUESSED_SIZES = Diagnostic("guessed_sizes", f"some sizes depend on the data, and are guessed to be {GUESSED_SIZE}")


def read_export(document: Any, name: str) -> GraphSource:
    with warnings.catch_warnings(action="ignore"):
        try:
            program = load_program(document)
        except GraphError:
            raise
        except Exception as error:  # PyTorch raises any kind for a malformed program
            raise GraphError(f"not a program that torch {torch.__version__} can read: {_cause(error)}") from None
        op_counts = Counter(str(node.target) for node in program.exported.graph.nodes if node.op == "call_function")
        graph, diagnostics = _decomposed(program)
    for kind in program.absent_devices:
        message = f"this machine has no {kind} device, so the program is read as for a CPU"
        diagnostics.append(Diagnostic("absent_device", message, (kind,)))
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
                guesses.add(_GUESSED_SIZES)
            return hint(size)

        ours = read_fx(graph, name, resolve)
        return replace(ours, diagnostics=(*ours.diagnostics, *diagnostics, *guesses))

    return GraphSource("torch.export", name, op_counts, tuple(sorted(symbols)), build)


def _decomposed(program: LoadedProgram) -> tuple[fx.Graph, list[Diagnostic]]:
    """Into the ops that Inductor would see, which the models were trained on. Or else as it is, with a warning."""
    if program.untraceable:  # decomposing calls each op
        problem = f"this program is not decomposed, since calling {show(program.untraceable[0])} may not be safe"
    else:
        try:
            import_module("torch._inductor.lowering")  # some decompositions use it without importing it
            table = import_module("torch._inductor.decomposition").select_decomp_table()
            return program.exported.run_decompositions(table).graph, []
        except Exception as error:  # an op that cannot be traced, or an API that has moved
            problem = f"torch {torch.__version__} cannot decompose this program as Inductor would ({_cause(error)})"
    return program.exported.graph, [
        Diagnostic("not_decomposed", f"{problem}, so its ops are costed as they were exported")
    ]


def _cause(error: BaseException) -> str:
    error = error.__cause__ or error
    return show(f"{type(error).__name__}: {error}".partition("\n")[0])
