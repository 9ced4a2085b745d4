"""Times `fusecost plan` as a whole process on one core, in alternating rounds; with PyTorch, its partitioner too."""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import graphs
from processes import ROOT, measured, use_one_core

KINDS = graphs.layers, graphs.wide, graphs.chain, graphs.dense_skips
USUAL_NODES = 40_000


def fx_partitioner_seconds(document):
    """It has no cost model, and makes the largest groups that hold no matmul."""
    import torch
    from torch.fx.passes.infra.partitioner import CapabilityBasedPartitioner
    from torch.fx.passes.operator_support import create_op_support

    graph = torch.fx.Graph()
    values = {name: graph.placeholder(name) for name in document["tensors"]}
    for node in document["nodes"]:
        op = getattr(torch.ops.aten, node["op"].split(".")[1]).default
        values[node["name"]] = graph.call_function(op, tuple(map(values.get, node["inputs"])), node["attrs"])
    graph.output([values[name] for name in document["outputs"]])
    support = create_op_support(lambda _, node: node.op == "call_function" and node.target != torch.ops.aten.mm.default)
    module, start = torch.fx.GraphModule({}, graph), time.perf_counter()
    CapabilityBasedPartitioner(module, support).propose_partitions()
    return time.perf_counter() - start


def write_graphs(folder, counts):
    with gzip.open(ROOT / "data/timings/inductor-cpu/graphs.jsonl.gz") as lines:
        largest = max(lines, key=len)
    (folder / f"{json.loads(largest)['name']}.json").write_bytes(largest)
    (folder / "small.json").write_bytes((ROOT / "examples/rotary_query.json").read_bytes())
    (folder / "layers 1000.json").write_text(json.dumps(graphs.layers(1000)))
    for kind in KINDS:
        for count in counts:
            (folder / f"{kind.__name__} {count}.json").write_text(json.dumps(kind(count)))


def print_runs(name, rounds):
    """Each round has our runs and the peer's, by name."""
    seconds, megabytes = map(median, zip(*(ours[name] for ours, _ in rounds)))
    usual = f"{name.split()[0]} {USUAL_NODES}"
    other = usual if name.startswith(usual) and name != usual else "importing NumPy"
    ratio = median(ours[name].seconds / ours[other].seconds for ours, _ in rounds)
    print(f"{name}: {seconds:.2f} s, {megabytes:.0f} MB, {ratio:.1f}x {other}")
    if name in rounds[0][1]:
        seconds, megabytes = map(median, zip(*(peers[name] for _, peers in rounds)))
        ratio = median(peers[name].seconds / ours[name].seconds for ours, peers in rounds)
        print(f"  the peer: {seconds:.2f} s, {megabytes:.0f} MB, {ratio:.1f}x as long")


def main(options):
    use_one_core()
    with tempfile.TemporaryDirectory() as scratch:
        # In a process of its own, or each child would start as large as this.
        subprocess.run([sys.executable, __file__, *sys.argv[1:], "--write", scratch], check=True)
        commands = {path.stem: ("-m", "fusecost", "plan", path, "--json") for path in sorted(Path(scratch).iterdir())}
        commands["importing NumPy"] = ("-c", "import numpy")
        for checkout in {None, options.peer}:  # builds the core
            measured(*commands["small"], checkout=checkout)
        rounds = [({}, {}) for _ in range(options.rounds)]
        for ours, peers in rounds:
            for name, command in commands.items():
                ours[name] = measured(*command)
                if options.peer and name.endswith(f" {USUAL_NODES}"):
                    peers[name] = measured(*command, checkout=options.peer)
    for name in commands:
        print_runs(name, rounds)
    if find_spec("torch"):
        print(f"torch.fx's partitioner on layers 1000: {fx_partitioner_seconds(graphs.layers(1000)):.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, help="another checkout, to plan the graphs of 40,000 nodes too")
    parser.add_argument("--nodes", type=int, nargs="+", default=[USUAL_NODES, 10 * USUAL_NODES])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--write", type=Path, metavar="FOLDER", help="only write the graphs")
    given = parser.parse_args()
    write_graphs(given.write, given.nodes) if given.write else main(given)
