"""One HLO module that runs any of several graphs, chosen by its first argument. XLA takes as long to start on a module
as to compile a kernel, so kernels are timed in such modules.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from fusecost.compilers.xla.writing import KernelWriter
from fusecost.graph.types import Tensor
from fusecost.readers.hlo.shapes import shape_text

Array = tuple[Tensor, int]  # and which of the arrays like it


class Line(NamedTuple):
    writer: KernelWriter
    repeats: int  # how many times in a row it runs


class Switchboard:
    """The module takes a line's number, the inputs and the outputs, and returns the outputs, which it overwrites.

    The number after the last runs nothing. Lines share their arrays where they can.
    """

    def __init__(self, lines: Sequence[Line]) -> None:
        self._lines = lines
        self.inputs = list(dict.fromkeys(array for line in lines for array in _numbered(line.writer.inputs)))
        self.outputs = list(dict.fromkeys(array for line in lines for array in _numbered(line.writer.outputs)))
        # What is passed from one computation to the next. It ends in a flag that is never true.
        self._shapes = [*(shape_text(tensor) for tensor, _ in self.inputs + self.outputs), "pred[]"]
        self._state = f"({', '.join(self._shapes)})"

    def computations(self) -> str:
        """All of the module but its first line."""
        text = []
        for number, line in enumerate(self._lines):
            text += self._line(f"line{number}", line)
        text += self._computation("idle", self._members(), self._result({}))
        branches = ", ".join([*(f"line{number}" for number in range(len(self._lines))), "idle"])
        arrays = range(len(self._shapes) - 1)
        returned = arrays[len(self.inputs) :]
        text += [
            "ENTRY main {",
            "  line = s32[] parameter(0)",
            *(f"  a{at} = {self._shapes[at]} parameter({at + 1})" for at in arrays),
            "  flag = pred[] constant(false)",
            f"  state = {self._state} tuple({''.join(f'a{at}, ' for at in arrays)}flag)",
            f"  end = {self._state} conditional(line{', state' * (len(self._lines) + 1)}), "
            f"branch_computations={{{branches}}}",
            *(f"  r{at} = {self._shapes[at]} get-tuple-element(end), index={at}" for at in returned),
            f"  ROOT results = ({', '.join(self._shapes[at] for at in returned)}) "
            f"tuple({', '.join(f'r{at}' for at in returned)})",
            "}",
        ]
        return "\n".join(text)

    def _line(self, name: str, line: Line) -> list[str]:
        """XLA runs a loop of a known length without asking its condition, so repeating takes no kernels of its own."""
        inputs = list(map(self.inputs.index, _numbered(line.writer.inputs)))
        outputs = [len(self.inputs) + self.outputs.index(array) for array in _numbered(line.writer.outputs)]
        written = line.writer.write(*([f"a{at}" for at in places] for places in (inputs, outputs)))
        body = self._members() + written.lines, self._result(dict(zip(outputs, written.results)))
        if line.repeats == 1:
            return written.computations + self._computation(name, *body)
        loop = (
            f"ROOT end = {self._state} while(state), condition={name}_never, body={name}_once, "
            f'backend_config={{"known_trip_count":{{"n":"{line.repeats}"}}}}'
        )
        flag = f"ROOT flag = pred[] get-tuple-element(state), index={len(self._shapes) - 1}"
        return [
            *written.computations,
            *self._computation(f"{name}_once", *body),
            *self._computation(f"{name}_never", [], flag),
            *self._computation(name, [], loop),
        ]

    def _computation(self, name: str, lines: list[str], root: str) -> list[str]:
        return [f"{name} {{", f"  state = {self._state} parameter(0)", *lines, f"  {root}", "}"]

    def _members(self) -> list[str]:
        return [f"  a{at} = {shape} get-tuple-element(state), index={at}" for at, shape in enumerate(self._shapes)]

    def _result(self, changed: dict[int, str]) -> str:
        members = [changed.get(at, f"a{at}") for at in range(len(self._shapes))]
        return f"ROOT next = {self._state} tuple({', '.join(members)})"


def _numbered(tensors: Sequence[Tensor]) -> list[Array]:
    seen = Counter[Tensor]()
    arrays = []
    for tensor in tensors:
        arrays.append((tensor, seen[tensor]))
        seen[tensor] += 1
    return arrays
