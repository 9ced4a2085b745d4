"""The command line's grammar."""

from argparse import REMAINDER, ArgumentParser, BooleanOptionalAction
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from fusecost.cli.actions import WRITTEN, AppendDimension, StoreOnce
from fusecost.cli.option_flags import add_flags
from fusecost.cli.plan_arguments import add_view_arguments
from fusecost.cli.store_arguments import add_store_commands
from fusecost.cli.training_arguments import add_training_arguments
from fusecost.cli.values import MODEL_HELP, between, dimension, dimension_or_range, number, positive_number
from fusecost.search.options import DEVICE, LEGALITY, SEARCH, TRANS_OPS, Options
from fusecost.service.settings import Settings
from fusecost.support.errors import InputError

_GRAPH_HELP = "JSON, ONNX, HLO, StableHLO, a GE dump, a composite or a torch.export file"


class _Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.register("action", None, StoreOnce)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def _add_dimensions(command: ArgumentParser, parse: Callable[[str], Any], more_help: str = "") -> None:
    summary = f"size a symbolic dimension{more_help}"
    command.add_argument("--dim", type=parse, action=AppendDimension, default=[], metavar="NAME=SIZE", help=summary)


def _add_batch_arguments(score: ArgumentParser) -> None:
    add = score.add_argument_group("for many candidates").add_argument
    add("-o", "--output", **WRITTEN, help="the file to write, whole or not at all (default: standard output)")
    add("--format", choices=("jsonl", "csv", "parquet"), help="default: by the file's suffix, else jsonl")
    add("--top", type=between(1, 10**9), metavar="K", help="only the K legal candidates that gain most, best first")
    add("--workers", type=between(1, 4096), metavar="N", help="processes (default: one per core, for a large input)")
    add("--ray", metavar="ADDRESS", help="run the workers on this Ray cluster")
    add("--progress", action=BooleanOptionalAction, help="show a bar (default: on a terminal)")


def _add_tuning_arguments(run: ArgumentParser, tuned: ArgumentParser, tune: ArgumentParser) -> None:
    how = run.add_mutually_exclusive_group()
    how.add_argument("--tune", type=number, metavar="SECONDS", help="of measuring for each graph; 0 is the model alone")
    how.add_argument("--frozen", action="store_true", help="use only stored results, and measure nothing")
    run.add_argument(
        "--results", type=Path, metavar="FILE", help="those to use with --frozen (default: this machine's)"
    )
    run.add_argument("--export", **WRITTEN, metavar="FILE", help="write the results of the script's functions")
    run.add_argument("script", nargs=REMAINDER, metavar="SCRIPT [ARGUMENT ...]", help="a Python file, as it is")

    tuned.add_argument("file", type=Path, nargs="?", help="a file of results (default: this machine's)")
    tuned.add_argument("--function", action="append", default=[], metavar="NAME", help="only this one (repeatable)")
    tuned.add_argument("-o", "--output", **WRITTEN, help="write them to this file")
    tuned.add_argument("--share", metavar="URL", help="send them to this service, for like machines")

    tune.add_argument("--runner", required=True, metavar="COMMAND", help="a program that builds and times candidates")
    tune.add_argument("--seconds", type=positive_number, default=30, metavar="S", help="of measuring (default: 30)")
    tune.add_argument("--timeout", type=positive_number, metavar="SECONDS", help="that the runner has for an answer")
    tune.add_argument(
        "-o", "--output", **WRITTEN, help="the data set folder to write or to continue (default: in the cache)"
    )
    tune.add_argument("--model", help=f"{MODEL_HELP}, which proposes the changes (default: as for `plan`)")
    tune.add_argument("--share", metavar="URL", help="have this service keep the plan, and give it for this graph")
    tune.add_argument("--as", dest="name", help="the service's model to keep it for (default: its default model)")
    add_flags(tune, Options, LEGALITY, "--rules also takes a TOML file. With none, the runner alone refuses.")


def build_parser() -> ArgumentParser:
    parser = _Parser(prog="fusecost", description="A learned cost model and search for operator fusion.")
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, module: str, summary: str) -> ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        subparser.set_defaults(module=f"fusecost.cli.{module}_commands")
        return subparser

    plan = command("plan", "graph", "choose which nodes of a graph to fuse")
    explain = command("explain", "explanation", "say whether two nodes are fused in the plan, and why")
    score = command("score", "scoring", "score candidates, one JSON object per line")
    convert = command("convert", "graph", "write a graph as fusecost's JSON")
    inspect = command("inspect", "inspection", "show what a graph file or a model holds")
    featurize = command("featurize", "training", "write the feature rows of timings, or of a graph's candidates")
    train = command("train", "training", "fit a model to timings")
    evaluate = command("evaluate", "training", "measure models and three baselines against a data set")
    collect = command("collect", "training", "turn profiles into a data set, or add them to one")
    profile = command("profile", "profiling", "time candidates on this machine, and write a data set")
    rules = command("rules", "rule", "print the rules that a model has learned, as TOML")
    run = command("run", "tuning", "run a Python script, with fusecost in its JAX and torch.compile")
    tuned = command("tuned", "tuning", "list or export the results of tuning")
    tune = command("tune", "tuning", "plan a graph, and have your compiler's runner confirm each change")
    serve = command("serve", "service", "run the HTTP service")
    add_store_commands(command)

    for each in (plan, explain, score, convert, tune):
        each.add_argument("graph", type=Path, help=_GRAPH_HELP)
    inspect.add_argument("graph", type=Path, metavar="FILE", help=f"{_GRAPH_HELP}; or {MODEL_HELP}")
    for each in (score, convert, inspect, profile, featurize, train, evaluate, collect, tune):
        _add_dimensions(each, dimension)
    explain.add_argument("first", metavar="A", help="a node, or a tensor that it writes")
    explain.add_argument("second", metavar="B", help="another")
    for each in (plan, explain):
        _add_dimensions(each, dimension_or_range, "; NAME=1..64 gives one plan for that range")
        add_flags(each, Options, SEARCH)
    add_view_arguments(plan, explain, score, convert)
    # Not nargs="?", with which argparse would take no file after an option.
    score.add_argument("candidates", help="a JSON Lines file, or - for standard input").required = False
    score.add_argument(
        "--fused", type=Path, help="this graph as GE or XLA compiled it: score its fusion beside our plan"
    )
    _add_batch_arguments(score)
    inspect.add_argument("--unfused", type=Path, help="a GE graph with fusion off: give the originals as its ops")
    inspect.add_argument("--quantization", type=Path, metavar="RULES", help="give the originals as the float model's")
    for each in (plan, explain, convert):
        add_flags(each, Options, TRANS_OPS)
    for each in (plan, explain, score, featurize):
        each.add_argument("--model", help=f"{MODEL_HELP} (default: by the graph's device, else inductor-cpu)")
        add_flags(each, Options, LEGALITY, "--rules also takes a TOML file.")
        add_flags(each, Options, DEVICE, "local or local:THREADS for this machine; or a JSON object, or a file of one.")
    for each in (convert, featurize, train):
        each.add_argument("-o", "--output", **WRITTEN, required=True, help="the file to write")
    for each in (plan, explain, inspect, evaluate, tune):
        each.add_argument("--json", action="store_true", help="print JSON")

    profile.add_argument(
        "graphs", type=Path, nargs="*", help="graphs to take candidates from (default: a built-in suite)"
    )
    profile.add_argument("-o", "--output", **WRITTEN, required=True, help="the data set folder to write or to continue")
    profile.add_argument("--budget", type=positive_number, default=10, metavar="MINUTES", help="default: %(default)s")
    profile.add_argument("--device", help="cpu (the default) or cuda")
    profile.add_argument("--compiler", metavar="NAME", help="an installed one (default: Inductor, for the device)")
    profile.add_argument("--runner", metavar="COMMAND", help="a program that builds and times candidates for any other")
    profile.add_argument(
        "--timeout",
        type=positive_number,
        metavar="SECONDS",
        help="that the runner has for an answer (default: by how long it usually takes)",
    )
    profile.add_argument("--labels", type=between(1, 10**9), metavar="N", help="ask the runner at most N times")
    profile.add_argument(
        "--changes",
        type=between(1, 1000),
        metavar="N",
        help="time changes to the compiler's own plan of each graph, as pairs: up to N at first, and half as many next",
    )
    profile.add_argument(
        "--threads", type=between(1, 4096), default=1, metavar="N", help="of a CPU kernel (default: 1)"
    )
    profile.add_argument("--workers", type=between(1, 4096), metavar="N", help="processes that compile and time")
    profile.add_argument("--model", help=f"{MODEL_HELP}; what it is least sure of is timed first")
    profile.add_argument("--ray", metavar="ADDRESS", help="run the workers on this Ray cluster")

    add_training_arguments(featurize, train, evaluate, collect)
    _add_tuning_arguments(run, tuned, tune)
    rules.add_argument("model", help=MODEL_HELP)
    add_flags(serve, Settings, "", "Each is also read from FUSECOST_NAME, such as FUSECOST_MODEL_DIR.")
    return parser
