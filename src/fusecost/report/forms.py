"""A plan in each of the forms that the command writes, and that the front page shows or saves."""

from typing import Any, Literal, NamedTuple

from fusecost.graph.types import Graph
from fusecost.model.cost_model import CostModel
from fusecost.model.scorer import Scorer
from fusecost.readers.source import DimsOrRanges, GraphSource
from fusecost.report.exports import as_dot, as_model_explorer
from fusecost.report.pages import page
from fusecost.report.plan_view import Subject, plan_view
from fusecost.search.planning import Outcome
from fusecost.support.diagnostics import by_kind
from fusecost.support.errors import InputError
from fusecost.support.json_text import json_bytes
from fusecost.support.prose import quoted

Form = Literal["view", "page", "json", "dot", "model-explorer", "onnx"]


class PlannedFile(NamedTuple):
    name: str  # that the user knows it by
    source: GraphSource
    dims: DimsOrRanges
    graph: Graph  # the source at those sizes
    model: Scorer
    outcome: Outcome
    diff: dict[str, Any] | None = None  # from the partition that the user gave

    def written_as(self, form: Form) -> bytes:
        match form:
            case "view":
                guessed = [name for first, *_ in by_kind(self.graph.diagnostics) for name in first.dims]
                return json_bytes(self._view() | {"guessed_dims": guessed})
            case "page":
                return page("plan", self._view())
            case "json":
                return json_bytes(self.outcome.plan.to_json())
            case "dot":
                return as_dot(self.outcome)
            case "model-explorer":
                return json_bytes(as_model_explorer(self.outcome))
            case "onnx":
                return self._as_onnx()[0]

    def saved_as(self, form: Form) -> tuple[bytes, tuple[str, ...]]:
        """With sentences on what the file lacks, for one who gets it away from the graph's folder."""
        return self._as_onnx() if form == "onnx" else (self.written_as(form), ())

    def _view(self) -> dict[str, Any]:
        if not isinstance(self.model, CostModel):
            raise InputError("a page explains the plan by the model itself, so that must be in this process")
        subject = Subject(self.name, self.source.sizes_used(self.dims, self.graph), self.source.names())
        return plan_view(self.outcome, self.model, subject, self.diff)

    def _as_onnx(self) -> tuple[bytes, tuple[str, ...]]:
        from fusecost.readers.onnx.source import OnnxSource  # ONNX is slow to import
        from fusecost.readers.onnx.writing.saving import external_locations
        from fusecost.report.onnx_export import as_onnx

        if not isinstance(self.source, OnnxSource):
            raise InputError("only an ONNX model can be saved as one")
        model, warnings = as_onnx(self.source, self.dims, self.graph, self.outcome)
        notes = [f"Warning: {warning}." for warning in warnings]
        if files := external_locations(model):
            notes.insert(
                0, f"It does not hold its weights: put it in the original's folder, beside {quoted(files, 2)}."
            )
        return model.SerializeToString(), tuple(notes)
