"""The groups of a data set that its compiler would not build."""

from typing import NamedTuple

from fusecost.graph.dataflow import Group
from fusecost.graph.types import Graph


class Refused(NamedTuple):
    graph: Graph
    group: Group
    why: str  # in the compiler's words
