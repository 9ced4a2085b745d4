"""What the profiler asks of whatever times a compiler's kernels. A timer runs in a runner's process."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from fusecost.graph.types import Graph

Rivals = Mapping[int, Graph]  # by job, kernels whose times will be compared, so they should be timed together


@dataclass(frozen=True, kw_only=True)
class TimerNeeds:
    extra: str | None = None  # a module, which our extra of that name installs
    environment: Mapping[str, str] = field(default_factory=dict)
    gpus: int = 0
    workers: int = 1  # that can share one device without disturbing each other
    only_own_kernels: bool = False  # its graphs come fused, and it can time only those kernels and their parts
    max_bytes: int = 64 << 20  # of a candidate's tensors
    forks: bool = False  # its timer works in a fork of a process that is compiling
    confirming_seconds: float = 2.0  # the most that a compile with no options measures for one graph
    # First guesses at what timing takes: for a batch, whatever is in it; and for each node of its graphs.
    batch_seconds: float = 0.0
    node_seconds: float = 0.01


class Progress(Protocol):
    def touching(self, jobs: Sequence[int]) -> None:
        """Said before each piece of work, so that a crash or a hang has a culprit."""

    def waiting(self) -> None:
        """For its turn on the device, which may take any time."""

    def failed(self, job: int, why: str) -> None: ...

    def timed(
        self, times: Mapping[int, float], reference_us: float | None = None, noises: Mapping[int, float] = {}
    ) -> None:
        """With the time of a kernel that never changes, if that ran among them: it shows the machine's drift.

        A job's noise is how far a second timing might move its time, as a share of that.
        """


class Timer(Protocol):
    def machine(self) -> dict[str, Any]:
        """What target.json should say of the hardware and the versions."""
        ...

    def time(self, batch: Sequence[Rivals], progress: Progress) -> None: ...
