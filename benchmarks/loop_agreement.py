"""Compares the loops that the featurizer predicts with those that Inductor generates for the CPU. Nothing is built."""

import argparse
import random
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import replace
from math import prod
from pathlib import Path
from statistics import fmean
from typing import NamedTuple
from unittest import mock

import sympy
from torch import fx
from torch._inductor import config, cpu_vec_isa, ir
from torch._inductor.codegen import cpp
from torch._inductor.graph import GraphLowering
from torch.fx import traceback

from fusecost.compilers.inductor.lowering import stored_values
from fusecost.compilers.inductor.timing import runnable
from fusecost.compilers.inductor.timing.lowering import generate
from fusecost.features.featurizer import as_amounts
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.ops.kinds import Form
from fusecost.graph.subgraph import extract
from fusecost.graph.types import Graph
from fusecost.training.dataset import read_dataset

TIMINGS = Path(__file__).parent.parent / "data" / "timings"
WHOLE_GRAPH_NODES = range(64, 401)  # the smaller ones are mostly pieces of others
INSTRUCTION_SETS = {32: cpu_vec_isa.VecAVX2, 64: cpu_vec_isa.VecAVX512}  # by the bytes in a vector
# A group is of the first kind of which it has an op.
KINDS = {
    "library call, scan or scatter": lambda op: op.form in (Form.LIBRARY, Form.SCAN),
    "mean or variance": lambda op: op.name in ("mean", "var_mean"),
    "other reduction": lambda op: op.form is Form.REDUCE,
    "concatenation or update": lambda op: op.form in (Form.CONCAT, Form.INSERT),
    "window or lookup": lambda op: op.form in (Form.WINDOW, Form.SPREAD, Form.LOOKUP),
    "composite": lambda op: op.form is Form.COMPOSITE,
    "pointwise": lambda op: True,
}


class Code(NamedTuple):
    kernels: int  # loop nests and library calls
    stored: frozenset[str]  # the nodes that get a buffer, and so are not inlined into their readers
    main_loop: str | None  # "scalar", "vector" or "tiled"; None if only libraries run


class Comparison(NamedTuple):
    graph: Graph
    predicted: Code
    generated: Code


class Agreement(NamedTuple):
    """Shares of the comparisons, but for the two ratios."""

    kernels: float
    kernel_ratio: float  # all predicted kernels, over all generated ones
    stored: float
    stored_ratio: float  # the values that both store, over those that either does
    main_loop: float


def compare_group(graph, group, target):
    """Predicts it in its graph, as training does, and generates it alone, as the profiler does."""
    return _compare(extract(graph, group.nodes), predicted_code(graph, [group], target), target)


def compare_whole(graph, target):
    groups = target.compiler.default_groups(graph, {}, target)
    return _compare(graph, predicted_code(graph, groups, target), target)


def _compare(graph, predicted, target):
    generated = generated_code(graph, target)
    stored = frozenset(_name_among(predicted.stored, name, dataflow_of(graph)) for name in generated.stored)
    return Comparison(graph, predicted, generated._replace(stored=stored))


def _name_among(known, name, flow):
    """A value computed straight into its only copy or concatenation is one buffer, which may go by either name."""
    number = flow.number[name]
    while flow.nodes[number].name not in known:
        readers = flow.consumers[number]
        is_result = not flow.results.isdisjoint(flow.nodes[number].outputs)
        if is_result or len(readers) != 1 or flow.ops[readers[0]].name not in ("copy", "concat"):
            return name
        number = readers[0]
    return flow.nodes[number].name


def predicted_code(graph, groups, target):
    flow = dataflow_of(graph)
    rows = [Counter(as_amounts(row)) for row in target.featurize(graph, groups)]
    stored = {value.node for group in groups for value in stored_values(graph, group, target, is_triton=False)}
    main = max(rows, key=_main_loop_work)
    return Code(
        kernels=round(sum(row["kernels"] for row in rows)),
        stored=frozenset(flow.nodes[number].name for number in stored),
        main_loop=_predicted_mode(main) if main["main.size"] else None,
    )


def _main_loop_work(row):
    return row["main.size"] * (row["main.cost"] + 2 * row["main.loads"] + 2 * row["main.stores"])


def _predicted_mode(row):
    if row["main.scalar"]:
        return "scalar"
    return "tiled" if row["main.tiled"] else "vector"


def generated_code(graph, target):
    """Read from the objects that write the C++, because its text does not say which node a buffer holds."""
    with (
        compiling_for(target.device),
        _tagging_by_node(),
        _calls_of(fx.Node, "replace_all_uses_with") as replacements,
        _calls_of(GraphLowering, "codegen") as lowerings,
        _calls_of(cpp.KernelGroup, "finalize_kernel") as nests,
        _calls_of(cpp.CppKernelProxy, "codegen_nodes") as loops,
    ):
        generate(graph, "cpu")
    for old, new, *_ in replacements:  # some of Inductor's passes drop the tags
        new.meta["custom"] = {"node": _tag(new) or _tag(old)}
    [(lowering,)] = lowerings
    library_calls = [each.node for each in lowering.scheduler.nodes if _is_library_call(each.node)]
    buffers = [each.node for _, _, members in nests for each in members]
    makers = {_maker(buffer, dataflow_of(graph)) for buffer in buffers + library_calls}
    # Inductor may write a loop twice, and keeps the later one.
    last_written = {frozenset(members): loop for loop, members in loops}
    main = max(last_written, key=_generated_work, default=None)
    return Code(
        kernels=len(nests) + len(library_calls),
        stored=frozenset(makers - {None}),
        main_loop=_generated_mode(last_written[main]) if main else None,
    )


@contextmanager
def compiling_for(device):
    """Since nothing is built, this machine need not have the device's vectors."""
    instructions = INSTRUCTION_SETS[device.vector_bytes]()
    settings = {
        "cpp.simdlen": instructions.bit_width(),
        "cpp.vec_isa_ok": True,
        "cpp.threads": device.threads,
    }
    with config.patch(settings), mock.patch.object(cpu_vec_isa, "valid_vec_isa_list", return_value=[instructions]):
        yield


def _tagging_by_node():
    def tagging(run):
        def run_tagged(call, *rest):
            with traceback.preserve_node_meta(), traceback.annotate({"node": call.node.name}):
                return run(call, *rest)

        return run_tagged

    return mock.patch.multiple(runnable, run_aten=tagging(runnable.run_aten), run_other=tagging(runnable.run_other))


@contextmanager
def _calls_of(owner, name):
    method, calls = getattr(owner, name), []

    def noting(*arguments, **keywords):
        calls.append(arguments)
        return method(*arguments, **keywords)

    with mock.patch.object(owner, name, noting):
        yield calls


def _is_library_call(operation):
    return isinstance(operation, ir.ExternKernel) and not isinstance(operation, ir.MultiOutput)


def _maker(buffer, flow):
    """A buffer may not know its own node. It does know all that were inlined into it, and its own is the last."""
    if (name := _tag(buffer.get_origin_node())) in flow.number:
        return name
    return max(flow.number.keys() & map(_tag, buffer.origins), key=flow.number.get, default=None)


def _tag(fx_node):
    return fx_node and fx_node.meta.get("custom", {}).get("node")


def _generated_work(members):
    def work(member):
        blocks = [member._body.root_block, *member._body.subblocks.values()]
        sizes = [sympy.sympify(size) for ranges in member.get_ranges() for size in ranges]
        iterations = prod(size for size in sizes if size.is_number)  # the others depend on the data
        return int(iterations) * sum(len(block.graph.nodes) for block in blocks)

    return sum(map(work, members))


def _generated_mode(loop):
    body = loop.kernels[0]  # the others are its tails
    if isinstance(body, cpp.CppTile2DKernel):
        return "tiled"
    return "vector" if isinstance(body, cpp.CppVecKernel) else "scalar"


def kind_of(graph):
    ops = dataflow_of(graph).ops
    return next(kind for kind, is_of_kind in KINDS.items() if any(map(is_of_kind, ops)))


def agreement(comparisons):
    pairs = [(each.predicted, each.generated) for each in comparisons]
    stored_by_both = sum(len(ours.stored & theirs.stored) for ours, theirs in pairs)
    stored_by_either = sum(len(ours.stored | theirs.stored) for ours, theirs in pairs)
    return Agreement(
        kernels=fmean(ours.kernels == theirs.kernels for ours, theirs in pairs),
        kernel_ratio=sum(ours.kernels for ours, _ in pairs) / sum(theirs.kernels for _, theirs in pairs),
        stored=fmean(ours.stored == theirs.stored for ours, theirs in pairs),
        stored_ratio=stored_by_both / stored_by_either,
        main_loop=fmean(ours.main_loop == theirs.main_loop for ours, theirs in pairs),
    )


def sample_groups(datasets, count, seed):
    timings = [(each.graph, each.group, dataset.target) for dataset in datasets for each in dataset.timings()]
    return random.Random(seed).sample(timings, count)


def sample_graphs(datasets, count, seed):
    graphs = [(graph, dataset.target) for dataset in datasets for graph in dataset.graphs.values()]
    fitting = [(graph, target) for graph, target in graphs if len(dataflow_of(graph).nodes) in WHOLE_GRAPH_NODES]
    return random.Random(seed).sample(fitting, count)


def print_table(groups, graphs):
    by_kind = defaultdict(list)
    for each in groups:
        by_kind[kind_of(each.graph)].append(each)
    lines = {kind: by_kind[kind] for kind in reversed(KINDS)} | {"all groups": groups, "whole graphs": graphs}
    print(
        "| | Count | Same number of kernels | Predicted / generated | Same stored values | By value | Same main loop |"
    )
    print("|---|---|---|---|---|---|---|")
    for label, comparisons in lines.items():
        if comparisons:
            figures = "{:.0%} | {:.2f} | {:.0%} | {:.0%} | {:.0%}".format(*agreement(comparisons))
            print(f"| {label} | {len(comparisons)} | {figures} |")


def print_main_loops(comparisons):
    modes = Counter((each.generated.main_loop, each.predicted.main_loop) for each in comparisons)
    for (generated, predicted), count in modes.most_common():
        print(f"main loop {generated}, predicted {predicted}: {count}")


def print_disagreements(comparisons):
    for graph, ours, theirs in comparisons:
        if ours == theirs:
            continue
        print(f"{graph.name}: {' '.join(node.name for node in dataflow_of(graph).nodes)}")
        for label, code, other in (("predicted", ours, theirs), ("generated", theirs, ours)):
            stores_alone = sorted(code.stored - other.stored)
            print(f"  {label}: {code.kernels} kernels, main loop {code.main_loop}, alone stores {stores_alone}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", type=int, default=700, help="how many timed groups to draw")
    parser.add_argument("--graphs", type=int, default=12, help="how many whole graphs to draw")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--vector-bytes", type=int, choices=INSTRUCTION_SETS, help="in place of each data set's own")
    parser.add_argument("--list", action="store_true", help="print every disagreement")
    options = parser.parse_args()
    datasets = [read_dataset(folder) for folder in sorted(TIMINGS.glob("inductor-cpu*"))]
    if options.vector_bytes:
        stated = {"vector_bytes": options.vector_bytes}
        datasets = [replace(each, target=each.target.stating(device_spec=stated)) for each in datasets]
    groups = [compare_group(*each) for each in sample_groups(datasets, options.groups, options.seed)]
    graphs = [compare_whole(*each) for each in sample_graphs(datasets, options.graphs, options.seed)]
    if options.list:
        print_disagreements(groups + graphs)
        print_main_loops(groups)
    print_table(groups, graphs)


if __name__ == "__main__":
    main()
