"""The commands that take a graph."""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import fields
from io import BufferedIOBase
from pathlib import Path
from typing import cast

from fusecost.cli.output import note, print_json, print_table, printable, warn
from fusecost.features.program import program_of
from fusecost.graph.errors import InputError, show
from fusecost.graph.files import write_whole
from fusecost.graph.ge.mapping import compilers_partition
from fusecost.graph.ge.relations import FusionGroup, fusion_groups
from fusecost.graph.json_format import graph_to_json
from fusecost.graph.json_text import parse_json
from fusecost.graph.loading import read_file
from fusecost.graph.source import GraphSource
from fusecost.graph.trans_ops import Removal, cancel_trans_ops
from fusecost.graph.types import Graph
from fusecost.model.cost_model import CostModel
from fusecost.model.storage import default_model, load_model
from fusecost.search import planning
from fusecost.search.options import Options
from fusecost.search.plan import Plan, PlannedGroup
from fusecost.search.rules.registry import BUILT_IN, load_rules
from fusecost.search.scoring import CandidateScorer, check_candidate
from fusecost.search.warnings import graph_warnings


def plan(args: Namespace) -> int:
    graph = _graph(args)
    found = planning.plan(graph, load_model(args.model or default_model(graph)), _options(args))
    if args.json:
        print_json(found.to_json())
    else:
        _print_plan(found)
        _note_removals(found.removed)
        warn(found.warnings)
    return 0


def score(args: Namespace) -> int:
    if (args.candidates is None) == (args.fused is None):
        raise InputError("give a file of candidates, or the compiled graph with --fused; see `fusecost score --help`")
    source = read_file(args.graph)
    graph = bind(source, args)
    model, options = load_model(args.model or default_model(graph)), _options(args)
    scorer = CandidateScorer(graph, model, options)
    warn(graph_warnings(graph))
    if args.fused:
        return _score_beside_plan(source, graph, model, options, args.fused)
    first_error, notes = None, set[str]()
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
            scores = iter(scored := scorer.score(candidates))
            warn(fresh := {score.note for score in scored if score.note} - notes)
            notes |= fresh
            for number, _ in lines:
                print_json(errors.get(number) or next(scores).to_json())
            sys.stdout.flush()
    if first_error:
        raise InputError(first_error)
    return 0


def _score_beside_plan(source: GraphSource, graph: Graph, model: CostModel, options: Options, fused: Path) -> int:
    theirs = compilers_partition(groups_in(fused), graph, fusion_groups(source.dump) if source.dump else [])
    if not theirs:
        raise InputError(f"{fused} was not compiled from this graph: none of its originals is a node of it")
    found = planning.plan(graph, model, options)
    ours = [[*group.nodes, *group.recomputed] for group in found.groups]
    scorer = CandidateScorer(graph, model, Options(rules="none"))  # what the compiler did is legal, whatever our rules
    for name, groups in (("compiler", theirs), ("fusecost", ours)):
        [scored] = scorer.score([{"groups": groups}])
        print_json({"partition": name, **scored.to_json(), "groups": groups})
    warn(warning for warning in found.warnings if warning not in graph_warnings(graph))
    return 0


def groups_in(path: Path) -> list[FusionGroup]:
    if (dump := read_file(path).dump) is None:
        raise InputError(f"{path} is not a GE graph, so it does not say what was fused")
    return fusion_groups(dump)


def convert(args: Namespace) -> int:
    graph = _graph(args)
    if (options := _options(args)).cancel_trans_ops:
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


def _options(args: Namespace) -> Options:
    given = {field.name: getattr(args, field.name) for field in fields(Options) if field.name in args}
    if (rules := given.get("rules")) and rules not in BUILT_IN and (Path(rules).is_file() or rules.endswith(".toml")):
        given["rules"] = load_rules(rules)
    return Options(**given)


def _note_removals(removals: Iterable[Removal]) -> None:
    for removal in removals:
        note(f"removed {removal.node}, which {removal.reason}")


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
