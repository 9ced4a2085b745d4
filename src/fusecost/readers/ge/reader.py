"""Makes a Graph of a GE dump. A node has its op's name, and a tensor is named `op:port`."""

from collections import Counter
from dataclasses import replace
from typing import Any

from fusecost.graph.build import build_graph
from fusecost.graph.ops.dialect import call_of, find_op
from fusecost.graph.ops.kinds import Compute
from fusecost.graph.types import ASSUMED_SHAPES, INPUT_SHAPES, ORIGINAL_OPS, Graph, Node, Original, Tensor
from fusecost.readers.ge import sizes
from fusecost.readers.ge.dialect import STREAM_LABEL
from fusecost.readers.ge.dump import ORIGINALS, UNKNOWN_RANK, GeOp, read_dump, unsliced
from fusecost.readers.ge.links import CONSTANTS, SINKS, Linked, link
from fusecost.readers.ge.source import GeSource
from fusecost.readers.ge.text import parse_text
from fusecost.readers.graph_json import plain_attribute
from fusecost.readers.source import Dims, GraphSource
from fusecost.support.diagnostics import Diagnostic
from fusecost.support.errors import GraphError, show
from fusecost.support.prose import quoted

MAX_SIZES_NAMED = 12  # in a warning, whose reader needs the names to set them
MAX_LED_ROUND = 32  # control edges through an op that does no work; with more, it stays as a barrier

# An op has dozens of attributes about its build. These are the ones that say what it computes.
_PARAMETERS = frozenset(
    "axes axis keep_dims concat_dim split_dim num_split size_splits dimension batch_dims begin_norm_axis perm shape"
    " multiples begin end begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask offsets paddings depth"
    " strides stride pads pad padding padding_mode dilations groups data_format ksize window ceil_mode global_pooling"
    " mode block_size transpose_x1 transpose_x2 transpose_a transpose_b adj_x1 adj_x2 src_format dst_format dst_type"
    f" {STREAM_LABEL}".split()
)


def read_ge_text(content: bytes) -> GraphSource:
    return read_ge(parse_text(content))


def read_ge(document: dict[str, Any]) -> GraphSource:
    dump = read_dump(document)
    ops, named_outputs = link(dump)
    described = _describe_outputs(ops)
    nodes = _nodes(ops, described)
    results = [source for each in ops if each.op.type in SINKS for source in each.inputs if source]
    outputs = list(dict.fromkeys([*(each.tensor(port) for each, port in results), *named_outputs]))
    assumed = {
        symbol: size
        for each in ops
        for port, tensor in described[each].items()
        if not each.does_work and sizes.is_dynamic(tensor)
        for symbol, size in sizes.assumed_sizes(each, port, tensor).items()
    }
    warnings = []
    if len(dump.graphs) > 1:
        message = f"the file has {len(dump.graphs)} graphs; each counts once, however often a branch or loop runs"
        warnings.append(Diagnostic("several_graphs", message))
    if sliced := tuple(each.name for each in ops if each.op.name != unsliced(each.op.name)):
        message = f"ops that are cut into slices are costed by the shapes of their first slice: {quoted(sliced)}"
        warnings.append(Diagnostic("sliced_ops", message, sliced))
    if unshaped := tuple(each.name for each in ops if _lacks_shapes(each, described)):
        advice = "if this dump is from before shape inference, use a later one"
        warnings.append(Diagnostic("missing_shapes", f"{quoted(unshaped)} make scalars of tensors; {advice}", unshaped))

    def build(dims: Dims) -> Graph:
        tensors, bound, guessed = _bind(ops, described, nodes, {**assumed, **dims})
        diagnostics = list(warnings)
        if unset := tuple(symbol for symbol in assumed if symbol not in dims):
            settings = [f"{name}={assumed[name]}" for name in unset]
            message = f"dynamic dimensions are assumed to be {quoted(settings, MAX_SIZES_NAMED)}"
            diagnostics.append(
                Diagnostic("assumed_dims", message, (), "Set them with --dim NAME=SIZE or `dims`", unset)
            )
        if guessed:
            message = f"the dynamic sizes of {quoted(guessed, MAX_SIZES_NAMED)} are guesses"
            advice = "Set them with --dim OP:AXIS=SIZE"
            diagnostics.append(Diagnostic("guessed_sizes", message, tuple(guessed), advice, ("OP:AXIS",)))
        graph = build_graph(dump.name, tensors, bound, outputs, diagnostics, "ascend")
        return replace(graph, original=_original(ops, bound))

    def names() -> dict[str, str]:
        return {name: "" for graph in dump.graphs for op in graph.ops for name in (op.name, *op.originals)}

    counts = Counter(op.type for graph in dump.graphs for op in graph.ops)
    return GeSource("ge", dump.name, counts, tuple(assumed), build, assumed, "ascend", names=names, dump=dump)


def _describe_outputs(ops: list[Linked]) -> dict[Linked, dict[int, Tensor]]:
    """By port. An output with no dtype is absent, unless something reads it; the reader's descriptor then serves."""
    described: dict[Linked, dict[int, Tensor]] = {}
    for each in ops:
        where, ports = f"op {show(each.name)}", enumerate(each.op.output_descs if each.op.type not in SINKS else ())
        described[each] = {port: sizes.described(output, where) for port, output in ports if output.dtype}
        for slot, source in enumerate(each.inputs):
            if source and source[1] not in described[source[0]]:
                producer, port = source
                seen = [*each.op.input_descs[slot : slot + 1], *producer.op.output_descs[port : port + 1]]
                if not seen or port >= max(len(producer.op.output_descs), 1):
                    raise GraphError(f"{where} reads output {port} of {show(producer.name)}, which has no such output")
                described[producer][port] = sizes.described(seen[0], where)
    return described


def _lacks_shapes(each: Linked, described: dict[Linked, dict[int, Tensor]]) -> bool:
    op, results = find_op(each.op.type), described[each].values()
    keeps_size = (op.compute is Compute.ELEMENTWISE or op.name == "convolution") and ORIGINALS not in each.op.attrs
    reads_tensor = any(described[source[0]][source[1]].numel > 1 for source in each.inputs[:1] if source)
    return keeps_size and reads_tensor and bool(results) and not any(tensor.shape for tensor in results)


def _nodes(ops: list[Linked], described: dict[Linked, dict[int, Tensor]]) -> dict[Linked, Node]:
    nodes: dict[Linked, Node] = {}
    behind: dict[Linked, frozenset[str]] = {}  # of an op that does no work, the nodes that it waits for
    awaited = {other for each in ops for other in each.needs}
    for each in ops:
        sources = each.producers
        waited = dict.fromkeys(each.controls + [other for other in sources if not (each.does_work and other.does_work)])
        sets = [behind.get(other, frozenset([other.name])) for other in waited]
        after = sets[0] if len(sets) == 1 else frozenset().union(*sets)
        if not each.does_work:
            if len(after) > MAX_LED_ROUND and each in awaited:
                nodes[each] = Node(each.name, "NoOp", (), (), after=tuple(sorted(after)), dialect="ge")
            else:
                behind[each] = after
            continue
        inputs = [source[0].tensor(source[1]) if source else "" for source in each.inputs]
        while inputs and not inputs[-1]:
            inputs.pop()
        ports = described[each]
        outputs = tuple(each.tensor(port) if port in ports else "" for port in range(max(ports, default=-1) + 1))
        after -= {other.name for other in sources if other.does_work}
        attrs = _parameters(each.op)
        nodes[each] = Node(each.name, each.op.type, tuple(inputs), outputs, attrs, tuple(sorted(after)), "ge")
    return nodes


def _parameters(op: GeOp) -> dict[str, Any]:
    attrs = {key: value for key, value in op.attrs.items() if key in _PARAMETERS and value is not None}
    if len(originals := list(dict.fromkeys(op.originals))) > 1:
        attrs[ORIGINAL_OPS] = originals
    return dict(plain_attribute(attrs, f"op {show(op.name)}"))


def _original(ops: list[Linked], nodes: list[Node]) -> Original:
    """All attributes but GE's private ones. How a node sees its inputs is said nowhere else, so that stays."""
    op_of, entries = {each.name: each.op for each in ops if each.does_work}, {}
    for node in nodes:
        stated = op_of[node.name].attrs if node.name in op_of else {}
        attrs = {key: value for key, value in stated.items() if value is not None and not key.startswith("_")}
        attrs |= {key: value for key, value in node.attrs.items() if key in (INPUT_SHAPES, STREAM_LABEL)}
        if attrs != node.attrs:
            entries[node.name] = {"attrs": plain_attribute(attrs, f"op {show(node.name)}")}
    return Original(entries)


def _bind(
    ops: list[Linked], described: dict[Linked, dict[int, Tensor]], nodes: dict[Linked, Node], dims: Dims
) -> tuple[dict[str, Tensor], list[Node], list[str]]:
    """The tensors, the nodes, and the ops whose dynamic sizes had to be guessed."""
    tensors: dict[str, Tensor] = {}
    bound, guessed = [], []
    for each in ops:
        node = nodes.get(each) or Node(each.name, each.op.type, (), ())
        shapes = [
            sizes.as_read(tensors[name], descriptor) if name else None
            for name, descriptor in zip(node.inputs, each.op.input_descs)
        ]
        if any([shape is not None for shape in shapes]):
            listed = [None if shape is None else list(shape) for shape in shapes]
            node = replace(node, attrs={**node.attrs, INPUT_SHAPES: listed + [None] * (len(node.inputs) - len(shapes))})
        for port, tensor in described[each].items():
            if sizes.is_dynamic(tensor):
                tensor, is_guessed = sizes.sized(each, port, tensor, call_of(node, tensors), dims)
                if is_guessed:
                    guessed.append(each.name)
            tensors[each.tensor(port)] = replace(tensor, constant=True) if each.op.type in CONSTANTS else tensor
        if each in nodes:
            is_unsure = guessed[-1:] == [each.name] or any(desc.shape == UNKNOWN_RANK for desc in each.op.output_descs)
            bound.append(replace(node, attrs={**node.attrs, ASSUMED_SHAPES: True}) if is_unsure else node)
    return tensors, bound, list(dict.fromkeys(guessed))
