"""The compilers that are compared. All are Inductor; they differ only in their marks."""

import hashlib
from pathlib import Path

from fusecost.features.program import program_of
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.fx_format import read_fx
from fusecost.graph.ops import Form, Work
from fusecost.pytorch.backend import compile_with_marks

CHEAP = {Work.SIMPLE, Work.COMPARE, Work.SELECT, Work.CONVERT, Work.INDEX}


def no_fusion(graph):
    flow = dataflow_of(graph)
    computed = [tensor for tensor, number in flow.writer.items() if flow.ops[number].form is not Form.LIBRARY]
    return {tensor: "cut" for tensor in computed if tensor in flow.readers}


def rule(graph):
    """Cut a value that has a costly op inlined and would be evaluated more than once per element."""
    flow, program = dataflow_of(graph), program_of(graph)
    steps = [step for steps in program.steps for step in steps]
    reads = [(step, read) for step in steps for read in step.reads]
    costly, marks = set(), {}
    for step in steps:
        if step.to_result is not None or step.op.form is Form.LIBRARY:
            continue
        value = step.outputs[0]
        if step.work not in CHEAP or any(read.value in costly for read in step.reads):
            evaluations = sum(user.size * read.access.copies for user, read in reads if read.value is value)
            if evaluations > value.size and value.name in flow.writer:
                marks[value.name] = "cut"
            else:
                costly.add(value)
    return marks


class Backend:
    def __init__(self, choose):
        self.choose = choose
        self.cache_key = choose.__name__ + hashlib.sha256(Path(__file__).read_bytes()).hexdigest()

    def marks(self, graph):
        return self.choose(read_fx(graph, "post_grad"))

    def __call__(self, module, inputs):
        return compile_with_marks(module, inputs, self, {})


def variants(model):
    """Arguments of torch.compile. Stock runs twice, and the difference between the two is the noise."""
    return {
        "stock": {},
        "stock again": {},
        "no fusion": {"backend": Backend(no_fusion)},
        "rule": {"backend": Backend(rule)},
        "fusecost": {"backend": "fusecost", "options": {"model": model}},
    }
