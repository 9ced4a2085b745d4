"""The bodies of requests and answers, as OpenAPI shows them."""

from math import isfinite
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator

from fusecost.graph.trans_ops import Removal
from fusecost.report.forms import Form
from fusecost.search.options import Options
from fusecost.search.plan import PlannedGroup, PlannedSize
from fusecost.search.scoring import Score
from fusecost.support.options import Option, options_of

EXAMPLE_GRAPH = {
    "version": 1,
    "name": "broadcast",
    "tensors": {"x": {"shape": [4096, 1], "dtype": "float32"}, "b": {"shape": [4096, 512], "dtype": "float32"}},
    "nodes": [
        {"name": "sin", "op": "aten.sin.default", "inputs": ["x"], "outputs": ["s"]},
        {"name": "add", "op": "Add", "inputs": ["s", "b"], "outputs": ["t"]},
        {"name": "relu", "op": "Relu", "inputs": ["t"], "outputs": ["y"]},
    ],
    "outputs": ["y"],
}
EXAMPLE_CANDIDATES = [{"nodes": ["add", "relu"]}, {"left": ["sin"], "right": ["add"]}, {"groups": [["add", "relu"]]}]
_DEVICE = "The device that the times are predicted for."


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)  # a mistyped field must not pass unnoticed


class _Options(_Request):
    dims: dict[str, Any] | None = Field(
        None, description="A size for each symbolic dimension; for a plan, also a range as `[least, greatest]`."
    )

    @property
    def has_patterns(self) -> bool:
        """Matching those takes a pass over the whole graph."""
        return any([vars(self)[name] for name in ("force_ops", "forbid_ops")])

    def for_search(self) -> Options:
        return Options(**self.model_dump(exclude={"dims"}, exclude_none=True))


_WIRE_TYPES: dict[str, Any] = {
    "switch": bool,
    "count": int,
    "bytes": int,
    "number": float,
    "groups": list[list[str]],
    "object": dict[str, Any],  # so no request can ask for the service's own machine, on which its answer would depend
}


def _as_field(option: Option) -> Any:
    """Null is the default too."""
    limits = {"ge": option.least, "le": option.most}
    bounds: dict[str, Any] = {name: limit for name, limit in limits.items() if isfinite(limit)}
    choices = f"{', '.join(option.choices)}: " if option.choices else ""
    return _WIRE_TYPES.get(option.kind, str) | None, Field(None, description=choices + option.description, **bounds)


if TYPE_CHECKING:
    RequestOptions = _Options
else:
    RequestOptions = create_model(
        "RequestOptions", __base__=_Options, **{option.name: _as_field(option) for option in options_of(Options)}
    )


class GraphRequest(_Request):
    graph: dict[str, Any] | str | None = Field(
        None, description="A graph as any JSON that we read; or a file's text: HLO, StableHLO, ONNX or GE."
    )
    graph_id: str | None = Field(None, description="What `POST /v1/graphs` returned.")

    @model_validator(mode="after")
    def _has_one_graph(self) -> Self:
        if (self.graph is None) == (self.graph_id is None):
            raise ValueError("give exactly one of 'graph' and 'graph_id'")
        return self


class PlanRequest(GraphRequest):
    model: str | None = Field(None, description="A name or a digest from `GET /v1/models`.")
    options: RequestOptions | None = None

    @property
    def dims(self) -> dict[str, Any]:
        return (self.options and self.options.dims) or {}


class SearchRequest(PlanRequest):
    fresh: bool = Field(False, description="Search, even if the store keeps a tuned plan for this graph.")


class KeepRequest(PlanRequest):
    plan: dict[str, Any] = Field(description="Of this graph, such as `fusecost tune --json` prints.")


class ViewRequest(PlanRequest):
    form: Form
    file: str  # the name that the user knows the graph by


class ExplainRequest(PlanRequest):
    nodes: list[str] = Field(min_length=2, max_length=2, description="The two nodes to ask about.")


class ScoreRequest(PlanRequest):
    candidates: list[Any] = Field(
        description="Each has `nodes`, or `left` and `right`, or `groups`. Its `id`, if any, is repeated in its score."
    )


class ModelName(BaseModel):
    name: str
    digest: str


class ServedModel(ModelName):
    default: bool
    rules: str
    target: dict[str, Any]
    schema_version: int
    scores: dict[str, float | None]
    gain_curve: dict[str, float] = Field(description="The `slope` and `power` that turn a speedup into `p_gain`.")
    has_odds: bool = Field(description="Whether `p_gain` goes by more than that, for a change of marks.")


class Models(BaseModel):
    models: list[ServedModel]


class Scores(BaseModel):
    model: ModelName
    device: dict[str, Any] = Field(description=_DEVICE)
    scores: list[Score]
    warnings: list[str]
    notes: list[dict[str, Any]] = Field(description="Each `note` of a score: its `message`, `code` and `subjects`.")


class PlanAnswer(BaseModel):
    version: int
    model: ModelName
    graph_hash: str = Field(description="Of the graph's content at these sizes, whatever form it was sent in.")
    dims: dict[str, int | list[int]] = Field(description="The sizes that the graph was bound with.")
    options: dict[str, Any] = Field(description="Those that are not at their defaults.")
    release: str = Field(description="Of fusecost.")
    device: dict[str, Any] = Field(description=_DEVICE)
    groups: list[PlannedGroup]
    time_us: float
    baseline: str = Field(description="`compiler` for a graph that came with its own kernels, else `unfused`.")
    baseline_us: float
    backed_share: float
    unplanned_share: float
    unfused_us: float
    warnings: list[str]
    peak_bytes: int
    stopped_early: bool
    sizes: list[PlannedSize]
    removed: list[Removal]
    folded: list[str]
    kept: dict[str, Any] | None = Field(None, description="Of a tuned plan from the store: `at`, `model`, `tuning`.")


class Reason(BaseModel):
    text: str
    effect_us: float = Field(description="Its share of the time fused less the time apart.")
    features: dict[str, float]


class SourceLine(BaseModel):
    file: str
    line: int
    op_name: str


class Explanation(BaseModel):
    model: ModelName
    device: dict[str, Any] = Field(description=_DEVICE)
    nodes: list[str]
    fused: bool
    groups: list[list[str]]
    cause: str
    text: str
    code: str | None = None
    path: list[str] | None = None
    apart_us: float | None = None
    fused_us: float | None = None
    p_gain: float | None = None
    basis: str | None = None
    note: str | None = None
    reasons: list[Reason] = []
    sources: list[SourceLine | None] = Field([], description="Where each of the two nodes comes from, if known.")
    runs: list[float] = Field([], description="How often each runs. The times count all runs.")


class GraphId(BaseModel):
    id: str


class Problem(BaseModel):
    """RFC 9457."""

    type: str
    title: str
    status: int
    detail: str


def documented_body(message: type[BaseModel] | None, example: dict[str, Any]) -> dict[str, Any]:
    """For OpenAPI, which does not see a body that a route parses for itself. Nested messages go in place."""
    schema: dict[str, Any] = message.model_json_schema() if message else {"type": "object"}
    nested = schema.pop("$defs", {})

    def in_place(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(in_place, part))
        if isinstance(part, dict) and "$ref" in part:
            return in_place(nested[part["$ref"].rpartition("/")[2]])
        return {key: in_place(value) for key, value in part.items()} if isinstance(part, dict) else part

    content = {"application/json": {"schema": in_place(schema), "example": example}}
    return {"requestBody": {"required": True, "content": content}}
