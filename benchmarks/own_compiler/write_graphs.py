"""Writes the graphs to profile, and those to judge by, as TVM sees them; docs/own-compiler.md has the steps."""

import argparse
import json
from pathlib import Path

import subjects
from own_kernels import own_kernels
from relax_graph import Traced


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for part, cases in (("judged", subjects.judged()), ("profiled", subjects.profiled())):
        (folder / part).mkdir(parents=True, exist_ok=True)
        missing = {name: make for name, make in cases.items() if not (folder / part / f"{name}.json").exists()}
        for name, module, _ in subjects.imported(missing):
            traced = Traced(module["main"], name)
            graph = traced.graph | {"fused": own_kernels(module, traced)}
            (folder / part / f"{name}.json").write_text(json.dumps(graph))


if __name__ == "__main__":
    main()
