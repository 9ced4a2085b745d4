"""A data set as DataFrames, one for each of its tables."""

import logging
import os
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path
from typing import Any

import pandas as pd

from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.types import Graph
from fusecost.training import dataset as stored

PAIR_COLUMNS = ("program", "edits", "runs", "before", "after", "before_us", "after_us")
REGION_COLUMNS = ("graph", "nodes", "groups")


@dataclass(eq=False)
class Dataset:
    """The frames have the columns of the files. A `graph` is the Graph itself, and nodes are tuples of names."""

    target: dict[str, Any]  # the content of target.json
    timings: pd.DataFrame
    merges: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    regions: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    refusals: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    pairs: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)


def read_dataset(folder: str | os.PathLike[str]) -> Dataset:
    """The timings are those that `train` would use. Dropped rows go to the `fusecost` logger."""
    read = stored.read_dataset(Path(folder))
    timings = _frame(list(map(_timing_row, read.timings())), (*stored.TIMING_COLUMNS, "batch", "family"))
    merges = _frame(list(map(_merge_row, read.merges())), stored.MERGE_COLUMNS)
    regions = _frame(list(map(_region_row, read.regions())), REGION_COLUMNS)
    refusals = pd.DataFrame(read.refusal_records(), dtype=object)
    pairs = _frame(list(map(_pair_row, read.pairs())), (*PAIR_COLUMNS, "noise", "batch"))
    for note in read.notes():
        logging.getLogger("fusecost").warning(note)
    return Dataset(dict(read.target.description), timings, merges, regions, refusals, pairs)


def node_names(graph: Graph, group: Group) -> tuple[str, ...]:
    return tuple(dataflow_of(graph).names(group.nodes))


def _frame(rows: list[tuple[Any, ...]], columns: tuple[str, ...]) -> pd.DataFrame:
    frame = pd.DataFrame(rows, columns=list(columns), dtype=object)
    return frame.astype({column: "float64" for column in columns if column.endswith("_us")})


def _timing_row(timing: stored.Timing) -> tuple[Any, ...]:
    return timing.graph, node_names(timing.graph, timing.group), timing.time_us, timing.batch, timing.family


def _merge_row(merge: stored.TimedMerge) -> tuple[Any, ...]:
    graph = merge.fused.graph
    sides = node_names(graph, merge.left.group), node_names(graph, merge.right.group)
    return graph, *sides, merge.left.time_us, merge.right.time_us, merge.fused.time_us


def _pair_row(pair: stored.TimedPair) -> tuple[Any, ...]:
    before, after = pair.before, pair.after
    sides = itemgetter("before", "after")(pair.to_json()) if pair.is_in_program else (before.graph, after.graph)
    return pair.program, pair.edits, pair.runs, *sides, before.time_us, after.time_us, pair.noise, before.batch


def _region_row(region: stored.Region) -> tuple[Any, ...]:
    groups = [{"nodes": node_names(region.graph, group), "time_us": time} for group, time in region.times.items()]
    return region.graph, node_names(region.graph, region.whole), groups
