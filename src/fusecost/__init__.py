"""A learned cost model and search for operator fusion. These names are the public API; see docs/python.md."""

import logging as _logging
from collections.abc import Sequence
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fusecost import readers as _readers  # noqa: F401
from fusecost.graph.types import Graph, Node, Tensor
from fusecost.model.cost_model import CostModel
from fusecost.model.scorer import Scorer
from fusecost.model.storage import DEFAULT_MODEL, ModelError, load_model, save_model
from fusecost.model.storage import default_model as _default_model
from fusecost.readers.loading import load_graph
from fusecost.search import planning as _planning
from fusecost.search import scoring as _scoring
from fusecost.search.legality.basic import Refusal
from fusecost.search.legality.registry import load_rules
from fusecost.search.options import Options
from fusecost.search.plan import Plan
from fusecost.search.scoring import Score
from fusecost.support.errors import GraphError, InputError

if TYPE_CHECKING:
    from fusecost.service.client import (
        AuthenticationError,
        Client,
        ServiceBusyError,
        ServiceTimeoutError,
        ServiceUnavailableError,
        UnknownModelError,
    )
    from fusecost.training.sources import Source

__all__ = [
    "AuthenticationError",
    "Client",
    "CostModel",
    "Graph",
    "GraphError",
    "InputError",
    "ModelError",
    "Node",
    "Options",
    "Plan",
    "Refusal",
    "Score",
    "ServiceBusyError",
    "ServiceTimeoutError",
    "ServiceUnavailableError",
    "Tensor",
    "UnknownModelError",
    "evaluate",
    "explain",
    "load_graph",
    "load_model",
    "load_rules",
    "plan",
    "save_model",
    "score",
    "train",
]

_Path = str | PathLike[str]


def plan(graph: Graph, model: Scorer | _Path | None = None, options: Options | None = None) -> Plan:
    """The groups that the graph should run as. `model` may also be a Client: the search then asks its service."""
    model = _default_model(graph.compiled_for) if model is None else model
    return _planning.plan(
        graph, load_model(model) if isinstance(model, str | PathLike) else model, options or Options()
    )


def explain(
    graph: Graph, first: str, second: str, model: CostModel | _Path | None = None, options: Options | None = None
) -> dict[str, Any]:
    """Whether the plan fuses two nodes, and why: what `fusecost explain --json` prints."""
    from fusecost.report.explanation import explain

    model = _default_model(graph.compiled_for) if model is None else model
    return explain(graph, first, second, _model(model), options or Options())


def score(
    graph: Graph,
    candidates: Sequence[_scoring.Candidate],
    model: CostModel | _Path | None = None,
    options: Options | None = None,
) -> list[Score]:
    """One score per candidate, in order."""
    model = _default_model(graph.compiled_for) if model is None else model
    return _scoring.score(graph, list(candidates), _model(model), options or Options())


def train(
    *datasets: _Path,
    name: str | None = None,
    hold_out: Sequence[str] = (),
    base: CostModel | _Path | None = None,
    graph: _Path | None = None,
    fused: Sequence[_Path] = (),
) -> CostModel:
    """Fits a model to data sets, libsvm rows or profiles, without the families in `hold_out`. It adapts `base`."""
    from fusecost.training.fitting import train

    base = None if base is None else _model(base)
    return train(_read(datasets, graph, fused, base), name, hold_out, base)


def evaluate(
    dataset: _Path | Sequence[_Path],
    model: CostModel | _Path | None = None,
    families: Sequence[str] = (),
    *,
    graph: _Path | None = None,
    fused: Sequence[_Path] = (),
) -> dict[str, Any]:
    """What `fusecost evaluate --json` prints. Only profiles can be several."""
    from fusecost.training.evaluation import evaluate
    from fusecost.training.sources import only_one

    source = only_one(_read([dataset] if isinstance(dataset, str | PathLike) else dataset, graph, fused, None))
    implied = "ascend" if source.target.codegen.name == "ascend" else DEFAULT_MODEL
    return evaluate(source, _model(implied if model is None else model), families)


def _read(
    paths: Sequence[_Path], graph: _Path | None, fused: Sequence[_Path], base: CostModel | None
) -> "list[Source]":
    """Rows that are dropped from a profile are logged."""
    from fusecost.training.profiles.reading import Join
    from fusecost.training.sources import notes_on, read_sources

    how = Join(
        Path(graph) if graph else None, tuple(map(Path, fused)), codegen=base.target.codegen.name if base else None
    )
    sources = read_sources(list(map(Path, paths)), how)
    for note in notes_on(sources):
        _logging.getLogger(__name__).warning(note)
    return sources


def _model(model: CostModel | _Path) -> CostModel:
    return model if isinstance(model, CostModel) else load_model(model)


def __getattr__(name: str) -> Any:
    """The client loads on first use: planning in process should not wait for an HTTP library."""
    if name in __all__:
        return getattr(import_module("fusecost.service.client"), name)
    raise AttributeError(f"module 'fusecost' has no attribute {name!r}")
