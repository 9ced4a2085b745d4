"""A compiler with a kind of change of its own. It builds every graph as one kernel, and can unroll a reduction."""

import fusecost
from fusecost.graph.changes.kinds import MarkKind
from fusecost.graph.dataflow import Group, dataflow_of


class Unroll(MarkKind):
    name = "unroll"
    is_hint = True

    def offers(self, plan, node, tensor):
        return plan.flow.nodes[node].op == "ReduceSum"


class Unrolling(fusecost.Compiler):
    name = "unrolling"
    change_kinds = (Unroll(),)

    def default_groups(self, graph, marks, target):
        flow = dataflow_of(graph)
        return [Group(tuple(range(len(flow.nodes))), flow.results, frozenset(marks.items()))]

    def time_us(self, graph, threads):
        """Made up: unrolling halves the time of a short sum, and doubles that of a long one."""
        sums = [node for node in graph.nodes if node.op == "ReduceSum"]
        unrolled = [graph.tensors[node.inputs[0]].shape[-1] for node in sums if node.outputs[0] in graph.marks]
        return 100.0 * (len(sums) - len(unrolled)) + sum(50 if length <= 4 else 200 for length in unrolled)
