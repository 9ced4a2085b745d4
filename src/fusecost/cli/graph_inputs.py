"""What the commands on one graph make of their arguments: the graph, the options, and the model or a service."""

from argparse import Namespace
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from fusecost.cli.option_flags import given_by_flags
from fusecost.cli.output import warn
from fusecost.features.program import program_of
from fusecost.graph.types import Graph
from fusecost.model.cost_model import CostModel
from fusecost.model.shipped import default_model
from fusecost.model.storage import load_model
from fusecost.readers.source import GraphSource
from fusecost.search.legality.registry import built_in_rule_names
from fusecost.search.options import Options

if TYPE_CHECKING:
    from fusecost.service.client import Client


def bind(source: GraphSource, args: Namespace, fused: Path | None = None) -> Graph:
    graph = source.bind(dims := dict(args.dim))
    if fused:
        from fusecost.cli.other_partitions import with_kernels_of

        graph = with_kernels_of(fused, source, graph)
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


def model_or_service(args: Namespace, graph: Graph, options: Options) -> AbstractContextManager["CostModel | Client"]:
    if args.url is None:
        return nullcontext(load_model(args.model or default_model(graph.compiled_for)))
    from fusecost.cli.remote import served_model  # work in this process does not wait for an HTTP library

    return served_model(args, graph, options)
