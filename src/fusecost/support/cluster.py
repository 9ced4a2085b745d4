"""Joins a Ray cluster. Every node needs fusecost and Ray."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import ray

from fusecost.support.errors import InputError


@contextmanager
def joined_cluster(address: str) -> Iterator[None]:
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot join the Ray cluster at {address}: {error}") from None
    try:
        yield
    except ray.exceptions.RayError as error:
        raise InputError(f"a Ray worker failed: {str(error).strip().splitlines()[-1]}") from None
    finally:
        ray.shutdown()
