"""How likely a change to a compiler's plan is to gain, from what its kernels are like before it and after it.

Two predicted times share most of their error, or none of it, depending on what the change does. So a second set of
trees corrects the odds that their ratio alone would give.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fusecost.features.featurizer import Rows
from fusecost.model.analytical import Vector
from fusecost.model.calibration import GainCurve
from fusecost.model.tree_inputs import INPUT_NAMES
from fusecost.model.trees import Forest

GAINS = ("gain.learned", "gain.analytical", "gain.least")  # each the log of a predicted speedup
CHANGE_INPUTS = (*GAINS, *(f"{side}.{name}" for side in ("before", "change") for name in INPUT_NAMES))


class Sides(NamedTuple):
    """One side of each of some changes."""

    inputs: Rows  # as the trees that predict times see them
    analytical_us: Vector
    learned_us: Vector


def change_inputs(before: Sides, after: Sides) -> Rows:
    learned, analytical = (
        np.log(before.learned_us / after.learned_us),
        np.log(before.analytical_us / after.analytical_us),
    )
    columns = learned, analytical, np.minimum(learned, analytical), before.inputs, after.inputs - before.inputs
    return np.column_stack(columns).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Odds:
    curve: GainCurve
    forest: Forest  # of corrections to the curve's log odds

    def p_gains(self, before: Sides, after: Sides) -> Vector:
        inputs = change_inputs(before, after)
        log_odds = self.curve.log_odds(inputs[:, 0].astype(np.float64)) + self.forest.sums(inputs)
        chances: Vector = 0.5 + 0.5 * np.tanh(log_odds / 2)
        return chances

    def to_json(self) -> dict[str, Any]:
        return {**self.curve._asdict(), "lightgbm": self.forest.text}

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Odds":
        return cls(GainCurve(document["slope"], document["power"]), forest_of_odds(document["lightgbm"]))


def forest_of_odds(lightgbm_text: str) -> Forest:
    return Forest(lightgbm_text, CHANGE_INPUTS, objectives=("binary sigmoid:1",))
