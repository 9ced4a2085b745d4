"""Fits the prices of the analytical estimate."""

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from fusecost.features import schema
from fusecost.features.codegen import Codegen
from fusecost.features.featurizer import Rows
from fusecost.model.analytical import RESOURCES, Roofline, Vector

# Guessed prices in microseconds, (CPU, GPU), by the longest prefix that fits a term. The fit starts from them, scaled
# to the machine, and a term that no timing exercises keeps its scaled guess.
_GUESSES = {
    "calls": (2, 0.1),
    "kernels": (0.1, 0.3),
    "kernels.split": (0.1, 1),
    "kernels.library": (5, 2),
    "loops": (0.05, 0.05),
    "arguments": (0.1, 0.01),
    "allocations": (0.3, 0.01),
    "code.": (1e-3, 5e-3),
    "bytes.": (4e-6, 3e-8),
    "bytes.read": (2e-5, 1e-7),
    "bytes.written": (2e-5, 1e-7),
    "work.": (3e-5, 3e-8),
    "load.": (5e-5, 5e-8),
    "store.": (5e-5, 5e-8),
    "fold.": (5e-5, 1e-7),
    "iterations": (3e-5, 3e-8),
    "serial.": (1e-6, 1e-4),
    "library.operations": (2e-4, 3e-7),
    "library.matrix": (1.5e-5, 2e-8),  # 65 GFLOP/s on one core; 50 TFLOP/s
    "library.matrix_half": (1.5e-5, 2e-9),  # only the GPU has matrix units
}
_SCALAR_SLOWDOWN = 8
_PULL = 0.02  # of each guess on its price, where one timing pulls with at most 1
_TOLERANCE = 0.1  # errors in log time beyond this count linearly
_RESOURCE_OF_TERM = np.repeat(np.arange(len(RESOURCES)), [len(terms) for terms in RESOURCES.values()])


def fit_roofline(rows: Rows, times: Vector, codegen: Codegen) -> Roofline:
    guess = np.array([_guess(term, codegen) for term in schema.TERMS])
    amounts = rows[:, : len(schema.TERMS)] * guess
    by_resource = [csr_array(amounts * (resource == _RESOURCE_OF_TERM)) for resource in range(len(RESOURCES))]
    log_times = np.log(times)

    def log_factors(x: Vector) -> Vector:
        """x: the scale of overheads, the scale of all else, the overlap, then each price's own departure."""
        return np.asarray(np.where(_RESOURCE_OF_TERM == 0, x[0], x[1]) + x[3:])

    def loss_and_gradient(x: Vector) -> tuple[float, Vector]:
        factors, overlap = np.exp(log_factors(x)), x[2]
        overhead, *busy = (matrix @ factors + 1e-12 for matrix in by_resource)
        bound = (np.array(busy) ** overlap).sum(axis=0) ** (1 / overlap)
        shares = np.array(busy) / bound
        error = np.log(overhead + bound) - log_times
        loss = np.hypot(error, _TOLERANCE)
        slope = error / loss / (overhead + bound)
        pulls = (slope, *(slope * shares ** (overlap - 1)))
        by_price = factors * sum(pull @ matrix for pull, matrix in zip(pulls, by_resource))
        by_overlap = (slope * bound * (shares**overlap * np.log(shares)).sum(axis=0)).sum() / overlap
        by_scale = [by_price[_RESOURCE_OF_TERM == 0].sum(), by_price[_RESOURCE_OF_TERM > 0].sum()]
        gradient = np.concatenate([by_scale, [by_overlap], by_price + 2 * pull * x[3:]])
        return loss.sum() + pull * (x[3:] ** 2).sum(), gradient

    import os; pull = float(os.environ.get("PULL", 1))
    start = np.concatenate([[0, 0, 2], np.zeros(len(guess))])
    bounds = [(-15, 15), (-15, 15), (1, 4), *[(-10, 10)] * len(guess)]
    x = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 300}).x
    prices = guess * np.exp(log_factors(x))
    return Roofline({term: float(f"{price:.4g}") for term, price in zip(schema.TERMS, prices)}, round(float(x[2]), 3))


def _guess(term: str, codegen: Codegen) -> float:
    prefix = max((prefix for prefix in _GUESSES if term.startswith(prefix)), key=len)
    return _GUESSES[prefix][codegen.is_gpu] * (_SCALAR_SLOWDOWN if "scalar" in term else 1)
