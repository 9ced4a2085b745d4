"""The command that shows what a graph file holds."""

from argparse import Namespace
from collections import Counter
from typing import Any

from fusecost.cli.graph_commands import bind, groups_in
from fusecost.cli.output import print_json, print_table, warn
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.ops.dialect import call_of, find_op
from fusecost.graph.ops.geometry import convolution_kernel
from fusecost.graph.ops.table import UNKNOWN
from fusecost.graph.types import Graph
from fusecost.readers.ge.mapping import onto_unfused, through_quantization
from fusecost.readers.ge.relations import COMPILER_MADE, CompiledOp, FusionGroup, fusion_groups, in_execution_order
from fusecost.readers.loading import read_file
from fusecost.support.errors import InputError, show


def inspect(args: Namespace) -> int:
    source = read_file(args.graph)
    graph = bind(source, args) if args.dim or source.assumed.keys() >= {*source.symbols} else None
    summary: dict[str, Any] = {
        "name": source.name,
        "format": source.format,
        "ops": source.op_counts.total(),
        "symbols": list(source.symbols),
        "working_nodes": graph and len(dataflow_of(graph).nodes),
        "unknown_ops": graph and sorted({node.op for node in graph.nodes if find_op(node.op) is UNKNOWN}),
    }
    if graph and (kernels := _conv2d_kernels(graph)):
        summary["conv2d_kernels"] = kernels
    groups = []
    if source.dump:
        groups = fusion_groups(source.dump)
        summary["input_nodes"] = [op.name for op in in_execution_order(groups) if op.type == "Data"]
        groups = _mapped(groups, args)
        summary["relations"] = dict(Counter(group.relation for group in groups))
    elif args.unfused or args.quantization:
        raise InputError(f"{args.graph} is not a GE graph, so it has no originals to map")
    counts = dict(sorted(source.op_counts.items(), key=lambda item: (-item[1], item[0])))
    if args.json:
        print_json(summary | {"op_counts": counts} | ({"groups": [g.to_json() for g in groups]} if groups else {}))
        return 0
    print_table([(key.replace("_", " "), _as_text(value)) for key, value in summary.items()], "<<")
    print()
    print_table([("count", "op"), *((str(count), op) for op, count in counts.items())], "><")
    if rows := [(group.relation, *_op_row(op)) for group in groups for op in group.ops if _is_of_note(group, op)]:
        print()
        print_table([("relation", "type", "quantised", "op <- originals -> origins of its outputs"), *rows], "<<<<")
    return 0


def _mapped(groups: list[FusionGroup], args: Namespace) -> list[FusionGroup]:
    if args.unfused and args.quantization:
        raise InputError("--unfused and --quantization map onto different graphs; give one")
    if args.unfused:
        groups, unknown = onto_unfused(groups, groups_in(args.unfused))
        warn([f"{args.unfused} has no op for {len(unknown)} originals: {show(unknown)}"] if unknown else [])
    return through_quantization(groups, groups_in(args.quantization)) if args.quantization else groups


def _conv2d_kernels(graph: Graph) -> dict[str, int]:
    kernels = (convolution_kernel(call_of(node, graph.tensors)) for node in graph.nodes if node.op == "Conv2D")
    return dict(sorted(Counter("x".join(map(str, kernel or ())) or "unknown" for kernel in kernels).items()))


def _as_text(value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{count} {name}" for name, count in value.items()]
    return "needs --dim" if value is None else ", ".join(value) or "none" if isinstance(value, list) else str(value)


def _is_of_note(group: FusionGroup, op: CompiledOp) -> bool:
    return group.relation != "OneToOne" or op.is_quantized or op.originals not in ((op.name,), COMPILER_MADE)


def _op_row(op: CompiledOp) -> tuple[str, ...]:
    origins = " ".join(f"{origin.name}:{origin.port}" for origin in op.outputs if origin.name)
    return op.type, "yes" * op.is_quantized, f"{op.name} <- {' '.join(op.originals)}" + f" -> {origins}" * bool(origins)
