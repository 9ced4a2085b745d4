"""Topological order of numbered vertices."""

from collections.abc import Iterable, Sequence


class LoopError(Exception):
    def __init__(self, path: list[int]) -> None:
        self.path = path  # in the direction of the edges, and back to its start


def producers_first(producers: Sequence[Iterable[int]], roots: Iterable[int]) -> list[int]:
    """All that `roots` depend on, depth first. Roots that are in order already stay in it."""
    done: dict[int, None] = {}
    for root in roots:
        if root in done:
            continue
        trail = {root: iter(producers[root])}
        while trail:
            vertex = next(reversed(trail))
            producer = next((producer for producer in trail[vertex] if producer not in done), None)
            if producer is None:
                trail.popitem()
                done[vertex] = None
            elif producer in trail:
                path = list(trail)
                raise LoopError([producer, *reversed(path[path.index(producer) :])])
            else:
                trail[producer] = iter(producers[producer])
    return list(done)


def describe_path(names: Sequence[str]) -> str:
    """A path as it goes into a message; a very long one loses its middle."""
    if len(names) > 200:
        names = [*names[:100], f"({len(names) - 200} more)", *names[-100:]]
    return " -> ".join(name if name.isprintable() else repr(name) for name in names)
