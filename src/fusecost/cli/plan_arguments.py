"""The flags by which a plan is written out, compared, taken from a file, or asked of a service."""

from argparse import ArgumentParser
from pathlib import Path

from fusecost.cli.actions import WRITTEN


def add_view_arguments(
    plan: ArgumentParser, explain: ArgumentParser, score: ArgumentParser, convert: ArgumentParser
) -> None:
    add = plan.add_argument_group("to look at the plan").add_argument
    add("--html", **WRITTEN, metavar="FILE", help="also write it as a page that works offline")
    add("--dot", **WRITTEN, metavar="FILE", help="also write it for Graphviz")
    add("--model-explorer", **WRITTEN, metavar="FILE", help="also write it for Model Explorer")
    add("--onnx", **WRITTEN, metavar="FILE", help="also write the ONNX model with each fused group as a function")
    add("--compare", type=Path, metavar="OTHER", help="show where a plan, a partition or a compiled graph differs")
    add("--check", action="store_true", help="with --compare, end with status 1 if the plan has changed")
    add("--stored", type=Path, metavar="PLAN", help="take the plan from this JSON file, and do not search")
    for each in (plan, explain, convert):
        summary = "this graph as ONNX Runtime or GE optimised it, or a partition: its kernels are the baseline"
        each.add_argument("--fused", type=Path, help=summary)
    for each in (plan, explain, score):
        each.add_argument("--url", help="ask this service, with FUSECOST_TOKEN; --model is then a name that it has")
