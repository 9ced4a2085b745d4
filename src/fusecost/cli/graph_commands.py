"""The commands that plan a graph or convert it."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from fusecost.cli.graph_inputs import bind, model_or_service, search_options
from fusecost.cli.output import note, warn
from fusecost.cli.plan_table import device_text, print_plan
from fusecost.graph.trans_ops import Removal, cancel_trans_ops
from fusecost.graph.types import Graph
from fusecost.model.cost_model import CostModel
from fusecost.model.scorer import ModelInfo
from fusecost.readers.graph_json import graph_to_json
from fusecost.readers.loading import read_file
from fusecost.search import planning
from fusecost.search.options import Options
from fusecost.search.plan import Plan
from fusecost.search.warnings import graph_warnings
from fusecost.support.errors import InputError
from fusecost.support.files import write_whole
from fusecost.support.json_text import json_bytes, json_text

if TYPE_CHECKING:
    from fusecost.service.client import Client

# A plain plan does not wait for the modules that the other flags need, so those are imported where they are used.


def plan(args: Namespace) -> int:
    _check_flags(args)
    source, stored, write_onnx, comparison = read_file(args.graph), None, None, None
    if args.stored:
        from fusecost.cli.stored_plans import read_plan, take_defaults_from

        take_defaults_from(stored := read_plan(args.stored), args)
    if args.onnx:
        from fusecost.cli.onnx_output import onnx_writer

        write_onnx = onnx_writer(source, args)
    graph, options = bind(source, args, args.fused), search_options(args)
    if args.compare:
        from fusecost.cli.comparing import Comparison

        comparison = Comparison(args.compare, source, graph, args.check)
    with model_or_service(args, graph, options) as model:
        found, outcome = _found(args, graph, model, options, stored)
        diff = comparison.diff(outcome) if comparison and outcome else None
        if outcome and (args.html or args.dot or args.model_explorer):
            from fusecost.cli.plan_views import write_views
            from fusecost.report.forms import PlannedFile

            write_views(PlannedFile(args.graph.name, source, dict(args.dim), graph, model, outcome, diff), args)
        if outcome and write_onnx:
            write_onnx(graph, outcome)
        _print(found, model.info, diff, args.json)
    args.kept = args, source, outcome  # in a cycle, so that no time goes on taking them apart before the exit
    return int(bool(comparison and args.check and comparison.has_changed(found, diff)))


def _check_flags(args: Namespace) -> None:
    if args.check and not args.compare:
        raise InputError("--check goes with --compare, which names the plan to check against")
    if args.stored and (args.url is not None or args.fused):
        raise InputError("--stored takes the plan as it is, so it cannot go with --url or --fused")
    if args.html and args.url is not None:
        raise InputError("--html needs the model itself, so it cannot go with --url; the service's front page has it")


def _found(
    args: Namespace, graph: Graph, model: "CostModel | Client", options: Options, stored: Plan | None
) -> tuple[Plan, planning.Outcome | None]:
    """A service's plan has no outcome unless a view needs one."""
    if stored:
        from fusecost.cli.stored_plans import stored_outcome

        outcome = stored_outcome(stored, graph, model, options, args)
    elif isinstance(model, CostModel):
        outcome = planning.search(graph, model, options)
    elif args.compare or args.dot or args.model_explorer or args.onnx:
        from fusecost.cli.stored_plans import with_task

        outcome = with_task(model.plan(graph, options), graph, model, options, args)
    else:
        return model.plan(graph, options), None
    return outcome.plan, outcome


def _print(found: Plan, model: ModelInfo, diff: dict[str, Any] | None, as_json: bool) -> None:
    if as_json:
        more = {"comparison": diff} if diff else {}
        sys.stdout.buffer.writelines([json_bytes(found.to_json() | more), b"\n"])
        return
    print_plan(found, device_text(model, found))
    if diff:
        from fusecost.cli.comparing import print_diff

        print_diff(diff, found)
    _note_removals(found.removed)
    warn(found.warnings)


def convert(args: Namespace) -> int:
    graph = bind(read_file(args.graph), args, args.fused)
    if (options := search_options(args)).cancel_trans_ops:
        graph, removed = cancel_trans_ops(graph, options.allow_lossy)
        _note_removals(removed)
    write_whole(args.output, json_text(graph_to_json(graph)).encode() + b"\n")
    if args.output.suffix.lower() not in ("", ".json", ".jsonl"):
        warn([f"{args.output} holds fusecost's graph JSON, whatever its suffix; `convert` writes no other format"])
    warn(graph_warnings(graph))
    return 0


def _note_removals(removals: Iterable[Removal]) -> None:
    for removal in removals:
        note(f"removed {removal.node}, which {removal.reason}")
