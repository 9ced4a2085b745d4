"""A plan in each of the forms that the front page shows or saves."""

from dataclasses import dataclass, replace
from typing import Literal

from fusecost.graph.types import Graph
from fusecost.model.cost_model import CostModel
from fusecost.readers.source import DimsOrRanges, GraphSource
from fusecost.report.exports import as_dot, as_model_explorer
from fusecost.report.pages import page
from fusecost.report.plan_view import Subject, plan_view
from fusecost.search import planning
from fusecost.search.options import Options
from fusecost.support.diagnostics import MAX_NAMED, Diagnostic, by_kind
from fusecost.support.errors import InputError
from fusecost.support.json_text import json_bytes
from fusecost.support.prose import listed

Form = Literal["view", "page", "json", "dot", "model-explorer", "onnx"]


@dataclass(frozen=True)
class Showing:
    form: Form
    file: str  # the name that the user knows the graph by


def shown(showing: Showing, source: GraphSource, dims: DimsOrRanges, graph: Graph, model: CostModel) -> bytes:
    """The graph is the source at these sizes."""
    if showing.form == "view" and graph.diagnostics:
        graph = replace(graph, diagnostics=tuple(map(_with_advice_for_the_page, graph.diagnostics)))
    outcome = planning.search(graph, model, Options())
    match showing.form:
        case "view" | "page":
            view = plan_view(outcome, model, Subject.of(showing.file, source, dims, graph))
            if showing.form == "page":
                return page("plan", view)
            guessed = [name for first, *_ in by_kind(graph.diagnostics) for name in first.dims]
            return json_bytes(view | {"guessed_dims": guessed})
        case "json":
            return json_bytes(outcome.plan.to_json())
        case "dot":
            return as_dot(outcome)
        case "model-explorer":
            return json_bytes(as_model_explorer(outcome))
        case "onnx":
            return _as_onnx(source, dims, graph, outcome)


def _with_advice_for_the_page(diagnostic: Diagnostic) -> Diagnostic:
    """The page has fields where the command line has flags."""
    dims = diagnostic.dims
    return diagnostic._replace(advice=f"Set it under Sizes, as {listed(dims, MAX_NAMED)}") if dims else diagnostic


def _as_onnx(source: GraphSource, dims: DimsOrRanges, graph: Graph, outcome: planning.Outcome) -> bytes:
    from fusecost.readers.onnx.source import OnnxSource  # ONNX is slow to import
    from fusecost.report.onnx_export import as_onnx

    if not isinstance(source, OnnxSource):
        raise InputError("only an ONNX model can be saved as one")
    content: bytes = as_onnx(source, dims, graph, outcome)[0].SerializeToString()
    return content
