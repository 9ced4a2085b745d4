"""The flags by which a plan is written out and compared."""

from argparse import ArgumentParser
from pathlib import Path

from fusecost.cli.actions import WRITTEN


def add_view_arguments(plan: ArgumentParser) -> None:
    add = plan.add_argument_group("to look at the plan").add_argument
    add("--html", **WRITTEN, metavar="FILE", help="also write it as a page that works offline")
    add("--dot", **WRITTEN, metavar="FILE", help="also write it for Graphviz")
    add("--model-explorer", **WRITTEN, metavar="FILE", help="also write it for Model Explorer")
    add("--onnx", **WRITTEN, metavar="FILE", help="also write the ONNX model with each fused group as a function")
    add("--compare", type=Path, metavar="OTHER", help="show where a plan, a partition or a compiled graph differs")
