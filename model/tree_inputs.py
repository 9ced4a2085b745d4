"""What the trees see of a row. Amounts become shares of the analytical estimate, so that what is learned at one size
carries over to others."""

import numpy as np

from fusecost.features import schema
from fusecost.features.featurizer import Rows
from fusecost.model.analytical import RESOURCES, Breakdown

_COUNTS = (*schema.OVERHEAD_TERMS[1:], *schema.HISTOGRAMS, *schema.DESCRIPTORS)
_COUNT_COLUMNS = np.array([schema.COLUMN_INDEX[name] for name in _COUNTS])
_FIRST_AMOUNT = len(schema.OVERHEAD_TERMS)

INPUT_NAMES = (*_COUNTS, *(f"share.{name}" for name in (*schema.TERMS[_FIRST_AMOUNT:], *RESOURCES)), "estimate")


def tree_inputs(rows: Rows, breakdown: Breakdown) -> Rows:
    total = breakdown.total[:, None]
    parts = (rows[:, _COUNT_COLUMNS], breakdown.terms[:, _FIRST_AMOUNT:] / total, breakdown.resources / total, total)
    return np.concatenate(parts, axis=1, dtype=np.float32)
