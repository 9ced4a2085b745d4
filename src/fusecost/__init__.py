"""A learned cost model and search for operator fusion. These names are the public API; see docs/python.md."""

from collections.abc import Sequence
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fusecost.graph.errors import GraphError, InputError
from fusecost.graph.loading import load_graph
from fusecost.graph.types import Graph, Node, Tensor
from fusecost.model.cost_model import CostModel
from fusecost.model.scorer import Scorer
from fusecost.model.storage import DEFAULT_MODEL, ModelError, load_model, save_model
from fusecost.search import planning as _planning
from fusecost.search import scoring as _scoring
from fusecost.search.options import Options
from fusecost.search.plan import Plan
from fusecost.search.rules import Refusal
from fusecost.search.scoring import Score

if TYPE_CHECKING:
    from fusecost.service.client import Client, ServiceUnavailableError

__all__ = [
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
    "ServiceUnavailableError",
    "Tensor",
    "evaluate",
    "load_graph",
    "load_model",
    "plan",
    "save_model",
    "score",
    "train",
]

_Path = str | PathLike[str]


def plan(graph: Graph, model: Scorer | _Path = DEFAULT_MODEL, options: Options | None = None) -> Plan:
    """The groups that the graph should run as. `model` may also be a Client: the search then asks its service."""
    return _planning.plan(
        graph, load_model(model) if isinstance(model, str | PathLike) else model, options or Options()
    )


def score(
    graph: Graph,
    candidates: Sequence[_scoring.Candidate],
    model: CostModel | _Path = DEFAULT_MODEL,
    options: Options | None = None,
) -> list[Score]:
    """One score per candidate, in order."""
    return _scoring.score(graph, list(candidates), _model(model), options or Options())


def train(
    *datasets: _Path, name: str | None = None, hold_out: Sequence[str] = (), base: CostModel | _Path | None = None
) -> CostModel:
    """Fits a model to data set folders or libsvm files, without the families in `hold_out`. It adapts `base`."""
    from fusecost.training.fitting import train

    return train([Path(dataset) for dataset in datasets], name, hold_out, None if base is None else _model(base))


def evaluate(dataset: _Path, model: CostModel | _Path = DEFAULT_MODEL, families: Sequence[str] = ()) -> dict[str, Any]:
    """What `fusecost evaluate --json` prints."""
    from fusecost.training.dataset import read_dataset
    from fusecost.training.evaluation import evaluate

    return evaluate(read_dataset(Path(dataset)), _model(model), families)


def _model(model: CostModel | _Path) -> CostModel:
    return model if isinstance(model, CostModel) else load_model(model)


def __getattr__(name: str) -> Any:
    """The client loads on first use: planning in process should not wait for an HTTP library."""
    if name in ("Client", "ServiceUnavailableError"):
        return getattr(import_module("fusecost.service.client"), name)
    raise AttributeError(f"module 'fusecost' has no attribute {name!r}")
