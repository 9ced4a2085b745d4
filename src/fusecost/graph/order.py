"""Topological order, cycles and components of numbered vertices."""

from collections.abc import Collection, Iterable, Sequence

_ON_TRAIL, _DONE = 1, 2


class CycleError(Exception):
    def __init__(self, path: list[int]) -> None:
        self.path = path  # in the direction of the edges, and back to its start


def producers_first(
    producers: Sequence[Iterable[int]], roots: Iterable[int], cycles: list[set[int]] | None = None
) -> list[int]:
    """All that `roots` depend on, depth first. Roots that are in order already stay in it.

    A cycle is an error, unless there is a list of `cycles`. It is then added to that, and left out of the order.
    """
    order: list[int] = []
    state = bytearray(len(producers))
    for root in roots:
        if state[root]:
            continue
        trail, pending, state[root] = [root], [iter(producers[root])], _ON_TRAIL
        while trail:
            for producer in pending[-1]:
                if not state[producer]:
                    state[producer] = _ON_TRAIL
                    trail.append(producer)
                    pending.append(iter(producers[producer]))
                    break
                if state[producer] == _ON_TRAIL:
                    start = trail.index(producer)
                    if cycles is None:
                        raise CycleError([producer, *reversed(trail[start:])])
                    cycles.append(set(trail[start:]))
                    for vertex in trail[start:]:
                        state[vertex] = _DONE
                    del trail[start:], pending[start:]
                    break
            else:
                pending.pop()
                state[trail[-1]] = _DONE
                order.append(trail.pop())
    return order


def disjoint_cycles(producers: Sequence[Iterable[int]]) -> list[set[int]]:
    """Cycles that share no vertex, and without which there is none."""
    cycles: list[set[int]] = []
    producers_first(producers, range(len(producers)), cycles)
    return cycles


def components(vertices: Collection[int], links: Iterable[tuple[int, int]]) -> list[list[int]]:
    """The sets that the links join, by union-find. The sets and their members keep the order of `vertices`."""
    parent = dict(zip(vertices, vertices))

    def root(vertex: int) -> int:
        while parent[vertex] != vertex:
            parent[vertex] = parent[parent[vertex]]
            vertex = parent[vertex]
        return vertex

    for one, other in links:
        parent[root(one)] = root(other)
    members: dict[int, list[int]] = {}
    for vertex in vertices:
        members.setdefault(root(vertex), []).append(vertex)
    return list(members.values())


def condense(producers: Sequence[Iterable[int]], joined: Iterable[Sequence[int]]) -> list[tuple[int, ...]]:
    """The smallest groups without a cycle that keep each of the joined sets together, producers first."""
    from scipy.sparse import coo_array, csgraph  # slow to import

    edges = [(producer, vertex) for vertex, sources in enumerate(producers) for producer in sources]
    rings = [edge for ring in joined for edge in zip(ring, (*ring[1:], ring[0]))]
    tails, heads = zip(*edges, *rings) if edges or rings else ((), ())
    matrix = coo_array(([True] * len(tails), (tails, heads)), shape=(len(producers), len(producers)))
    count, labels = csgraph.connected_components(matrix, connection="strong")
    members: list[list[int]] = [[] for _ in range(count)]
    sources: list[list[int]] = [[] for _ in range(count)]
    labels = labels.tolist()
    for vertex, label in enumerate(labels):
        members[label].append(vertex)
        sources[label] += [labels[producer] for producer in producers[vertex] if labels[producer] != label]
    return [tuple(members[label]) for label in producers_first(sources, labels)]


def describe_path(names: Sequence[str]) -> str:
    """A path as it goes into a message; a very long one loses its middle."""
    if len(names) > 200:
        names = [*names[:100], f"({len(names) - 200} more)", *names[-100:]]
    return " -> ".join(name if name.isprintable() else repr(name) for name in names)
