"""Reads the groups in a file that --compare or --fused names: a plan, a partition, or a compiled graph."""

from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from fusecost.graph.cycles import schedule_partition
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.refusal import Refusal
from fusecost.graph.types import Graph
from fusecost.readers.loading import is_document, read_file
from fusecost.readers.source import GraphSource
from fusecost.report.plan_diff import Named, named_in
from fusecost.support.errors import InputError, show
from fusecost.support.json_text import parse_json


def partition_document(path: Path) -> dict[str, Any] | None:
    """None if the file is neither a plan nor a partition."""
    content = path.read_bytes()
    try:
        document = parse_json(content) if is_document(content) else None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return document if isinstance(document, dict) and "groups" in document else None


def other_partition(path: Path, source: GraphSource, graph: Graph) -> Named:
    if (document := partition_document(path)) is None:
        return Named(compilers_groups(path, source, graph))
    try:
        return named_in(document)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def with_kernels_of(path: Path, source: GraphSource, graph: Graph) -> Graph:
    flow, named = dataflow_of(graph), other_partition(path, source, graph).groups
    if (unknown := flow.first_unknown(chain.from_iterable(named))) is not None:
        raise InputError(f"{path}: the graph has no node {show(unknown)}")
    if isinstance(groups := schedule_partition(flow, flow.each_named(named)), Refusal):
        raise InputError(f"{path} cannot run: {groups.message}")
    return replace(graph, fused={f"fused_{at}": tuple(flow.names(each.nodes)) for at, each in enumerate(groups, 1)})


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
