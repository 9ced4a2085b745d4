"""Which values of a post-grad graph a call of ATen could compute: told to the search, and then enforced."""

from collections.abc import Sequence
from dataclasses import replace

from torch import fx
from torch._ops import OpOverload

from fusecost.compilers.inductor.library.attributes import CALL, PATHS, UNLIKE_AT_INFINITY, paths_to, writers_in
from fusecost.compilers.inductor.library.calls import LIBRARY_CALL, LOWERED, AtenCall, call_of
from fusecost.compilers.inductor.library.decomposed import composites
from fusecost.graph.types import Graph
from fusecost.readers.torch.fx import tensor_name

PROGRAM = "fusecost_program"  # Dynamo's graph, kept on the output node of a graph that comes from it


def with_library_calls(ours: Graph, graph: fx.Graph, only_alike: bool = False) -> Graph:
    """`ours` is what `read_fx` made of the graph. Calls are alike if they give Inductor's answer at infinities too."""
    writers, told = writers_in(ours), {}
    for result, (call, sources) in _calls(list(graph.nodes)).items():
        node, operands = writers.get(tensor_name(result)), list(map(tensor_name, sources))
        if only_alike and call.op.overloadpacket.__name__ in UNLIKE_AT_INFINITY:
            continue
        if node and node.outputs[0] == tensor_name(result):
            paths = paths_to(operands, node, writers)
            if paths.keys() >= set(operands):
                attrs = {**node.attrs, CALL: call.text, PATHS: [paths[operand] for operand in operands]}
                told[node.name] = replace(node, attrs=attrs)
    return replace(ours, nodes=tuple(told.get(node.name, node) for node in ours.nodes))


def put_calls(nodes: Sequence[fx.Node]) -> None:
    """A mark on any other node is ignored, whoever planned it."""
    if calls := _calls(nodes):
        for result, (call, operands) in calls.items():
            result.target, result.args, result.kwargs = LIBRARY_CALL, (operands, call.text), {}
        nodes[0].graph.eliminate_dead_code()


def _calls(nodes: Sequence[fx.Node]) -> dict[fx.Node, tuple[AtenCall, list[fx.Node]]]:
    """By their results. A whole composite goes before its last op."""
    calls = {}
    for node in nodes:
        is_listed = isinstance(node.target, OpOverload) and node.target.overloadpacket.__name__ in LOWERED
        if is_listed and (found := call_of(node.target, node.args, node.kwargs)):
            calls[node] = found
    if nodes and (program := nodes[0].graph.output_node().meta.get(PROGRAM)):
        calls.update({result: (call, operands) for result, call, operands in composites(nodes, program)})
    return calls
