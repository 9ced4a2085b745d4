"""Times `fusecost plan` as a whole process on one core, in alternating rounds; with PyTorch, its partitioner too."""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import graphs

ROOT = Path(__file__).parent.parent
ROUNDS = 5


def measured(*arguments):
    """Seconds, and the most memory in MB of any one process."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0, arguments
    return time.perf_counter() - start, usage.ru_maxrss / 1000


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


def write_graphs(folder):
    with gzip.open(ROOT / "data/timings/inductor-cpu/graphs.jsonl.gz") as lines:
        largest = max(lines, key=len)
    (folder / f"{json.loads(largest)['name']}.json").write_bytes(largest)
    (folder / "small.json").write_bytes((ROOT / "examples/rotary_query.json").read_bytes())
    (folder / "layers 1000.json").write_text(json.dumps(graphs.layers(1000)))
    for kind in (graphs.layers, graphs.wide, graphs.chain, graphs.dense_skips):
        for count in (4000, 40_000):
            (folder / f"{kind.__name__} {count}.json").write_text(json.dumps(kind(count)))


def main():
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run([sys.executable, __file__, scratch], check=True)  # or each child would start as large as this
        commands = {path.stem: ("-m", "fusecost", "plan", path, "--json") for path in sorted(Path(scratch).iterdir())}
        commands["importing NumPy"] = ("-c", "import numpy")
        rounds = [{name: measured(*command) for name, command in commands.items()} for _ in range(ROUNDS)]
    for name in commands:
        seconds, memory = (median(each[name][part] for each in rounds) for part in (0, 1))
        peer = name.replace("40000", "4000") if "40000" in name else "importing NumPy"
        ratio = median(each[name][0] / each[peer][0] for each in rounds)
        print(f"{name}: {seconds:.2f} s, {memory:.0f} MB, {ratio:.1f}x {peer}")
    if find_spec("torch"):
        print(f"torch.fx's partitioner on layers 1000: {fx_partitioner_seconds(graphs.layers(1000)):.1f} s")


if __name__ == "__main__":
    write_graphs(Path(sys.argv[1])) if sys.argv[1:] else main()
