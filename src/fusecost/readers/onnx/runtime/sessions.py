"""Reads the profile of one ONNX Runtime session: its runs, and the kernels of each."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from fusecost.graph.types import Shape
from fusecost.readers.timings.dropped import MOST_US, Place
from fusecost.readers.timings.launches import Profile
from fusecost.support.errors import InputError

_SUFFIX = "_kernel_time"
_CPU = "CPUExecutionProvider"
_CONTROL_FLOW = ("If", "Loop", "Scan")
IN_CONTROL_FLOW = "it is an If, a Loop or a Scan, or part of one, whose work depends on the data"


class Recorded(NamedTuple):
    """A tensor, as a kernel saw it."""

    dtype: str  # as ONNX spells it: `float` is float32
    shape: Shape


class Kernel(NamedTuple):
    """One launch."""

    place: Place
    name: str
    op: str
    provider: str
    start_us: float
    time_us: float
    inputs: tuple[Recorded, ...]  # without weights that the runtime has packed
    outputs: tuple[Recorded, ...]

    @property
    def is_on_cpu(self) -> bool:
        return self.provider == _CPU


SessionRun = list[Kernel]


@dataclass
class Session(Profile):
    runs: list[SessionRun] = field(default_factory=list)


def is_session(document: Any) -> bool:
    """PyTorch's traces are of the same format, with other categories."""
    return isinstance(document, list) and any(_category(event) in ("Session", "Node") for event in document)


def read_session(path: Path, events: list[Any]) -> Session:
    """An event is written when it ends, so a run follows its kernels."""
    session = Session(path)
    callers = {_thread(event) for event in events if _is_run(event)}
    pending: dict[str | None, SessionRun] = defaultdict(
        list
    )  # by the thread that called; None for the runtime's own threads
    for number, event in enumerate(events, start=1):
        if _is_run(event):
            _add_run(session, pending.pop(_thread(event), []) + pending.pop(None, []))
        elif _category(event) == "Node" and str(event.get("name")).endswith(_SUFFIX):
            pending[_thread(event) if _thread(event) in callers else None].append(_kernel((path, number), event))
    for kernels in pending.values():
        session.drop_all(kernels, "its run did not end within the profile")
    if not session.runs:
        raise InputError(f"{path} holds no whole run; run the session a few times before `end_profiling`")
    return session


def _category(event: Any) -> Any:
    return event.get("cat") if isinstance(event, dict) else None


def _is_run(event: Any) -> bool:
    return bool(_category(event) == "Session" and event.get("name") == "model_run")


def _thread(event: dict[str, Any]) -> str:
    return str(event.get("tid"))


def _kernel(place: Place, event: dict[str, Any]) -> Kernel:
    try:
        args = event["args"]
        name = event["name"].removesuffix(_SUFFIX)
        inputs, outputs = _recorded(args["input_type_shape"]), _recorded(args["output_type_shape"])
        start_us, time_us = float(event["ts"]), float(event["dur"])
        if not 0 <= time_us <= MOST_US:
            raise ValueError
        return Kernel(place, name, str(args["op_name"]), str(args["provider"]), start_us, time_us, inputs, outputs)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        problem = "a kernel needs its op, provider, time and shapes, as ONNX Runtime writes them"
        raise InputError(f"{place[0]}, event {place[1]}: {problem}") from None


def _recorded(entries: Any) -> tuple[Recorded, ...]:
    return tuple(Recorded(dtype, tuple(map(int, shape))) for entry in entries for dtype, shape in entry.items())


def _add_run(session: Session, kernels: SessionRun) -> None:
    run: SessionRun = []
    for kernel in sorted(kernels, key=lambda each: each.place):
        # The kernels of a body end before their node does, and start after it.
        while kernel.op in _CONTROL_FLOW and run and run[-1].start_us > kernel.start_us:
            session.drop(run.pop().place, IN_CONTROL_FLOW)
        run.append(kernel)
    if len({kernel.name for kernel in run}) < len(run):
        session.drop_all(run, "its run cannot be told from another that overlaps it")
    elif run:
        session.runs.append(run)
