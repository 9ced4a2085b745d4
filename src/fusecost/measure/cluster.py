"""Benches and runners on a Ray cluster. Every node needs fusecost with its `ray` extra."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

import ray

from fusecost.measure.bench import Bench, Jobs, Outcome
from fusecost.measure.runner import Answer, Runner
from fusecost.model.targets.compiler import Compiler
from fusecost.support.cluster import joined_cluster
from fusecost.support.errors import InputError


class RemoteBench:
    def __init__(self, actor: Any) -> None:
        self._actor = actor

    def target(self) -> dict[str, Any]:
        return dict(_get(self._actor.target.remote()))

    def time(self, jobs: Jobs, seconds: float) -> Outcome:
        return Outcome(*_get(self._actor.time.remote(jobs, seconds)))


class RemoteRunner:
    def __init__(self, actor: Any) -> None:
        self._actor = actor

    def ask(self, graph: dict[str, Any], seconds: float) -> Answer:
        return Answer(*_get(self._actor.ask.remote(graph, seconds)))

    def close(self) -> None:
        with suppress(ray.exceptions.RayError):
            ray.get(self._actor.close.remote(), timeout=10)


def _get(reference: Any) -> Any:
    try:
        return ray.get(reference)
    except ray.exceptions.RayError as error:
        raise InputError(f"a Ray worker failed: {str(error).strip().splitlines()[-1]}") from None


@contextmanager
def remote_benches(address: str, compiler: Compiler, threads: int, most: int | None) -> Iterator[list[RemoteBench]]:
    with joined_cluster(address):
        gpus = compiler.timer_needs.gpus
        actor: Any = ray.remote(num_cpus=threads, num_gpus=gpus, max_restarts=3, max_task_retries=3)(Bench)
        yield [RemoteBench(actor.remote(compiler.name, threads)) for _ in range(_room(threads, gpus, most))]


@contextmanager
def remote_runners(
    address: str, command: str, timeout: float | None, threads: int, most: int | None
) -> Iterator[list[RemoteRunner]]:
    with joined_cluster(address), ExitStack() as stack:
        actor: Any = ray.remote(num_cpus=threads, max_restarts=3, max_task_retries=3)(Runner)
        actor = actor.options(max_concurrency=2)  # so that `close` reaches one that is still asking
        runners = [RemoteRunner(actor.remote(command, timeout, worker)) for worker in range(_room(threads, 0, most))]
        yield [stack.enter_context(closing(runner)) for runner in runners]


def _room(threads: int, gpus: int, most: int | None) -> int:
    """For a worker on each set of cores, or each GPU, that is free."""
    resource, each = ("GPU", gpus) if gpus else ("CPU", threads)
    fitting = sum([int(node["Resources"].get(resource, 0) // each) for node in ray.nodes() if node["Alive"]])
    count = min(fitting, int(ray.available_resources().get(resource, 0) // each), most or fitting)
    if not count:
        raise InputError(f"the Ray cluster has no node with {each} free {resource}")
    return count
