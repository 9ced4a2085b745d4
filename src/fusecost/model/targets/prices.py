"""Guessed prices of the analytical estimate's terms, in microseconds, from which a fit starts."""

from collections.abc import Mapping

from fusecost.features import schema

# For a group that is one kernel on an accelerator: 1 TB/s, 4,000 float32 lanes at 1.8 GHz, and 300 TFLOP/s in half
# precision. A fit scales them freely to a slower machine.
ONE_KERNEL_PRICES = {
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


def by_term(by_prefix: Mapping[str, float]) -> dict[str, float]:
    """Each term takes the price of the longest prefix that fits it, if any does."""
    prices = {}
    for term in schema.TERMS:
        if fitting := [prefix for prefix in by_prefix if term.startswith(prefix)]:
            prices[term] = by_prefix[max(fitting, key=len)]
    return prices
