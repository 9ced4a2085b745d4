"""The commands that take a graph."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import fields
from io import BufferedIOBase
from typing import Any, cast

from fusecost.cli.output import print_json, print_table, printable, warn
from fusecost.features.program import program_of
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.errors import InputError, show
from fusecost.graph.files import write_whole
from fusecost.graph.json_format import graph_to_json
from fusecost.graph.json_text import parse_json
from fusecost.graph.loading import read_file
from fusecost.graph.ops import UNKNOWN, find_op
from fusecost.graph.source import GraphSource
from fusecost.graph.types import Graph
from fusecost.model.storage import load_model
from fusecost.search import planning
from fusecost.search.options import Options
from fusecost.search.plan import Plan, PlannedGroup
from fusecost.search.scoring import CandidateScorer, check_candidate
from fusecost.search.warnings import graph_warnings


def plan(args: Namespace) -> int:
    model = load_model(args.model)
    found = planning.plan(_graph(args), model, _options(args))
    if args.json:
        print_json(found.to_json())
    else:
        _print_plan(found)
        warn(found.warnings)
    return 0


def score(args: Namespace) -> int:
    graph = _graph(args)
    scorer = CandidateScorer(graph, load_model(args.model), _options(args))
    warn(graph_warnings(graph))
    first_error = None
    with nullcontext(sys.stdin.buffer) if args.candidates == "-" else open(args.candidates, "rb") as file:
        for lines in _arriving_lines(cast(BufferedIOBase, file)):
            candidates, errors = [], {}
            for number, line in lines:
                try:
                    check_candidate(candidate := parse_json(line))
                    candidates.append(candidate)
                except InputError as error:
                    errors[number] = {"error": str(error), "line": number}
                    first_error = first_error or f"{args.candidates}, line {number}: {error}"
            scores = iter(scorer.score(candidates))
            for number, _ in lines:
                print_json(errors.get(number) or next(scores).to_json())
            sys.stdout.flush()
    if first_error:
        raise InputError(first_error)
    return 0


def convert(args: Namespace) -> int:
    graph = _graph(args)
    write_whole(args.output, json.dumps(graph_to_json(graph)).encode() + b"\n")
    warn(graph_warnings(graph))
    return 0


def inspect(args: Namespace) -> int:
    source = read_file(args.graph)
    graph = _bind(source, args) if args.dim or not source.symbols else None
    summary: dict[str, Any] = {
        "name": source.name,
        "format": source.format,
        "ops": source.op_counts.total(),
        "symbols": list(source.symbols),
        "working_nodes": graph and len(dataflow_of(graph).nodes),
        "unknown_ops": graph and sorted({node.op for node in graph.nodes if find_op(node.op) is UNKNOWN}),
        "op_counts": dict(sorted(source.op_counts.items(), key=lambda item: (-item[1], item[0]))),
    }
    if args.json:
        print_json(summary)
        return 0
    counts = summary.pop("op_counts")
    texts = {key: ", ".join(value) or "none" if isinstance(value, list) else value for key, value in summary.items()}
    print_table(
        [(key.replace("_", " "), "needs --dim" if text is None else str(text)) for key, text in texts.items()], "<<"
    )
    print()
    print_table([("count", "op"), *((str(count), op) for op, count in counts.items())], "><")
    return 0


def _graph(args: Namespace) -> Graph:
    return _bind(read_file(args.graph), args)


def _bind(source: GraphSource, args: Namespace) -> Graph:
    graph = source.bind(dims := dict(args.dim))
    program_of(graph)  # finds the last kinds of fault
    warn(
        f"the graph has no symbolic dimension {show(name)}"
        for name in dims
        if name not in source.symbols and name.rpartition(":")[0] not in graph.tensors
    )
    return graph


def _options(args: Namespace) -> Options:
    return Options(**{field.name: getattr(args, field.name) for field in fields(Options) if field.name in args})


def _arriving_lines(file: BufferedIOBase) -> Iterator[list[tuple[int, bytes]]]:
    """Numbered lines, in batches of what has arrived: a file goes fast, and a pipe is answered at once."""
    pending, count = bytearray(), 0
    while (chunk := file.read1(1 << 16)) or pending:
        pending += chunk
        if chunk and b"\n" not in chunk:
            continue
        end = pending.rfind(b"\n") + 1 if chunk else len(pending)
        lines = bytes(pending[:end]).splitlines()
        del pending[:end]
        yield [(number, line) for number, line in enumerate(lines, start=count + 1) if line.strip()]
        count += len(lines)


def _members(group: PlannedGroup) -> str:
    again = f" (recomputes {' '.join(group.recomputed)})" if group.recomputed else ""
    return " ".join(group.nodes) + again + "".join(f" [{mark} {tensor}]" for tensor, mark in group.marks.items())


def _print_plan(found: Plan) -> None:
    rows = [("group", "time us", "unfused us", "basis", "nodes")]
    rows += [
        (str(number), f"{group.time_us:,.1f}", f"{group.baseline_us:,.1f}", group.basis, _members(group))
        for number, group in enumerate(found.groups, start=1)
    ]
    print_table(rows, ">>><<")
    nodes = sum(len(group.nodes) for group in found.groups)
    print(
        f"\n{nodes} nodes in {len(found.groups)} groups: {found.time_us:,.1f} us, against {found.baseline_us:,.1f} us"
        f" unfused, as predicted by {printable(found.model_name)}; at most {found.peak_bytes:,} bytes are live"
    )
    if found.sizes:
        sizes = [("time us", "unfused us", "peak bytes", "at")]
        for size in found.sizes:
            at = " ".join(f"{symbol}={value}" for symbol, value in size.dims.items())
            sizes.append((f"{size.time_us:,.1f}", f"{size.baseline_us:,.1f}", f"{size.peak_bytes:,}", at))
        print()
        print_table(sizes, ">>><")
