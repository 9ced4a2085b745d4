"""Reads the profiles of one device as one data set."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any

from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.ops.kinds import Compute
from fusecost.graph.types import Graph
from fusecost.model.targets.registry import FOR_UNKNOWN, find_compiler
from fusecost.model.targets.target import Target
from fusecost.readers.timings.dropped import describe_dropped
from fusecost.readers.timings.launches import Join, Profile
from fusecost.readers.timings.runs import joined_by_content, read_runs
from fusecost.support.errors import InputError
from fusecost.training.dataset import Region, TimedPair, Timing
from fusecost.training.joining import joined_by_names, signature


@dataclass(frozen=True)
class Profiled:
    target: Target
    measured: list[Timing]
    dropped: list[dict[str, Any]]
    warnings: list[str]
    is_compiler_open: bool = False  # nothing says what made the kernels
    summaries: Sequence[str] = ()  # of how much of each profile was joined
    runs: Sequence[Profile] = ()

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
                "nodes": dataflow_of(fused.graph).names(fused.group.nodes),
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


def read_profiles(paths: Sequence[Path], how: Join) -> Profiled:
    profiles, tables = read_runs(paths)
    joined = joined_by_content(profiles, tables, how) or joined_by_names(profiles, tables, how)
    timings = [Timing(*kernel, median(times), signature=signature(*kernel)) for kernel, times in joined.times.items()]
    dropped = [entry for profile in profiles for entry in profile.dropped.report()]
    if not timings:
        why = describe_dropped(max(dropped, key=lambda entry: entry["count"])) if dropped else "they have no rows"
        raise InputError(f"the profiles give no timings: {why}")
    warnings = list(dict.fromkeys(joined.warnings))
    devices = sorted({profile.device for profile in profiles} - {""})
    if len(devices) > 1:
        warnings.append(f"the profiles are of different devices ({'; '.join(devices)}); a model is for one")
    if is_open := not (joined.codegen or joined.compiler):
        warnings.append(
            f"the profiles do not say what made their kernels, so {FOR_UNKNOWN} is assumed; --codegen chooses"
        )
    compiler = find_compiler(joined.codegen or FOR_UNKNOWN)
    description = {"name": f"profiled-{compiler.name}", "codegen": compiler.name, "split": "signature"}
    in_words = {"device": compiler.device_name or "; ".join(devices), "compiler": joined.compiler}
    target = Target(description | {key: text for key, text in in_words.items() if text})
    return Profiled(target, timings, dropped, warnings, is_open, joined.summaries, profiles)
