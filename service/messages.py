"""The bodies of requests and answers, as OpenAPI shows them."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

from fusecost.graph.trans_ops import Removal
from fusecost.search.options import Options
from fusecost.search.plan import PlannedGroup, PlannedSize
from fusecost.search.scoring import Score
from fusecost.service.planners import Question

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


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)  # a mistyped field must not pass unnoticed


class RequestOptions(_Request):
    strategy: str | None = Field(
        None, description="`greedy` (the default), `exact`, or `amend` for Inductor's own plan."
    )
    confidence: float | None = Field(None, description="The `p_gain` that an amendment needs. Default: 0.9.")
    rules: str | None = Field(None, description="`inductor`, `ascend`, `none` or a served set. Default: the model's.")
    horizontal: bool | None = Field(None, description="Whether nodes that only share an input may fuse. Default: yes.")
    recompute: bool | None = Field(None, description="Whether a node may be in several groups. Default: yes.")
    max_nodes: PositiveInt | None = Field(None, description="The most nodes in one group.")
    max_arguments: PositiveInt | None = Field(None, description="The most tensors that one group reads and writes.")
    max_memory: PositiveInt | None = Field(None, description="The most bytes that a plan may keep live at once.")
    force: list[list[str]] | None = Field(None, description="Lists of nodes that must share a group.")
    forbid: list[list[str]] | None = Field(None, description="Lists of nodes of which no two may share a group.")
    force_ops: list[list[str]] | None = Field(None, description="As `force`, for every chain of nodes with these ops.")
    forbid_ops: list[list[str]] | None = Field(None, description="As `forbid`, for every such chain.")
    beam: int | None = Field(None, description="Partitions that the search keeps side by side. Default: 1.")
    budget_steps: NonNegativeInt | None = Field(None, description="The most groups that the search may price.")
    budget_seconds: float | None = Field(None, description="When the search stops, and answers with what it has.")
    cancel_trans_ops: bool | None = Field(None, description="Remove trans ops that undo or repeat each other first.")
    allow_lossy: bool | None = Field(None, description="Even a round trip through a narrower dtype.")
    dims: dict[str, Any] | None = Field(
        None, description="A size for each symbolic dimension; for a plan, also a range as `[least, greatest]`."
    )

    @property
    def has_patterns(self) -> bool:
        """Matching those takes a pass over the whole graph."""
        return bool(self.force_ops or self.forbid_ops)

    def for_search(self) -> Options:
        return Options(**self.model_dump(exclude={"dims"}, exclude_none=True))


class PlanRequest(_Request):
    graph: dict[str, Any] | str | None = Field(
        None, description="A graph as fusecost's, GE's or a composite's JSON; or a string of GE's protobuf text."
    )
    graph_id: str | None = Field(None, description="What `POST /v1/graphs` returned.")
    model: str | None = Field(None, description="A name or a digest from `GET /v1/models`.")
    options: RequestOptions | None = None

    @model_validator(mode="after")
    def _has_one_graph(self) -> Self:
        if (self.graph is None) == (self.graph_id is None):
            raise ValueError("give exactly one of 'graph' and 'graph_id'")
        return self

    @property
    def question(self) -> Question:
        return "plan"


class ViewRequest(PlanRequest):
    @property
    def question(self) -> Question:
        return "view"


class ExplainRequest(PlanRequest):
    nodes: list[str] = Field(min_length=2, max_length=2, description="The two nodes to ask about.")

    @property
    def question(self) -> Question:
        return self.nodes[0], self.nodes[1]


class ScoreRequest(PlanRequest):
    candidates: list[Any] = Field(description="Each has `nodes`, or `left` and `right`, or `groups`.")


class ModelName(BaseModel):
    name: str
    digest: str


class ServedModel(ModelName):
    default: bool
    rules: str
    target: dict[str, Any]
    scores: dict[str, float | None]


class Models(BaseModel):
    models: list[ServedModel]


class Scores(BaseModel):
    model: ModelName
    scores: list[Score]
    warnings: list[str]


class PlanAnswer(BaseModel):
    version: int
    model: ModelName
    groups: list[PlannedGroup]
    time_us: float
    baseline_us: float
    warnings: list[str]
    peak_bytes: int
    stopped_early: bool
    sizes: list[PlannedSize]
    removed: list[Removal]


class Reason(BaseModel):
    text: str
    effect_us: float = Field(description="Its share of the time fused less the time apart.")
    features: dict[str, float]


class Explanation(BaseModel):
    model: ModelName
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
