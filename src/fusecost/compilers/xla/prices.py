"""Guessed prices for XLA's code on one core, in microseconds, by the start of a term's name."""

from fusecost.model.targets.prices import by_term

_GUESSES = {
    "calls": 0.01,
    "kernels": 0.03,
    "kernels.split": 10,
    "kernels.library": 2,
    **dict.fromkeys(("loops", "arguments"), 0.005),
    "code.": 5e-4,
    "bytes.": 2e-5,
    **dict.fromkeys(("bytes.read", "bytes.written"), 4e-5),
    "work.": 3e-5,
    **dict.fromkeys(("load.", "store.", "masks."), 5e-5),
    **dict.fromkeys(("load.strided", "load.gathered", "load.indexed", "load.irregular", "store.strided"), 5e-4),
    **dict.fromkeys(("load.far", "load.aliased", "load.broadcast"), 5e-4),
    "chain.": 2e-5,
    "fold.": 5e-4,
    "fold.inner": 1e-4,
    "fold.scalar": 1e-4,
    "iterations": 2e-4,
    "iterations.outer": 2e-3,
    "iterations.tiled": 5e-4,
    "iterations.tail": 1e-3,
    "library.operations": 2e-4,
    "library.matrix": 2e-5,  # 50 GFLOP/s
    "kernels.library_fusion": 1,
    "library_fusion.": 3e-5,
    "library_fusion.ops": 0.3,
    **{f"library_fusion.{kind}": 2e-3 for kind in ("rows", "spread_rows", "folded_rows", "added_rows")},
    **dict.fromkeys(("library_fusion.short_rows_work", "library_fusion.strided"), 3e-4),
    "library_fusion.passed_bytes": 5e-6,
    "while_": 5e-5,
    **dict.fromkeys(("while_apart.operands", "while_whole.kernels"), 2e-3),
    **{f"while_apart.{kind}": 0.03 for kind in ("kernels", "scheduled", "concurrent")},
    "while_apart.forks": 5,
}
_SCALAR_SLOWDOWN = 8


def prior_prices() -> dict[str, float]:
    prices = by_term(_GUESSES)
    for term in prices:
        if "scalar" in term or (term.startswith("work.") and "uniform" in term):
            prices[term] *= _SCALAR_SLOWDOWN
    return prices
