"""Runners on a Ray cluster. Every node needs fusecost with its `ray` extra."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

import ray

from fusecost.measure.protocol import Answer
from fusecost.measure.runner import Batch, Command, Description, Key, Runner
from fusecost.support.cluster import joined_cluster
from fusecost.support.errors import InputError


class RemoteRunner:
    """What Ray raises, `joined_cluster` explains."""

    def __init__(self, actor: Any) -> None:
        self._actor = actor

    def describe(self) -> Description:
        return Description(*ray.get(self._actor.describe.remote()))

    def time(self, batch: Batch[Key], seconds: float) -> dict[Key, Answer]:
        return dict(ray.get(self._actor.time.remote(batch, seconds)))

    def close(self) -> None:
        with suppress(ray.exceptions.RayError):
            ray.get(self._actor.close.remote(), timeout=10)


@contextmanager
def remote_runners(
    address: str, command: Command, threads: int, gpus: int, most: int | None
) -> Iterator[list[RemoteRunner]]:
    with joined_cluster(address), ExitStack() as stack:
        actor: Any = ray.remote(num_cpus=threads, num_gpus=gpus, max_restarts=3, max_task_retries=3)(Runner)
        actor = actor.options(max_concurrency=2)  # so that `close` reaches one that is still timing
        runners = [RemoteRunner(actor.remote(command, worker)) for worker in range(_room(threads, gpus, most))]
        yield [stack.enter_context(closing(runner)) for runner in runners]


def _room(threads: int, gpus: int, most: int | None) -> int:
    """For a worker on each set of cores, or each GPU, that is free."""
    resource, each = ("GPU", gpus) if gpus else ("CPU", threads)
    fitting = sum([int(node["Resources"].get(resource, 0) // each) for node in ray.nodes() if node["Alive"]])
    count = min(fitting, int(ray.available_resources().get(resource, 0) // each), most or fitting)
    if not count:
        raise InputError(f"the Ray cluster has no node with {each} free {resource}")
    return count
