"""Tells apart what `train`, `evaluate` and `featurize` are given: data sets, tables, libsvm rows and profiles."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fusecost.features import schema
from fusecost.model.targets.migration import miscount_warning
from fusecost.readers.loading import is_json
from fusecost.readers.timings.dropped import IMPOSSIBLE_TIME, Dropped, describe_dropped, is_possible
from fusecost.readers.timings.kernel_tables import read_kernel_table
from fusecost.readers.timings.launches import Join
from fusecost.readers.timings.runs import profile_files
from fusecost.support.errors import InputError
from fusecost.training.dataset import FILES, PAIRS, TIMINGS, Dataset, read_dataset
from fusecost.training.graph_files import GraphFiles, is_graph_file
from fusecost.training.libsvm import read_rows, sidecar
from fusecost.training.node_tables import is_node_table, read_node_table
from fusecost.training.profiles import Profiled, read_profiles
from fusecost.training.row_formats import row_formats
from fusecost.training.samples import Samples, join, samples_of


@dataclass(frozen=True)
class ReadyRows(Samples):
    """Those of a libsvm file."""

    dropped: list[dict[str, Any]]
    is_compiler_open = False

    def notes(self) -> list[str]:
        miscount = miscount_warning(self.target)
        return [*map(describe_dropped, self.dropped), *([f"warning: {miscount}"] if miscount else [])]


TimingSource = Dataset | Profiled | ReadyRows

_LIBSVM = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n]*+)*+\S++[ \t]++(?:qid|\d++):")
_NO_JOIN = Join()


def read_sources(paths: Sequence[Path], how: Join = _NO_JOIN) -> list[TimingSource]:
    """All the profiles make one source, in the place of the first."""
    if not paths:
        raise InputError("no data set was given")
    readers = {path: _reader(path, how) for path in paths}
    profiles = [path for path, read in readers.items() if read is None]
    reads = [readers[path] or partial(read_profiles, profiles) for path in paths if path not in profiles[1:]]
    sources = [read(how) for read in reads]
    if not profiles:
        _refuse_unused(how, [source for source in sources if isinstance(source, Dataset)])
    # Timings that state no compiler are of the one that those beside them state.
    stated = next((source.target.compiler.name for source in sources if not source.is_compiler_open), None)
    if how.codegen or stated is None:
        return sources
    beside = replace(how, codegen=stated)
    return [read(beside) if source.is_compiler_open else source for read, source in zip(reads, sources)]


def _refuse_unused(how: Join, datasets: Sequence[Dataset]) -> None:
    if how.fused or how.model_id:
        raise InputError("--fused and --model-id are for profiles, and none was given")
    if how.graphs and not any(dataset.files for dataset in datasets):
        raise InputError("--graph is for profiles and plain tables, and none was given")
    if how.dims and not datasets:
        raise InputError("--dim is for timings with graphs, and libsvm rows have none")


def _reader(path: Path, how: Join) -> Callable[[Join], TimingSource] | None:
    """None for a profile."""
    if not path.is_file():
        is_profile = not (path / TIMINGS).exists() and profile_files(path)
        return None if is_profile else partial(_read_dataset, path)
    if sidecar(path).is_file():
        return lambda _: _ready_rows(read_rows, path)
    if _LIBSVM.match(_start_of(path)):
        return lambda _: _ready_rows(_read_unnamed_columns, path)
    return partial(_read_dataset, path) if _table_of(path) and not _goes_by_kernel_names(path, how) else None


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def _table_of(source: Path) -> Path | None:
    """Its table of nodes and times, if it has or is one."""
    if not source.is_file():
        return source / TIMINGS if (source / TIMINGS).exists() or any(source.glob(f"{PAIRS}*")) else None
    return source if not is_json(_start_of(source)) and is_node_table(source) else None


def _goes_by_kernel_names(path: Path, how: Join) -> bool:
    """A table of kernels may have a column `nodes` too. It is of no use if it counts them, or if --fused lists them."""
    try:
        read_kernel_table(path)
    except InputError:
        return False
    return bool(how.fused) or all(cell.isdigit() for cell in read_node_table(path).columns["nodes"])


def _read_dataset(path: Path, how: Join) -> Dataset:
    is_listed = path.is_dir() and any(path.glob("graphs.jsonl*"))  # so --graph is for another source, if any
    return read_dataset(path, how.codegen, graphs=() if is_listed else how.graphs, dims=how.dims)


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
    if table := _table_of(source):
        return [*(table.parent / name for name in FILES), *_graph_files_among(planned, table)]
    if not source.is_dir():
        return [sidecar(source)] if source.is_file() and sidecar(source).exists() else []
    return [source / TIMINGS, *profile_files(source, planned)]


def _graph_files_among(planned: Sequence[Path], table: Path) -> list[Path]:
    existing = [path for path in planned if path.is_file()]
    named: set[Path] = set()
    with suppress(InputError):  # which is for the command to raise
        names = set(read_node_table(table).columns.get("graph", ())) - {""} if existing else set()
        named = {path for name in names for path in GraphFiles(table.parent).candidates(name)}
    return [path for path in named if any(map(path.samefile, existing)) and is_graph_file(path)]


def as_samples(sources: Sequence[TimingSource], schema_version: int = schema.VERSION) -> Samples:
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
            parts.append(samples_of(source.timings(), replace(target, schema_version=schema_version), source.pairs()))
    joined = join(parts)
    if any(target.device != unprobed[0].device for target in ready if not target.device.rates):
        raise InputError("the rows were counted for different 'device_spec's; train on their data sets instead")
    return joined


def read_samples(paths: Sequence[Path], schema_version: int = schema.VERSION) -> Samples:
    return as_samples(read_sources(paths), schema_version)


def with_graphs(source: TimingSource) -> Dataset | Profiled:
    if isinstance(source, Samples):
        raise InputError("this needs a data set folder or a profile; libsvm rows have no graphs")
    return source


def only_one(sources: Sequence[TimingSource]) -> Dataset | Profiled:
    if len(sources) > 1:
        raise InputError("give one data set folder, or the profiles of one device")
    return with_graphs(sources[0])


def notes_on(sources: Sequence[TimingSource]) -> list[str]:
    return [note for source in sources for note in source.notes()]
