"""Knows the ops that exchange data with other chips. Many run on the compute cores, so the engine does not tell."""

import re
from functools import lru_cache

from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.types import Graph

# As they occur in an op's type, alone or beside what is computed meanwhile: MatmulAllReduce, AlltoAllvGroupedMatMul.
_EXCHANGES = (
    *("hcom", "hccl", "lccl", "all_reduce", "all_gather", "reduce_scatter", "all_to_all", "neighbor_exchange"),
    *("moe_distribute", "distribute_barrier", "moe_dispatch", "moe_combine", "notify_dispatch", "fused_deep_moe"),
    *("dispatch_ffn_combine", "dispatch_gmm_combine", "attention_to_ffn", "ffn_to_attention"),
)
_WORD_START = r"(?:(?<![A-Za-z])|(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z]))"  # so that SmallGather is no AllGather
_EXCHANGE = re.compile(f"{_WORD_START}(?i:{'|'.join(_EXCHANGES).replace('_', '_?')})")


@lru_cache(maxsize=4096)
def communicates(op_type: str) -> bool:
    return _EXCHANGE.search(op_type) is not None


def has_communication(graph: Graph, group: Group) -> bool:
    nodes = dataflow_of(graph).nodes
    return any([communicates(nodes[number].op) for number in group.nodes])
