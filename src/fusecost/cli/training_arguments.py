"""The grammar of the commands that take timings."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from fusecost.cli.actions import WRITTEN
from fusecost.cli.values import MODEL_HELP, names
from fusecost.support.files import STANDARD_INPUT

_TIMINGS_HELP = "data set folders, libsvm rows or profiles"
_FAMILIES: dict[str, Any] = {"type": names, "action": "extend", "default": [], "metavar": "FAMILIES"}


def _path_or_standard_input(text: str) -> Path:
    return STANDARD_INPUT if text == "-" else Path(text)


def _add_profile_arguments(command: ArgumentParser) -> None:
    add = command.add_argument_group("for profiles").add_argument
    add(
        "--graph",
        type=Path,
        action="append",
        default=[],
        help="the graph that was profiled; from before fusion, if you have it (repeatable for tables and ONNX Runtime)",
    )
    add(
        "--fused",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="says which of its nodes each kernel holds: a compiled GE graph, a fusion_op table or a plan (repeatable)",
    )
    add("--model-id", metavar="ID", help="the graph's Model ID, where several models ran")
    add("--codegen", metavar="COMPILER", help="what made the kernels, if the profile does not tell: cpp, triton, ...")
    add("--report", **WRITTEN, metavar="FILE", help="write every dropped row, and the measured gains, as JSON")


def add_training_arguments(
    featurize: ArgumentParser, train: ArgumentParser, evaluate: ArgumentParser, collect: ArgumentParser
) -> None:
    for each in (featurize, train, evaluate, collect):
        _add_profile_arguments(each)
    train.add_argument("datasets", type=Path, nargs="+", help=_TIMINGS_HELP)
    featurize.add_argument(
        "datasets",
        type=_path_or_standard_input,
        nargs="+",
        metavar="FILE",
        help=f"{_TIMINGS_HELP}; or a graph, and then its candidates as JSON Lines or - for standard input",
    )
    featurize.add_argument(
        "--format", choices=("libsvm", "csv", "parquet"), help="default: by the file's suffix, else libsvm"
    )
    featurize.add_argument("--schema", default="fusecost", help="the columns: fusecost (the default) or flex-deployer")
    featurize.add_argument("--skip-unencodable", action="store_true", help="leave out what flex-deployer cannot encode")
    train.add_argument("--from", dest="base", metavar="MODEL", help=f"{MODEL_HELP} to adapt; needs far fewer timings")
    train.add_argument("--name", help="the model's name (default: the target's)")
    train.add_argument("--hold-out", **_FAMILIES, help="families not to train on: a,b")
    collect.add_argument("profiles", type=Path, nargs="+", help="profilers' files or folders, all of one device")
    collect.add_argument("-o", "--output", **WRITTEN, required=True, help="the data set folder to write or to add to")
    evaluate.add_argument("dataset", type=Path, nargs="+", help="a data set folder, or profiles")
    evaluate.add_argument(
        "--model",
        action="append",
        default=[],
        help=f"{MODEL_HELP}; repeat it to compare several (default: the shipped model for the data set's target)",
    )
    train.add_argument("--json", action="store_true", help="print JSON")
    for each in (train, evaluate):
        each.add_argument("--against", metavar="MODEL", help=f"the live model, to compare with: {MODEL_HELP}")
        each.add_argument("--check", action="store_true", help="end with status 1 if the verdict is unfit or worse")
    evaluate.add_argument("--families", **_FAMILIES, help="only these families: a,b")
    evaluate.add_argument("--html", **WRITTEN, metavar="FILE", help="also write a page of errors and worst cases")
