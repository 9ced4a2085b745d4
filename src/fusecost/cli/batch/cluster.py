"""Scores chunks on a Ray cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import ray

from fusecost.cli.batch.chunks import Chunk, ChunkScorer, Scored
from fusecost.cli.batch.pools import Pool
from fusecost.support.cluster import joined_cluster
from fusecost.support.errors import InputError


class _Worker:
    def __init__(self, scorer: ChunkScorer) -> None:
        self._scorer = scorer

    def score(self, chunk: Chunk) -> Scored:
        return self._scorer.score(chunk)


@contextmanager
def ray_pool(scorer: ChunkScorer, address: str, most: int | None) -> Iterator[Pool]:
    """A worker for each free core. One that dies is started again, and its chunks are scored again."""
    with joined_cluster(address):
        if not (free := int(ray.available_resources().get("CPU", 0))):
            raise InputError("the Ray cluster has no free CPU")
        worker: Any = ray.remote(num_cpus=1, max_restarts=3, max_task_retries=3)(_Worker)
        size, shared = min(free, most or free), ray.put(scorer)
        workers = cycle([worker.remote(shared) for _ in range(size)])
        yield Pool(lambda chunk: next(workers).score.remote(chunk).future(), size)
