"""What `plan` does with a plan that its own search did not make: one from --stored, or from a service."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from fusecost.cli.option_flags import given_by_flags
from fusecost.cli.other_partitions import partition_document
from fusecost.cli.output import warn
from fusecost.graph.types import Graph
from fusecost.model.scorer import Scorer
from fusecost.model.shipped import shipped_names
from fusecost.report.plan_changes import model_text, other_options, other_subject
from fusecost.report.stored_plans import checked_plan, options_in, restored
from fusecost.search.legality.registry import NO_RULES
from fusecost.search.options import Options
from fusecost.search.origin import dims_of, graph_hash, recorded
from fusecost.search.plan import Plan
from fusecost.search.planning import Outcome
from fusecost.support.errors import InputError


def read_plan(path: Path) -> Plan:
    document = partition_document(path)
    try:
        return checked_plan(document)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def take_defaults_from(stored: Plan, args: Namespace) -> None:
    args.dim = list((stored.dims | dict(args.dim)).items())
    if args.model is None and stored.model_name in shipped_names():
        args.model = stored.model_name


def stored_outcome(stored: Plan, graph: Graph, model: Scorer, given: Options, args: Namespace) -> Outcome:
    """Flags may repeat what the plan records, so that one command line both makes it and uses it."""
    try:
        if cause := other_subject(stored, graph_hash(graph), dims_of(graph)):
            raise InputError(cause)
        flags, asked = given_by_flags(args, Options), recorded(given)
        its = {name: value for name, value in stored.options.items() if name in flags}
        if stored.release and (options := other_options(its, asked)):
            raise InputError(f"it has other options: {options}")
        if (args.html or args.compare) and model.info.digest != stored.model_digest:
            raise InputError(f"--html and --compare need the model that made it; give --model {model_text(stored)}")
        if stored.graph_hash is None:
            warn([f"{args.stored} does not say which graph it is of, so only its groups are checked"])
        its_options = replace(options_in(stored), **{name: getattr(given, name) for name in flags})
        return with_task(stored, graph, model, its_options, args)
    except InputError as error:
        raise InputError(f"{args.stored}: {error}") from None


def with_task(found: Plan, graph: Graph, model: Scorer, options: Options, args: Namespace) -> Outcome:
    """Only a page and a comparison go by its rules and its device, which need not be known here."""
    return restored(found, graph, model, options if args.html or args.compare else Options(rules=NO_RULES))
