"""Times `fusecost score` on 100,000 and a million candidates, with one process and with all cores."""

import json
import random
import tempfile
import time
from pathlib import Path

import graphs
from processes import measured

NODES = 4000


def main():
    rng = random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        graph, candidates, scores = (Path(scratch, name) for name in ("graph.json", "candidates", "scores"))
        graph.write_text(json.dumps(graphs.layers(NODES)))
        for count in (100_000, 1_000_000):
            with candidates.open("w") as file:
                for start in (rng.randrange(NODES - 8) for _ in range(count)):
                    print(json.dumps({"nodes": [f"n{start + at}" for at in range(rng.randint(2, 8))]}), file=file)
            for label, flags in (("one process", ["--workers", "1"]), ("all cores", [])):
                start = time.perf_counter()  # the processor's time would add up the workers'
                memory = measured("-m", "fusecost", "score", graph, candidates, "-o", scores, *flags).megabytes
                seconds = time.perf_counter() - start
                print(f"{count:,} candidates, {label}: {seconds:.1f} s, {memory:.0f} MB in the largest process")


if __name__ == "__main__":
    main()
