"""Topological order of numbered vertices."""

from collections.abc import Iterable, Sequence

_ON_TRAIL, _DONE = 1, 2


class CycleError(Exception):
    def __init__(self, path: list[int]) -> None:
        self.path = path  # in the direction of the edges, and back to its start


def producers_first(producers: Sequence[Iterable[int]], roots: Iterable[int]) -> list[int]:
    """All that `roots` depend on, depth first. Roots that are in order already stay in it."""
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
                    raise CycleError([producer, *reversed(trail[trail.index(producer) :])])
            else:
                pending.pop()
                state[trail[-1]] = _DONE
                order.append(trail.pop())
    return order


def disjoint_cycles(producers: Sequence[Iterable[int]]) -> list[set[int]]:
    """Loops that share no vertex, and without which there is none."""
    loops = []
    state = bytearray(len(producers))
    for root in range(len(producers)):
        trail, pending = list[int](), [iter([root])]
        while pending:
            vertex = next((each for each in pending[-1] if state[each] != _DONE), None)
            if vertex is not None and not state[vertex]:
                state[vertex] = _ON_TRAIL
                trail.append(vertex)
                pending.append(iter(producers[vertex]))
                continue
            left = trail[-1:] if vertex is None else trail[trail.index(vertex) :]
            if vertex is not None:
                loops.append(set(left))
            for each in left:
                state[each] = _DONE
            del trail[len(trail) - len(left) :], pending[-max(len(left), 1) :]
    return loops


def condense(producers: Sequence[Iterable[int]], joined: Iterable[Sequence[int]]) -> list[tuple[int, ...]]:
    """The smallest loop-free groups that keep each of the joined sets together, producers first."""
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
