"""Prints the tables of docs/jax.md from what run.py printed: `report.py FILE...`, with a file for each setting."""

import json
import sys
from pathlib import Path
from statistics import geometric_mean, median

from programs import PROGRAMS

PEERS = {"unfused": "No fusion", "rule": "Rule", "fusecost": "fusecost"}


def print_table(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(cells) + " |")
    print()


def label(run):
    first = next(iter(run.values()))
    return ", ".join(
        [f"jax {first['jax']}", f"{first['threads']} thread" + "s" * (first["threads"] > 1), *first["flags"]]
    )


def summary(run):
    results = list(run.values())
    study = [each for each in results if PROGRAMS[each["program"]].is_in_study]
    noise = [each["speedups"]["stock again"] for each in results]
    added = [each["compile_added"] for each in results]

    def means(chosen):
        return " / ".join(f"{geometric_mean(each['speedups'][name] for each in chosen):.2f}" for name in PEERS)

    return [
        label(run),
        f"{means(study)} ({len(study)})",
        f"{means(results)} ({len(results)})",
        " / ".join(f"{min(each['speedups'][name] for each in results):.2f}" for name in PEERS),
        f"{min(noise):.2f} to {max(noise):.2f}",
        f"{median(added):.0%}, {max(added):.0%}",
        f"{median(each['pass_share'] for each in results):.0%}",
    ]


def speedups(result):
    if result is None:
        return ""
    unfused, rule, ours = (f"{result['speedups'][name]:.2f}" for name in PEERS)
    return f"{unfused} / {rule} / " + (f"**{ours}**" if result["is_changed"] else ours)


def main(paths):
    runs = [{each["program"]: each for each in map(json.loads, path.read_text().splitlines())} for path in paths]
    columns = [
        "The study's programs",
        "All programs",
        "The worst",
        "Stock again",
        "Added to the compile",
        "In the pass",
    ]
    print_table(["", *columns], map(summary, runs))
    names = {name: result["speedups"]["fusecost"] for run in reversed(runs) for name, result in run.items()}
    rows = []
    for name in sorted(names, key=lambda name: (not PROGRAMS[name].is_in_study, -names[name])):
        program = PROGRAMS[name]
        library = program.library if program.is_third_party else ""
        rows.append([name + "†" * program.is_in_study, library, *(speedups(run.get(name)) for run in runs)])
    print_table(["Program", "Library", *map(label, runs)], rows)
    print("greatest difference:", max((each["difference"], name) for run in runs for name, each in run.items()))


if __name__ == "__main__":
    main(map(Path, sys.argv[1:]))
