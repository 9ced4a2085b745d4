"""A learned cost model and search for operator fusion. These names are the public API."""

from fusecost.support import startup as _startup  # noqa: F401

# isort: split

import logging as _logging
from collections.abc import Sequence
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fusecost.graph.refusal import Refusal
from fusecost.graph.types import Graph, Node, Tensor
from fusecost.model.cost_model import CostModel
from fusecost.model.scorer import Scorer
from fusecost.model.shipped import DEFAULT_MODEL as DEFAULT_MODEL
from fusecost.model.shipped import default_model as _default_model
from fusecost.model.storage import ModelError, load_model, save_model
from fusecost.model.targets.compiler import Compiler
from fusecost.model.targets.device import Device
from fusecost.readers.loading import load_graph
from fusecost.search import planning as _planning
from fusecost.search import scoring as _scoring
from fusecost.search.candidates import Candidate as _Candidate
from fusecost.search.options import Options
from fusecost.search.plan import Plan
from fusecost.search.scoring import Score
from fusecost.support.errors import GraphError, InputError

if TYPE_CHECKING:
    from pandas import DataFrame

    from fusecost.search.legality.rule_files import load_rules
    from fusecost.service.client import (
        AuthenticationError,
        Client,
        ServiceBusyError,
        ServiceTimeoutError,
        ServiceUnavailableError,
        UnknownModelError,
    )
    from fusecost.training.sources import TimingSource

__all__ = [
    "AuthenticationError",
    "Client",
    "Compiler",
    "CostModel",
    "Device",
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
    "featurize",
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
    return _planning.plan(graph, _scorer(graph, model), options or Options())


def explain(
    graph: Graph, first: str, second: str, model: CostModel | _Path | None = None, options: Options | None = None
) -> dict[str, Any]:
    """Whether the plan fuses two nodes, and why: what `fusecost explain --json` prints."""
    from fusecost.report.explanation import explain

    model = _default_model(graph.compiled_for) if model is None else model
    return explain(graph, first, second, _model(model), options or Options())


def score(
    graph: Graph,
    candidates: Sequence[_Candidate],
    model: Scorer | _Path | None = None,
    options: Options | None = None,
) -> list[Score]:
    """One score per candidate, in order."""
    return _scoring.score(graph, list(candidates), _scorer(graph, model), options or Options())


def featurize(
    graph: Graph,
    candidates: Sequence[_Candidate],
    model: CostModel | _Path | None = None,
    options: Options | None = None,
) -> "DataFrame":
    """The feature row that the model scores for each candidate, in order. That of an illegal one is all NaN."""
    from fusecost.training.frames.rows import featurize

    model = _default_model(graph.compiled_for) if model is None else model
    if not isinstance(model, CostModel | str | PathLike):
        raise InputError(f"featurize takes a CostModel, its name or its path, not a {type(model).__name__}")
    return featurize(graph, list(candidates), _model(model), options or Options()).to_frame()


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
    model: CostModel | _Path | Sequence[CostModel | _Path] | None = None,
    families: Sequence[str] = (),
    *,
    graph: _Path | None = None,
    fused: Sequence[_Path] = (),
) -> dict[str, Any]:
    """What `fusecost evaluate --json` prints. Only profiles can be several. A list of models is compared."""
    from fusecost.training.evaluation import evaluate, representative
    from fusecost.training.sources import only_one

    paths = [dataset] if isinstance(dataset, str | PathLike) else dataset
    if isinstance(model, Sequence) and not isinstance(model, str):
        models = list(map(_model, model))
        return {"models": evaluate(only_one(_read(paths, graph, fused, representative(models))), models, families)[1]}
    given = None if model is None else _model(model)
    source = only_one(_read(paths, graph, fused, given))
    _, [report] = evaluate(source, [given or load_model(_default_model(source.target))], families)
    return report


def _read(
    paths: Sequence[_Path], graph: _Path | None, fused: Sequence[_Path], base: CostModel | None
) -> "list[TimingSource]":
    """Rows that are dropped from a profile are logged, and so is a guess at the compiler."""
    from fusecost.readers.timings.launches import Join
    from fusecost.training.sources import notes_on, read_sources

    codegen = base.target.compiler.name if base else None
    how = Join(Path(graph) if graph else None, tuple(map(Path, fused)), codegen=codegen)
    sources = read_sources(list(map(Path, paths)), how)
    for note in notes_on(sources):
        _logging.getLogger(__name__).warning(note)
    return sources


def _scorer(graph: Graph, model: Scorer | _Path | None) -> Scorer:
    model = _default_model(graph.compiled_for) if model is None else model
    return load_model(model) if isinstance(model, str | PathLike) else model


def _model(model: CostModel | _Path) -> CostModel:
    return model if isinstance(model, CostModel) else load_model(model)


def __getattr__(name: str) -> Any:
    """These load on first use: planning in process should not wait for an HTTP library, or for rule files."""
    if name == "load_rules":
        return import_module("fusecost.search.legality.rule_files").load_rules
    if name in __all__:
        return getattr(import_module("fusecost.service.client"), name)
    raise AttributeError(f"module 'fusecost' has no attribute {name!r}")
