"""The ids of candidates, as the index of a frame."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

ID = "id"


def index_of(documents: Sequence[Mapping[str, Any]]) -> "pd.Index[Any]":
    """Of candidates or of their scores. If none has an id, their positions."""
    ids = [document.get(ID) for document in documents]
    if all(each is None for each in ids):
        return pd.RangeIndex(len(ids))
    # As objects, or pandas would make floats of whole numbers that stand beside a missing id.
    return pd.Index(ids, dtype=object, name=ID, tupleize_cols=False)
