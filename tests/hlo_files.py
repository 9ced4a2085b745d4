from dataclasses import replace
from functools import cache

from helpers import FIXTURES, ROOT

import fusecost
from fusecost.graph.dataflow import dataflow_of
from fusecost.model.targets.target import Target
from fusecost.readers.loading import read_content
from fusecost.training.roofline_fit import guessed_roofline

PROGRAM = ROOT / "examples" / "diffuse.py"
OPTIMISED, UNOPTIMISED = PROGRAM.with_suffix(".hlo"), FIXTURES / "diffuse-unoptimised.hlo"
SUM = "sum {\n a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] add(a, b)\n}\n"


def module(*instructions, before="", header=""):
    return f"HloModule test{header}\n{before}ENTRY main {{\n" + "\n".join(instructions) + "\n}\n"


def read(content, **dims):
    return read_content(content.encode() if isinstance(content, str) else bytes(content)).bind(dims)


def working(graph):
    return {node.name: node for node in dataflow_of(graph).nodes}


def runs_of(graph, op):
    flow = dataflow_of(graph)
    return [flow.runs_of((number,)) for number, node in enumerate(flow.nodes) if node.op == f"hlo.{op}"]


def lines_of(graph, op):
    return sorted(graph.sources[node.name].line for node in graph.nodes if node.op == f"hlo.{op}")


@cache
def guessed_model():
    """With XLA's kernels and guessed prices, so that no test depends on what a shipped model has learned of XLA."""
    model, target = fusecost.load_model(), Target({"name": "guessed", "codegen": "xla", "rules": "xla"})
    predictor = replace(model.predictor, roofline=guessed_roofline(target.compiler))
    return replace(model, target=target, predictor=predictor, info=replace(model.info, name="guessed", rules="xla"))
