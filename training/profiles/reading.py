"""Reads the profiles of one device as one data set."""

import gzip
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from statistics import median
from typing import Any

from fusecost.graph.dataflow import Group, dataflow_of
from fusecost.graph.ops.kinds import Compute
from fusecost.graph.types import Graph
from fusecost.model.targets.compiler import Compiler
from fusecost.model.targets.registry import FOR_UNKNOWN, compiler_for_device, find_compiler
from fusecost.model.targets.target import Target
from fusecost.readers.loading import is_json, read_file
from fusecost.readers.source import Dims
from fusecost.support.errors import InputError, show
from fusecost.support.json_text import parse_json
from fusecost.training.dataset import Region, TimedPair, Timing
from fusecost.training.dropped import describe_dropped
from fusecost.training.profiles.ascend.cells import graph_of
from fusecost.training.profiles.ascend.exports import exported_tables
from fusecost.training.profiles.inductor.kernel_names import compiler_of
from fusecost.training.profiles.joining import join
from fusecost.training.profiles.kernel_tables import ABSENT, is_fusion_table, profile_of, read_kernel_table
from fusecost.training.profiles.launches import Cells, Launch, Profile
from fusecost.training.profiles.naming import Naming
from fusecost.training.profiles.onnx_runtime import joining as onnx_runtime
from fusecost.training.profiles.onnx_runtime.sessions import Session, is_session, read_session
from fusecost.training.profiles.signatures import signature
from fusecost.training.profiles.traces import read_trace
from fusecost.training.tables import Table

MAX_TRACE_BYTES = 2**31  # once unpacked
_SLICE = re.compile(r"_slice_\d+(_\d+)?")
_ALONE = Group((0,))


@dataclass(frozen=True)
class Join:
    """What profiles and plain tables are read with."""

    graph: Path | Sequence[Path] | None = None
    fused: Sequence[Path] = ()  # what says which nodes each kernel holds
    dims: Dims = field(default_factory=dict)
    model_id: str | None = None
    codegen: str | None = None

    @property
    def graphs(self) -> list[Path]:
        return [self.graph] if isinstance(self.graph, Path) else list(dict.fromkeys(self.graph or ()))


@dataclass(frozen=True)
class Profiled:
    target: Target
    measured: list[Timing]
    dropped: list[dict[str, Any]]
    warnings: list[str]
    is_compiler_open: bool = False  # nothing says what made the kernels
    summaries: Sequence[str] = ()  # of how much of each profile was joined

    def timings(self) -> list[Timing]:
        return self.measured

    def pairs(self) -> list[TimedPair]:
        return []

    def regions(self) -> list[Region]:
        return []

    def merges(self) -> list[Sequence[Timing]]:
        """Each fused kernel after its parts, where those were timed too."""
        return [[*parts, fused] for fused, parts, missing in self._apart if parts and not missing]

    @cached_property
    def _apart(self) -> list[tuple[Timing, list[Timing], list[int]]]:
        """Each fused kernel, the smallest timed groups within it, and its nodes that should have a time too."""
        starting_at = defaultdict(list)
        for each in sorted(self.measured, key=lambda each: len(each.group.nodes)):
            starting_at[each.graph, each.group.nodes[0]].append(each)
        found = []
        for fused in (each for each in self.measured if len(each.group.nodes) > 1):
            left, parts = set(fused.group.nodes), []
            for number in fused.group.nodes:
                within = (
                    p for p in starting_at[fused.graph, number] if p is not fused and left.issuperset(p.group.nodes)
                )
                if part := next(within, None):
                    parts.append(part)
                    left.difference_update(part.group.nodes)
            found.append((fused, parts, [number for number in sorted(left) if not _may_be_folded(fused.graph, number)]))
        return found

    def report(self) -> dict[str, Any]:
        gains = [
            {
                "nodes": [dataflow_of(fused.graph).nodes[number].name for number in fused.group.nodes],
                "fused_us": fused.time_us,
                "apart_us": (apart := sum(part.time_us for part in parts)),
                "gain_us": apart - fused.time_us,
            }
            for *parts, fused in self.merges()
        ]
        return {"dropped": self.dropped, "gains": gains}

    def notes(self) -> list[str]:
        notes = [*map(describe_dropped, self.dropped), *self.summaries]
        notes += [f"warning: {warning}" for warning in self.warnings]
        groups = sum(len(each.group.nodes) > 1 for each in self.measured)
        notes.append(f"the profiles give {len(self.measured)} timings, {groups} of them of fused groups")
        if gains := self.report()["gains"]:
            apart, together = (sum(gain[key] for gain in gains) for key in ("apart_us", "fused_us"))
            notes.append(f"measured gains: {len(gains)} fusions take {together:,.1f} us, against {apart:,.1f} us apart")
        for fused, parts, missing in self._apart:
            if not parts or not missing:
                continue
            flow = dataflow_of(fused.graph)
            notes.append(f"no gain is known for {flow.show(fused.group.nodes)}: {flow.show(missing)} never ran apart")
        return notes


def _may_be_folded(graph: Graph, number: int) -> bool:
    """Whether the compiler may give a node no kernel even with fusion off: it relabels memory, or goes into weights."""
    node, op = dataflow_of(graph).nodes[number], dataflow_of(graph).ops[number]
    is_affine = op.name in ("add", "sub", "mul", "fma") and any(graph.tensors[t].constant for t in node.inputs if t)
    return is_affine or op.compute is Compute.RESHAPE or op.name in ("batch_norm", "bias_add", "dropout")


def _read_runs(paths: Sequence[Path]) -> tuple[list[Profile], list[Table]]:
    """A large table comes in slices, which are one run."""
    runs: dict[Path, Profile] = {}
    tables = []
    for path in dict.fromkeys(file for each in paths for file in (exported_tables(each) if each.is_dir() else [each])):
        if isinstance(read := _read_file(path), Table):
            tables.append(read)
        elif (run := runs.setdefault(path.with_name(_SLICE.sub("", path.name)), read)) is not read:
            run.extend(read)
    return list(runs.values()), tables


def read_profiles(paths: Sequence[Path], how: Join) -> Profiled:
    profiles, tables = _read_runs(paths)
    if sessions := [profile for profile in profiles if isinstance(profile, Session)]:
        if len(sessions) < len(profiles) or tables:
            raise InputError(f"{sessions[0].path} is ONNX Runtime's profile and others are not; train a model for each")
        return _of_sessions(sessions, how)
    folders = {profile.path.parent for profile in profiles}
    naming = _naming(how, [table for table in tables if table.path.parent not in folders])
    joined: dict[Group, list[float]] = defaultdict(list)
    unnamed = []
    for profile in profiles:
        own = [table for table in tables if table.path.parent == profile.path.parent]
        times, rest = join(profile, naming.with_tables(own), how.model_id) if naming else ({}, profile.launches)
        unnamed.append(rest)
        for group, time_us in times.items():
            joined[group].append(time_us)
    by_signature = list(_by_signature(profiles, unnamed, has_graph=naming is not None))
    timings = [_timing(naming.graph, group, times) for group, times in joined.items() if naming] + by_signature
    dropped = [entry for profile in profiles for entry in profile.dropped.report()]
    if naming and not joined:
        raise InputError(
            f"no kernel of the profiles is named by {how.graphs[0]}; with --fused, say which nodes each holds"
        )
    if not timings:
        raise _no_timings(dropped)
    devices = sorted({profile.device for profile in profiles} - {""})
    warnings = list(naming.graph.warnings) if naming else []
    if len(devices) > 1:
        warnings.append(f"the profiles are of different devices ({'; '.join(devices)}); a model is for one")
    if naming and by_signature:
        warnings.append(f"{len(by_signature)} kernels that the graph does not name are taken by their own shapes")
    if misfits := [name for profile in profiles for name in profile.misfits]:
        warnings.append(
            f"the outputs of {show(misfits)} differ in size from the graph's; was it profiled at other sizes?"
        )
    compiler = _compiler(profiles, how, naming)
    if compiler is None:
        warnings.append(
            f"the profiles do not say what made their kernels, so {FOR_UNKNOWN} is assumed; --codegen chooses"
        )
    target = _target(compiler or find_compiler(FOR_UNKNOWN), devices)
    return Profiled(target, timings, dropped, warnings, is_compiler_open=compiler is None)


def _of_sessions(sessions: list[Session], how: Join) -> Profiled:
    if how.model_id:
        raise InputError("--model-id is for Ascend's profiles; ONNX Runtime's are matched to their models by content")
    joined = onnx_runtime.join_sessions(sessions, how.graphs, how.fused, how.dims)
    timings = [_timing(graph, group, times) for (graph, group), times in joined.times.items()]
    dropped = [entry for session in sessions for entry in session.dropped.report()]
    if not timings:
        raise _no_timings(dropped)
    target = _target(find_compiler(how.codegen or FOR_UNKNOWN), []).stating(compiler=onnx_runtime.COMPILER)
    return Profiled(target, timings, dropped, list(dict.fromkeys(joined.warnings)), summaries=joined.summaries)


def _no_timings(dropped: list[dict[str, Any]]) -> InputError:
    why = describe_dropped(max(dropped, key=lambda entry: entry["count"])) if dropped else "they have no rows"
    return InputError(f"the profiles give no timings: {why}")


def _compiler(profiles: list[Profile], how: Join, naming: Naming | None) -> Compiler | None:
    stated = next((profile.compiler for profile in profiles if profile.compiler), how.codegen)
    if name := stated or compiler_of(launch.name for profile in profiles for launch in profile.launches):
        return find_compiler(name)
    # A graph that is only "for cuda" does not say which compiler it went through.
    compiler = compiler_for_device(naming.graph.compiled_for) if naming else None
    return compiler if compiler and compiler.name == compiler.device_kind else None


def _target(compiler: Compiler, devices: list[str]) -> Target:
    name, device = compiler.name, compiler.device_name or "; ".join(devices)
    described = {"name": f"profiled-{name}", "codegen": name, "rules": compiler.rules_name, "split": "signature"}
    return Target(described | ({"device": device} if device else {}))


def _read_file(path: Path) -> Profile | Table:
    with path.open("rb") as file:
        start = file.read(4096)
    if not (is_packed := start.startswith(b"\x1f\x8b")) and not is_json(start):
        table = read_kernel_table(path)
        return table if is_fusion_table(table) else profile_of(table)
    try:
        with (gzip.open if is_packed else open)(path, "rb") as stream:
            content = stream.read(MAX_TRACE_BYTES + 1) if is_packed else stream.read()
        if len(content) > MAX_TRACE_BYTES:
            raise InputError(f"it is over {MAX_TRACE_BYTES >> 30} GiB; profile fewer steps")
        document = parse_json(content, allow_repeats=True)  # PyTorch repeats some of an event's arguments
    except (gzip.BadGzipFile, EOFError, zlib.error, InputError) as error:
        raise InputError(f"{path}: {error}") from None
    return read_session(path, document) if is_session(document) else read_trace(path, document)


def _naming(how: Join, fusion_tables: list[Table]) -> Naming | None:
    if not how.graphs:
        if how.fused or how.model_id or how.dims:
            raise InputError("--fused, --model-id and --dim need the graph that was profiled; give it with --graph")
        return None
    if len(how.graphs) > 1:
        raise InputError("these profiles take one --graph; `featurize` each graph's, and train on the rows")
    source = read_file(how.graphs[0])
    naming = Naming.of(source, source.bind(how.dims))
    for table in fusion_tables:
        naming.add_table(table)
    for path in how.fused:
        naming.add_file(path)
    return naming


def _timing(graph: Graph, group: Group, times: list[float]) -> Timing:
    return Timing(graph, group, median(times), signature=signature(graph, group))


def _by_signature(profiles: list[Profile], launches: list[list[Launch]], has_graph: bool) -> Iterator[Timing]:
    @cache
    def parsed(cells: Cells) -> tuple[Graph, str] | str:
        try:
            return (graph := graph_of(cells)), signature(graph, _ALONE)
        except InputError as error:
            return str(error)

    found: dict[str, tuple[Graph, list[float]]] = {}
    for profile, its_launches in zip(profiles, launches):
        for launch in its_launches:
            if launch.cells is None or launch.cells.type.upper() in ABSENT:
                hint = "the graph does not name it" if has_graph else "no graph names it; give one with --graph"
                profile.drop(launch.place, f"it has no type and shapes, and {hint}")
            elif launch.engine.replace("_", "") == "AICPU":
                profile.drop(launch.place, "it ran on the AI CPU, which takes no part in fusion")
            elif isinstance(kernel := parsed(launch.cells), str):
                profile.drop(launch.place, kernel)
            else:
                found.setdefault(kernel[1], (kernel[0], []))[1].append(launch.time_us)
    for name in sorted(found):
        yield _timing(found[name][0], _ALONE, found[name][1])
