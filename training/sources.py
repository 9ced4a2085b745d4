"""Tells apart what `train`, `evaluate` and `featurize` are given: data set folders, libsvm rows and profiles."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from fusecost.compilers.flex_deployer.rows import read_flex_rows
from fusecost.features import schema
from fusecost.support.errors import InputError
from fusecost.training.dataset import Dataset, read_dataset
from fusecost.training.libsvm import read_rows, sidecar
from fusecost.training.profiles.reading import Join, Profiled, exported_tables, read_profiles
from fusecost.training.samples import Samples, join, samples_of

Source = Dataset | Profiled | Samples

_LIBSVM = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n]*+)*+\S++[ \t]++(?:qid|\d++):")
_NO_JOIN = Join()


def read_sources(paths: Sequence[Path], how: Join = _NO_JOIN) -> list[Source]:
    """All the profiles make one source, in the place of the first."""
    if not paths:
        raise InputError("no data set was given")
    readers = {path: _reader(path) for path in paths}
    profiles = [path for path, read in readers.items() if read is None]
    if not profiles and replace(how, codegen=None) != _NO_JOIN:
        raise InputError("--graph, --fused, --model-id and --dim are for profiles, and none was given")
    return [
        read(path) if (read := readers[path]) else read_profiles(profiles, how)
        for path in paths
        if path not in profiles[1:]
    ]


def _reader(path: Path) -> Callable[[Path], Source] | None:
    """None for a profile."""
    if not path.is_file():
        return None if not (path / "timings.csv").exists() and exported_tables(path) else read_dataset
    with path.open("rb") as file:
        is_libsvm = _LIBSVM.match(file.read(4096))
    return read_rows if sidecar(path).is_file() else read_flex_rows if is_libsvm else None


def as_samples(sources: Sequence[Source], schema_version: int = schema.VERSION) -> Samples:
    """The sources must be of one target. Rows keep their own schema, and the others then take it too."""
    schema_version = next((each.target.schema_version for each in sources if isinstance(each, Samples)), schema_version)
    return join(
        [
            each
            if isinstance(each, Samples)
            else samples_of(each.timings(), replace(each.target, schema_version=schema_version))
            for each in sources
        ]
    )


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
    return [note for source in sources if isinstance(source, Profiled) for note in source.notes()]
