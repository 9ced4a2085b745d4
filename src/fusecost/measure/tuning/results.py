"""What tuning found for a graph, and the file that holds such results. docs/formats.md has its format."""

import hashlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config

from fusecost.graph.changes.kinds import UNDOING
from fusecost.graph.types import MARKS, Graph
from fusecost.measure.tuning.racing import Comparison
from fusecost.search.climbing.steps import Step
from fusecost.support.errors import InputError, show
from fusecost.support.json_text import json_text, parse_json

FORMAT, VERSION = "fusecost tuned results", 1
NOTHING_WON = "no trial won"


@dataclass(frozen=True)
class Machine:
    compiler: str  # with its release
    device: str
    threads: int


@with_config(ConfigDict(strict=True, allow_inf_nan=False, extra="forbid"))
@dataclass(frozen=True)
class Result:
    function: str
    graph: str  # its digest
    machine: Machine
    steps: tuple[Step, ...] = ()
    comparison: Comparison | None = None  # of the whole graph, if it has raced
    note: str = ""  # why there are no steps, or why they were not measured
    seconds: float = 0  # that were asked for; 0 for the short timing of a compile with no options
    is_finished: bool = True  # more seconds would find nothing more
    is_provisional: bool = False  # what kept it from being measured may pass

    @property
    def is_worth_sharing(self) -> bool:
        """Whether timings stand behind it. What only a model says, another machine's model may say better."""
        is_measured = self.comparison or self.note == NOTHING_WON or any([step.is_measured for step in self.steps])
        return bool(is_measured) and not self.is_provisional


def graph_digest(graph: Graph) -> str:
    """Of what it computes. Names and the order of its inputs play no part. Stored results rest on it staying so."""
    numbers: dict[str, int] = {}
    nodes = []
    for node in graph.nodes:
        wiring = [numbers.setdefault(name, len(numbers)) if name else -1 for name in node.inputs + node.outputs]
        nodes.append([node.op, wiring, dict(node.attrs)])
    tensors = [(each.shape, each.dtype, each.strides) for each in map(graph.tensors.__getitem__, numbers)]
    outputs = sorted(numbers[name] for name in graph.outputs if name in numbers)
    runs = [(len(block.nodes), block.runs) for block in graph.blocks.values()]
    kernels = sorted(map(len, graph.fused.values()))
    return hashlib.sha256(json_text([nodes, tensors, outputs, runs, kernels], sort_keys=True).encode()).hexdigest()[:32]


def best_of_each(results: Iterable[Result]) -> list[Result]:
    """For each graph and machine, the one that had most time; of equals, the last."""
    ranked = sorted(results, key=lambda each: (not each.is_provisional, each.seconds))
    best = {(each.graph, each.machine): each for each in ranked}
    return sorted(best.values(), key=lambda each: (each.function, each.graph, str(each.machine)))


def results_bytes(results: Iterable[Result]) -> bytes:
    """With a line for each field and for each step, so that two files can be compared."""
    entries = []
    for fields in map(asdict, results):
        steps = ",".join(f"\n      {json_text(step)}" for step in fields.pop("steps"))
        lines = [f'"{name}": {json_text(value)}' for name, value in fields.items()] + [f'"steps": [{steps}]']
        entries.append("\n  {\n    " + ",\n    ".join(lines) + "\n  }")
    return f'{{"format": "{FORMAT}", "version": {VERSION}, "results": [{",".join(entries)}\n]}}\n'.encode()


def read_results(path: Path) -> list[Result]:
    try:
        return parse_results(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def parse_results(content: bytes) -> list[Result]:
    document = parse_json(content)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError("it is not a file of tuned results; `fusecost tuned -o FILE` writes one")
    if document.get("version") != VERSION:
        raise InputError(f"its version is {show(document.get('version'))}, and this release reads {VERSION}")
    try:
        results = _adapter().validate_json(json_text(document.get("results")))
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{'.'.join(map(str, ['results', *first['loc']]))}: {first['msg']}") from None
    for result in results:
        _check(result)
    return results


def _check(result: Result) -> None:
    where = f"the result for {show(result.function)}"
    for step in result.steps:
        if min(step.before_us, step.after_us) < 0:
            raise InputError(f"{where} has a time below 0")
        for each in step.marks:
            if each.mark not in (*MARKS, UNDOING) or (each.value or 0) < 0:
                raise InputError(f"{where} cannot have the mark {show(each.mark)} on the value {each.value}")


@cache
def _adapter() -> TypeAdapter[list[Result]]:
    return TypeAdapter(list[Result])
