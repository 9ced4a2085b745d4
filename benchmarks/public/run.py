"""Times other people's functions untuned and tuned; see docs/tuning.md."""

import argparse
import json
import os
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from cases import Unavailable

from fusecost.measure.tuning import tuner
from fusecost.measure.tuning.confirmed import Confirmed
from fusecost.measure.tuning.measured import Measured
from fusecost.support.host import cpu_name


def searched(variants, cost, seconds: float):
    """The function tuned under this cost from an empty cache, and what the search did."""
    searches = []

    def watched(plan, model, trials, *rest):
        searches.append((cost(plan, model, trials, *rest), trials))
        return searches[-1][0]

    with (
        TemporaryDirectory() as cache,
        patch("fusecost.measure.tuning.records.cache_folder", lambda: Path(cache)),
        patch.object(tuner, "Confirmed", watched),
    ):
        tuned = variants.tuned(seconds)
    return tuned, {
        "built": sum(trials.built for _, trials in searches),
        "is_finished": all(its_cost.is_finished for its_cost, _ in searches),
    }


def measure(variants, seconds: float, exhaustive_seconds: float) -> dict:
    """Each speedup is from a race of its own, after the one in which tuning chose its plan."""
    stock = variants.stock()
    compiled, efforts = {"stock again": variants.stock(), "untuned": variants.untuned(), **variants.peers()}, {}
    compiled["tuned"], efforts["tuned"] = searched(variants, Confirmed, seconds)
    if exhaustive_seconds:
        compiled["exhaustive"], efforts["exhaustive"] = searched(variants, Measured, exhaustive_seconds)
    races = {name: variants.compare(stock, ours) for name, ours in compiled.items()}
    return {
        "stock_ms": races["stock again"].stock_us / 1000,
        "speedups": {name: race.speedup for name, race in races.items()},
        "same_results": all(race.same_results for name, race in races.items() if name not in variants.peers()),
        "efforts": efforts,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("framework", choices=["torch", "jax"])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=30, help="for tuning")
    parser.add_argument("--exhaustive-seconds", type=float, default=0, help="for a search that times every change")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-options.threads :])
    framework = import_module(f"under_{options.framework}")
    machine = {"device": cpu_name(), "release": framework.RELEASE, "threads": options.threads}
    for name in options.only or framework.CASES:
        case = framework.CASES[name]
        try:
            result = measure(framework.Variants(case, options.threads), options.seconds, options.exhaustive_seconds)
        except Unavailable as error:
            print(f"skipped {name}: {error}", file=sys.stderr)
            continue
        print(
            json.dumps({"case": name, "source": case.source, "is_blind": case.is_blind} | result | machine), flush=True
        )


if __name__ == "__main__":
    main()
