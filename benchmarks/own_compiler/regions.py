"""Times every group of some small regions of these graphs, as a data set to judge models by."""

import argparse
import json
import random
from itertools import combinations, cycle
from pathlib import Path
from time import monotonic

from measuring import Measuring

import fusecost
from fusecost.graph.cycles import cycle_through_outside
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.subgraph import anonymous, extract
from fusecost.measure.campaign import key_of
from fusecost.model.targets.rules import unlinked_pair
from fusecost.readers.graph_json import graph_to_json

NODES = range(4, 7)
ELEMENTS = range(10_000, 4_000_001)  # of a region's largest tensor


def can_run(flow, nodes):
    return not unlinked_pair(flow, nodes, by_shared_inputs=False) and not cycle_through_outside(flow, nodes)


def some_region(graph, rng):
    """Linked nodes, with no matmul or convolution: beside those, every partition would be as good."""
    flow = dataflow_of(graph)
    usable = [number for number in range(len(flow.nodes)) if number not in flow.library_calls]
    nodes, size = [rng.choice(usable)], rng.choice(NODES)
    for _ in range(40):
        member = rng.choice(nodes)
        other = rng.choice([member, *flow.producers[member], *flow.consumers[member]])
        if other in usable and len(nodes) < size and can_run(flow, larger := sorted({*nodes, other})):
            nodes = larger
    region = anonymous(extract(graph, nodes))
    largest = max(tensor.numel for tensor in region.tensors.values())
    return region if len(nodes) >= NODES.start and largest in ELEMENTS else None


def timed_groups(region, measuring):
    flow = dataflow_of(region)
    numbers = range(len(flow.nodes))
    for nodes in (nodes for size in numbers for nodes in combinations(numbers, size + 1) if can_run(flow, nodes)):
        yield {
            "nodes": [flow.nodes[number].name for number in nodes],
            "time_us": measuring.time_us(region, Group(nodes)),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graphs", type=Path, nargs="+")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=5)
    args = parser.parse_args()
    rng, measuring, seen = random.Random(0), Measuring(), set()
    graphs, regions, timings = [], [], ["graph,nodes,time_us"]
    deadline = monotonic() + 60 * args.minutes
    for path, graph in cycle([(path, fusecost.load_graph(path)) for path in args.graphs]):
        if monotonic() > deadline:
            break
        if (region := some_region(graph, rng)) is None or key_of(region) in seen:
            continue
        seen.add(key_of(region))
        name, groups = f"{path.name.partition('.')[0]}.{len(seen)}", list(timed_groups(region, measuring))
        if all(group["time_us"] for group in groups):
            graphs.append(json.dumps(graph_to_json(region) | {"name": name}))
            regions.append(json.dumps({"graph": name, "nodes": groups[-1]["nodes"], "groups": groups}))
            timings += [f"{name},{' '.join(group['nodes'])},{group['time_us']:.3f}" for group in groups]
    measuring.runner.close()
    args.output.mkdir(parents=True)
    files = {"graphs.jsonl": graphs, "regions.jsonl": regions, "timings.csv": timings}
    for name, lines in (files | {"target.json": ['{"codegen": "generic"}']}).items():
        (args.output / name).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
