"""Writes the graphs to profile, and those to judge by, as TVM sees them; docs/own-compiler.md has the steps."""

import argparse
import json
from pathlib import Path

import subjects
from relax_graph import Traced, simplified


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for part, cases in (("judged", subjects.judged()), ("profiled", subjects.profiled())):
        (folder / part).mkdir(parents=True, exist_ok=True)
        for name, module, _ in subjects.imported(cases):
            (folder / part / f"{name}.json").write_text(json.dumps(Traced(simplified(module)["main"], name).graph))


if __name__ == "__main__":
    main()
