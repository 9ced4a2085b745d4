"""A candidate for timing is a merge: two sides and their union. It may also be one node by itself."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from fusecost.graph.dataflow import Group, Nodes, dataflow_of
from fusecost.graph.dtypes import ITEM_BYTES
from fusecost.graph.subgraph import anonymous, extract
from fusecost.graph.types import Graph
from fusecost.readers.graph_json import graph_to_json
from fusecost.support.json_text import json_digest
from fusecost.training.dataset import family_name

Names = tuple[str, ...]


class Standalone(NamedTuple):
    """A candidate as a data set has it. Its graph's name ends in a hash of its content, so nothing is timed twice."""

    graph: Graph
    groups: tuple[Names, ...]  # the two sides, if it has any, and then the whole


def content_key(graph_name: str) -> str:
    return graph_name.rpartition(".")[2]


@dataclass(frozen=True)
class Candidate:
    graph: Graph
    left: Nodes  # all of them for a single node
    whole: Group
    is_pattern: bool = False  # of a form that compilers look for whole, so it may be built where its parts are not

    @cached_property
    def sides(self) -> list[Group]:
        """Each writes what the other and the whole need, whatever else in the graph reads its values."""
        flow, right = dataflow_of(self.graph), tuple(number for number in self.whole.nodes if number not in self.left)
        if not right:
            return []
        if self.whole.writes is None:
            return [Group(self.left), Group(right)]
        needed = self.whole.writes.union(flow.loads(Group(self.left)), flow.loads(Group(right)))
        made = ([name for number in side for name in flow.nodes[number].outputs] for side in (self.left, right))
        return [Group(side, needed.intersection(its)) for side, its in zip((self.left, right), made)]

    @property
    def names(self) -> list[Names]:
        """Of the nodes of its sides, and then of the whole."""
        nodes = dataflow_of(self.graph).nodes
        return [tuple(nodes[number].name for number in group.nodes) for group in (*self.sides, self.whole)]

    @property
    def bytes_moved(self) -> float:
        flow = dataflow_of(self.graph)
        tensors = [self.graph.tensors[name] for name in (*flow.loads(self.whole), *flow.stores(self.whole))]
        return sum([tensor.numel * ITEM_BYTES[tensor.dtype] for tensor in tensors])

    @cached_property
    def standalone(self) -> Standalone:
        part, writes = extract(self.graph, self.whole.nodes), self.whole.writes
        outputs = part.outputs if writes is None else [name for name in part.outputs if name in writes]
        small = anonymous(replace(part, outputs=tuple(outputs)))
        renamed = {old.name: new.name for old, new in zip(part.nodes, small.nodes)}
        groups = tuple(tuple(renamed[name] for name in names) for names in self.names)
        if self.graph.fused:  # it was cut from a compiler's kernels, and stays one
            small = replace(small, fused={groups[-1][-1]: groups[-1]})
        family = family_name(self.graph.name)
        return Standalone(replace(small, name=f"{family}.{json_digest([graph_to_json(small), groups])[:16]}"), groups)
