"""Prints the tables of docs/tuning.md from the lines that run.py wrote: `report.py FILE...`."""

import json
import sys
from math import log
from pathlib import Path
from statistics import geometric_mean, median

GAINS = ("", "No options", "Tuned", "Share of that gain", "The worst, no options and tuned", "Stock again")
COSTS = ("", "Changed", "Added to all, median", "Added if changed: median, most", "The next run: median, most")
COLUMNS = {"eager": "Eager", "model": "`tune=0`", "default": "No options", "tuned": "Tuned"}


def print_table(header, rows) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")
    print()


def setting(results: list[dict]) -> str:
    return f"{results[0]['release']}, {results[0]['threads']} thread{'s' * (results[0]['threads'] > 1)}"


def gains(blind: list[dict]) -> list[str]:
    default, tuned, again = ([each["speedups"][name] for each in blind] for name in ("default", "tuned", "stock again"))
    means = geometric_mean(default), geometric_mean(tuned)
    return [
        f"{setting(blind)}, {len(blind)} cases",
        *(f"{mean:.2f}" for mean in means),
        f"{log(means[0]) / log(means[1]):.0%}",
        f"{min(default):.2f}, {min(tuned):.2f}",
        f"{min(again):.2f} to {max(again):.2f}",
    ]


def costs(blind: list[dict]) -> list[str]:
    seconds = [each["seconds"] for each in blind]
    changed = [each["seconds"]["default"] - each["seconds"]["stock"] for each in blind if each["is_changed"]]
    again = [each["default again"] - each["stock again"] for each in seconds]
    added = median(each["default"] - each["stock"] for each in seconds)
    return [
        setting(blind),
        f"{len(changed)} of {len(blind)}",
        f"{added:.1f} s, to {median(each['stock'] for each in seconds):.1f} s",
        f"{median(changed):.1f} s, {max(changed):.1f} s",
        f"{median(again):.2f} s, {max(again):.2f} s",
    ]


def row(result: dict, columns: list[str]) -> list[str]:
    name = result["case"] + ("" if result["is_blind"] else "†") + ("" if result["same_results"] else "‡")
    cells = [f"{result['speedups'][column]:.2f}" if column in result["speedups"] else "" for column in columns]
    return [name, result["source"], f"{result['stock_ms']:.1f}", *cells]


if __name__ == "__main__":
    runs = [list(map(json.loads, Path(path).read_text().splitlines())) for path in sys.argv[1:]]
    blinds = [[each for each in results if each["is_blind"]] for results in runs]
    print_table(GAINS, map(gains, blinds))
    print_table(COSTS, map(costs, blinds))
    for results in runs:
        columns = [name for name in COLUMNS if name in results[0]["speedups"]]
        ranked = sorted(results, key=lambda each: -each["speedups"].get("tuned", each["speedups"]["default"]))
        header = [setting(results), "Source", "Stock, ms", *map(COLUMNS.get, columns)]
        print_table(header, [row(result, columns) for result in ranked])
