"""An order in which groups can run."""

from collections.abc import Iterator, Sequence

from fusecost.graph.dataflow import Dataflow, Group
from fusecost.graph.order import CycleError, producers_first


def in_running_order(flow: Dataflow, groups: Sequence[Group]) -> list[Group] | None:
    """None if they wait for each other. They may be only some of a plan's."""
    home = {tensor: place for place, group in enumerate(groups) for tensor in flow.stores(group)}
    needs = [[home[tensor] for tensor in flow.loads(group) if tensor in home] for group in groups]
    for earlier, later in control_edges(flow, groups):
        needs[later].append(earlier)
    try:
        return [groups[place] for place in producers_first(needs, range(len(groups)))]
    except CycleError:
        return None


def control_edges(flow: Dataflow, groups: Sequence[Group]) -> Iterator[tuple[int, int]]:
    """Between the groups, by their places. A node waits for every copy of one that is recomputed."""
    holders: dict[int, list[int]] = {}
    for place, group in enumerate(groups):
        for number in flow.controlled.intersection(group.nodes):
            holders.setdefault(number, []).append(place)
    for number, places in holders.items():
        awaited = {holder for name in flow.nodes[number].after for holder in holders.get(flow.number[name], ())}
        for place in places:
            yield from ((earlier, place) for earlier in awaited - {place})
