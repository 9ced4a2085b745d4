"""The command that shows what a graph file or a model holds."""

from argparse import Namespace
from typing import Any

from fusecost.cli.graph_inputs import bind
from fusecost.cli.model_inspection import inspect_model, is_model
from fusecost.cli.output import print_json, print_table
from fusecost.cli.vendor_inspection import inspect_vendors
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.ops.dialect import is_boundary, op_of
from fusecost.graph.ops.table import UNKNOWN
from fusecost.readers.loading import read_file
from fusecost.support.errors import InputError


def inspect(args: Namespace) -> int:
    if is_model(args.graph):
        if args.dim or args.unfused or args.quantization:
            raise InputError(f"{args.graph} is a model; --dim, --unfused and --quantization are for graphs")
        inspect_model(args.graph, args.json)
        return 0
    source = read_file(args.graph)
    graph = bind(source, args) if args.dim or source.is_sized else None
    summary: dict[str, Any] = {
        "name": source.name,
        "format": source.format,
        "ops": source.op_counts.total(),
        "symbols": list(source.symbols),
        "working_nodes": graph and len(dataflow_of(graph).nodes),
        "unknown_ops": graph and sorted({node.op for node in graph.nodes if op_of(node) is UNKNOWN}),
    }
    if graph and graph.fused:
        flow = dataflow_of(graph)
        kernels = flow.with_the_rest_alone(flow.each_named(graph.fused.values()))
        boundaries = sum(map(is_boundary, graph.nodes))
        summary |= {"kernels": len(kernels) - boundaries, "threads": graph.threads}
    if graph and graph.blocks:
        summary["blocks"] = {name: block.runs for name, block in graph.blocks.items()}
    details = inspect_vendors(source, graph, args)
    summary |= details.summary
    counts = dict(sorted(source.op_counts.items(), key=lambda item: (-item[1], item[0])))
    if args.json:
        print_json(summary | {"op_counts": counts} | details.only_in_json)
        return 0
    print_table([(key.replace("_", " "), _as_text(value)) for key, value in summary.items()], "<<")
    print()
    print_table([("count", "op"), *((str(count), op) for op, count in counts.items())], "><")
    if details.table:
        print()
        print_table(details.table, "<" * len(details.table[0]))
    return 0


def _as_text(value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{count:.12g} {name}" for name, count in value.items()]
    if isinstance(value, list):
        return ", ".join(value) or "none"
    return "needs --dim" if value is None else str(value)
