import os
from functools import partial

import pytest

from fusecost.support.errors import InputError
from fusecost.support.worker_pool import WorkerPool, answer, ask
from fusecost.support.workers import WorkerLostError


def serve(supervisor):
    for call in supervisor.requests():
        answer(supervisor, call)


def refuse():
    raise InputError("no")


@pytest.fixture
def pool(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.path.dirname(__file__), prepend=os.pathsep)
    pool = WorkerPool(serve)
    yield pool
    pool.end()


def run(pool, call):
    with pool.borrowed() as worker:
        return ask(worker, call)


def test_a_worker_outlives_its_errors_and_a_lost_one_is_replaced(pool):
    first = run(pool, os.getpid)
    with pytest.raises(InputError, match="no"):
        run(pool, refuse)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        run(pool, partial(divmod, 1, 0))
    assert run(pool, os.getpid) == first
    with pytest.raises(WorkerLostError):
        run(pool, partial(os._exit, 1))
    assert run(pool, os.getpid) not in (first, os.getpid())


def test_an_answer_that_nobody_awaits_never_reaches_the_next_request(pool):
    def give_up():
        with pool.borrowed() as worker:
            worker.send(partial(str, "late"))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        give_up()
    assert run(pool, partial(str, "next")) == "next"
