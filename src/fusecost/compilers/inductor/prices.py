"""Guessed prices for Inductor's code, in microseconds, by the start of a term's name."""

from fusecost.model.targets.prices import by_term

# For C++ on a CPU, and for Triton on a GPU.
_GUESSES = {
    "calls": (2, 0.1),
    "kernels": (0.1, 0.3),
    "kernels.split": (0.1, 1),
    "kernels.library": (5, 2),
    "loops": (0.05, 0.05),
    "arguments": (0.1, 0.01),
    "threads.forks": (0.5, 0),
    "threads.barriers": (0.2, 0),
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
    "chain.": (2e-5, 0),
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
    "load.stalled": (5e-3, 0),
    "fold.tail": (5e-3, 1e-6),
    "fold.positions": (1e-3, 1e-7),
    **dict.fromkeys(("load.tail", "store.tail"), (3e-3, 0)),
    **dict.fromkeys(("load.partial", "load.runs", "load.far", "load.aliased"), (5e-4, 0)),
    **dict.fromkeys(("store.partial", "store.runs", "store.far", "store.aliased"), (5e-4, 0)),
    "library.operations": (2e-4, 3e-7),
    "library.matrix": (1.5e-5, 2e-8),  # 65 GFLOP/s on one core; 50 TFLOP/s
    "library.matrix_half": (1.5e-5, 2e-9),  # only the GPU has matrix units
}
_SCALAR_SLOWDOWN = 8


def prior_prices(is_triton: bool) -> dict[str, float]:
    prices = by_term({prefix: triton if is_triton else cpp for prefix, (cpp, triton) in _GUESSES.items()})
    for term in prices:
        if "scalar" in term or "uniform" in term:
            prices[term] *= _SCALAR_SLOWDOWN
    return prices
