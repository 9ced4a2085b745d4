"""Prints the tables of docs/tuning.md from the lines that run.py wrote: `report.py FILE...`."""

import json
import sys
from math import log
from pathlib import Path
from statistics import geometric_mean

SUMMARY = (
    "",
    "Untuned / tuned / every change",
    "The worst, untuned / tuned",
    "Stock again",
    "Kernels built, tuned / every change",
    "Untuned, of the gain in logarithms",
)


def summary(results: list[dict]) -> str:
    """Of the blind cases."""
    blind = [each for each in results if each["is_blind"]]
    speedups = {name: [each["speedups"][name] for each in blind] for name in blind[0]["speedups"]}
    untuned, tuned, exhaustive = (geometric_mean(speedups[name]) for name in ("untuned", "tuned", "exhaustive"))
    built = [sum(each["efforts"][name]["built"] for each in blind) for name in ("tuned", "exhaustive")]
    cells = [
        f"{results[0]['release']}, {len(blind)} cases",
        f"{untuned:.2f} / {tuned:.2f} / {exhaustive:.2f}",
        f"{min(speedups['untuned']):.2f} / {min(speedups['tuned']):.2f}",
        f"{min(speedups['stock again']):.2f} to {max(speedups['stock again']):.2f}",
        f"{built[0]:,} / {built[1]:,}",
        f"{log(untuned) / log(exhaustive):.0%}",
    ]
    return f"| {' | '.join(cells)} |"


def row(result: dict) -> str:
    speedups, efforts = result["speedups"], result["efforts"]
    searches = [
        f"{speedups[name]:.2f} ({efforts[name]['built']}{'' if efforts[name]['is_finished'] else '+'})"
        if name in efforts
        else ""
        for name in ("tuned", "exhaustive")
    ]
    name = result["case"] + ("" if result["is_blind"] else "†") + ("" if result["same_results"] else "‡")
    cells = [name, result["source"], f"{result['stock_ms']:.1f}", f"{speedups['untuned']:.2f}", *searches]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    runs = [list(map(json.loads, Path(path).read_text().splitlines())) for path in sys.argv[1:]]
    print(f"| {' | '.join(SUMMARY)} |")
    print("|---" * 6 + "|", *map(summary, runs), sep="\n")
    for results in runs:
        print(f"\n| {results[0]['release']} | Source | Stock, ms | Untuned | Tuned | Every change |")
        print("|---" * 6 + "|", *map(row, sorted(results, key=lambda each: -each["speedups"]["tuned"])), sep="\n")
