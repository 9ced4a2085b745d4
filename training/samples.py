"""Timings as feature rows: all that fitting needs, whether it came from a data set or from a libsvm file."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from fusecost.features import schema
from fusecost.features.featurizer import Rows, empty_rows
from fusecost.graph.types import Graph
from fusecost.model.analytical import Vector
from fusecost.model.targets.device import Device
from fusecost.model.targets.target import Target
from fusecost.support.errors import InputError, show
from fusecost.training.dataset import TimedPair, Timing
from fusecost.training.unions import unions

Mask = NDArray[np.bool_]

_OP_COLUMNS = [index for index, name in enumerate(schema.COLUMNS) if name.startswith("op.")]
_PROBED = schema.COLUMN_INDEX["device.probed"]
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Samples:
    target: Target
    rows: Rows
    times: Vector
    families: NDArray[np.str_]
    merges: NDArray[np.intp]  # (left, right, fused) row numbers of groups that were timed apart and together
    batches: NDArray[np.intp]  # equal for rows that were timed together; -1 where that is not known
    sources: NDArray[np.intp]  # which of the joined data sets each row is from
    # (before, after) row numbers of the kernels of a change, which were timed together
    pairs: NDArray[np.intp] = field(default_factory=lambda: np.empty((0, 2), np.intp), kw_only=True)
    nodes: NDArray[np.intp] | None = field(default=None, kw_only=True)  # how many each row's group has, if known
    devices: Mapping[int, Device] = field(default_factory=dict, kw_only=True)  # by source; else the target's

    @property
    def decisions(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The merges and the pairs. In each, the last row is weighed against the sum of those before it."""
        return self.merges, self.pairs

    def select(self, keep: Mask) -> "Samples":
        if keep.all():
            return self
        merges, pairs = ((np.cumsum(keep) - 1)[each[keep[each].all(axis=1)]] for each in self.decisions)
        rows, times, families = self.rows[keep], self.times[keep], self.families[keep]
        nodes = None if self.nodes is None else self.nodes[keep]
        batches, sources = self.batches[keep], self.sources[keep]
        return Samples(
            self.target, rows, times, families, merges, batches, sources, pairs=pairs, nodes=nodes, devices=self.devices
        )

    def probed(self) -> Mask:
        """The rows whose device states its rates."""
        return self.rows[:, _PROBED] > 0

    def is_only_pairs(self) -> bool:
        return len(np.unique(self.pairs)) == len(self.times)

    def on_scale(self) -> Mask:
        """The rows whose times the model should predict as they are. The others have drifted from those."""
        is_first: Mask = self.sources == self.sources.min()
        return is_first | self.probed() | self.target.compiler.rows_tell_settings_apart

    def timed_devices(self) -> list[Device]:
        sources = np.unique(self.sources[self.on_scale()]).tolist()
        return list(dict.fromkeys(self.devices.get(source, self.target.device) for source in sources))

    def node_counts(self) -> NDArray[np.intp]:
        """Where they are not known, the rows tell. A composite op may then count as its parts."""
        if self.nodes is not None:
            return self.nodes
        counting = [schema.COLUMN_INDEX["loops"]] if self.target.compiler.is_one_kernel else _OP_COLUMNS
        return np.asarray(self.rows[:, counting].sum(axis=1), np.intp).clip(min=1)

    def kernels(self) -> NDArray[np.intp]:
        """A number for each row, which equal rows share."""
        return self._kernels

    @cached_property
    def _kernels(self) -> NDArray[np.intp]:
        numbers: dict[bytes, int] = {}  # by digest, since the rows themselves may take gigabytes
        digests = (hashlib.sha256(row.tobytes()).digest() for row in self.rows)
        return np.array([numbers.setdefault(digest, len(numbers)) for digest in digests], np.intp)

    def unseen(self, trained_on: Mask) -> Mask:
        """The rows that are not trained on, and are not the same kernel as one that is."""
        return ~np.isin(self._kernels, self._kernels[trained_on])

    def in_families(self, names: Sequence[str]) -> Mask:
        return np.isin(self.families, list(names))

    def digest(self) -> str:
        """Unused columns are left out, so that a new op in the table changes no digest."""
        digest, used = hashlib.sha256(), self.rows.any(axis=0)
        for start in range(0, len(self.rows), _ROWS_AT_ONCE):
            digest.update(self.rows[start : start + _ROWS_AT_ONCE, used].tobytes())
        digest.update(self.times.tobytes())
        return digest.hexdigest()


def matching(patterns: Sequence[str], families: Iterable[str]) -> tuple[set[str], list[str]]:
    """The families that these names or wildcards match, and the names that match none."""
    present = set(families)
    found = {name: {name} if name in present else {f for f in present if fnmatchcase(f, name)} for name in patterns}
    return set().union(*found.values()), [name for name in patterns if not found[name]]


def list_families(families: Iterable[str], most: int = 100) -> str:
    names = sorted(set(families))
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")


def samples_of(timings: Sequence[Timing], target: Target, pairs: Sequence[TimedPair] = ()) -> Samples:
    """The sides of the `pairs` are among the timings."""
    rows = empty_rows(len(timings))
    row_of = {timing: row for row, timing in enumerate(timings)} if pairs else {}
    sides = np.array([(row_of[pair.before], row_of[pair.after]) for pair in pairs], np.intp).reshape(-1, 2)
    merges, in_pairs = [], set(sides.ravel().tolist())
    for graph, indices in by_graph(timings).items():
        rows[indices] = target.featurize(graph, [timings[index].group for index in indices])
        merges += _find_merges(timings, [index for index in indices if index not in in_pairs])
    times = np.array([timing.time_us for timing in timings])
    families = np.array([timing.family for timing in timings])
    numbers = {"": -1}
    batches = np.array([numbers.setdefault(timing.batch, len(numbers) - 1) for timing in timings], np.intp)
    triples = np.array(merges, np.intp).reshape(-1, 3)
    nodes = np.array([len(timing.group.nodes) for timing in timings], np.intp)
    batches[sides] = -1  # such a batch is of one program, so its drift cannot be told from a wrong prediction
    return Samples(target, rows, times, families, triples, batches, np.zeros_like(batches), pairs=sides, nodes=nodes)


def by_graph(timings: Sequence[Timing]) -> dict[Graph, list[int]]:
    indices = defaultdict(list)
    for index, timing in enumerate(timings):
        indices[timing.graph].append(index)
    return indices


def join(parts: Sequence[Samples]) -> Samples:
    """Devices may differ where their rates tell them apart, and for pairs, of which the ratio counts most."""
    first = parts[0].target
    unprobed = [part.target for part in parts if not (part.probed().all() or part.is_only_pairs())]
    for other in unprobed:
        if other.description.get("device") != unprobed[0].description.get("device"):
            raise _different_targets(unprobed[0], other)
    for other in (part.target for part in parts):
        if other.compiler.name != first.compiler.name:
            raise _different_targets(first, other)
        if other.schema_version != first.schema_version:
            raise InputError("the rows have different versions of the feature schema; featurize their data sets again")
    starts = np.cumsum([0, *(len(part.times) for part in parts)])
    sources = np.concatenate([part.sources + start for part, start in zip(parts, starts)])
    return Samples(
        first,
        np.concatenate([part.rows for part in parts]) if len(parts) > 1 else parts[0].rows,
        np.concatenate([part.times for part in parts]),
        np.concatenate([part.families for part in parts]),
        np.concatenate([part.merges + start for part, start in zip(parts, starts)]),
        np.concatenate([np.where(part.batches < 0, -1, part.batches + start) for part, start in zip(parts, starts)]),
        sources,
        pairs=np.concatenate([part.pairs + start for part, start in zip(parts, starts)]),
        nodes=np.concatenate([part.node_counts() for part in parts]),
        devices={
            int(start) + source: part.devices.get(source, part.target.device)
            for part, start in zip(parts, starts)
            for source in np.unique(part.sources).tolist()
        },
    )


def _different_targets(one: Target, other: Target) -> InputError:
    return InputError(f"{show(one.name)} and {show(other.name)} are different targets; train a model for each")


def _find_merges(timings: Sequence[Timing], indices: list[int]) -> list[tuple[int, int, int]]:
    """Within one graph and one batch, every timed group that is the union of two others."""
    by_batch = defaultdict[str, dict[frozenset[int], int]](dict)
    for index in indices:
        by_batch[timings[index].batch][frozenset(timings[index].group.nodes)] = index
    return [(its[left], its[right], its[whole]) for its in by_batch.values() for left, right, whole in unions(its)]
