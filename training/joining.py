"""Turns a profile's launches into times of groups of a graph's nodes."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from math import prod
from pathlib import Path
from statistics import median

from fusecost.features.program import program_of
from fusecost.graph.cycles import cycle_through_outside
from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.layouts import tiled_shape
from fusecost.graph.types import Graph
from fusecost.model.targets.registry import compiler_for_device
from fusecost.readers.timings.communication import has_communication
from fusecost.readers.timings.dropped import COMMUNICATION, VIEWS_ALONE
from fusecost.readers.timings.launches import Join, Joined, Launch, Profile
from fusecost.readers.timings.naming import Naming, read_naming
from fusecost.readers.timings.runs import codegen_in
from fusecost.readers.timings.tables import Table
from fusecost.support.errors import InputError, show

_ALONE = Group((0,))


def joined_by_names(profiles: Sequence[Profile], tables: Sequence[Table], how: Join) -> Joined:
    """A kernel that no graph names is a graph by itself, if its shapes were recorded."""
    folders = {profile.path.parent for profile in profiles}
    naming = read_naming(how, [table for table in tables if table.path.parent not in folders])
    joined = Joined(codegen_in(profiles, how))
    if naming is None:
        unnamed = [(profile, profile.launches) for profile in profiles]
        joined.times = _by_signature(unnamed, "no graph names it; give one with --graph")
        return joined
    unnamed = []
    for profile in profiles:
        own = [table for table in tables if table.path.parent == profile.path.parent]
        times, rest = _join(profile, naming.with_tables(own), how.model_id)
        unnamed.append((profile, rest))
        for group, time_us in times.items():
            joined.times[naming.graph, group].append(time_us)
            profile.joined.append((how.graphs[0], naming.graph, group, time_us))
    if not joined.times:
        advice = "with --fused, say which nodes each holds"
        raise InputError(f"no kernel of the profiles is named by {how.graphs[0]}; {advice}")
    joined.warnings += naming.graph.warnings
    if alone := _by_signature(unnamed, "the graph does not name it", how.graphs[0]):
        joined.times |= alone
        joined.warnings.append(f"{len(alone)} kernels that the graph does not name are taken by their own shapes")
    if misfits := [name for profile in profiles for name in profile.misfits]:
        question = "was it profiled at other sizes?"
        joined.warnings.append(f"the outputs of {show(misfits)} differ in size from the graph's; {question}")
    # A graph that is only "for cuda" does not say which compiler it went through.
    compiler = compiler_for_device(naming.graph.compiled_for)
    if not joined.codegen and compiler and compiler.name == compiler.device_kind:
        joined.codegen = compiler.name
    return joined


def signature(graph: Graph, group: Group) -> str:
    """The same for the same ops on the same tensors, in any file: `Mul-3fa9c2d1`."""
    nodes = [dataflow_of(graph).nodes[number] for number in group.nodes]
    described = [(node.op, _plain(graph, node.inputs), _plain(graph, node.outputs)) for node in nodes]
    return f"{nodes[0].op}-{hashlib.sha256(repr(described).encode()).hexdigest()[:8]}"


def _plain(graph: Graph, names: Iterable[str]) -> list[object]:
    return [(tensor.shape, tensor.dtype, tensor.format) for name in names if (tensor := graph.tensors.get(name))]


def _by_signature(
    unnamed: Sequence[tuple[Profile, list[Launch]]], why_unnamed: str, graph_file: Path | None = None
) -> dict[tuple[Graph, Group], list[float]]:
    parsed: dict[object, tuple[Graph, str] | str] = {}
    found: dict[str, tuple[Graph, list[float]]] = {}
    for profile, launches in unnamed:
        own = defaultdict(list)
        for launch in launches:
            if not launch.cells or not launch.has_type:
                profile.drop(launch.place, f"it has no type and shapes, and {why_unnamed}")
                continue
            if launch.cells not in parsed:
                parsed[launch.cells] = _signed(launch.cells.graph)
            if isinstance(kernel := launch.why_never_fused or parsed[launch.cells], str):
                profile.drop(launch.place, kernel)
            else:
                found.setdefault(kernel[1], (kernel[0], []))[1].append(launch.time_us)
                own[kernel[1]].append(launch.time_us)
        profile.joined += [(graph_file, found[name][0], _ALONE, median(times)) for name, times in sorted(own.items())]
    return {(graph, _ALONE): times for _, (graph, times) in sorted(found.items())}


def _signed(make_graph: Callable[[], Graph]) -> tuple[Graph, str] | str:
    """A kernel's own graph and its signature, or why it has none."""
    try:
        graph = make_graph()
        program_of(graph)  # finds the last kinds of fault
    except InputError as error:
        return str(error)
    return graph, signature(graph, _ALONE)


def _join(profile: Profile, naming: Naming, model: str | None) -> tuple[dict[Group, float], list[Launch]]:
    """The times, and the launches that the graph does not name."""
    flow, by_kernel = dataflow_of(naming.graph), defaultdict(list)
    model = _choose_model(profile, naming) if model is None else model
    for launch in profile.launches:
        if launch.model_id in (model, ""):
            by_kernel[launch.kernel].append(launch)
        else:
            profile.drop(launch.place, f"it is of model {show(launch.model_id)}, and the graph of {show(model)}")
    named = {kernel: groups for kernel in by_kernel if (groups := naming.named(model, kernel)) is not None}
    fused = {kernel for kernel, groups in named.items() if groups and _ran_fused(naming, kernel, groups[0], by_kernel)}
    is_fusion_on = any(len(named[kernel][0].nodes) > 1 for kernel in fused)

    kernels_of: dict[Group, list[str]] = defaultdict(list)
    unnamed: list[Launch] = []
    for kernel, launches in by_kernel.items():
        # The compiler numbers the ops that it makes, so with fusion on the same name may be another op.
        is_node = kernel in flow.number and not (is_fusion_on and kernel in named)
        groups = named[kernel] if kernel in fused else [Group((flow.number[kernel],))] if is_node else []
        if not groups and kernel in flow.views:
            profile.drop_all(launches, VIEWS_ALONE)
        elif not groups:
            unnamed += launches
        elif has_communication(naming.graph, groups[0]):
            profile.drop_all(launches, COMMUNICATION)
        elif len(set(program_of(naming.graph).structures(groups))) > 1:
            profile.drop_all(launches, "groups of different shapes share its name, so its time is that of none")
        elif cycle_through_outside(flow, groups[0].nodes, groups[0].writes):
            profile.drop_all(launches, "a path leaves its nodes and comes back, so they are not all that it holds")
        else:
            kernels_of[groups[0]].append(kernel)
    times, tasks = {}, naming.fused_tasks if is_fusion_on else naming.tasks
    for group, kernels in kernels_of.items():
        if fused.issuperset(kernels) and not by_kernel.keys() >= set(naming.kernels.get(group, ())):
            launches = [launch for kernel in kernels for launch in by_kernel[kernel]]
            profile.drop_all(launches, "another kernel of its group is missing from the profile")
        else:
            uses = {kernel: len(named[kernel]) if kernel in fused else 1 for kernel in kernels}
            times[group] = sum(_time_per_use(by_kernel[kernel], tasks, uses[kernel]) for kernel in kernels)
            if len(kernels) == 1 and not _fits(naming.graph, group, by_kernel[kernels[0]]):
                profile.misfits.append(kernels[0])
    return times, unnamed


def _fits(graph: Graph, group: Group, launches: Sequence[Launch]) -> bool:
    """False if the rows record outputs, and none is the size of one of the group's, in any format that the row has."""
    ours = [graph.tensors[name] for n in group.nodes for name in dataflow_of(graph).nodes[n].outputs if name]
    whole = {launch.cells for launch in launches if launch.cells and launch.name == launch.kernel}
    theirs = [tensor for cells in whole for tensor in cells.outputs() if tensor.shape]
    return not theirs or any(
        row.numel in (own.numel, prod(tiled_shape(own.origin or own, row.format, row.shape[-1] or 1) or own.shape))
        for row in theirs
        for own in ours
    )


def _ran_fused(naming: Naming, kernel: str, group: Group, timed: Container[str]) -> bool:
    """A fused op may keep the name of its first part. With fusion off, the other parts have rows of their own."""
    names = dataflow_of(naming.graph).names(group.nodes)
    return kernel not in names or not any(name in timed for name in names if name != kernel)


def _choose_model(profile: Profile, naming: Naming) -> str:
    """Of the models that ran, the one with the most kernels that we know."""
    number = dataflow_of(naming.graph).number
    kernels = {(launch.model_id, launch.kernel) for launch in profile.launches}
    known = Counter(model for model, name in sorted(kernels) if model and (name in number or naming.named(model, name)))
    best = [model for model, count in known.items() if count == max(known.values())]
    if len(best) > 1:
        raise InputError(f"{profile.path}: the graph fits the models {show(best)} equally; choose one with --model-id")
    return best[0] if best else min((model for model, _ in kernels if model), default="")


def _time_per_use(launches: Sequence[Launch], tasks: Counter[str], uses: int) -> float:
    """An op's tasks and slices add up within a pass; the median is over passes."""
    if all(launch.iteration for launch in launches):
        by_iteration: dict[object, float] = defaultdict(float)
        for launch in launches:
            by_iteration[launch.iteration] += launch.time_us
        return median(by_iteration.values()) / uses
    by_slice = defaultdict(list)
    for launch in launches:
        by_slice[launch.name].append(launch.time_us)
    total = 0.0
    for name, times in by_slice.items():
        count = min(tasks[name] or 1, len(times))
        total += median(sum(times[start : start + count]) for start in range(0, len(times) - count + 1, count))
    return total
