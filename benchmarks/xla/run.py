"""Times whole JAX programs under stock XLA, no fusion, a simple rule and fusecost; see docs/results.md."""

import argparse
import json
import os
import random
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter
from unittest.mock import patch

import jax
import numpy as np
from held_out import model_without
from programs import PROGRAMS, Unavailable
from variants import Compiled, Variants

from fusecost.measure.tuning import timers
from fusecost.support.host import cpu_name

ROUNDS, LEAST_ROUNDS, SECONDS = 31, 9, 3  # it takes fewer rounds of a program that has used up the seconds
SAMPLE_SECONDS = 0.004  # a short program is called again until this has passed
COMPILES = 2


def race(compiled: dict[str, Compiled], arguments: list) -> dict[str, list[float]]:
    """Seconds per call, by round. The variants take shuffled turns, so that drift meets them all."""
    times, end = {name: [] for name in compiled}, perf_counter() + SECONDS
    for finished in range(ROUNDS):
        if finished >= LEAST_ROUNDS and perf_counter() > end:
            break
        for name in random.sample(list(compiled), len(compiled)):
            jax.block_until_ready(compiled[name].function(*arguments))
            start, calls = perf_counter(), 0
            while perf_counter() - start < SAMPLE_SECONDS:
                jax.block_until_ready(compiled[name].function(*arguments))
                calls += 1
            times[name].append((perf_counter() - start) / calls)
    return times


def difference(ours, stock) -> float:
    """The greatest one between two results, as a share of the greatest value in that array."""
    shares = [0.0]
    for pair in zip(jax.tree.leaves(ours), jax.tree.leaves(stock), strict=True):
        if jax.dtypes.issubdtype(pair[0].dtype, jax.dtypes.prng_key):
            pair = map(jax.random.key_data, pair)
        first, second = (np.nan_to_num(np.asarray(array).astype(np.complex128)) for array in pair)
        shares.append(np.abs(first - second).max(initial=0) / np.abs(second).max(initial=1e-30))
    return float(max(shares))


def measure(program, scale: float, models: Path | None, peers: list[str], confirms: bool) -> dict:
    function, arguments = program.build(scale)
    model = model_without(program.library, models) if models else "xla-cpu"
    variants = Variants(function, arguments, model, tune=None if confirms else 0)
    with TemporaryDirectory() as cache, patch.dict(os.environ, FUSECOST_CACHE=cache):
        timers.end_all()  # so that each program waits for the timing process to start
        pairs = [(variants.stock(), variants.fusecost()) for _ in range(COMPILES)]
    first_runs = pairs[:1] if confirms else pairs  # a later one recalls the result
    compiled = {"stock": pairs[0][0], "stock again": pairs[1][0], "fusecost": pairs[0][1]}
    compiled |= {name: getattr(variants, name)() for name in peers}
    times = race(compiled, arguments)
    stock_seconds = min(stock.seconds for stock, _ in pairs)
    return {
        "program": program.name,
        "library": program.library if program.is_third_party else "",
        "is_in_study": program.is_in_study,
        "stock_ms": median(times["stock"]) * 1e3,
        "speedups": {name: median(np.divide(times["stock"], its)) for name, its in times.items() if name != "stock"},
        "is_changed": compiled["fusecost"].is_changed,
        "difference": difference(*(compiled[name].function(*arguments) for name in ("fusecost", "stock"))),
        "compile_seconds": stock_seconds,
        "compile_added": min(ours.seconds for _, ours in first_runs) / stock_seconds - 1,
        "again_added_seconds": pairs[-1][1].seconds - stock_seconds,
        "pass_share": min(ours.pass_seconds for _, ours in first_runs) / stock_seconds,
    }


def main() -> None:
    benchmarks = [name for name, program in PROGRAMS.items() if program.is_benchmark]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, help="a folder that held_out.py has filled (default: the shipped one)")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--only", nargs="+", choices=PROGRAMS, default=benchmarks, metavar="NAME")
    parser.add_argument("--peers", nargs="*", choices=["unfused", "rule"], default=["unfused", "rule"])
    parser.add_argument("--confirm", action="store_true", help="as with no options, and not by the model alone")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-options.threads :])  # XLA takes a thread for each core
    machine = {"device": cpu_name(), "jax": jax.__version__, "threads": len(os.sched_getaffinity(0))}
    machine["flags"] = os.environ.get("XLA_FLAGS", "").split()
    for name in options.only:
        try:
            print(
                json.dumps(
                    measure(PROGRAMS[name], options.scale, options.models, options.peers, options.confirm) | machine
                ),
                flush=True,
            )
        except Unavailable as error:
            print(f"skipped {name}: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()
