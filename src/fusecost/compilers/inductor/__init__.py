"""PyTorch's Inductor, as two compilers: its C++ for CPUs and its Triton for GPUs. `backend` enforces plans on both."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType

from fusecost.compilers.inductor import lowering
from fusecost.compilers.inductor.changes import KINDS
from fusecost.compilers.inductor.default_fusion import default_groups
from fusecost.compilers.inductor.prices import prior_prices
from fusecost.features.featurizer import Rows
from fusecost.graph.changes.splitting import Split
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.overwrites import overwrites
from fusecost.graph.types import Graph, Mark
from fusecost.model.targets.compiler import Compiler, Hardware
from fusecost.model.targets.device import Device
from fusecost.model.targets.rules import LinkedLoops, RuleSet
from fusecost.model.targets.scalings import cpu_scalings
from fusecost.model.targets.timing import Timer, TimerNeeds

_ENVIRONMENT = {
    # Freed memory stays mapped, as it does in a program that has warmed up, so that page faults are not timed.
    "MALLOC_MMAP_THRESHOLD_": str(2**30),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}


class _Inductor(Compiler):
    is_triton: bool
    rules_name = "inductor"
    is_one_kernel = False
    column_words = MappingProxyType({"kernels.split": "reductions that are split in two"})
    change_kinds = (*KINDS, Split())  # the last is for graphs that another compiler has fused

    def rule_set(self) -> RuleSet:
        return LinkedLoops(generated=lowering.GENERATED)

    def prior_prices(self) -> dict[str, float]:
        return prior_prices(self.is_triton)

    def rows(self, graph: Graph, groups: Sequence[Group], target: Hardware) -> Rows:
        return lowering.rows(graph, groups, target, self.is_triton)

    def repeats(self, graph: Graph, group: Group, target: Hardware) -> list[float]:
        return lowering.repeats(graph, group, target, self.is_triton)

    def default_groups(self, graph: Graph, marks: Mapping[str, Mark], target: Hardware) -> list[Group] | None:
        flow = dataflow_of(graph)
        if any([node.after and not overwrites(node) for node in flow.nodes]):  # the graph is another compiler's
            return None
        everything = Group(tuple(range(len(flow.nodes))), marks=frozenset(marks.items()))
        return default_groups(flow, marks, lowering.stored_values(graph, everything, target, self.is_triton))

    def timer(self, threads: int) -> Timer:
        from fusecost.compilers.inductor.timing.timer import InductorTimer  # it imports PyTorch

        return InductorTimer(self.device_kind, threads)


class Cpp(_Inductor):
    name = "cpp"
    is_triton = False
    device = Device(cores=1, threads=1, vector_bytes=32)  # one thread with AVX2
    device_kind = "cpu"
    title = "Inductor on a CPU"
    default_model = "inductor-cpu"
    scalings = cpu_scalings()
    timer_needs = TimerNeeds(
        extra="torch",
        environment=_ENVIRONMENT,
        forks=True,
        confirming_seconds=4.0,
        batch_seconds=0.7,
        node_seconds=0.004,
    )

    def prepare_fork(self) -> None:
        from fusecost.compilers.inductor.timing.cpu import warm_up  # it imports PyTorch

        warm_up()


class Triton(_Inductor):
    name = "triton"
    is_triton = True
    device = Device(cores=132, threads=132 * 2048, vector_bytes=16)  # an H200
    device_kind = "cuda"
    title = "Inductor on a GPU"
    default_model = "inductor-h200"
    timer_needs = TimerNeeds(extra="torch", environment=_ENVIRONMENT, gpus=1, workers=8, max_bytes=2 << 30)
