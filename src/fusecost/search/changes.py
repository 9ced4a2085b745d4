"""Changes to the marks on a graph, each with the few kernels that it touches."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from fusecost.features.program import program_of
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.own_kernels import own_kernels
from fusecost.graph.types import Graph, Mark, Tensor
from fusecost.model.targets.target import Target
from fusecost.search.amend import UNMARKABLE
from fusecost.search.splitting import LEAST_ELEMENTS, kernel_of, may_store, plain_kernels
from fusecost.support.errors import InputError

MAX_CONTEXT_NODES = 64

Marks = Mapping[str, Mark]
Structures = tuple[int, int]  # of a change's kernels, before and after


class Change(NamedTuple):
    """The two groups have the same nodes and results, and differ only in their marks."""

    marks: Marks  # `inline` takes one away
    before: Group
    after: Group
    kernels: frozenset[int]  # the places in its MarkedGraph of those that it touches


class Timed(NamedTuple):
    before_us: float
    after_us: float

    @property
    def speedup(self) -> float:
        return self.before_us / self.after_us


def structures_of(graph: Graph, change: Change) -> Structures:
    before, after = program_of(graph).structures([change.before, change.after])
    return before, after


def changed(marks: Marks, change: Marks) -> dict[str, Mark]:
    return {tensor: mark for tensor, mark in {**marks, **change}.items() if mark != "inline"}


class MarkedGraph:
    """A graph with the kernels that its compiler makes under some marks."""

    def __init__(self, graph: Graph, marks: Marks, target: Target) -> None:
        self.graph, self.marks, self._flow = graph, marks, dataflow_of(graph)
        self.kernels = _split_kernels(graph, marks) if graph.fused else _predicted_kernels(graph, marks, target)
        self._holders: dict[int, set[int]] = {}  # by node
        self._loaders: dict[str, set[int]] = {}  # by tensor
        for place, kernel in enumerate(self.kernels):
            for number in kernel.nodes:
                self._holders.setdefault(number, set()).add(place)
            for tensor in self._flow.loads(kernel):
                self._loaders.setdefault(tensor, set()).add(place)
        self._stored = {tensor for kernel in self.kernels for tensor in self._flow.stores(kernel)}
        self._stored.update(tensor for kernel in self.kernels for tensor, _ in kernel.marks)

    def change(self, marks: Marks) -> Change:
        places = frozenset().union(*(self._touched(tensor) for tensor in marks))
        places |= self._sharing_a_layout(places)
        kernels = [self.kernels[place] for place in places]
        nodes = {number for kernel in kernels for number in kernel.nodes}
        written = {tensor for kernel in kernels for tensor in self._flow.stores(kernel)}
        writes = frozenset(t for t in written if t in self._flow.results or not self._loaders.get(t, set()) <= places)

        def under(its_marks: Marks) -> Group:
            inside = frozenset(pair for pair in its_marks.items() if self._flow.writer[pair[0]] in nodes)
            return Group(tuple(sorted(nodes)), writes, inside)

        return Change(marks, under(self.marks), under(changed(self.marks, marks)), places)

    def steps_to(self, marks: Marks) -> list[Change]:
        """Those that lead to these marks, as parts that touch no kernel in common."""
        wanted: dict[str, Mark] = {**dict.fromkeys(self.marks, "inline"), **marks}
        parts: list[tuple[set[int], dict[str, Mark]]] = []
        for tensor, mark in sorted(wanted.items()):
            if mark != self.marks.get(tensor, "inline") and (places := set(self._touched(tensor))):
                joined = {tensor: mark}
                for part in [part for part in parts if not places.isdisjoint(part[0])]:
                    parts.remove(part)
                    places |= part[0]
                    joined |= part[1]
                parts.append((places, joined))
        return [self.change(joined) for _, joined in parts]

    def single_marks(self, places: Iterable[int]) -> Iterator[tuple[str, Mark]]:
        """Every other mark that one value of these kernels could have."""
        for number in sorted({number for place in places for number in self.kernels[place].nodes}):
            read = [tensor for tensor in self._flow.nodes[number].outputs if tensor in self._flow.readers]
            if len(read) == 1 and self.graph.tensors[read[0]].numel:
                yield from ((read[0], mark) for mark in self._other_marks(number, read[0]))

    def _other_marks(self, number: int, tensor: str) -> list[Mark]:
        flow, is_stored = self._flow, tensor in self._stored
        options: list[Mark] = ["inline"] if tensor in self.marks else []
        if self.graph.fused:
            is_large = self.graph.tensors[tensor].numel >= LEAST_ELEMENTS
            return ["cut"] if not is_stored and is_large and may_store(flow, number) else options
        if flow.ops[number].form in UNMARKABLE or number in flow.library_calls | flow.unrepeatable:
            return options
        is_read_inside = any(self._holders[number] & self._holders[reader] for reader in flow.readers[tensor])
        if is_read_inside and self.marks.get(tensor) != "cut":
            options.append("cut")
        # Storing differs from cutting only if there are readers that it could share a loop with.
        if len(flow.consumers[number]) > 1 and (not is_stored or self.marks.get(tensor) == "cut"):
            options.append("store")
        return options

    def _sharing_a_layout(self, places: frozenset[int]) -> set[int]:
        """A compiler that has yet to fuse may lay a value out anew, to suit its writer and its readers together."""
        flow, found = self._flow, set[int]()
        for kernel in [] if self.graph.fused else [self.kernels[place] for place in places]:
            for name in flow.writer.keys() & {*flow.loads(kernel), *flow.stores(kernel)}:
                if name not in flow.results and _is_permuted(self.graph.tensors[name]):
                    found |= self._holders[flow.writer[name]] | self._loaders.get(name, set())
        found = {place for place in found if flow.library_calls.isdisjoint(self.kernels[place].nodes)}
        return found if sum(len(self.kernels[place].nodes) for place in found) <= MAX_CONTEXT_NODES else set()

    def _touched(self, tensor: str) -> set[int]:
        """A marked value may go back into the kernels that load it, unless a library runs those."""
        places = self._holders.get(self._flow.writer[tensor], set())
        if tensor not in self.marks:
            return places
        library = self._flow.library_calls
        return places | {each for each in self._loaders.get(tensor, ()) if library.isdisjoint(self.kernels[each].nodes)}


def _is_permuted(tensor: Tensor) -> bool:
    strides = [stride for size, stride in zip(tensor.shape, tensor.strides or ()) if size > 1]
    return strides != sorted(strides, reverse=True)


def _predicted_kernels(graph: Graph, marks: Marks, target: Target) -> list[Group]:
    if (groups := target.compiler.default_groups(graph, marks, target)) is None:
        raise InputError("the compiler's own fusion is not known for this graph and model")
    return groups


def _split_kernels(graph: Graph, marks: Marks) -> list[Group]:
    """Of a graph that its compiler has already fused, those that can be split."""
    flow = dataflow_of(graph)
    own = [Group(nodes, frozenset(flow.nodes[nodes[-1]].outputs)) for nodes in own_kernels(graph)]
    plain, stored = plain_kernels(flow, own)
    added = {flow.writer[tensor] for tensor in marks}
    return [kernel_of(flow, root, stored | added) for root in sorted({*plain, *added})]
