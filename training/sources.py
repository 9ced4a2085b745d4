"""Tells apart what `train`, `evaluate` and `featurize` are given: data set folders, libsvm rows and profiles."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fusecost.features import schema
from fusecost.support.errors import InputError
from fusecost.targets.recognition import stored_guess
from fusecost.training.dataset import FILES, Dataset, read_dataset
from fusecost.training.dropped import IMPOSSIBLE_TIME, Dropped, describe_dropped, is_possible
from fusecost.training.libsvm import read_rows, sidecar
from fusecost.training.profiles.ascend.exports import exported_tables, is_exported_table
from fusecost.training.profiles.reading import Join, Profiled, read_profiles
from fusecost.training.row_formats import row_formats
from fusecost.training.samples import Samples, join, samples_of


@dataclass(frozen=True)
class ReadyRows(Samples):
    """Those of a libsvm file."""

    dropped: list[dict[str, Any]]


Source = Dataset | Profiled | ReadyRows

_LIBSVM = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n]*+)*+\S++[ \t]++(?:qid|\d++):")
_NO_JOIN = Join()


def read_sources(paths: Sequence[Path], how: Join = _NO_JOIN) -> list[Source]:
    """All the profiles make one source, in the place of the first."""
    if not paths:
        raise InputError("no data set was given")
    readers = {path: _reader(path, how.codegen) for path in paths}
    profiles = [path for path, read in readers.items() if read is None]
    if not profiles and replace(how, codegen=None) != _NO_JOIN:
        raise InputError("--graph, --fused, --model-id and --dim are for profiles, and none was given")
    return [
        read(path) if (read := readers[path]) else read_profiles(profiles, how)
        for path in paths
        if path not in profiles[1:]
    ]


def _reader(path: Path, codegen: str | None) -> Callable[[Path], Source] | None:
    """None for a profile."""
    if not path.is_file():
        is_profile = not (path / "timings.csv").exists() and exported_tables(path)
        return None if is_profile else partial(read_dataset, codegen=codegen)
    if sidecar(path).is_file():
        return partial(_ready_rows, read_rows)
    with path.open("rb") as file:
        is_libsvm = _LIBSVM.match(file.read(4096))
    return partial(_ready_rows, _read_unnamed_columns) if is_libsvm else None


def _read_unnamed_columns(path: Path) -> Samples:
    """By the first compiler whose layout the rows fit."""
    refusals = []
    for row_format in row_formats().values():
        try:
            return row_format.read(path)
        except InputError as refusal:
            refusals.append(refusal)
    raise refusals[0]


def _ready_rows(read: Callable[[Path], Samples], path: Path) -> ReadyRows:
    samples, dropped = read(path), Dropped()
    is_kept = np.array(list(map(is_possible, samples.times.tolist())), np.bool_)
    for row in np.flatnonzero(~is_kept).tolist():
        dropped.add((path, row + 1), IMPOSSIBLE_TIME)
    return ReadyRows(**vars(samples.select(is_kept)), dropped=dropped.report())


def files_of(source: Path, planned: Sequence[Path]) -> list[Path]:
    """The other files that make up a source. Those that are `planned` count if they would become part of it."""
    if not source.is_dir():
        return [sidecar(source)] if source.is_file() and sidecar(source).exists() else []
    if (source / "timings.csv").exists():
        return [source / name for name in FILES]
    inside = [path for path in planned if Path(os.path.realpath(path)).is_relative_to(source.resolve())]
    return [source / "timings.csv", *filter(is_exported_table, [*source.rglob("*"), *inside])]


def as_samples(sources: Sequence[Source], schema_version: int = schema.VERSION) -> Samples:
    """The sources must be of one target. One that was probed is counted for its own device.

    The others are counted for the device of the first of them, or of any ready rows. Rows keep their own schema too,
    and the others then take it.
    """
    ready = [each.target for each in sources if isinstance(each, Samples)]
    schema_version = ready[0].schema_version if ready else schema_version
    unprobed = [target for target in (*ready, *(each.target for each in sources)) if not target.device.rates]
    parts: list[Samples] = []
    for source in sources:
        counted_for = source.target if source.target.device.rates else unprobed[0]
        target = source.target.stating(device_spec=counted_for.device.to_json())
        if isinstance(source, Samples):
            parts.append(replace(source, target=target))
        else:
            parts.append(samples_of(source.timings(), replace(target, schema_version=schema_version)))
    joined = join(parts)
    if any(target.device != unprobed[0].device for target in ready if not target.device.rates):
        raise InputError("the rows were counted for different 'device_spec's; train on their data sets instead")
    return joined


def read_samples(paths: Sequence[Path], schema_version: int = schema.VERSION) -> Samples:
    return as_samples(read_sources(paths), schema_version)


def with_graphs(source: Source) -> Dataset | Profiled:
    if isinstance(source, Samples):
        raise InputError("this needs a data set folder or a profile; libsvm rows have no graphs")
    return source


def only_one(sources: Sequence[Source]) -> Dataset | Profiled:
    if len(sources) > 1:
        raise InputError("give one data set folder, or the profiles of one device")
    return with_graphs(sources[0])


def notes_on(sources: Sequence[Source]) -> list[str]:
    notes = []
    for source in sources:
        if not isinstance(source, Samples):
            notes += source.notes()
            continue
        notes += map(describe_dropped, source.dropped)
        if guess := stored_guess(source.target):
            notes.append(f"warning: {guess}")
    return notes
