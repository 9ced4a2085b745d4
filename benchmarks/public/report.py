"""Prints the tables of docs/tuning.md from the lines that run.py wrote: `report.py FILE...`."""

import json
import sys
from pathlib import Path
from statistics import geometric_mean

SUMMARY = ("", "Untuned", "Tuned", "The worst, untuned and tuned", "Stock again")
COLUMNS = {"eager": "Eager", "untuned": "Untuned", "tuned": "Tuned", "exhaustive": "Every change"}


def print_table(header, rows) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")
    print()


def summary(results: list[dict]) -> list[str]:
    """Of the blind cases."""
    blind = [each["speedups"] for each in results if each["is_blind"]]
    untuned, tuned, again = ([each[name] for each in blind] for name in ("untuned", "tuned", "stock again"))
    return [
        f"{results[0]['release']}, {len(blind)} cases",
        *(f"{geometric_mean(speedups):.2f}" for speedups in (untuned, tuned)),
        f"{min(untuned):.2f}, {min(tuned):.2f}",
        f"{min(again):.2f} to {max(again):.2f}",
    ]


def cell(result: dict, name: str) -> str:
    effort = result["efforts"].get(name)
    built = f" ({effort['built']}{'' if effort['is_finished'] else '+'})" if effort else ""
    return f"{result['speedups'][name]:.2f}{built}"


def row(result: dict, columns: list[str]) -> list[str]:
    name = result["case"] + ("" if result["is_blind"] else "†") + ("" if result["same_results"] else "‡")
    return [name, result["source"], f"{result['stock_ms']:.1f}", *(cell(result, column) for column in columns)]


if __name__ == "__main__":
    runs = [list(map(json.loads, Path(path).read_text().splitlines())) for path in sys.argv[1:]]
    print_table(SUMMARY, map(summary, runs))
    for results in runs:
        columns = [name for name in COLUMNS if name in results[0]["speedups"]]
        ranked = sorted(results, key=lambda each: -each["speedups"]["tuned"])
        header = [results[0]["release"], "Source", "Stock, ms", *map(COLUMNS.get, columns)]
        print_table(header, [row(result, columns) for result in ranked])
