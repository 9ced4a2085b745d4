"""How a compiler's code generators differ in what they inline, fuse and vectorize."""

from dataclasses import dataclass, replace
from functools import cache


@dataclass(frozen=True, slots=True, eq=False)
class Codegen:
    """The thresholds are Inductor's: its C++ backend in torch 2.13 and its Triton backend in 2.11."""

    name: str
    is_gpu: bool
    max_inlined_ops: int
    max_inlined_reads: int
    lanes: int  # float32 elements handled at once by one thread
    version: int = 2  # of the feature schema: a model keeps seeing its loops as they were predicted when it was trained


CODEGENS = {
    "cpp": Codegen("cpp", is_gpu=False, max_inlined_ops=50, max_inlined_reads=12, lanes=8),
    "triton": Codegen("triton", is_gpu=True, max_inlined_ops=30, max_inlined_reads=8, lanes=4),
    # These two make one kernel of a group, so they have no use for the thresholds.
    "ascend": Codegen("ascend", is_gpu=False, max_inlined_ops=0, max_inlined_reads=0, lanes=64),
    "flex-deployer": Codegen("flex-deployer", is_gpu=False, max_inlined_ops=0, max_inlined_reads=0, lanes=64),
}
INDUCTOR_CODEGENS = ("cpp", "triton")  # for the others, the column `loops` counts a group's nodes


@cache  # a Codegen is compared by identity
def codegen_for(name: str, version: int) -> Codegen:
    return replace(CODEGENS[name], version=version)
