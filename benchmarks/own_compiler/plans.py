"""Times our plans beside FuseOps's, under the same schedules. With no --url, the search measures every group."""

import argparse
from statistics import geometric_mean, median
from time import perf_counter

import numpy as np
import subjects
import tvm
from fuse_by_cost import fuse_by_cost, fuse_ops, with_groups
from measuring import Measuring
from relax_graph import Traced, emit_node
from schedules import are_close, arrays, build, random_inputs
from tvm import relax

import fusecost

PRODUCTS = ("MatMul", "Conv")
SECONDS, LEAST_ROUNDS = 2, 3  # of timing each subject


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
    builder = relax.BlockBuilder(module)
    with builder.function("rest", [*module["main"].params, *added.values()]):
        with builder.dataflow():
            for node in nodes:
                if node["op"] not in PRODUCTS:
                    emit_node(builder, node, traced.calls[node["name"]], values)
            result = builder.emit_output(relax.Tuple([values[name] for name in outputs]))
        builder.emit_func_output(result)
    rest = builder.get()
    rest["main"] = rest["rest"].with_attr("global_symbol", "main")
    del rest["rest"]
    return rest


def by_measuring(measuring, seconds):
    def fuse(module):
        traced = Traced(module["main"])
        plan = fusecost.plan(fusecost.load_graph(traced.graph), measuring, fusecost.Options(budget_seconds=seconds))
        return with_groups(module, traced, plan.to_json()["groups"])

    return fuse


def compare(module, inputs, fuse):
    """FuseOps's time, and its ratio to ours and to a second build of its own."""
    inputs = [tvm.runtime.tensor(np.ascontiguousarray(each)) for each in inputs] if inputs else random_inputs(module)
    calls = [build(each(module))["main"] for each in (fuse_ops(), fuse, fuse_ops())]
    theirs, ours, _ = (arrays(call(*inputs)) for call in calls)
    rounds, deadline = [], perf_counter() + SECONDS
    while len(rounds) < LEAST_ROUNDS or perf_counter() < deadline:
        times = {}
        for index in np.random.permutation(len(calls)):
            start = perf_counter()
            calls[index](*inputs)
            times[index] = perf_counter() - start
        rounds.append(times)
    speedup, noise = (median(times[0] / times[other] for times in rounds) for other in (1, 2))
    return median(times[0] for times in rounds), speedup, noise, all(map(are_close, ours, theirs))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="default: all that are judged")
    parser.add_argument("--url", help="of `fusecost serve`")
    parser.add_argument("--seconds", type=float, default=30, help="of measuring, for each subject")
    parser.add_argument("--whole", action="store_true", help="also time subjects with their matmuls and convolutions")
    args = parser.parse_args()
    known = subjects.judged() | subjects.profiled()
    fuse = fuse_by_cost(args.url) if args.url else by_measuring(Measuring(), args.seconds)
    speedups = []
    print("| Subject | FuseOps, ms | Speedup | Noise | Equal outputs |")
    for name, whole, inputs in subjects.imported({name: known[name] for name in args.names or subjects.judged()}):
        rest = without_products(whole)
        variants = [(name, whole, inputs)] * (rest is None or args.whole)
        for label, variant, given in variants + [(f"{name}, less its products", rest, None)] * (rest is not None):
            seconds, speedup, noise, is_equal = compare(variant, given, fuse)
            print(f"| {label} | {seconds * 1000:.2f} | {speedup:.2f} | {noise:.2f} | {is_equal} |", flush=True)
        speedups.append(speedup)
    print(f"without products, the geometric mean is {geometric_mean(speedups):.2f}")


if __name__ == "__main__":
    main()
