"""Scores as a DataFrame, with the columns that `fusecost score` writes to a table."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import pandas as pd

from fusecost.search.scoring import LIST_COLUMNS, NUMBER_COLUMNS, TEXT_COLUMNS, Score, as_cells
from fusecost.support.errors import InputError, show
from fusecost.training.frames.cells import Record, is_missing, names_in, read_records
from fusecost.training.frames.ids import ID, index_of

_COLUMNS = ("legal", *NUMBER_COLUMNS, *TEXT_COLUMNS)


def scores_to_frame(scores: Iterable[Score | Mapping[str, Any]]) -> pd.DataFrame:
    """A row for each Score, or for each score's JSON. The index is that of `fusecost.featurize`."""
    documents = [_document(position, score) for position, score in enumerate(scores)]
    records = [list(map(as_cells(document).get, _COLUMNS)) for document in documents]
    frame = pd.DataFrame(records, index=index_of(documents), columns=list(_COLUMNS), dtype=object)
    return frame.astype({"legal": "bool"} | dict.fromkeys(NUMBER_COLUMNS, "float64"))


def scores_from_frame(frame: pd.DataFrame) -> list[Score]:
    """Also of a table that `fusecost score` wrote."""
    if isinstance(frame, pd.DataFrame) and frame.index.name == ID and ID not in frame.columns:
        frame = frame.assign(**{ID: pd.Series(frame.index, index=frame.index, dtype=object)})
    return read_records(frame, "the scores", ("legal", *NUMBER_COLUMNS), _score)


def _document(position: int, score: object) -> Mapping[str, Any]:
    document = score.to_json() if isinstance(score, Score) else score
    if not isinstance(document, Mapping) or not isinstance(document.get("legal"), bool):
        raise InputError(f"scores[{position}] is not a score: {show(score)}")
    return document


def _score(record: Record) -> Score:
    document = {column: cell for column, cell in record.items() if not is_missing(cell)}
    if "error" in document:
        raise InputError(f"it holds no score, but the error {show(document['error'])}")
    if not isinstance(document.get("legal"), bool):
        raise InputError(f"'legal' must be true or false, not {show(record['legal'])}")
    for column in NUMBER_COLUMNS if document["legal"] else ():
        if not isinstance(document.get(column), Real):
            raise InputError(f"{column!r} of a legal candidate must be a number, not {show(record[column])}")
    document |= {column: names_in(document, column) for column in LIST_COLUMNS if column in document}
    reason = {"code": document.get("reason_code"), "message": document.get("reason_message", "")}
    return Score.from_json(document | {"reason": reason if reason["code"] else None})
