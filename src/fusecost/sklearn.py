"""The featurizer and the training recipe as scikit-learn estimators. See docs/data-science.md."""

from fusecost.training.frames.estimators import Featurizer, Regressor

__all__ = ["Featurizer", "Regressor"]
