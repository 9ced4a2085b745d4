"""The bodies of the routes that need a store."""

from typing import Any

from pydantic import BaseModel, Field

from fusecost.service.messages import GraphRequest, ModelName


class TimingsRequest(GraphRequest):
    dataset: str = Field(description="A name. The first rows that are sent to it make the data set.")
    timings: list[Any] = Field([], description="Each has `nodes`, and `time_us` or why it was `refused`.")
    pairs: list[Any] = Field([], description="Changes to the graph, each with its sides and their times.")
    id: str | int | None = Field(None, description="A repeat under the same id stores nothing more.")
    target: dict[str, Any] | None = Field(None, description="What was timed: `device`, `compiler`, `threads`, ...")
    family: str | None = Field(None, description="That the graph counts as when a model is judged (default: its name).")
    dims: dict[str, Any] | None = Field(None, description="A size for each symbolic dimension.")
    model: str | None = Field(
        None, description="That scores them (default: that of the data set's name, or the default)."
    )


class Rejection(BaseModel):
    at: str
    why: str


class Receipt(BaseModel):
    stored: int
    repeated: bool
    rejected: list[Rejection]
    model: ModelName | None = Field(description="That has scored the timings.")
    warnings: list[str]


class Stored(BaseModel):
    stored: int
