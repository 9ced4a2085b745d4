"""A dialect says how one framework's op names and attributes map onto our ops and parameters.

A node keeps its own spelling, so that files, messages and users' rules see what the user wrote. Its `Meaning` is the
translation, which is made once for each spelling. The readers register their dialects.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from math import prod
from operator import attrgetter
from typing import Any, NamedTuple

from fusecost.graph.ops.call import AttributeSource, Call, Implied, Meaning, Op, Rule
from fusecost.graph.ops.emitter import Emitter, Results
from fusecost.graph.ops.kinds import Category, Compute, Form
from fusecost.graph.ops.parameters import PARAMETERS
from fusecost.graph.ops.table import OPS, UNKNOWN
from fusecost.graph.types import ASSUMED_SHAPES, INPUT_FORMATS, INPUT_SHAPES, PLAIN_FORMATS, Node, Tensor
from fusecost.support.errors import show


class Expansion(NamedTuple):
    """An op that is several of ours. It stays one node, whose results and cost are those of its parts."""

    op: str  # the one that rules take it for
    emit: Callable[[Emitter], Results]


def has_doubtful_shapes(call: Call) -> bool:
    """Tiled shapes and guessed ones do not follow the ops' shape rules."""
    is_tiled = any([tensor and tensor.format not in PLAIN_FORMATS for tensor in call.inputs + call.outputs])
    return call.has_input(0) and (is_tiled or ASSUMED_SHAPES in call.node.attrs)


def _is_library_or_doubtful(call: Call) -> bool:
    is_library = call.meaning.op.form is Form.LIBRARY and not call.meaning.is_expanded
    return is_library or has_doubtful_shapes(call)


@dataclass(frozen=True, eq=False, kw_only=True)
class Dialect:
    """Where a key or a value is several names, spaces separate them."""

    name: str  # as a graph states it
    ops: Mapping[str, str]  # by our op, its names
    attributes: Mapping[str, tuple[AttributeSource, ...]]  # by parameter, where to look for it
    conventions: Implied = field(default_factory=dict)  # for all its ops
    defaults: Mapping[str, Implied] = field(default_factory=dict)  # by our op
    implied: Mapping[str, Implied] = field(default_factory=dict)  # by its names: what the name alone says
    free_views: str = ""  # those of its names that share their input's memory, so that no kernel runs them
    mixes: bool = False  # whether a graph of another dialect may use its names and attributes, as version 1 allows
    # Set if its names have a namespace: the names to look a spelling up by, or none if it is not of this dialect.
    names_in: Callable[[str], tuple[str, ...]] | None = None
    expansion: Callable[[str], Expansion | None] = lambda spelling: None
    rule: Callable[[Call], Rule | None] = lambda call: None  # where it infers otherwise than the op table
    trusts: Callable[[Call], bool] = _is_library_or_doubtful  # declared results are not even checked
    forgives: Callable[[Call], bool] = has_doubtful_shapes  # results that go against the rules get only a warning

    @cached_property
    def op_by_name(self) -> dict[str, Op]:
        return {name: OPS[op] for op, names in self.ops.items() for name in names.split()}

    @cached_property
    def name_by_lower_case(self) -> dict[str, str]:
        return {name.lower(): name for name in self.op_by_name}

    def implied_by(self, name: str) -> Implied:
        entries = (entry for names, entry in self.implied.items() if name in names.split())
        return {parameter: value for entry in entries for parameter, value in entry.items()}


DIALECTS: dict[str, Dialect] = {}  # by name; "" is that of a graph that states none
_CONTROL_FLOW = OPS["control_flow"]
_DEPENDING_ON_NODE = (_CONTROL_FLOW, OPS["dropout"])
SPELLING = attrgetter("op", "dialect")  # of a node, as `meaning_of` takes it


def register(*dialects: Dialect) -> None:
    DIALECTS.update((dialect.name, dialect) for dialect in dialects)
    _sources.cache_clear()
    meaning_of.cache_clear()


@lru_cache(maxsize=4096)
def meaning_of(spelling: str, stated: str = "") -> Meaning:
    """A namespace decides the dialect. Any other op follows the one that its graph states."""
    for dialect in DIALECTS.values():
        if dialect.names_in and (names := dialect.names_in(spelling)):
            name = next((name for name in names if name in dialect.op_by_name), "")
            op = dialect.op_by_name.get(name, UNKNOWN)
            meaning = _meaning(op, dialect, dialect.implied_by(name))
            return replace(meaning, is_free_view=name in dialect.free_views.split(), short_names=names)
    dialect = DIALECTS.get(stated, DIALECTS[""])
    if expansion := dialect.expansion(spelling):
        return replace(_meaning(OPS[expansion.op], dialect, dialect.implied_by(spelling)), is_expanded=True)
    op, implied = _look_up_bare(spelling, dialect)
    return replace(_meaning(op, dialect, implied), is_free_view=spelling in dialect.free_views.split())


def _look_up_bare(spelling: str, stated: Dialect) -> tuple[Op, Implied]:
    """Its own name, or else that of a dialect that mixes, in any letter case."""
    bare = [dialect for dialect in _with_those_that_mix(stated) if not dialect.names_in]
    exact = [dialect for dialect in bare if spelling in dialect.op_by_name]
    owners = exact or [dialect for dialect in bare if spelling.lower() in dialect.name_by_lower_case]
    if not owners:
        return UNKNOWN, {}
    names = [owner.name_by_lower_case[spelling.lower()] for owner in owners]
    op = owners[0].op_by_name[names[0]]
    for dialect in DIALECTS.values():
        if dialect.names_in and dialect.mixes and not exact and dialect.op_by_name.get(spelling, op) is not op:
            return UNKNOWN, {}  # a bare "sum" may be ATen's or ONNX's, which differ
    implied: dict[str, Any] = {}
    for owner, name in zip(owners, names):
        implied = {**owner.implied_by(name), **implied}
    return op, implied


def _with_those_that_mix(own: Dialect) -> list[Dialect]:
    return [own, *(dialect for dialect in DIALECTS.values() if dialect.mixes)]


def _meaning(op: Op, dialect: Dialect, by_name: Implied) -> Meaning:
    implied = {**dict.fromkeys(PARAMETERS), **dialect.conventions, **dialect.defaults.get(op.name, {}), **by_name}
    return Meaning(op, _sources(dialect), implied, dialect.name, dialect.rule)


@lru_cache
def _sources(own: Dialect) -> dict[str, tuple[AttributeSource, ...]]:
    dialects = _with_those_that_mix(own)
    return {
        parameter: tuple(dict.fromkeys(source for each in dialects for source in each.attributes.get(parameter, ())))
        for parameter in PARAMETERS
    }


def dialect_of(meaning: Meaning) -> Dialect:
    return DIALECTS[meaning.dialect]


def find_op(spelling: str) -> Op:
    return meaning_of(spelling, "").op


def op_of(node: Node) -> Op:
    meaning = meaning_of(node.op, node.dialect)
    if node.bodies:
        return _CONTROL_FLOW if meaning.op is _CONTROL_FLOW else _op_of_bodies(node)
    if meaning.op.name == "dropout" and Call(node, meaning, [], []).get("is_training"):
        return OPS["random"]
    return UNKNOWN if meaning.op is _CONTROL_FLOW and not meaning.implied["is_boundary"] else meaning.op


def ops_of(nodes: Sequence[Node]) -> list[Op]:
    """Most follow from their spelling alone."""
    spellings = list(map(SPELLING, nodes))
    plain = {spelling: op for spelling in set(spellings) if (op := meaning_of(*spelling).op) not in _DEPENDING_ON_NODE}
    return [op_of(node) if op is None or node.bodies else op for node, op in zip(nodes, map(plain.get, spellings))]


def _op_of_bodies(node: Node) -> Op:
    """A function fuses as that one of its ops does which is the hardest to fuse."""
    if len(node.bodies) > 1 or node.bodies[0].trips != 1:
        return _CONTROL_FLOW
    hardest = max(map(op_of, node.bodies[0].graph.nodes), key=_hardness, default=OPS["copy"])
    return _CONTROL_FLOW if hardest is UNKNOWN else hardest


def _hardness(op: Op) -> tuple[bool, ...]:
    is_library = op.form is Form.LIBRARY
    kinds = (Compute.REDUCE, Compute.OPAQUE, Compute.ELEMENTWISE)
    return is_library, is_library and op.category is not Category.CUBE, *(op.compute is kind for kind in kinds)


def is_boundary(node: Node) -> bool:
    return bool(meaning_of(node.op, node.dialect).implied["is_boundary"])


def is_free_view(node: Node) -> bool:
    return meaning_of(node.op, node.dialect).is_free_view


def call_of(node: Node, tensors: Mapping[str, Tensor]) -> Call:
    inputs, outputs = [*map(tensors.get, node.inputs)], [*map(tensors.get, node.outputs)]
    call = Call(node, meaning_of(node.op, node.dialect), inputs, outputs)
    if (INPUT_SHAPES in node.attrs or INPUT_FORMATS in node.attrs) and call.get("has_device_shapes"):
        _relabel_inputs(call)
    return call


def _relabel_inputs(call: Call) -> None:
    unchanged = [None] * len(call.inputs)
    shapes = call.node.attrs.get(INPUT_SHAPES) or unchanged
    formats = call.node.attrs.get(INPUT_FORMATS) or unchanged
    if not all(isinstance(each, list) and len(each) == len(call.inputs) for each in (shapes, formats)):
        raise call.error(f"{INPUT_SHAPES!r} and {INPUT_FORMATS!r} must have an entry or null for each input")
    for position, (tensor, shape, format_) in enumerate(zip(call.inputs, shapes, formats)):
        if tensor is None:
            continue
        if shape is not None:
            is_shape = isinstance(shape, list) and all([type(size) is int and size >= 0 for size in shape])
            if not is_shape or prod(shape) != tensor.numel:
                raise call.error(f"it cannot read shape {show(list(tensor.shape))} as {show(shape)}")
            tensor = replace(tensor, shape=tuple(shape), strides=None, origin=None)
        call.inputs[position] = replace(tensor, format=str(format_)) if format_ else tensor
