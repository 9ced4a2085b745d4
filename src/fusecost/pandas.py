"""Data sets and scores as pandas DataFrames, and back. See docs/data-science.md."""

from fusecost.training.frames.datasets import Dataset, read_dataset
from fusecost.training.frames.scores import scores_from_frame, scores_to_frame
from fusecost.training.frames.writing import write_dataset

__all__ = ["Dataset", "read_dataset", "scores_from_frame", "scores_to_frame", "write_dataset"]
