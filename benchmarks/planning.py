"""Times `fusecost plan`, as a whole process, on the largest shipped graphs, beside Python's own start-up with NumPy."""

import gzip
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

GRAPHS = Path(__file__).parent.parent / "data/timings/inductor-cpu/graphs.jsonl.gz"
ROUNDS = 7


def seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    with gzip.open(GRAPHS) as lines:
        graphs = sorted(map(json.loads, lines), key=lambda graph: len(graph["nodes"]))
    with tempfile.TemporaryDirectory() as scratch:
        for graph in (graphs[len(graphs) // 2], *graphs[-3:]):
            path = Path(scratch, "graph.json")
            path.write_text(json.dumps(graph))
            runs = [
                (seconds("-m", "fusecost", "plan", str(path)), seconds("-c", "import numpy")) for _ in range(ROUNDS)
            ]
            times, ratio = [own for own, _ in runs], median(own / peer for own, peer in runs)
            print(
                f"{graph['name']}, {len(graph['nodes'])} nodes: median {median(times):.2f} s, worst {max(times):.2f} s,"
                f" {ratio:.1f}x importing NumPy"
            )


if __name__ == "__main__":
    main()
