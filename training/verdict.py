"""Judges a model on a data set, without the baselines and replays of a whole evaluation."""

from fusecost.model.cost_model import CostModel
from fusecost.training.dataset import Dataset
from fusecost.training.evaluation import chosen_cases, verdict_on
from fusecost.training.fitness import Verdict
from fusecost.training.profiles import Profiled

__all__ = ["Verdict", "judge"]


def judge(dataset: Dataset | Profiled, model: CostModel, live: CostModel | None = None) -> Verdict:
    """Against the compiler's default, and against the model that it would replace."""
    cases, _, _ = chosen_cases(dataset, [model, live] if live else [model])
    return verdict_on(dataset, cases, model, live)
