"""One HLO module that runs any of several graphs, chosen by its first argument.

XLA takes as long to start on a module as to compile a kernel, so kernels are timed several to a module.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from fusecost.compilers.xla.writing import Input, KernelWriter
from fusecost.readers.hlo.shapes import shape_text

Array = tuple[Input, int]  # and which of the arrays like it


class Branch(NamedTuple):
    writer: KernelWriter
    repeats: int  # how many times in a row it runs


class Switchboard:
    """The module takes a branch's number and `arrays`, and returns the number. The one after the last runs nothing.

    The kernels' results are among its temporaries, as most are in a program. Nothing reads them, so control edges keep
    XLA from removing the kernels.
    """

    def __init__(self, branches: Sequence[Branch]) -> None:
        self._branches = branches
        self.arrays = list(dict.fromkeys(array for branch in branches for array in _numbered(branch.writer.inputs)))
        self._shapes = [shape_text(each.tensor) for each, _ in self.arrays]
        self._state = f"({', '.join(self._shapes)})"
        self._all_arrays = f"{self._state} tuple({', '.join(f'a{place}' for place in range(len(self.arrays)))})"

    def computations(self) -> str:
        """All of the module but its first line."""
        text = [row for number, branch in enumerate(self._branches) for row in self._branch(f"branch{number}", branch)]
        text += self._computation("idle", ["  ROOT none = () tuple()"])
        names = [*(f"branch{number}" for number in range(len(self._branches))), "idle"]
        text += [
            "ENTRY main {",
            "  branch = s32[] parameter(0)",
            *(f"  a{place} = {shape} parameter({place + 1})" for place, shape in enumerate(self._shapes)),
            f"  state = {self._all_arrays}",
            f"  end = () conditional(branch{', state' * len(names)}), branch_computations={{{', '.join(names)}}}",
            "  ROOT same = s32[] copy(branch), control-predecessors={end}",
            "}",
        ]
        return "\n".join(text)

    def _branch(self, name: str, branch: Branch) -> list[str]:
        """XLA runs a loop of a known length without asking its condition, so repeating takes no kernels of its own."""
        written = branch.writer.write([f"a{self.arrays.index(array)}" for array in _numbered(branch.writer.inputs)])
        rows = [f"  a{at} = {shape} get-tuple-element(state), index={at}" for at, shape in enumerate(self._shapes)]
        rows += written.lines
        after_kernels = f"control-predecessors={{{', '.join(written.kernels)}}}"
        if branch.repeats == 1:
            return written.computations + self._computation(name, [*rows, f"  ROOT none = () tuple(), {after_kernels}"])
        trips = f'backend_config={{"known_trip_count":{{"n":"{branch.repeats}"}}}}'
        loop = f"  end = {self._state} while(state), condition={name}_never, body={name}_once, {trips}"
        return [
            *written.computations,
            *self._computation(f"{name}_once", [*rows, f"  ROOT same = {self._all_arrays}, {after_kernels}"]),
            *self._computation(f"{name}_never", ["  ROOT flag = pred[] constant(false)"]),
            *self._computation(name, [loop, "  ROOT none = () tuple(), control-predecessors={end}"]),
        ]

    def _computation(self, name: str, rows: list[str]) -> list[str]:
        return [f"{name} {{", f"  state = {self._state} parameter(0)", *rows, "}"]


def _numbered(inputs: Sequence[Input]) -> list[Array]:
    seen = Counter[Input]()
    arrays = []
    for each in inputs:
        arrays.append((each, seen[each]))
        seen[each] += 1
    return arrays
