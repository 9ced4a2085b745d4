"""Finds the merges among timed groups."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import islice
from typing import TypeVar

Node = TypeVar("Node", int, str)


def unions(
    groups: Collection[frozenset[Node]], most: int | None = None
) -> Iterator[tuple[frozenset[Node], frozenset[Node], frozenset[Node]]]:
    """Each group that is the union of two others, after those two, in at `most` so many ways."""
    starting_at = defaultdict(list)
    for nodes in groups:
        starting_at[min(nodes)].append(nodes)
    for whole in groups:
        lefts = (left for left in starting_at[min(whole)] if left < whole and whole - left in groups)
        for left in islice(lefts, most):
            yield left, whole - left, whole
