"""The commands that plan a graph or convert it."""

import re
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from fusecost.cli.option_flags import given_by_flags
from fusecost.cli.output import note, print_table, warn
from fusecost.features.program import program_of
from fusecost.graph.trans_ops import Removal, cancel_trans_ops
from fusecost.graph.types import Graph
from fusecost.model.shipped import default_model
from fusecost.model.storage import load_model
from fusecost.model.targets.device import Device
from fusecost.model.targets.target import Target
from fusecost.readers.graph_json import graph_to_json
from fusecost.readers.loading import read_file
from fusecost.readers.source import GraphSource
from fusecost.search import planning
from fusecost.search.legality.registry import built_in_rule_names
from fusecost.search.options import Options
from fusecost.search.plan import Plan, PlannedGroup
from fusecost.search.warnings import backed_text, graph_warnings, share_text
from fusecost.support.files import write_whole
from fusecost.support.json_text import json_bytes, json_text
from fusecost.support.prose import counted, printable


def plan(args: Namespace) -> int:
    source = read_file(args.graph)
    write_onnx = None
    if args.onnx:
        from fusecost.cli.onnx_output import onnx_writer

        write_onnx = onnx_writer(source, args)
    graph = bind(source, args)
    model = load_model(args.model or default_model(graph.compiled_for))
    options, diff = search_options(args), None
    if args.compare or args.html or args.dot or args.model_explorer:
        # A plain plan does not wait for these to load.
        from fusecost.cli import plan_views
        from fusecost.report.forms import PlannedFile
        from fusecost.report.plan_diff import diff_from_named

        others = plan_views.other_partition(args.compare, source, graph) if args.compare else None
        outcome = planning.search(graph, model, options)
        diff = diff_from_named(outcome, others, args.compare.name) if others else None
        plan_views.write_views(PlannedFile(args.graph.name, source, dict(args.dim), graph, model, outcome, diff), args)
    else:
        outcome = planning.search(graph, model, options)
    if write_onnx:
        write_onnx(graph, outcome)
    if args.json:
        more = {"comparison": diff} if diff else {}
        sys.stdout.buffer.writelines([json_bytes(outcome.plan.to_json() | more), b"\n"])
    else:
        print_plan(outcome.plan, _device_text(model.target, outcome.plan, options))
        if diff:
            plan_views.print_diff(diff, outcome.plan)
        _note_removals(outcome.plan.removed)
        warn(outcome.plan.warnings)
    args.kept = args, source, outcome  # in a cycle, so that no time goes on taking them apart before the exit
    return 0


def convert(args: Namespace) -> int:
    graph = bind(read_file(args.graph), args)
    if (options := search_options(args)).cancel_trans_ops:
        graph, removed = cancel_trans_ops(graph, options.allow_lossy)
        _note_removals(removed)
    write_whole(args.output, json_text(graph_to_json(graph)).encode() + b"\n")
    if args.output.suffix.lower() not in ("", ".json", ".jsonl"):
        warn([f"{args.output} holds fusecost's graph JSON, whatever its suffix; `convert` writes no other format"])
    warn(graph_warnings(graph))
    return 0


def bind(source: GraphSource, args: Namespace) -> Graph:
    graph = source.bind(dims := dict(args.dim))
    program_of(graph)  # finds the last kinds of fault
    warn(each.text for each in source.unused_dims(dims, graph))
    return graph


def search_options(args: Namespace) -> Options:
    given = given_by_flags(args, Options)
    rules = given.get("rules")
    if rules and (Path(rules).is_file() or rules.endswith(".toml")) and rules not in built_in_rule_names():
        from fusecost.search.legality.rule_files import load_rules

        given["rules"] = load_rules(rules)
    if (device := given.get("device", "")).endswith(".json"):
        given["device"] = Path(device).read_text("utf-8-sig", errors="replace")
    return Options(**given)


def _note_removals(removals: Iterable[Removal]) -> None:
    for removal in removals:
        note(f"removed {removal.node}, which {removal.reason}")


def _members(group: PlannedGroup) -> str:
    words = list(group.nodes)
    if group.recomputed:
        words.append(f"(recomputes {' '.join(group.recomputed)})")
    if group.lifted:
        words.append("(lifted)")
    words += [f"[{mark} {tensor}]" for tensor, mark in group.marks.items()]
    if group.block:
        words.append(f"(runs {group.runs:,.12g}x in {group.block})")
    if group.sources:
        words.append(f"(from {_lines_by_file(group.sources)})")
    return " ".join(words)


def _lines_by_file(places: Iterable[str]) -> str:
    """Without their folders: `model.py:3,7 layers.py:40`."""
    lines: dict[str, list[str]] = {}
    for place in places:
        file, _, line = re.split(r"[/\\]", place)[-1].partition(":")
        lines.setdefault(file, []).append(line)
    return " ".join([f"{file}:{','.join(numbers)}".rstrip(":") for file, numbers in lines.items()])


def _device_text(own: Target, found: Plan, options: Options) -> str:
    if options.device is not None and found.device:
        return f"as stated: {Device(**found.device)}"
    shape = f"; {own.device}" if own.compiler.scalings else ""
    return f"the model's own: {printable(own.description.get('device', 'unnamed'))}{shape}"


def print_plan(found: Plan, device: str, basis: str = "as predicted") -> None:
    rows = [("group", "time us", "unfused us", "basis", "nodes")]
    rows += [
        (str(number), f"{group.time_us:,.1f}", f"{group.baseline_us:,.1f}", group.basis, _members(group))
        for number, group in enumerate(found.groups, start=1)
    ]
    print_table(rows, ">>><<")
    nodes = sum(len(group.nodes) for group in found.groups)
    label, against = "unfused", f"{found.unfused_us:,.1f} us unfused"
    if found.baseline == "compiler":
        label, against = "compiled", f"{found.baseline_us:,.1f} us as compiled and {against}"
    print(
        f"\n{nodes} nodes in {len(found.groups)} groups: {found.time_us:,.1f} us, against {against},"
        f" {basis} by {printable(found.model_name)}; at most {found.peak_bytes:,} bytes are live"
    )
    print(f"timings back {backed_text(found.backed_share)} of that time")
    if found.unplanned_share:
        print(f"{share_text(found.unplanned_share)} of it is in bodies that are not planned")
    print(f"the device is {device}")
    if found.folded:
        print(f"folded away: {counted(len(found.folded), 'node')}, which --json lists")
    if found.sizes:
        sizes = [("time us", f"{label} us", "peak bytes", "at")]
        for size in found.sizes:
            at = " ".join(f"{symbol}={value}" for symbol, value in size.dims.items())
            sizes.append((f"{size.time_us:,.1f}", f"{size.baseline_us:,.1f}", f"{size.peak_bytes:,}", at))
        print()
        print_table(sizes, ">>><")
