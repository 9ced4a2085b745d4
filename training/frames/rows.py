"""A feature row for each candidate."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fusecost.features import schema
from fusecost.features.featurizer import Rows, empty_rows
from fusecost.graph.dataflow import Group
from fusecost.graph.refusal import Refusal
from fusecost.graph.types import Graph
from fusecost.model.cost_model import CostModel
from fusecost.model.scorer import on_device
from fusecost.model.targets.target import Target
from fusecost.search.cache import BATCH
from fusecost.search.candidates import Candidate, check_candidates
from fusecost.search.options import Options
from fusecost.search.scoring import CandidateScorer
from fusecost.training.frames.ids import index_of

TARGET = "target"  # the key in a frame's `attrs` of what its rows were counted for

_ADDS_UP = np.isin(schema.COLUMNS, [*schema.TERMS, *schema.HISTOGRAMS])


class Featurized(NamedTuple):
    target: Target
    rows: Rows  # all NaN for an illegal candidate
    ids: "pd.Index[Any]"  # or positions, if no candidate has one
    refusals: dict[int, Refusal]  # by position

    def to_frame(self) -> pd.DataFrame:
        return frame_of_rows(self.rows, self.target, self.ids)


def featurize(graph: Graph, candidates: Sequence[Candidate], model: CostModel, options: Options) -> Featurized:
    check_candidates(candidates)
    scorer = CandidateScorer(graph, model, options)
    target = on_device(model, options.device_fields).target
    rows = empty_rows(len(candidates))
    refusals = {}
    single_groups = {}
    for position, candidate in enumerate(candidates):
        groups = scorer.groups_of(candidate)
        if isinstance(groups, Refusal):
            refusals[position] = groups
            rows[position] = np.nan
        elif len(groups) == 1:
            single_groups[position] = groups[0]
        else:
            rows[position] = _partition_row(graph, groups, target)
    rows[list(single_groups)] = target.featurize(graph, list(single_groups.values()))
    return Featurized(target, rows, index_of(candidates), refusals)


def _partition_row(graph: Graph, groups: list[Group], target: Target) -> Rows:
    """The sum of its groups' amounts, and the largest of each of their other columns."""
    total = np.zeros(len(schema.COLUMNS))
    largest = np.zeros(len(schema.COLUMNS))
    largest[schema.COLUMN_INDEX["schema_version"]] = target.schema_version  # even if no node does work
    for start in range(0, len(groups), BATCH):
        rows = target.featurize(graph, groups[start : start + BATCH])
        total += rows.sum(axis=0, dtype=np.float64)
        largest = np.maximum(largest, rows.max(axis=0))
    return np.where(_ADDS_UP, total, largest).astype(np.float32)


def frame_of_rows(rows: Rows, target: Target, index: "pd.Index[Any] | None" = None) -> pd.DataFrame:
    frame = pd.DataFrame(rows, index=index, columns=list(schema.COLUMNS), copy=False)
    frame.attrs[TARGET] = deepcopy(target.description)
    return frame
