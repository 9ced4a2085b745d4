"""Has XLA compile a `while` loop as one kernel, as it does for a tiny one. docs/jax.md says why that is safe."""

from collections.abc import Container, Mapping
from itertools import count

from fusecost.compilers.xla.library_fusions import LONGEST_PLAIN_SUM
from fusecost.compilers.xla.protos import (
    CONTROL,
    FLOAT32,
    FLOAT64,
    LOCAL_BITS,
    Computation,
    Instruction,
    Message,
    set_computations,
)
from fusecost.compilers.xla.tally import contracted_length

# A test runs each of these both ways, on the numbers where routines differ.
COMPUTED_ALIKE = frozenset(
    {
        *("add", "subtract", "multiply", "divide", "remainder", "power", "negate", "abs", "sign", "sqrt", "rsqrt"),
        *("exponential", "exponential-minus-one", "log", "log-plus-one", "tanh", "erf", "sine", "cosine", "tan"),
        *("atan2", "floor", "ceil", "round-nearest-even", "round-nearest-afz", "maximum", "minimum", "clamp"),
        *("and", "or", "xor", "not", "shift-left", "shift-right-logical", "shift-right-arithmetic", "popcnt"),
        *("count-leading-zeros", "compare", "is-finite", "select", "convert", "bitcast-convert"),
        *("reduce", "reduce-window", "dot", "gather", "dynamic-slice", "dynamic-update-slice"),
    }
)
_ONLY_MOVING = frozenset(
    {
        *("parameter", "constant", "iota", "tuple", "get-tuple-element", "copy", "bitcast", "reshape", "broadcast"),
        *("slice", "transpose", "reverse", "concatenate", "pad", "fusion", *CONTROL),
    }
)
_ALLOWED = COMPUTED_ALIKE | _ONLY_MOVING
# In xla_data.proto: booleans, integers of 8 to 64 bits, float32, float64 and tuples.
_ALLOWED_TYPES = frozenset({*range(1, 10), FLOAT32, FLOAT64, 13})
_ATTRIBUTE = "xla_cpu_small_call"


def is_whole_call(instruction: Message) -> bool:
    return any(each.key == _ATTRIBUTE and each.value == "true" for each in instruction.frontend_attributes.map)


def can_be_in_whole(computation: Message, computations: Mapping[int, Message], is_fused: bool = False) -> bool:
    """Whether all of its kernels can. Its own loops, branches and calls are not looked into."""
    by_id = {each.id: each for each in computation.instructions}
    for each in computation.instructions:
        if each.opcode not in _ALLOWED or each.shape.element_type not in _ALLOWED_TYPES:
            return False
        if each.fusion_kind == "kCustom" or (each.opcode == "dot" and not (is_fused or _sums_alike(each, by_id))):
            return False
        for called in () if each.opcode in CONTROL else each.called_computation_ids:
            if not can_be_in_whole(computations[called], computations, is_fused=each.fusion_kind == "kLoop"):
                return False
    return True


def _sums_alike(dot: Message, by_id: Mapping[int, Message]) -> bool:
    """XLA generates the same code both ways for a product with a vector. Any other would lose its library."""
    types = {each.shape.element_type for each in (dot, *map(by_id.__getitem__, dot.operand_ids))}
    sizes, is_batched = dot.shape.dimensions, bool(dot.dot_dimension_numbers.lhs_batch_dimensions)
    has_vector = not is_batched and (len(sizes) < 2 or (len(sizes) == 2 and 1 in sizes))
    return len(types) == 1 and (has_vector or contracted_length(dot, by_id) <= LONGEST_PLAIN_SUM)


def make_whole(module: Message, names: Container[str]) -> None:
    """Each of these loops becomes a call, which keeps its name, its operand and its control edges."""
    ids, ordered = count(max(each.id for each in module.computations) + 1), list[Message]()
    for computation in module.computations:
        loops = [each for each in computation.instructions if each.opcode == "while" and each.name in names]
        ordered += [_moved_into_call(loop, next(ids)) for loop in loops]  # each comes before the one that calls it
        ordered.append(computation)
    set_computations(module, ordered)


def _moved_into_call(loop: Message, number: int) -> Message:
    first = number << LOCAL_BITS
    state = Instruction(name=f"state_{number}", opcode="parameter", id=first, shape=loop.shape, parameter_number=0)
    inner = Instruction.FromString(loop.SerializeToString())
    inner.name, inner.id, inner.operand_ids[:] = f"{loop.name}_whole", first + 1, [state.id]
    inner.ClearField("control_predecessor_ids")
    loop.opcode, loop.called_computation_ids[:] = "call", [number]
    loop.ClearField("backend_config")
    loop.frontend_attributes.map.add(key=_ATTRIBUTE, value="true")
    return Computation(name=f"whole_loop.{number}", id=number, instructions=[state, inner], root_id=inner.id)
