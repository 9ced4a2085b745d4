"""The commands that take a graph."""

import json
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path

from fusecost.cli.output import note, print_json, print_table, printable, warn
from fusecost.features.program import program_of
from fusecost.graph.errors import InputError, show
from fusecost.graph.files import write_whole
from fusecost.graph.ge.relations import FusionGroup, fusion_groups
from fusecost.graph.json_format import graph_to_json
from fusecost.graph.loading import read_file
from fusecost.graph.source import GraphSource
from fusecost.graph.trans_ops import Removal, cancel_trans_ops
from fusecost.graph.types import Graph
from fusecost.model.storage import default_model, load_model
from fusecost.search import planning
from fusecost.search.options import Options
from fusecost.search.plan import Plan, PlannedGroup
from fusecost.search.rules.registry import BUILT_IN, load_rules
from fusecost.search.warnings import graph_warnings


def plan(args: Namespace) -> int:
    graph = _graph(args)
    found = planning.plan(graph, load_model(args.model or default_model(graph.compiled_for)), search_options(args))
    if args.json:
        print_json(found.to_json())
    else:
        _print_plan(found)
        _note_removals(found.removed)
        warn(found.warnings)
    return 0


def groups_in(path: Path) -> list[FusionGroup]:
    if (dump := read_file(path).dump) is None:
        raise InputError(f"{path} is not a GE graph, so it does not say what was fused")
    return fusion_groups(dump)


def convert(args: Namespace) -> int:
    graph = _graph(args)
    if (options := search_options(args)).cancel_trans_ops:
        graph, removed = cancel_trans_ops(graph, options.allow_lossy)
        _note_removals(removed)
    write_whole(args.output, json.dumps(graph_to_json(graph)).encode() + b"\n")
    warn(graph_warnings(graph))
    return 0


def _graph(args: Namespace) -> Graph:
    return bind(read_file(args.graph), args)


def bind(source: GraphSource, args: Namespace) -> Graph:
    graph = source.bind(dims := dict(args.dim))
    program_of(graph)  # finds the last kinds of fault
    owners = {name: name.rpartition(":")[0] for name in dims if name not in source.symbols}
    warn(
        f"the graph has no symbolic dimension {show(name)}"
        for name, owner in owners.items()
        if owner not in graph.tensors and f"{owner}:0" not in graph.tensors
    )
    return graph


def search_options(args: Namespace) -> Options:
    given = {field.name: getattr(args, field.name) for field in fields(Options) if field.name in args}
    if (rules := given.get("rules")) and rules not in BUILT_IN and (Path(rules).is_file() or rules.endswith(".toml")):
        given["rules"] = load_rules(rules)
    return Options(**given)


def _note_removals(removals: Iterable[Removal]) -> None:
    for removal in removals:
        note(f"removed {removal.node}, which {removal.reason}")


def _members(group: PlannedGroup) -> str:
    again = f" (recomputes {' '.join(group.recomputed)})" if group.recomputed else ""
    return (
        " ".join(group.nodes)
        + again
        + " (lifted)" * group.lifted
        + "".join(f" [{mark} {tensor}]" for tensor, mark in group.marks.items())
    )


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
