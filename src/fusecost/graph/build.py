"""Checks what a reader found, infers what it left out, and makes the Graph. Every reader ends here."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter

from fusecost.graph.ops.call import Call, UndeterminedError
from fusecost.graph.ops.dialect import call_of, dialect_of, is_free_view, meaning_of, op_of
from fusecost.graph.ops.kinds import Form
from fusecost.graph.ops.table import UNKNOWN
from fusecost.graph.order import CycleError, describe_path, producers_first
from fusecost.graph.overwrites import with_overwrites_ordered
from fusecost.graph.types import INPUT_FORMATS, INPUT_SHAPES, Graph, Node, Shape, Tensor
from fusecost.support.diagnostics import Diagnostic
from fusecost.support.errors import GraphError, show

MAX_ELEMENTS, MAX_RANK = 2**56, 1024


def sort_nodes(nodes: Sequence[Node], declared: Collection[str], outputs: Sequence[str]) -> list[Node]:
    """Puts producers first, and checks all that does not depend on sizes."""
    names: dict[str, int] = {}
    writer: dict[str, int] = {}
    unwritten: set[str] = set()  # when they are read
    for position, node in enumerate(nodes):
        if node.name in names:
            raise GraphError(f"node name {show(node.name)} is used twice")
        names[node.name] = position
        for tensor in node.inputs:
            if tensor not in writer:
                unwritten.add(tensor)
        for tensor in node.outputs:
            if tensor in writer:
                first = nodes[writer[tensor]].name
                raise GraphError(f"tensor {show(tensor)} is written twice, by {show(first)} and {show(node.name)}")
            if tensor:
                writer[tensor] = position
    is_in_order = writer.keys().isdisjoint(unwritten) and not any(map(attrgetter("after"), nodes))  # as most files are
    if is_in_order and all([name in declared or name in writer for name in (*unwritten - {""}, *outputs)]):
        return list(nodes)
    for node in nodes:
        for tensor in filter(None, node.inputs):
            if tensor not in writer and tensor not in declared:
                raise GraphError(f"node {show(node.name)} reads tensor {show(tensor)}, which is missing from the graph")
        for earlier in node.after:
            if earlier not in names:
                raise GraphError(f"node {show(node.name)} runs after {show(earlier)}, which is missing from the graph")
            if is_free_view(node) or is_free_view(nodes[names[earlier]]):
                raise GraphError(f"node {show(node.name)} runs after {show(earlier)}, but a view never runs")
    for tensor in outputs:
        if tensor not in writer and tensor not in declared:
            raise GraphError(f"the graph's output {show(tensor)} is missing from its tensors and nodes")
    producers = [
        [writer[tensor] for tensor in node.inputs if tensor in writer] + [names[name] for name in node.after]
        for node in nodes
    ]
    try:
        return [nodes[position] for position in producers_first(producers, range(len(nodes)))]
    except CycleError as cycle:
        path = describe_path([nodes[position].name for position in cycle.path])
        raise GraphError(f"the graph has a cycle: {path}") from None


def build_graph(
    name: str,
    tensors: Mapping[str, Tensor],
    sorted_nodes: Sequence[Node],
    outputs: Sequence[str],
    warnings: Sequence[Diagnostic] = (),
    compiled_for: str = "",
    folded: Sequence[str] = (),
    inlined: Mapping[str, tuple[str, ...]] | None = None,
) -> Graph:
    complete = dict(tensors)
    for shape, tensor_name in {tensor.shape: name for name, tensor in complete.items()}.items():
        _check_shape(tensor_name, shape)
    warnings, any_overwrites = list(warnings), False
    for node in sorted_nodes:
        meaning = meaning_of(node.op, node.dialect)
        any_overwrites = any_overwrites or meaning.implied["overwrites"]
        if meaning.op.keeps_floats and _passes_on_floats(node, complete):  # half of most graphs
            continue
        call = call_of(node, complete)
        if node.bodies:
            warnings += _check_bodies(call)
            continue
        try:
            _infer_outputs(call, complete)
        except GraphError as error:
            if not _all_declared(call) or not dialect_of(call.meaning).forgives(call):
                raise
            warnings.append(
                Diagnostic("declared_shapes", f"{error}; it is costed by its declared shapes", (node.name,))
            )
    if any_overwrites:
        sorted_nodes = with_overwrites_ordered(sorted_nodes)
    diagnostics = tuple(dict.fromkeys(warnings))
    graph = Graph(name, complete, tuple(sorted_nodes), tuple(outputs), diagnostics, compiled_for=compiled_for)
    return replace(graph, folded=tuple(folded), inlined=inlined or {})


def _check_bodies(call: Call) -> list[Diagnostic]:
    """Returns the warnings that come out of them."""
    node, warnings = call.node, list[Diagnostic]()
    if call.meaning.is_free_view:
        raise call.error("a view cannot have a body")
    if not _all_declared(call):
        raise call.error("it has a body, so its outputs must be in `tensors`")
    for body in node.bodies:
        if (len(body.inputs), len(body.outputs)) != (len(node.inputs), len(node.outputs)):
            raise call.error("its body must have a name or '' for each of its inputs and outputs")
        if missing := set(filter(None, body.inputs + body.outputs)).difference(body.graph.tensors):
            raise call.error(f"its body has no tensor {show(min(missing))}")
        if written := {name for inner in body.graph.nodes for name in inner.outputs if name}.intersection(body.inputs):
            raise call.error(f"its body writes {show(min(written))}, which is one of its inputs")
        warnings += body.graph.diagnostics
        for op in sorted({inner.op for inner in body.graph.nodes if op_of(inner) is UNKNOWN}):
            message = f"unknown op {show(op)} is costed by its sizes alone, inside {show(node.name)}"
            warnings.append(Diagnostic("unknown_op_in_body", message, (op, node.name)))
    return warnings


def _all_declared(call: Call) -> bool:
    return all([tensor or not name for name, tensor in zip(call.node.outputs, call.outputs)])


def _check_shape(name: str, shape: Shape) -> None:
    if len(shape) > MAX_RANK:
        raise GraphError(f"tensor {show(name)} has rank {len(shape)}, and the limit is {MAX_RANK}")
    elements = 1
    for size in shape:
        elements *= size or 1
        if not 0 < elements <= MAX_ELEMENTS:
            problem = "a negative size" if size < 0 else "more than 2**56 elements"
            raise GraphError(f"tensor {show(name)} has {problem} in its shape {show(list(shape))}")


def _passes_on_floats(node: Node, tensors: dict[str, Tensor]) -> bool:
    """If all the inputs are one row-major tensor of floats, describes the result as that too."""
    if not node.inputs or len(node.outputs) != 1 or node.bodies or INPUT_SHAPES in node.attrs:
        return False
    first = tensors.get(node.inputs[0])
    if first is None or first.strides or first.constant or first.origin or first.format != "ND":
        return False
    for name in node.inputs:
        if tensors.get(name) is not first and tensors.get(name) != first:
            return False
    [result] = node.outputs
    is_plain = "float" in first.dtype and INPUT_FORMATS not in node.attrs
    return is_plain and (not result or tensors.setdefault(result, first) is first)


def _infer_outputs(call: Call, tensors: dict[str, Tensor]) -> None:
    op = call.meaning.op
    all_declared = _all_declared(call)
    if all_declared and (not any(call.outputs) or dialect_of(call.meaning).trusts(call)):
        return
    try:
        results = call.infer()
    except UndeterminedError:
        if all_declared:
            return
        raise
    for position, (name, declared) in enumerate(zip(call.node.outputs, call.outputs)):
        inferred = results[position] if position < len(results) else None
        if name and not declared:
            if not inferred:
                raise call.error(f"output {show(name)} is not in `tensors` and cannot be inferred")
            if call.inputs and (first := call.inputs[0]) == inferred:  # shared, so that it is encoded once
                tensors[name] = first
                continue
            _check_shape(name, inferred.shape)
            tensors[name] = inferred
        elif declared and inferred and not _agree(declared.shape, inferred.shape, op.form, position):
            raise call.error(
                f"output {show(name)} is declared with shape {show(list(declared.shape))}, "
                f"but the inputs give {show(list(inferred.shape))}"
            )
        elif declared and inferred and declared.dtype != inferred.dtype and call.get("fixes_dtype"):
            raise call.error(f"output {show(name)} is declared as {declared.dtype}, but its op gives {inferred.dtype}")


def _agree(declared: Shape, inferred: Shape, form: Form, position: int) -> bool:
    """Dialects differ in the axes of size 1 that they keep, and in a composite's side results."""
    if declared == inferred or (form is Form.COMPOSITE and position > 0):
        return True
    if form is Form.POINTWISE:  # an axis in another place would broadcast differently
        return (1,) * (len(inferred) - len(declared)) + declared == (1,) * (len(declared) - len(inferred)) + inferred
    return [size for size in declared if size != 1] == [size for size in inferred if size != 1]
