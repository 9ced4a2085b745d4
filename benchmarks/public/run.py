"""Times other people's functions with no options, under the model alone, and tuned; see docs/results.md."""

import argparse
import json
import os
import sys
from contextlib import contextmanager
from importlib import import_module
from tempfile import TemporaryDirectory
from time import perf_counter
from unittest.mock import patch

from cases import Unavailable

from fusecost.measure.tuning import store, timers
from fusecost.support.host import cpu_name


@contextmanager
def nothing_known():
    """As in a new process on a new machine."""
    timers.end_all()
    with TemporaryDirectory() as folder, patch.dict(os.environ, FUSECOST_CACHE=folder):
        yield


def timed(compile_it):
    start = perf_counter()
    return compile_it(), perf_counter() - start


def measure(variants, tune: float, with_peers: bool) -> dict:
    """Each speedup is from a race of its own, after any in which fusecost chose its plan."""
    compiled, seconds = {}, {}
    with variants.cold():
        stock, seconds["stock"] = timed(variants.stock)
        compiled["stock again"], seconds["stock again"] = timed(variants.stock)
    with nothing_known(), variants.cold():
        earlier = store.all_results()
        compiled["default"], seconds["default"] = timed(variants.ours)
        results = [result for result in store.all_results() if result not in earlier]
        _, seconds["default again"] = timed(variants.ours)
    if with_peers:
        compiled |= {"model": variants.ours(tune=0), **variants.peers()}
    if tune:
        with nothing_known():
            compiled["tuned"] = variants.tuned(tune)
    races = {name: variants.compare(stock, ours) for name, ours in compiled.items()}
    return {
        "stock_ms": races["stock again"].stock_us / 1000,
        "speedups": {name: race.speedup for name, race in races.items()},
        "same_results": all(race.same_results for name, race in races.items() if name not in variants.peers()),
        "seconds": seconds,
        "is_changed": any(result.steps for result in results),
        "notes": [result.note for result in results],
    }


def measure_model(variants) -> dict:
    stock = variants.stock()
    race = variants.compare(stock, variants.ours(tune=0))
    return {"stock_ms": race.stock_us / 1000, "speedups": {"model": race.speedup}, "same_results": race.same_results}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("framework", choices=["torch", "jax"])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=30, help="for tuning; 0 leaves that out")
    parser.add_argument("--no-peers", action="store_true", help="leave out the model alone, and eager PyTorch")
    parser.add_argument("--model-only", action="store_true", help="time only what `tune=0` gives")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-options.threads :])
    framework = import_module(f"under_{options.framework}")
    machine = {"device": cpu_name(), "release": framework.RELEASE, "threads": options.threads}
    for name in options.only or framework.CASES:
        case = framework.CASES[name]
        try:
            variants = framework.Variants(case, options.threads)
            result = (
                measure_model(variants)
                if options.model_only
                else measure(variants, options.seconds, not options.no_peers)
            )
        except Unavailable as error:
            print(f"skipped {name}: {error}", file=sys.stderr)
            continue
        print(
            json.dumps({"case": name, "source": case.source, "is_blind": case.is_blind} | result | machine), flush=True
        )


if __name__ == "__main__":
    main()
