"""Writes feature rows as CSV or Parquet."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fusecost.support.cells import encodable, id_text, inert
from fusecost.support.files import whole_file
from fusecost.training.frames.datasets import node_names
from fusecost.training.frames.ids import ID
from fusecost.training.frames.rows import frame_of_rows
from fusecost.training.samples import Samples
from fusecost.training.sources import TimingSource


def timed_rows(samples: Samples, sources: Sequence[TimingSource]) -> pd.DataFrame:
    """The samples' rows, after what each is of and its time. Rows from a libsvm file name no graph and no nodes."""
    graphs: list[str | None] = []
    nodes: list[str | None] = []
    for source in sources:
        if isinstance(source, Samples):
            graphs += [None] * len(source.times)
            nodes += [None] * len(source.times)
            continue
        for timing in source.timings():
            graphs.append(timing.graph.name)
            nodes.append(" ".join(node_names(timing.graph, timing.group)))
    rows = frame_of_rows(samples.rows, samples.target)
    texts = pd.DataFrame({"graph": graphs, "nodes": nodes, "family": samples.families.tolist()}, dtype=object)
    frame = pd.concat([texts.assign(time_us=samples.times), rows], axis="columns")
    frame.attrs = rows.attrs
    return frame


def write_table(frame: pd.DataFrame, path: Path, format_: str) -> None:
    """An index of ids becomes the first column."""
    table = frame.reset_index(drop=True)
    if frame.index.name == ID:
        table.insert(0, ID, pd.Series(list(map(id_text, frame.index.tolist())), dtype=object))
    write = _write_csv if format_ == "csv" else _write_parquet
    write(table, path)


def _write_csv(table: pd.DataFrame, path: Path) -> None:
    for column in _text_columns(table):
        table[column] = table[column].map(encodable, na_action="ignore").map(inert, na_action="ignore")
    # Each value is written as the double that equals it, so that readers of either precision get the same number.
    doubles = {column: np.float64 for column, dtype in table.dtypes.items() if dtype == np.float32}
    with whole_file(path) as file:
        table.astype(doubles).to_csv(file, index=False, lineterminator="\r\n")


def _write_parquet(table: pd.DataFrame, path: Path) -> None:
    for column in _text_columns(table):
        table[column] = table[column].map(encodable, na_action="ignore")
    with whole_file(path) as file:
        file.write(table.to_parquet(index=False))  # given the file, pandas would open it again by its name


def _text_columns(table: pd.DataFrame) -> list[str]:
    return [column for column in table.columns if not pd.api.types.is_numeric_dtype(table[column])]
