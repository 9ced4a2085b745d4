"""Times our plans beside FuseOps's, under the same schedules."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import subjects
import tvm
from fuse_by_cost import fuse_by_cost
from measuring import COMMAND, Measuring
from own_kernels import fuse_ops, own_kernels
from relax_graph import Traced
from relax_kernels import emit_node, with_groups, with_main
from schedules import are_close, arrays, build, random_inputs
from tvm import relax

import fusecost

PRODUCTS = ("MatMul", "Conv")
SECONDS, LEAST_ROUNDS = 2, 3  # of timing each subject
BY_THE_MODEL = {
    "Amended": {"strategy": "amend", "confidence": 0.55},
    "Cautious": {"cautious": True, "confidence": 0.8},
    "Free": {},
}


def without_products(module):
    """The result of each matmul and convolution becomes an input, and what it read becomes an output."""
    traced = Traced(module["main"])
    nodes, tensors = traced.graph["nodes"], traced.graph["tensors"]
    products = [node for node in nodes if node["op"] in PRODUCTS]
    if not products:
        return None
    made = [name for node in products for name in node["outputs"]]
    added = {name: relax.Var(name, relax.TensorType(tensors[name]["shape"], tensors[name]["dtype"])) for name in made}
    values = traced.inputs | added
    wanted = [*traced.graph["outputs"], *(name for node in products for name in node["inputs"])]
    outputs = [name for name in dict.fromkeys(wanted) if name not in values]

    def emit_rest(builder):
        for node in nodes:
            if node["op"] not in PRODUCTS:
                emit_node(builder, node, traced.calls[node["name"]], values)
        return relax.Tuple([values[name] for name in outputs])

    return with_main(module, [*module["main"].params, *added.values()], emit_rest)


def by_measuring(measuring, seconds):
    def fuse(module):
        traced = Traced(module["main"])
        graph = fusecost.load_graph(traced.graph | {"fused": own_kernels(module, traced)})
        plan = fusecost.plan(graph, measuring, fusecost.Options(budget_seconds=seconds))
        return with_groups(module, traced, plan.to_json()["groups"])

    return fuse


def by_tuning(seconds, model):
    def fuse(module):
        traced = Traced(module["main"])
        with TemporaryDirectory() as folder:
            graph = Path(folder, "graph.json")
            graph.write_text(json.dumps(traced.graph | {"fused": own_kernels(module, traced)}))
            flags = ["--runner", COMMAND, "--seconds", str(seconds), "--json", "-o", Path(folder, "trials")]
            command = [sys.executable, "-m", "fusecost", "tune", graph, *flags, *(["--model", model] if model else [])]
            plan = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        return with_groups(module, traced, plan["groups"])

    return fuse


def compare(module, inputs, passes):
    """FuseOps's time; its ratios to these passes' and to a second build of its own; and whether all outputs agree."""
    inputs = [tvm.runtime.tensor(np.ascontiguousarray(each)) for each in inputs] if inputs else random_inputs(module)
    calls = [build(fuse(module))["main"] for fuse in (fuse_ops(), *passes, fuse_ops())]
    theirs, *others = (arrays(call(*inputs)) for call in calls)
    rounds, deadline = [], perf_counter() + SECONDS
    while len(rounds) < LEAST_ROUNDS or perf_counter() < deadline:
        times = {}
        for index in np.random.permutation(len(calls)):
            start = perf_counter()
            calls[index](*inputs)
            times[index] = perf_counter() - start
        rounds.append(times)
    ratios = [median(times[0] / times[other] for times in rounds) for other in range(1, len(calls))]
    return median(times[0] for times in rounds), ratios, all(all(map(are_close, ours, theirs)) for ours in others)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="default: all that are judged")
    parser.add_argument("--url", help="of `fusecost serve`, with a model that was trained on TVM")
    parser.add_argument("--measuring", action="store_true", help="also search with TVM itself as the scorer")
    parser.add_argument("--seconds", type=float, default=20, help="of measuring, for each subject; 0 leaves that out")
    parser.add_argument("--model", help="that proposes for `fusecost tune` (default: the shipped one, for Inductor)")
    parser.add_argument("--whole", action="store_true", help="also time subjects with their matmuls and convolutions")
    args = parser.parse_args()
    known = subjects.judged() | subjects.profiled()
    ours = {name: fuse_by_cost(args.url, **options) for name, options in BY_THE_MODEL.items() if args.url}
    ours |= {"Measuring": by_measuring(Measuring(), args.seconds)} if args.measuring else {}
    passes = ours | ({"Tuned": by_tuning(args.seconds, args.model)} if args.seconds else {})
    for name, whole, inputs in subjects.imported({name: known[name] for name in args.names or subjects.judged()}):
        rest = without_products(whole)
        try:
            build(fuse_ops()(whole if rest is None else rest))
        except tvm.error.InternalError as error:
            print(f"{name}: TVM cannot build it: {str(error)[:100]}", file=sys.stderr)
            continue
        variants = [(whole, inputs)] * (rest is None or args.whole) + [(rest, None)] * (rest is not None)
        for variant, given in variants:
            seconds, ratios, is_equal = compare(variant, given, passes.values())
            subject = {"case": name, "lacks_products": variant is rest, "release": f"TVM {tvm.__version__}"}
            timed = {"stock_ms": seconds * 1000, "speedups": dict(zip([*passes, "stock again"], ratios))}
            print(json.dumps(subject | timed | {"same_results": is_equal}), flush=True)


if __name__ == "__main__":
    main()
