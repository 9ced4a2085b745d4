"""The compilers that are compared. All are Inductor; they differ only in their marks."""

import hashlib
from pathlib import Path

from fusecost.compilers.inductor.backend import compile_with_marks
from fusecost.compilers.planner import Host, Planner
from fusecost.features.access import ABSENT, copies_of
from fusecost.features.encoding import Encoder
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.ops.kinds import Form, Work
from fusecost.measure.tuning.results import Machine
from fusecost.readers.torch.fx import read_fx

CHEAP = {Work.SIMPLE, Work.COMPARE, Work.SELECT, Work.CONVERT, Work.INDEX}


def no_fusion(graph):
    flow = dataflow_of(graph)
    computed = [tensor for tensor, number in flow.writer.items() if flow.ops[number].form is not Form.LIBRARY]
    return {tensor: "cut" for tensor in computed if tensor in flow.readers}


class Steps(Encoder):
    """Each step with its result, and the tensors that it reads, past any views, with how many elements of each."""

    def __init__(self, graph):
        self.base, self.steps = {}, []
        super().__init__(graph)

    def write_view(self, tensor, source, access):
        self.base[tensor] = self.base.get(source, source)

    def write_step(self, step, call, outputs):
        inputs = [self.ids[call.node.inputs[position]] for position, _ in step.reads]
        reads = [
            (self.base.get(tensor, tensor), step.size * copies_of(read[1])) for tensor, read in zip(inputs, step.reads)
        ]
        name = next(filter(None, outputs))
        self.steps.append((step, name, self.ids[name], reads))


def rule(graph):
    """Cut a value that has a costly op inlined and would be evaluated more than once per element."""
    flow, steps = dataflow_of(graph), Steps(graph).steps
    costly, marks = set(), {}
    for step, name, value, reads in steps:
        if step.to_result != ABSENT or step.op.form is Form.LIBRARY:
            continue
        if step.work not in CHEAP or any(tensor in costly for tensor, _ in reads):
            evaluations = sum(count for *_, its_reads in steps for tensor, count in its_reads if tensor == value)
            if evaluations > step.size and name in flow.writer:
                marks[name] = "cut"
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


def unconfirmed(model):
    """The model's own marks, which the backend makes on a GPU only if tuning confirms them."""
    planner = Planner(model, Host(Machine("torch", "a GPU", threads=1), is_probed=False), tune=0)

    def predicted(graph):
        return planner.decide(graph).marks

    backend = Backend(predicted)
    backend.cache_key += planner.cache_key
    return {"backend": backend}


def variants(model, device="cpu", tune=None):
    """Arguments of torch.compile. Stock runs twice, and the difference between the two is the noise."""
    ours = {"backend": "fusecost", "options": {"model": model, "tune": 0}}
    tuned = {"backend": "fusecost", "options": {"model": model, "tune": tune}}
    return {
        "stock": {},
        "no fusion": {"backend": Backend(no_fusion)},
        "rule": {"backend": Backend(rule)},
        **({"fusecost": ours} if device == "cpu" else {"unconfirmed": unconfirmed(model)}),
        **({"tuned": tuned} if tune else {}),
        "stock again": {},
    }
