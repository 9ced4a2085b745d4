"""XLA's option that keeps all of a module's reductions from its library, so that it fuses them by its own rules."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax

from fusecost.compilers.xla.library_fusions import ALIKE, EXTREMA, KEEPS_NAN_FROM, Step, may_flip_an_infinity
from fusecost.compilers.xla.protos import FLOAT32, FLOAT64, NO_WORK, Message
from fusecost.readers.hlo.dialect import LIBRARY_NAME
from fusecost.support.json_text import json_digest

OPTION = "xla_cpu_experimental_ynn_fusion_type"
ONLY_PRODUCTS = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT,LIBRARY_FUSION_TYPE_INDIVIDUAL_CONVOLUTION"
REQUEST = "fusecost wants XLA to make its own loops"
_PRODUCTS = frozenset({"dot", "convolution"})


class LibraryUse(NamedTuple):
    """What a module hands to the library."""

    products: Counter[bytes]  # by the shape of the result
    others: int
    are_others_alike: bool  # whether loops would compute what they do

    @property
    def may_become_loops(self) -> bool:
        return self.others > 0 and self.are_others_alike

    @property
    def request(self) -> str:
        """For XLA's own loops, with a digest of the products that the library must keep."""
        return f"{REQUEST} {json_digest(sorted((shape.hex(), count) for shape, count in self.products.items()))}"


class OwnLoopsWanted(Exception):
    """XLA makes an error of it, with its text, which ends the compile before that generates any code."""

    def __init__(self, use: LibraryUse) -> None:
        super().__init__(use.request)


def library_use(module: Message) -> LibraryUse:
    computations = {computation.id: computation for computation in module.computations}
    allowed = ALIKE | NO_WORK | (EXTREMA if jax.__version_info__ >= KEEPS_NAN_FROM else frozenset())
    products, others, are_alike = Counter[bytes](), 0, True
    for fusion in (each for computation in module.computations for each in computation.instructions):
        if LIBRARY_NAME.encode() not in fusion.backend_config:
            continue
        inside = computations[fusion.called_computation_ids[0]].instructions
        if any(each.opcode in _PRODUCTS for each in inside):
            products[fusion.shape.SerializeToString()] += 1
        else:
            others += 1
            are_alike &= {each.shape.element_type for each in inside} in ({FLOAT32}, {FLOAT64})
            steps = list(_steps(inside, computations))
            are_alike &= allowed.issuperset(opcode for opcode, _, _ in steps) and not may_flip_an_infinity(steps)
    return LibraryUse(products, others, are_alike)


def _steps(instructions: Sequence[Message], computations: dict[int, Message]) -> Iterator[Step]:
    """XLA sums a long row in windows first, on either side, so a window is as a reduction."""
    for each in instructions:
        names = [each.opcode]
        if each.opcode in ("reduce", "reduce-window"):
            folding = computations[each.called_computation_ids[0]].instructions
            names = ["reduce", *(step.opcode for step in folding if step.opcode != "parameter")]
        yield ".".join(names), each.operand_ids, each.id
