"""Workers that all do one job. Each is started when it is first needed, and kept for the next request."""

import pickle
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from fusecost.support.errors import InputError
from fusecost.support.workers import Supervisor, Worker


class WorkerPool:
    """Each worker runs a copy of `serve`, which gives every request to `answer`. Any thread may borrow one."""

    def __init__(self, serve: Callable[[Supervisor], None]) -> None:
        self._serve = pickle.dumps(serve)  # once, since it may hold a large graph
        self._idle: list[Worker] = []

    def start_one(self) -> None:
        """Ahead of need."""
        self._idle.append(self._take())

    @contextmanager
    def borrowed(self) -> Iterator[Worker]:
        worker = self._take()
        try:
            yield worker
        except Exception:  # which was its answer; or it is lost, and will not be taken again
            self._idle.append(worker)
            raise
        except BaseException:  # the answer is no longer awaited
            worker.kill()
            raise
        self._idle.append(worker)

    def end(self) -> None:
        while self._idle:
            self._idle.pop().end()

    def _take(self) -> Worker:
        with suppress(IndexError):  # none is idle
            while True:
                if (worker := self._idle.pop()).is_alive:
                    return worker
        worker = Worker(__name__)
        worker.send(self._serve)
        return worker


def ask(worker: Worker, request: object) -> Any:
    """Raises what the work raised, or WorkerLostError."""
    worker.send(request)
    if isinstance(outcome := worker.receive(), Exception):
        raise outcome
    return outcome


def answer(supervisor: Supervisor, work: Callable[..., object], *arguments: Any) -> None:
    """An error goes in a form that is sure to be unpickled."""
    try:
        outcome = work(*arguments)
    except InputError as error:
        outcome = InputError(str(error))
    except MemoryError:
        outcome = MemoryError()
    except Exception:
        outcome = RuntimeError(f"a worker failed:\n{traceback.format_exc()}")
    supervisor.send(outcome)


if __name__ == "__main__":
    supervisor = Supervisor()
    if pickled := next(supervisor.requests(), None):
        pickle.loads(pickled)(supervisor)
