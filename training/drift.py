"""Removes a machine's drift, so that timings taken at different times can be fitted together.

Between data sets, a machine may differ in overhead, memory and compute, each by a factor of its own. Within one, it
ran slow or fast as a whole while each batch was timed.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import least_squares

from fusecost.model.analytical import Roofline, Vector
from fusecost.training.roofline_fit import fit_roofline
from fusecost.training.samples import Samples
from fusecost.training.thinning import thinned

# How many timings' worth of belief there is that a kernel is as predicted, and that a batch had no drift.
KERNEL_PRIOR, BATCH_PRIOR = 0.5, 8.0
_SOURCE_PRIOR = 1.0
_ROUNDS = 20
_OUTLIER = 0.1  # in log time


def without_drift(samples: Samples, guess: Roofline, fits_scalings: bool = False) -> Samples:
    """The times are put on the scale of the first data set. Those of a probed device stay on their own."""
    first = samples.on_scale()
    if first.all() and (samples.batches < 0).all():
        return samples
    some = thinned(samples, first)
    roofline = fit_roofline(some.rows, some.times, guess, fits_scalings)
    breakdown = roofline.break_down(samples.rows)
    errors, drift = np.log(samples.times / breakdown.total), np.zeros(len(samples.times))
    for source in np.unique(samples.sources[~first]):
        its = samples.sources == source
        drift[its] = _between_sources(errors[its], roofline.shares(breakdown)[its])
    drift += _between_batches(errors - drift, samples)
    return replace(samples, times=samples.times / np.exp(drift))


def _between_sources(errors: Vector, shares: Vector) -> Vector:
    def misfit(logs: Vector) -> Vector:
        return np.concatenate([errors - shares @ logs, _SOURCE_PRIOR * (logs - logs.mean())])

    logs: Vector = least_squares(misfit, np.zeros(shares.shape[1]), loss="cauchy", f_scale=_OUTLIER).x
    return shares @ logs


def _between_batches(errors: Vector, samples: Samples) -> Vector:
    """Shares each error between its kernel and its batch. A kernel that was timed in several batches ties them."""
    kernels, batches = samples.kernels(), np.unique(samples.batches, return_inverse=True)[1]
    drift = np.zeros(len(errors))
    for _ in range(_ROUNDS):
        own = (np.bincount(kernels, errors - drift) / (np.bincount(kernels) + KERNEL_PRIOR))[kernels]
        left = drift + (errors - drift - own).clip(-_OUTLIER, _OUTLIER)
        drift = (np.bincount(batches, left) / (np.bincount(batches) + BATCH_PRIOR))[batches] * (samples.batches >= 0)
    return drift
