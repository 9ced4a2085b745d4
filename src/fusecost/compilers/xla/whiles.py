"""Finds the `while` loops of a module that could each be one kernel, and reads them as a graph of one node a loop."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import jax

from fusecost.compilers.xla.protos import CONTROL, Message
from fusecost.compilers.xla.tally import tally_of
from fusecost.compilers.xla.wholes import can_be_in_whole, is_whole_call
from fusecost.graph.build import build_graph
from fusecost.graph.types import ALREADY_WHOLE, TALLY, Graph, Node, Tensor
from fusecost.readers.hlo.dialect import PREFIX
from fusecost.readers.hlo.trips import known_trips

XLA_DECIDES_FROM = (0, 12)  # this release makes every such loop whole, and none that was tried gained by coming apart
ASSUMED_TRIPS = 16  # of a loop whose end depends on its data
MOST_AMOUNT = 2**53
_END = Tensor((), "bool")


def has_whiles_to_plan(module: Message) -> bool:
    instructions = (each for computation in module.computations for each in computation.instructions)
    return jax.__version_info__ < XLA_DECIDES_FROM and any(each.opcode == "while" for each in instructions)


def read_whiles(module: Message, threads: int) -> Graph | None:
    """A node has the tally of its loop's own kernels over a whole run, and reads the loops that are nested in it."""
    finder = _Finder(module, threads)
    finder.walk(module.entry_computation_id, 1.0, is_whole=False, tally=None, nested=[])
    nodes = finder.nodes
    if all(ALREADY_WHOLE in node.attrs for node in nodes):
        return None
    names = [node.name for node in nodes]
    graph = build_graph("loops", dict.fromkeys(names, _END), nodes, names, compiled_for="xla")
    return replace(graph, fused={name: (name,) for name in names}, threads=threads, compiler_version=jax.__version__)


class _Finder:
    def __init__(self, module: Message, threads: int) -> None:
        self._computations: Mapping[int, Message] = {each.id: each for each in module.computations}
        self._threads = threads
        self.nodes: list[Node] = []  # each after those that are nested in it

    def walk(self, number: int, runs: float, is_whole: bool, tally: Counter[str] | None, nested: list[str]) -> bool:
        """Adds what one computation runs to its loop's `tally` and `nested`. Tells whether a kernel can hold it.

        Outside all loops there is no `tally`, and only loops are looked for.
        """
        computation = self._computations[number]
        fits = tally is not None and can_be_in_whole(computation, self._computations)
        if tally is not None and fits:
            for kind, amount in tally_of(computation, self._computations, self._threads).items():
                tally[kind] += round(amount * runs)
        for caller in [each for each in computation.instructions if each.opcode in CONTROL]:
            if caller.opcode == "while":
                fits &= self._add_loop(caller, runs, is_whole, nested)
                continue
            share, is_in_whole = runs / len(caller.called_computation_ids), is_whole or is_whole_call(caller)
            for called in caller.called_computation_ids:
                fits &= self.walk(called, share, is_in_whole, tally, nested)
        return fits

    def _add_loop(self, loop: Message, runs: float, is_whole: bool, siblings: list[str]) -> bool:
        trips = known_trips(loop.backend_config.decode(errors="replace"))
        runs = min(runs * (ASSUMED_TRIPS if trips is None else trips), MOST_AMOUNT)
        tally, nested = Counter[str](), list[str]()
        fits = all([self.walk(called, runs, is_whole, tally, nested) for called in loop.called_computation_ids])
        if fits:
            amounts = {kind: min(amount, MOST_AMOUNT) for kind, amount in sorted(tally.items()) if amount}
            attrs = {TALLY: amounts, **({ALREADY_WHOLE: 1} if is_whole else {})}
            self.nodes.append(Node(loop.name, f"{PREFIX}while", tuple(nested), (loop.name,), attrs))
            siblings.append(loop.name)
        return fits
