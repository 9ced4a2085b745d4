"""Predicts which buffers share a kernel, and which loops each kernel runs.

A buffer's stage counts the dependencies before it that force a new kernel. Within a stage, buffers that pass a value
or read the same elements share a kernel, one per reduction space. Nothing depends on the order of the buffers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fusecost.features.access import Access, along, is_permutation
from fusecost.features.codegen import Codegen
from fusecost.features.lowering import Buffer
from fusecost.features.steps import Move, Step, Value
from fusecost.features.walk import walk
from fusecost.graph.ops import Form

# When Triton kernels split a reduction in two, and when they keep a whole row in registers: (inner, outer).
_SPLIT_BELOW_ROWS = (264, 8448)
_SPLIT_ABOVE_EXTENT = (8192, 128)
_PERSISTENT_EXTENT = (1024, 64)


class Reduction(NamedTuple):
    space: Access
    rows: int
    extent: int
    is_inner: bool  # it folds along the axis that is contiguous in memory
    is_split: bool  # it takes a second kernel
    is_persistent: bool
    shares_loop: bool  # with pointwise work on its input. C++ always loops over rows first, whatever the strides

    @property
    def serial_extent(self) -> int:
        """How many elements one program folds."""
        return _SPLIT_ABOVE_EXTENT[not self.is_inner] if self.is_split else self.extent


@dataclass(slots=True)
class Kernel:
    loops: list[list[Buffer]]
    reduction: Reduction | None


@dataclass(slots=True, eq=False)
class _Slot:
    buffer: Buffer
    reduction: Reduction | None
    stage: int = 0
    phase: int = 0  # reductions that must finish before it, within its kernel
    leader: "_Slot | None" = None

    def root(self) -> "_Slot":
        slot = self
        while slot.leader:
            slot.leader = slot.leader.leader or slot.leader
            slot = slot.leader
        return slot

    def join(self, other: "_Slot") -> None:
        if self.root() is not other.root():
            self.root().leader = other.root()


def schedule(buffers: Sequence[Buffer], codegen: Codegen) -> list[Kernel]:
    if len(buffers) == 1:
        return [Kernel([list(buffers)], _reduction(buffers[0], codegen))]
    slots = [_Slot(buffer, _reduction(buffer, codegen)) for buffer in buffers]
    makers: dict[Value, list[_Slot]] = {}
    first_loader: dict[tuple[int, Move], _Slot] = {}
    first_copy: dict[Step, _Slot] = {}
    for slot in slots:
        _place(slot, makers)
        for value in slot.buffer.values:
            makers.setdefault(value, []).append(slot)
        if slot.buffer.step.op.form is not Form.LIBRARY:
            for move in slot.buffer.body.loads:
                if (first := first_loader.setdefault((slot.stage, move), slot)) is not slot:
                    slot.join(first)
        if codegen.is_gpu and slot.buffer.step.op.form is Form.CONCAT and not slot.buffer.body.ops and not slot.stage:
            slot.join(first_copy.setdefault(slot.buffer.step, slot))  # one kernel copies all the inputs' pieces
    components: dict[_Slot, list[_Slot]] = {}
    for slot in slots:
        components.setdefault(slot.root(), []).append(slot)
    return [kernel for component in components.values() for kernel in _kernels(component)]


def _reduction(buffer: Buffer, codegen: Codegen) -> Reduction | None:
    if buffer.space is None:
        return None
    extent = buffer.step.extent
    rows = buffer.size // extent
    addresses = frozenset([move.address.axes for move in buffer.body.loads])
    path = walk(addresses, frozenset([buffer.space.axes]), buffer.size, codegen.version)
    is_outer = along(buffer.space.axes, path.span)[0] != 0
    is_split = codegen.is_gpu and rows < _SPLIT_BELOW_ROWS[is_outer] and extent > _SPLIT_ABOVE_EXTENT[is_outer]
    is_persistent = codegen.is_gpu and extent <= _PERSISTENT_EXTENT[is_outer]
    shares_loop = codegen.is_gpu or not (is_outer or path.tiled)
    return Reduction(buffer.space, rows, extent, not is_outer, is_split, is_persistent, shares_loop)


def _place(slot: _Slot, makers: dict[Value, list[_Slot]]) -> None:
    sources = [
        (maker, _can_follow(maker, slot, move.value, move.access))
        for move in slot.buffer.body.loads
        for maker in makers.get(move.value, ())
    ]
    if not sources:
        return
    slot.stage = max([maker.stage + (not follows) for maker, follows in sources])
    fused = [maker for maker, _ in sources if maker.stage == slot.stage]
    reductions = {member.reduction for member in (*fused, slot) if member.reduction}
    if len(reductions) > 1:
        slot.stage += 1
        return
    slot.reduction = next(iter(reductions), None)
    for maker in fused:
        slot.phase = max(slot.phase, maker.phase + (maker.buffer.space is not None))
        slot.join(maker)


def _can_follow(maker: _Slot, slot: _Slot, value: Value, access: Access) -> bool:
    if maker.buffer.stands_alone or slot.buffer.step.op.form is Form.LIBRARY or not is_permutation(access, value.size):
        return False
    reduction = maker.reduction
    if slot.buffer.size == value.size:
        return slot.reduction is None or slot.reduction.shares_loop
    if reduction is None or reduction.is_split or not reduction.shares_loop:
        return False
    return access == reduction.space  # each row's result is broadcast back along that row


def _rides_along(outer: Reduction, inner: Reduction) -> bool:
    """Whether Triton folds the columns of a large, tall matrix in the kernel that folds its rows."""
    crosses = outer.is_split and not outer.is_inner and (outer.rows, outer.extent) == (inner.extent, inner.rows)
    return crosses and inner.rows >= max(4096, 2 * inner.extent) and inner.rows * inner.extent >= 5 * 2**20


def _kernels(component: list[_Slot]) -> list[Kernel]:
    if len(component) == 1:
        return [Kernel([[component[0].buffer]], component[0].reduction)]
    reductions = {slot.reduction for slot in component if slot.reduction and slot.reduction.shares_loop}
    host = max(reductions, key=lambda r: (r.is_inner, r.is_split, r.extent, r.space), default=None)
    kernels: dict[Reduction | None, dict[tuple[int, int], list[Buffer]]] = {}
    for slot in component:
        reduction = host if slot.reduction is None or (host and _rides_along(slot.reduction, host)) else slot.reduction
        phase = 0 if reduction and reduction.is_persistent else slot.phase
        kernels.setdefault(reduction, {}).setdefault((slot.buffer.size, phase), []).append(slot.buffer)
    return [Kernel(list(loops.values()), reduction) for reduction, loops in kernels.items()]
