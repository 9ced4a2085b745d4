"""Joins the graphs of a GE file into one list of ops, with unique names and resolved edges."""

from dataclasses import dataclass, field

from fusecost.graph.order import CycleError, describe_path, producers_first
from fusecost.readers.ge.dump import Dump, GeGraph, GeOp, unsliced
from fusecost.support.errors import GraphError, show

CONSTANTS = frozenset({"Const", "Constant", "FileConstant"})
SOURCES = CONSTANTS | {"Data", "RefData", "AippData", "AnnData", "Variable", "VariableV2", "PlaceHolder"}
SINKS = frozenset({"NetOutput", "End"})
_SIGNALS = frozenset({"Send", "Recv", "SendNotify", "RecvNotify", "NoOp", "ControlTrigger", "EndGraph"})
_SIGNAL_PREFIXES = ("StreamActive", "StreamSwitch", "Label")
_BACK_EDGES = ("NextIteration", "RefNextIteration")  # of a TensorFlow loop, whose body counts once


@dataclass(eq=False)
class Linked:
    name: str
    op: GeOp
    inputs: list["tuple[Linked, int] | None"] = field(default_factory=list)
    controls: list["Linked"] = field(default_factory=list)

    @property
    def does_work(self) -> bool:
        kind = self.op.type
        return not (kind in SOURCES or kind in SINKS or kind in _SIGNALS or kind.startswith(_SIGNAL_PREFIXES))

    @property
    def producers(self) -> list["Linked"]:
        return [source[0] for source in self.inputs if source]

    @property
    def needs(self) -> list["Linked"]:
        return self.producers + self.controls

    def tensor(self, port: int) -> str:
        return f"{self.name}:{port}"


def link(dump: Dump) -> tuple[list[Linked], list[str]]:
    """The ops, producers first, and the tensors that the graphs name as their outputs."""
    taken: set[str] = set()
    bodies: dict[str, list[Linked]] = {}
    everything: list[Linked] = []
    outputs = []
    for graph in dump.graphs:
        by_name = _named(graph, taken)
        for op in graph.ops:
            _connect(op, by_name)
        # This list may be stale: it can name an op that has since been fused into another.
        named = [(each, port) for name, port in graph.outputs if (each := by_name.get(unsliced(name)))]
        if not any(op.type in SINKS for op in graph.ops):
            outputs += [each.tensor(port) for each, port in named if 0 <= port < len(each.op.output_descs)]
        bodies[graph.name] = list(by_name.values())
        everything += by_name.values()
    for each in list(everything):
        everything += [_enter(each, bodies[name]) for name in each.op.subgraphs if name in bodies]
        for slot, source in enumerate(each.inputs):
            if source and source[0].op.type in _BACK_EDGES:
                outputs.append(source[0].tensor(source[1]))
                each.inputs[slot] = None
        each.controls = [other for other in each.controls if other.op.type not in _BACK_EDGES]
    return _in_order(everything), outputs


def _named(graph: GeGraph, taken: set[str]) -> dict[str, Linked]:
    """By their names in this graph. The first slice of an op stands for all."""
    by_name: dict[str, Linked] = {}
    for op in graph.ops:
        name = unsliced(op.name)
        if name in by_name and op.name != by_name[name].op.name:
            continue
        if name in by_name:
            raise GraphError(f"op name {show(op.name)} is used twice in graph {show(graph.name)}")
        while name in taken:
            name = f"{graph.name}/{name}"
        taken.add(name)
        by_name[unsliced(op.name)] = Linked(name, op)
    return by_name


def _connect(op: GeOp, by_name: dict[str, Linked]) -> None:
    def find(name: str) -> Linked:
        if (producer := by_name.get(unsliced(name))) is None:
            raise GraphError(f"op {show(op.name)} reads {show(name)}, which is missing from the graph")
        return producer

    each, inputs = find(op.name), [edge and (find(edge.producer), edge.port) for edge in op.inputs]
    controls = [find(name) for name in op.controls]
    if each.op is op:
        each.inputs, each.controls = inputs, controls
    else:  # a later slice may also wait for the earlier slices of its readers, which as whole ops would be a cycle
        waited_for = [source[0] for source in inputs if source] + [c for c in controls if c.op.name == c.name]
        each.controls += [other for other in waited_for if other is not each]


def _enter(owner: Linked, body: list[Linked]) -> Linked:
    """A body runs after its owner's producers, by way of the signal returned, and before its owner."""
    entry = Linked(f"{owner.name}/enter:{body[0].name if body else ''}", GeOp("", "NoOp", 0, [], [], [], [], {}, []))
    entry.controls = owner.needs
    awaited = {other for each in body for other in each.needs}
    for each in body:
        if not each.needs:
            each.controls.append(entry)
    owner.controls = [*owner.controls, *(each for each in body if each not in awaited)]
    return entry


def _in_order(ops: list[Linked]) -> list[Linked]:
    position = {each: index for index, each in enumerate(ops)}
    try:
        order = producers_first([[position[other] for other in each.needs] for each in ops], range(len(ops)))
    except CycleError as cycle:
        raise GraphError(f"the graph has a cycle: {describe_path([ops[index].name for index in cycle.path])}") from None
    return [ops[index] for index in order]
