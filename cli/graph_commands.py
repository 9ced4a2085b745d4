"""The commands that take a graph."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fusecost.cli.option_flags import given_by_flags
from fusecost.cli.output import note, print_json, print_table, printable, warn
from fusecost.features.program import program_of
from fusecost.graph.trans_ops import Removal, cancel_trans_ops
from fusecost.graph.types import Graph
from fusecost.model.shipped import default_model
from fusecost.model.storage import load_model
from fusecost.readers.graph_json import graph_to_json
from fusecost.readers.loading import is_json, read_file
from fusecost.readers.source import GraphSource
from fusecost.report import explanation
from fusecost.report.comparison import compare, groups_named_in
from fusecost.report.exports import as_dot, as_model_explorer
from fusecost.report.pages import page
from fusecost.report.plan_view import plan_view
from fusecost.report.verdicts import time_text
from fusecost.search import planning
from fusecost.search.legality.registry import built_in_rule_names
from fusecost.search.legality.rule_files import load_rules
from fusecost.search.options import Options
from fusecost.search.plan import Plan, PlannedGroup
from fusecost.search.warnings import graph_warnings
from fusecost.support.errors import InputError, show
from fusecost.support.files import write_whole
from fusecost.support.json_text import json_bytes, parse_json


def plan(args: Namespace) -> int:
    source = read_file(args.graph)
    graph = bind(source, args)
    model = load_model(args.model or default_model(graph.compiled_for))
    others = _partition(args, source, graph) if args.compare else []
    outcome = planning.search(graph, model, search_options(args))
    comparison = compare(outcome, others, args.compare.name) if args.compare else None
    if args.html:
        write_whole(args.html, page("plan", plan_view(outcome, model, comparison)))
    if args.dot:
        write_whole(args.dot, as_dot(outcome))
    if args.model_explorer:
        write_whole(args.model_explorer, json_bytes(as_model_explorer(outcome)))
    if args.json:
        sys.stdout.buffer.write(
            json_bytes(outcome.plan.to_json() | ({"comparison": comparison} if comparison else {})) + b"\n"
        )
    else:
        _print_plan(outcome.plan)
        if comparison:
            _print_comparison(comparison, outcome.plan)
        _note_removals(outcome.plan.removed)
        warn(outcome.plan.warnings)
    args.kept = args, source, outcome  # in a cycle, so that no time goes on taking them apart before the exit
    return 0


def explain(args: Namespace) -> int:
    graph = _graph(args)
    model = load_model(args.model or default_model(graph.compiled_for))
    answer = explanation.explain(graph, args.first, args.second, model, search_options(args))
    if args.json:
        print_json(answer)
        return 0
    lines = [f"{args.first} and {args.second} were {'fused' if answer['fused'] else 'not fused'}: {answer['text']}"]
    if reasons := answer.get("reasons"):
        lines += ["", f"If fused ({answer['p_gain']:.0%} likely to gain; {answer['basis']}):"]
        effects = [f"{'+' if each['effect_us'] > 0 else '-'}{time_text(abs(each['effect_us']))}" for each in reasons]
        lines += [f"  {effect:>{max(map(len, effects))}}  {each['text']}" for effect, each in zip(effects, reasons)]
    lines += ["", *(f"group: {' '.join(names)}" for names in answer["groups"])] if answer["groups"] else []
    print(*map(printable, lines), sep="\n")
    warn([*graph.warnings, *filter(None, [answer.get("note")])])
    return 0


def _partition(args: Namespace, source: GraphSource, graph: Graph) -> list[list[str]]:
    try:
        document = parse_json(content) if is_json(content := args.compare.read_bytes()) else None
        if isinstance(document, dict) and "groups" in document:
            return groups_named_in(document)
    except InputError as error:
        raise InputError(f"{args.compare}: {error}") from None
    return compilers_groups(args.compare, source, graph)


def compilers_groups(fused: Path, source: GraphSource, graph: Graph) -> list[list[str]]:
    groups = read_file(fused).fused_groups(source, graph)
    if groups is None:
        raise InputError(f"{fused} is not a GE graph, so it does not say what was fused")
    if not groups:
        raise InputError(f"{fused} was not compiled from this graph: none of its originals is a node of it")
    return groups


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
    given = given_by_flags(args, Options)
    rules = given.get("rules")
    if rules and (Path(rules).is_file() or rules.endswith(".toml")) and rules not in built_in_rule_names():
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


def _print_comparison(comparison: dict[str, Any], found: Plan) -> None:
    def shown(groups: list[list[str]]) -> str:
        return " | ".join(map(" ".join, groups))

    rows = [
        (f"{each['ours_us']:,.1f}", f"{each['theirs_us']:,.1f}", f"{shown(each['ours'])}  ->  {shown(each['theirs'])}")
        for each in comparison["differences"]
    ]
    other, times = printable(comparison["other"]), f"{comparison['time_us']:,.1f} us, against {found.time_us:,.1f} us"
    print(f"\n{other} differs in {len(rows)} place{'s' * (len(rows) != 1)}: {times}")
    if rows:
        print_table([("ours us", "theirs us", "ours  ->  theirs"), *rows], ">><")
    refusals = dict.fromkeys(each["refusal"] for each in comparison["differences"] if each["refusal"])
    warn(f"our rules refuse a group of {comparison['other']}: {refusal}" for refusal in refusals)
