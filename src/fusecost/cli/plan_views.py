"""What `plan` can do beside printing: compare with another partition, and write pages and exports."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from fusecost.cli.output import print_table, warn
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.types import Graph
from fusecost.readers.loading import is_document, read_file
from fusecost.readers.source import GraphSource
from fusecost.report.forms import Form, PlannedFile
from fusecost.report.plan_diff import Named, named_in
from fusecost.search.plan import Plan
from fusecost.support.errors import InputError
from fusecost.support.files import write_whole
from fusecost.support.json_text import parse_json
from fusecost.support.prose import counted, printable


def write_views(planned: PlannedFile, args: Namespace) -> None:
    paths: dict[Form, Path | None] = {"page": args.html, "dot": args.dot, "model-explorer": args.model_explorer}
    for form, path in paths.items():
        if path:
            write_whole(path, planned.written_as(form))


def other_partition(path: Path, source: GraphSource, graph: Graph) -> Named:
    content = path.read_bytes()
    try:
        document = parse_json(content) if is_document(content) else None
        if isinstance(document, dict) and "groups" in document:
            return named_in(document)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return Named(compilers_groups(path, source, graph))


def compilers_groups(fused: Path, source: GraphSource, graph: Graph) -> list[list[str]]:
    compiled = read_file(fused)
    try:
        groups = compiled.fused_groups(source, graph)
    except InputError as error:
        raise InputError(f"{fused}: {error}") from None
    if groups is None:
        return _own_kernels_in(fused, compiled, graph)
    if not groups:
        raise InputError(f"{fused} was not compiled from this graph: none of its originals is a node of it")
    return groups


def _own_kernels_in(path: Path, compiled: GraphSource, graph: Graph) -> list[list[str]]:
    other = compiled.bind() if compiled.is_sized else None
    if other is None or not other.fused:
        raise InputError(
            f"{path} is not a GE graph, an ONNX model or a module with fusions, so it does not say what was fused"
        )
    if dataflow_of(other).number.keys() != dataflow_of(graph).number.keys():
        raise InputError(f"{path} has other nodes than this graph, as optimising rewrites ops; plan {path} itself")
    return list(map(list, other.fused.values()))


def print_diff(diff: dict[str, Any], found: Plan) -> None:
    def shown(groups: list[list[str]]) -> str:
        return " | ".join(map(" ".join, groups))

    rows = [
        (f"{each['ours_us']:,.1f}", f"{each['theirs_us']:,.1f}", f"{shown(each['ours'])}  ->  {shown(each['theirs'])}")
        for each in diff["differences"]
    ]
    other, times = printable(diff["other"]), f"{diff['time_us']:,.1f} us, against {found.time_us:,.1f} us"
    print(f"\n{other} differs in {counted(len(rows), 'place')}: {times}")
    if rows:
        print_table([("ours us", "theirs us", "ours  ->  theirs"), *rows], ">><")
    refusals = dict.fromkeys(each["refusal"] for each in diff["differences"] if each["refusal"])
    warn(f"our rules refuse a group of {diff['other']}: {refusal}" for refusal in refusals)
