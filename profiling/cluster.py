"""Benches on a Ray cluster. Every node needs fusecost with its `ray` extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ray

from fusecost.batch.cluster import joined_cluster
from fusecost.profiling.bench import Bench, Jobs, Outcome
from fusecost.support.errors import InputError
from fusecost.targets.compiler import Compiler


class RemoteBench:
    def __init__(self, actor: Any) -> None:
        self._actor = actor

    def target(self) -> dict[str, Any]:
        return dict(self._get(self._actor.target.remote()))

    def time(self, jobs: Jobs, seconds: float) -> Outcome:
        return Outcome(*self._get(self._actor.time.remote(jobs, seconds)))

    def _get(self, reference: Any) -> Any:
        try:
            return ray.get(reference)
        except ray.exceptions.RayError as error:
            raise InputError(f"a Ray worker failed: {str(error).strip().splitlines()[-1]}") from None


@contextmanager
def remote_benches(address: str, compiler: Compiler, threads: int, most: int | None) -> Iterator[list[RemoteBench]]:
    """One for each set of cores, or each GPU, that is free."""
    with joined_cluster(address):
        gpus = compiler.timer_needs.gpus
        resource, each = ("GPU", gpus) if gpus else ("CPU", threads)
        fitting = sum([int(node["Resources"].get(resource, 0) // each) for node in ray.nodes() if node["Alive"]])
        count = min(fitting, int(ray.available_resources().get(resource, 0) // each), most or fitting)
        if not count:
            raise InputError(f"the Ray cluster has no node with {each} free {resource}")
        actor: Any = ray.remote(num_cpus=threads, num_gpus=gpus, max_restarts=3, max_task_retries=3)(Bench)
        yield [RemoteBench(actor.remote(compiler.name, threads)) for _ in range(count)]
