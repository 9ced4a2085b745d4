"""Compares the searches under the model's own costs: with `exact` on small regions, and with a beam on whole graphs."""

import gzip
import random
from contextlib import suppress
from pathlib import Path
from statistics import geometric_mean

import fusecost
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.subgraph import extract
from fusecost.readers.loading import read_content
from fusecost.search.merging import greedy
from fusecost.search.merging.forcing import starting_groups
from fusecost.search.task import Task

TIMINGS = Path(__file__).parent.parent / "data" / "timings"
REGION_NODES = (8, 12, 16, 20)
MAX_WHOLE_NODES = 700


def times(graph, model, **best):
    """Of merging alone and of the default search, over that of the search with these options."""
    task = Task(graph, model, fusecost.Options())
    merged = sum(cost for _, cost in greedy.merge(task, starting_groups(task)))
    default, least = (fusecost.plan(graph, model, fusecost.Options(recompute=False, **o)).time_us for o in ({}, best))
    return merged / least, default / least


def report(label, ratios):
    for name, column in zip(("merging alone", "default"), zip(*ratios)):
        over = sum(ratio > 1.005 for ratio in column)
        print(
            f"{label}, {name}: mean {geometric_mean(column):.4f}, worst {max(column):.3f}, {over} of {len(column)} over"
        )


def main():
    for name in ("inductor-cpu", "inductor-h200"):
        model, rng, regions = fusecost.load_model(name), random.Random(0), []
        with gzip.open(TIMINGS / name / "graphs.jsonl.gz") as lines:
            graphs = [read_content(line).bind() for line in list(lines)[::3]]
        for graph in graphs:
            size, count = rng.choice(REGION_NODES), len(dataflow_of(graph).nodes)
            start = rng.randrange(max(count - size, 1))
            with suppress(fusecost.InputError):  # too many partitions
                regions.append(times(extract(graph, range(start, min(start + size, count))), model, strategy="exact"))
        report(f"{name}, regions against exact", regions)
        whole = [graph for graph in graphs if 100 < len(dataflow_of(graph).nodes) <= MAX_WHOLE_NODES][:8]
        report(f"{name}, graphs against a beam of 4", [times(graph, model, beam=4) for graph in whole])


if __name__ == "__main__":
    main()
