"""Fits the prices of the analytical estimate."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array

from fusecost.features import schema
from fusecost.features.featurizer import Rows
from fusecost.model.analytical import Roofline, Vector
from fusecost.model.backing import WIDE_TERM_OF
from fusecost.model.targets.compiler import Compiler
from fusecost.model.targets.scalings import Scaling
from fusecost.model.tree_inputs import RESOURCES

_TOLERANCE = 0.1  # errors in log time beyond this count linearly
_SCALING_PULL = 2.0
_RATE_COLUMNS = [schema.COLUMN_INDEX[name] for name in schema.RATE_COLUMNS]
_RESOURCE_OF_TERM = np.repeat(np.arange(len(RESOURCES)), [len(terms) for terms in RESOURCES.values()])
LIBRARY_TERMS = (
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


def likeliest_roofline(compiler: Compiler, rows: Rows, times: Vector) -> Roofline:
    """Of its guesses, the one that is nearest to these timings at the machine's overall speed."""

    def misfit(guess: Roofline) -> float:
        errors = np.log(times / guess.break_down(rows).total)
        return float(np.abs(errors - np.median(errors)).mean())

    guesses = [guessed_roofline(compiler), *(Roofline(prices, overlap=2) for prices in compiler.learned_prices())]
    return min(guesses, key=misfit) if len(guesses) > 1 and len(times) else guesses[0]


def with_guessed_scalings(guessed: Roofline, compiler: Compiler, rows: Rows) -> Roofline:
    """If any row is of a probed device. Each scaling starts at 1 for the usual one."""
    by_rate = dict(zip(schema.RATES, rows[:, _RATE_COLUMNS].T))
    usual = {name: float(np.median(rates[rates > 0])) for name, rates in by_rate.items() if rates.any()}
    scalings = []
    for scaling in compiler.scalings if usual else ():
        known = {rate: weight for rate, weight in scaling.weights.items() if rate in usual}
        weights = {rate: weight / sum(known.values()) / usual[rate] for rate, weight in known.items()}
        scalings.append(scaling._replace(weights=weights))
    return Roofline(guessed.prices, guessed.overlap, scalings)


class _Multipliers:
    """What multiplies each row's prices, as the compiled core has it, under changed weights. Scaling 0 is none."""

    def __init__(self, rows: Rows, scalings: Sequence[Scaling]) -> None:
        self._scalings = scalings
        self.pairs = [(number, rate) for number, scaling in enumerate(scalings, start=1) for rate in scaling.weights]
        rates = dict(zip(schema.RATES, rows[:, _RATE_COLUMNS].T.astype(float)))
        parts = rows[:, schema.COLUMN_INDEX["threads.parts"]].clip(min=1).astype(float)
        self._fixed = np.ones((1 + len(scalings), len(rows)))
        self._by_pair = []
        for number, scaling in enumerate(scalings, start=1):
            is_stated = np.all([rates[rate] > 0 for rate in scaling.weights], axis=0) & bool(scaling.weights)
            share = 1 / parts if scaling.is_shared else 1
            self._fixed[number] = ~is_stated * share
            self._by_pair += [weight * rates[rate] * is_stated * share for rate, weight in scaling.weights.items()]

    def factors(self, growths: Vector) -> Vector:
        factors = self._fixed.copy()
        for (number, _), amounts, growth in zip(self.pairs, self._by_pair, growths):
            factors[number] += growth * amounts
        return factors

    def gradient(self, growths: Vector, by_factor: Vector) -> Vector:
        """By the log of each growth."""
        slopes = [(by_factor[number] * amounts).sum() for (number, _), amounts in zip(self.pairs, self._by_pair)]
        gradient: Vector = growths * np.array(slopes)
        return gradient

    def grown(self, growths: Vector) -> list[Scaling]:
        growth_of = dict(zip(self.pairs, growths.tolist()))
        return [
            each._replace(weights={rate: _rounded(w * growth_of[number, rate]) for rate, w in each.weights.items()})
            for number, each in enumerate(self._scalings, start=1)
        ]


def fit_roofline(
    rows: Rows,
    times: Vector,
    guessed: Roofline,
    fits_scalings: bool = False,
    steps: int = 300,
    only: Sequence[str] = (),
) -> Roofline:
    """With `only`, the other terms keep their prices, and the overlap stays."""
    shared = _SHARED_FACTORS * np.isin(schema.TERMS, only)[:, None] if only else _SHARED_FACTORS
    guess = np.array([guessed.prices.get(term, 0) for term in schema.TERMS])
    amounts, scaling_of_term = csr_array(rows[:, : len(schema.TERMS)] * guess), guessed.scaling_of_term()
    blocks = []  # the terms of each resource and scaling, with their amounts
    for resource, scaling in sorted(set(zip(_RESOURCE_OF_TERM.tolist(), scaling_of_term.tolist()))):
        terms = np.flatnonzero((resource == _RESOURCE_OF_TERM) & (scaling == scaling_of_term))
        blocks.append((resource, scaling, terms, amounts[:, terms]))
    multipliers, log_times = _Multipliers(rows, guessed.scalings), np.log(times)
    pulls_to_zero = np.concatenate([_PULLS, np.full(len(multipliers.pairs), _SCALING_PULL)])

    def loss_and_gradient(x: Vector) -> tuple[float, Vector]:
        """x is the overlap, then the log of each factor, then the log of the growth of each weight of the scalings."""
        factors, overlap = np.exp(shared @ x[1 : 1 + len(_PULLS)]), x[0]
        growths = np.exp(x[1 + len(_PULLS) :])
        scaled, unscaled = multipliers.factors(growths), [matrix @ factors[terms] for _, _, terms, matrix in blocks]
        resources = np.zeros((len(RESOURCES), len(times)))
        for (resource, scaling, _, _), time in zip(blocks, unscaled):
            resources[resource] += time * scaled[scaling]
        resources += 1e-12
        overhead, busy = resources[0], resources[1:]
        bound = (busy**overlap).sum(axis=0) ** (1 / overlap)
        shares = busy / bound
        error = np.log(overhead + bound) - log_times
        loss = np.hypot(error, _TOLERANCE)
        slope = error / loss / (overhead + bound)
        pulls = (slope, *(slope * shares ** (overlap - 1)))
        by_price, by_scaling = np.zeros(len(factors)), np.zeros_like(scaled)
        for (resource, scaling, terms, matrix), time in zip(blocks, unscaled):
            by_price[terms] = factors[terms] * ((pulls[resource] * scaled[scaling]) @ matrix)
            by_scaling[scaling] += pulls[resource] * time
        by_overlap = (slope * bound * (shares**overlap * np.log(shares)).sum(axis=0)).sum() / overlap
        by_logs = np.concatenate([by_price @ shared, multipliers.gradient(growths, by_scaling)])
        gradient = np.concatenate([[by_overlap], by_logs + 2 * pulls_to_zero * x[1:]])
        return loss.sum() + pulls_to_zero @ x[1:] ** 2, gradient

    start = np.concatenate([[guessed.overlap], np.zeros(len(pulls_to_zero))])
    overlaps = (guessed.overlap, guessed.overlap) if only else (1, 4)
    bounds = [overlaps, *[(-10, 10)] * len(_PULLS), *[(-10, 10) if fits_scalings else (0, 0)] * len(multipliers.pairs)]
    x = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": steps}).x
    prices = guess * np.exp(shared @ x[1 : 1 + len(_PULLS)])
    scalings = multipliers.grown(np.exp(x[1 + len(_PULLS) :]))
    return Roofline(dict(zip(schema.TERMS, map(_rounded, prices))), round(float(x[0]), 3), scalings)


def _rounded(number: float) -> float:
    return float(f"{number:.4g}")


def refit_roofline(rows: Rows, times: Vector, base: Roofline) -> Roofline:
    """For another machine. How fast generated loops run there tells nothing of its libraries.

    So a library's price that no timing exercises is kept. Only where other products of the same precision were timed
    does it change, as theirs did.
    """
    fitted = fit_roofline(rows, times, base)
    timed = {term for term in LIBRARY_TERMS if rows[:, schema.COLUMN_INDEX[term]].any()}
    old = {term: base.prices.get(term, 0.0) for term in LIBRARY_TERMS}
    prices = fitted.prices | {term: price for term, price in old.items() if term not in timed}
    for shared, *kinds in (WIDE_TERM_OF.values(), WIDE_TERM_OF):  # a product pays the shared price and its kind's
        before = {kind: old[shared] + old[kind] for kind in kinds if old[shared] + old[kind]}
        if growths := [(prices[shared] + prices[kind]) / before[kind] for kind in before if kind in timed]:
            for kind in before.keys() - timed:
                prices[kind] = _rounded(max(np.median(growths) * before[kind] - prices[shared], 0))
    return Roofline(prices, fitted.overlap, fitted.scalings)
