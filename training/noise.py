"""Warns of labels that are too noisy to learn from."""

from collections.abc import Sequence

import numpy as np

from fusecost.support.prose import counted
from fusecost.training.dataset import TimedPair
from fusecost.training.metrics import CLEAR_FACTOR
from fusecost.training.samples import Samples

_MOST_SPREAD = 1.25  # between two timings of one kernel; a gain is then mostly smaller than the noise
_MIN_CASES = 5
_ADVICE = "which is too noisy to learn gains from; time on a quiet machine, and take the median of more runs"


def noise_warnings(samples: Samples, pairs: Sequence[TimedPair]) -> list[str]:
    warnings = []
    spreads = _spreads_of_repeats(samples)
    if len(spreads) >= _MIN_CASES and (spread := float(np.exp(np.median(spreads)))) > _MOST_SPREAD:
        among = f"over {counted(len(spreads), 'repeat')}"
        warnings.append(f"two timings of one kernel typically differ by a factor of {spread:.2f} ({among}), {_ADVICE}")
    if len(pairs) >= _MIN_CASES and (noise := float(np.median([pair.noise for pair in pairs]))) > CLEAR_FACTOR - 1:
        warnings.append(f"a second timing would typically move a pair's speedup by {noise:.0%}, {_ADVICE}")
    return warnings


def _spreads_of_repeats(samples: Samples) -> list[float]:
    """In logs, from each timing to the next of its kernel. Data sets drift apart, and so may the sides of two pairs."""
    rows = np.setdiff1d(np.arange(len(samples.times)), samples.pairs)
    rows = rows[np.lexsort((samples.kernels()[rows], samples.sources[rows]))]
    is_repeat = (np.diff(samples.kernels()[rows]) == 0) & (np.diff(samples.sources[rows]) == 0)
    spreads = np.abs(np.diff(np.log(samples.times[rows])))[is_repeat]
    return list(map(float, spreads))
