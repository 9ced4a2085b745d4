"""Reads torch.export archives. PyTorch unpickles parts of them, so they must be trusted."""

import io
import logging
import warnings
from collections import Counter
from typing import Any

import torch
from torch._inductor.decomposition import select_decomp_table

from fusecost.graph.types import Graph
from fusecost.readers.source import Dims, GraphSource
from fusecost.readers.torch.fx import hint, read_fx
from fusecost.support.errors import GraphError, show


def read_export(content: bytes, name: str) -> GraphSource:
    logging.getLogger("torch.export").setLevel(logging.ERROR)  # it logs a traceback before it raises
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.export.load(io.BytesIO(content))
            op_counts = Counter(str(node.target) for node in program.graph.nodes if node.op == "call_function")
            # The ops that Inductor would see, which are those that the models were trained on.
            graph = program.run_decompositions(select_decomp_table()).graph
    except Exception as error:  # PyTorch raises whatever its zip, JSON and pickle readers do
        raise GraphError(f"not a torch.export archive that this PyTorch can read: {show(str(error))}") from None
    inputs = [node.meta.get("val") for node in graph.nodes if node.op == "placeholder"]
    sizes: list[Any] = [size for value in inputs if isinstance(value, torch.Tensor) for size in value.shape]
    symbols = {str(s): s for size in sizes if isinstance(size, torch.SymInt) for s in size.node.expr.free_symbols}

    def build(dims: Dims) -> Graph:
        def resolve(size: Any) -> Any:
            value = size.node.expr.subs({symbol: dims[name] for name, symbol in symbols.items()})
            return int(value) if value.is_Integer else hint(size)

        return read_fx(graph, name, resolve)

    return GraphSource("torch.export", name, op_counts, tuple(sorted(symbols)), build)
