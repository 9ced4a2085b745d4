"""Fits the prices of the analytical estimate."""

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from fusecost.features import schema
from fusecost.features.codegen import INDUCTOR_CODEGENS, Codegen
from fusecost.features.featurizer import Rows
from fusecost.model.analytical import Roofline, Vector
from fusecost.model.tree_inputs import RESOURCES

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
    "masks.": (5e-5, 5e-8),
    "fold.": (5e-5, 1e-7),
    "fold.rows": (2e-3, 1e-5),
    "fold.short_rows": (5e-4, 2e-5),
    "fold.variance_rows": (1e-2, 1e-5),
    "iterations.tail": (1e-3, 3e-8),
    "iterations": (3e-5, 3e-8),
    "serial.": (1e-6, 1e-4),
    "programs.": (1e-4, 4e-4),
    "steps.": (1e-2, 5e-2),
    "steps.work": (1e-4, 1e-3),
    "lanes.": (1e-8, 1e-8),
    "code.in_sequence": (1e-4, 1e-3),
    "cube.": (1e-5, 0),  # beyond `library.*`; nothing is known of a GPU's
    "kernels.matmul": (5, 0),
    "kernels.convolution": (20, 0),
    "kernels.attention": (10, 0),
    "fold.tail": (5e-3, 1e-6),
    "fold.positions": (1e-3, 1e-7),
    **dict.fromkeys(("load.tail", "store.tail"), (3e-3, 0)),
    **dict.fromkeys(
        (f"{m}.{kind}" for m in ("load", "store") for kind in ("partial", "runs", "far", "aliased")), (5e-4, 0)
    ),
    "library.operations": (2e-4, 3e-7),
    "library.matrix": (1.5e-5, 2e-8),  # 65 GFLOP/s on one core; 50 TFLOP/s
    "library.matrix_half": (1.5e-5, 2e-9),  # only the GPU has matrix units
}
# Ascend's kernels: about 1 TB/s, 4,000 float32 lanes at 1.8 GHz, and 300 TFLOP/s in half precision.
_TILED_GUESSES = {
    "": 1e-7,
    "calls": 0.01,
    "kernels": 1.2,
    "kernels.reduction": 2,
    **dict.fromkeys(("kernels.library", "code.gathers"), 5),
    **dict.fromkeys(("kernels.matmul", "kernels.convolution", "kernels.attention"), 1),
    **dict.fromkeys(("loops", "arguments", "code."), 0.03),
    **dict.fromkeys(("bytes.read", "bytes.written", "bytes.transposed"), 5e-7),
    **dict.fromkeys(("iterations", "load.", "fold."), 3e-7),
    "fold.rows": 1e-4,
    "fold.windows": 1e-5,
    "work.wide.vector": 1e-5,
    "library.operations": 1e-6,
    "library.matrix": 1.3e-8,
    "library.matrix_half": 3e-9,
    "cube.": 1e-9,
}
_SCALAR_SLOWDOWN = 8
_TOLERANCE = 0.1  # errors in log time beyond this count linearly
_RESOURCE_OF_TERM = np.repeat(np.arange(len(RESOURCES)), [len(terms) for terms in RESOURCES.values()])


def _factors(term: str) -> set[str]:
    """A price is its guess times these factors. Terms share them, so a rare term learns from its relatives."""
    words = term.split(".")
    factors = {"all overhead" if term in schema.OVERHEAD_TERMS else "all else", term, f"{words[0]}.*"}
    return factors | ({f"{words[0]}.{words[1]}.*", f"{words[0]}.*.{words[2]}"} if len(words) == 3 else set())


_FACTORS = sorted({factor for term in schema.TERMS for factor in _factors(term)})
_SHARED_FACTORS = np.array([[factor in _factors(term) for factor in _FACTORS] for term in schema.TERMS], dtype=float)
# How hard each log factor is pulled to 0, where one timing pulls with at most 1. A machine's overall speed is free.
_PULLS = np.array([0 if factor.startswith("all ") else 0.4 for factor in _FACTORS])


def guessed_roofline(codegen: Codegen) -> Roofline:
    return Roofline({term: _guess(term, codegen) for term in schema.TERMS}, overlap=2)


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


def _guess(term: str, codegen: Codegen) -> float:
    is_tiled = codegen.name not in INDUCTOR_CODEGENS
    prefix = max((prefix for prefix in (_TILED_GUESSES if is_tiled else _GUESSES) if term.startswith(prefix)), key=len)
    if is_tiled:
        return _TILED_GUESSES[prefix]
    return _GUESSES[prefix][codegen.is_gpu] * (_SCALAR_SLOWDOWN if "scalar" in term or "uniform" in term else 1)
