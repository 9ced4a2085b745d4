"""Fits the prices of the analytical estimate."""

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from fusecost.features import schema
from fusecost.features.featurizer import Rows
from fusecost.model.analytical import Roofline, Vector
from fusecost.model.backing import WIDE_TERM_OF
from fusecost.model.tree_inputs import RESOURCES
from fusecost.targets.compiler import Compiler

_TOLERANCE = 0.1  # errors in log time beyond this count linearly
_RESOURCE_OF_TERM = np.repeat(np.arange(len(RESOURCES)), [len(terms) for terms in RESOURCES.values()])
_LIBRARY_TERMS = (
    *(f"kernels.{kind}" for kind in ("library", "matmul", "convolution", "attention")),
    *(term for term in schema.TERMS if term.startswith(("library.", "cube."))),
)


def _factors(term: str) -> set[str]:
    """A price is its guess times these factors. Terms share them, so a rare term learns from its relatives."""
    words = term.split(".")
    factors = {"all overhead" if term in schema.OVERHEAD_TERMS else "all else", term, f"{words[0]}.*"}
    return factors | ({f"{words[0]}.{words[1]}.*", f"{words[0]}.*.{words[2]}"} if len(words) == 3 else set())


_FACTORS = sorted({factor for term in schema.TERMS for factor in _factors(term)})
_SHARED_FACTORS = np.array([[factor in _factors(term) for factor in _FACTORS] for term in schema.TERMS], dtype=float)
# How hard each log factor is pulled to 0, where one timing pulls with at most 1. A machine's overall speed is free.
_PULLS = np.array([0 if factor.startswith("all ") else 0.4 for factor in _FACTORS])


def guessed_roofline(compiler: Compiler) -> Roofline:
    """The fit starts from it, scaled to the machine. A term that no timing exercises keeps its scaled guess."""
    return Roofline(compiler.prior_prices(), overlap=2)


def fit_roofline(rows: Rows, times: Vector, guessed: Roofline) -> Roofline:
    guess = np.array([guessed.prices.get(term, 0) for term in schema.TERMS])
    amounts = rows[:, : len(schema.TERMS)] * guess
    by_resource = [csr_array(amounts * (resource == _RESOURCE_OF_TERM)) for resource in range(len(RESOURCES))]
    log_times = np.log(times)

    def loss_and_gradient(x: Vector) -> tuple[float, Vector]:
        """x is the overlap, then the log of each factor."""
        factors, overlap = np.exp(_SHARED_FACTORS @ x[1:]), x[0]
        overhead, *busy = (matrix @ factors + 1e-12 for matrix in by_resource)
        bound = (np.array(busy) ** overlap).sum(axis=0) ** (1 / overlap)
        shares = np.array(busy) / bound
        error = np.log(overhead + bound) - log_times
        loss = np.hypot(error, _TOLERANCE)
        slope = error / loss / (overhead + bound)
        pulls = (slope, *(slope * shares ** (overlap - 1)))
        by_price = factors * sum(pull @ matrix for pull, matrix in zip(pulls, by_resource))
        by_overlap = (slope * bound * (shares**overlap * np.log(shares)).sum(axis=0)).sum() / overlap
        gradient = np.concatenate([[by_overlap], by_price @ _SHARED_FACTORS + 2 * _PULLS * x[1:]])
        return loss.sum() + _PULLS @ x[1:] ** 2, gradient

    start = np.concatenate([[guessed.overlap], np.zeros(len(_PULLS))])
    bounds = [(1, 4), *[(-10, 10)] * len(_PULLS)]
    x = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 300}).x
    prices = guess * np.exp(_SHARED_FACTORS @ x[1:])
    return Roofline({term: float(f"{price:.4g}") for term, price in zip(schema.TERMS, prices)}, round(float(x[0]), 3))


def refit_roofline(rows: Rows, times: Vector, base: Roofline) -> Roofline:
    """For another machine. How fast generated loops run there tells nothing of its libraries.

    So a library's price that no timing exercises is kept. Only where other products of the same precision were timed
    does it change, as theirs did.
    """
    fitted = fit_roofline(rows, times, base)
    timed = {term for term in _LIBRARY_TERMS if rows[:, schema.COLUMN_INDEX[term]].any()}
    old = {term: base.prices.get(term, 0.0) for term in _LIBRARY_TERMS}
    prices = fitted.prices | {term: price for term, price in old.items() if term not in timed}
    for shared, *kinds in (WIDE_TERM_OF.values(), WIDE_TERM_OF):  # a product pays the shared price and its kind's
        before = {kind: old[shared] + old[kind] for kind in kinds if old[shared] + old[kind]}
        if growths := [(prices[shared] + prices[kind]) / before[kind] for kind in before if kind in timed]:
            for kind in before.keys() - timed:
                prices[kind] = float(f"{max(np.median(growths) * before[kind] - prices[shared], 0):.4g}")
    return Roofline(prices, fitted.overlap)
