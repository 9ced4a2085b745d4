"""Turns the profiles of ONNX Runtime's sessions into times of groups of the original models' nodes."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import median
from typing import NamedTuple

from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.types import Graph, Shape
from fusecost.readers.onnx.runtime.holding import MISFIT, UNSURE, Holdings, Seen
from fusecost.readers.onnx.runtime.model_files import FileNode, OnnxFile
from fusecost.readers.onnx.runtime.sessions import Kernel, Session, SessionRun
from fusecost.readers.source import Dims
from fusecost.readers.timings.dropped import IMPOSSIBLE_TIME, is_possible
from fusecost.readers.timings.launches import Join, Joined
from fusecost.support.errors import InputError, show

_SAVE_IT = "give --fused the model that the same session saved to its `optimized_model_filepath`"
_NOT_A_NODE = "the model has no such node"
_NOT_ON_CPU = "it did not run on the CPU provider, so its time may be only that of a launch"
_IN_PART = "another kernel of its node has no time"
_WARM_UP = "the first run warms up"


class _Pair(NamedTuple):
    executed: OnnxFile
    original: OnnxFile


class _Outcome(NamedTuple):
    launches: list[Kernel]  # of one kernel
    time_us: float
    group: Group | str  # or why it has none


def join_sessions(sessions: Sequence[Session], how: Join) -> Joined:
    """A group has one time from each profile."""
    if how.model_id:
        raise InputError("--model-id is for Ascend's profiles; ONNX Runtime's are matched to their models by content")
    if not how.graphs:
        raise InputError(f"{sessions[0].path} is ONNX Runtime's profile; give the model that it ran with --graph")
    originals, optimised = list(map(OnnxFile, how.graphs)), list(map(OnnxFile, how.fused))
    pairs = [_Pair(file, original) for file in optimised for original in originals if file.has_interface_of(original)]
    for file in optimised:
        if not any(pair.executed is file for pair in pairs):
            raise InputError(f"{file.path} has other inputs or outputs than any model given with --graph")
        if not any(file.is_all_of(_fullest_run(session)) for session in sessions):
            raise InputError(f"no profile ran the nodes of {file.path}; {_SAVE_IT}")
    pairs += [_Pair(original, original) for original in originals]
    joined = Joined(how.codegen, compiler="ONNX Runtime")
    for session in sessions:
        _join(session, _choose(session, pairs, how.dims), how.dims, joined)
    return joined


def _fullest_run(session: Session) -> SessionRun:
    return max(reversed(session.runs), key=len)


def _choose(session: Session, pairs: Sequence[_Pair], dims: Dims) -> _Pair:
    """An optimised model must be all that ran, since a kernel of the same name may hold more at another level."""
    run = _fullest_run(session)
    fitting = [pair for pair in pairs if pair.executed.is_all_of(run)]
    if not fitting:
        unoptimised = [pair for pair in pairs if pair.executed is pair.original]
        fitting = [pair for pair in unoptimised if 2 * len(pair.executed.nodes_of(run)) > len(run)]
    if not fitting:
        raise InputError(f"most kernels of {session.path} are nodes of no model that was given; {_SAVE_IT}")
    return max(fitting, key=lambda pair: _count_joined(run, pair, dims)) if len(fitting) > 1 else fitting[0]


def _count_joined(run: SessionRun, pair: _Pair, dims: Dims) -> int:
    nodes = pair.executed.nodes_of(run)
    try:
        holdings = _holdings(pair, pair.executed.input_shapes(run, nodes), dims)
    except InputError:  # another model's sizes need not suit it
        return -1
    return sum(isinstance(_group_of(kernel, nodes, holdings), Group) for kernel in run)


def _holdings(pair: _Pair, input_shapes: Mapping[str, Shape], dims: Dims) -> Holdings:
    return Holdings(*(file.graph({**dims, **file.dims(input_shapes)}) for file in pair))


def _group_of(kernel: Kernel, nodes: Mapping[str, FileNode], holdings: Holdings) -> Group | str:
    if not kernel.is_on_cpu:
        return _NOT_ON_CPU
    if kernel.name not in nodes:
        return _NOT_A_NODE
    return holdings.group_of(Seen(kernel.inputs, kernel.outputs), nodes[kernel.name].outputs)


def _join(session: Session, pair: _Pair, dims: Dims, joined: Joined) -> None:
    nodes = pair.executed.nodes_of(_fullest_run(session))
    outcomes = []
    for shapes, runs in _steady_runs(session, pair, nodes, dims):
        try:
            holdings = _holdings(pair, shapes, dims)
        except InputError as error:  # sizes are read from kernels, which may be those that it lacks
            raise error if pair.executed.is_all_of(runs[0]) else InputError(f"{error}; or {_SAVE_IT}") from None
        found = _outcomes(runs, nodes, holdings)
        for group, time_us in _times(found, holdings).items():
            joined.times[holdings.original, group].append(time_us)
            session.joined.append((pair.original.path, holdings.original, group, time_us))
        outcomes += found
        joined.warnings += holdings.original.warnings
        if pair.executed is pair.original and (idle := _never_ran(holdings.original, nodes)):
            joined.warnings.append(f"{session.path} has no kernel for {show(idle)}; if those were fused, {_SAVE_IT}")
    for each in outcomes:
        if isinstance(each.group, str):
            session.drop_all(each.launches, each.group)
    joined.summaries.append(f"{session.path}: joined {_share(outcomes)}, to {pair.original.path}")
    if doubtful := {each.launches[0].name for each in outcomes if each.group in (UNSURE, MISFIT, _NOT_A_NODE)}:
        joined.warnings.append(f"{session.path}: these kernels could not be joined: {show(sorted(doubtful))}")
    if len(session.runs) == 1:
        joined.warnings.append(f"{session.path} has one run, whose times include warming up; profile several")


def _outcomes(runs: Sequence[SessionRun], nodes: Mapping[str, FileNode], holdings: Holdings) -> list[_Outcome]:
    outcomes = []
    for launches in _by_kernel(runs):
        time_us = median(launch.time_us for launch in launches)
        group = _group_of(launches[0], nodes, holdings)
        outcomes.append(_Outcome(launches, time_us, group if is_possible(time_us) else IMPOSSIBLE_TIME))
    counts = Counter(each.group for each in outcomes)
    in_part = {group for group in counts if isinstance(group, Group) and holdings.steps_of(group) > counts[group]}
    return [each._replace(group=_IN_PART) if each.group in in_part else each for each in outcomes]


def _times(outcomes: Sequence[_Outcome], holdings: Holdings) -> dict[Group, float]:
    by_group = defaultdict(list)
    for each in outcomes:
        if isinstance(each.group, Group):
            by_group[each.group].append(each.time_us)
    return {group: sum(times) if holdings.steps_of(group) else median(times) for group, times in by_group.items()}


def _share(outcomes: Sequence[_Outcome]) -> str:
    used = [each for each in outcomes if isinstance(each.group, Group)]
    share = sum(each.time_us for each in used) / (sum(each.time_us for each in outcomes) or 1)
    used_count, count = (len({each.launches[0].name for each in some}) for some in (used, outcomes))
    return f"{used_count} of {count} kernels, with {share:.1%} of the time"


def _steady_runs(
    session: Session, pair: _Pair, nodes: Mapping[str, FileNode], dims: Dims
) -> list[tuple[dict[str, Shape], list[SessionRun]]]:
    """By the shapes of the model's inputs. The first run at each is left out, where there is another to go by."""
    by_shapes: dict[frozenset[tuple[str, Shape]], list[SessionRun]] = defaultdict(list)
    for run in session.runs:
        by_shapes[frozenset(pair.executed.input_shapes(run, nodes).items())].append(run)
    steady = []
    for shapes, runs in by_shapes.items():
        if any(dims.get(symbol, size) != size for symbol, size in pair.original.dims(dict(shapes)).items()):
            session.drop_all([kernel for run in runs for kernel in run], "it ran at other sizes than --dim gives")
            continue
        if len(runs) > 1 or (runs[0] is session.runs[0] and len(session.runs) > 1):
            session.drop_all(runs.pop(0), _WARM_UP)
        if runs:
            steady.append((dict(shapes), runs))
    return steady


def _by_kernel(runs: Sequence[SessionRun]) -> list[list[Kernel]]:
    """A kernel whose sizes depend on the data counts as another for each of them."""
    launches: dict[object, list[Kernel]] = defaultdict(list)
    for run in runs:
        for kernel in run:
            launches[kernel.name, kernel.inputs, kernel.outputs].append(kernel)
    return list(launches.values())


def _never_ran(graph: Graph, nodes: Mapping[str, FileNode]) -> list[str]:
    written = {name for node in nodes.values() for name in node.outputs}
    return [node.name for node in dataflow_of(graph).nodes if written.isdisjoint(node.outputs)]
