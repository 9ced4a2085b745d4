"""Finds the graphs that a table names, among the files beside it and those that were given."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath

from fusecost.graph.types import Graph
from fusecost.readers.loading import read_file
from fusecost.readers.source import Dims, GraphSource
from fusecost.support.errors import InputError, show


@dataclass
class GraphFiles:
    folder: Path
    given: Sequence[Path] = ()
    dims: Dims = field(default_factory=dict)
    _graphs: dict[Path, Graph] = field(default_factory=dict)  # so that two spellings of a name give one graph

    def find(self, name: str) -> Graph:
        paths = self.candidates(name)
        if not paths:
            raise InputError(f"no file in {self.folder} is named {show(name)}, with or without a suffix")
        if len(paths) > 1:
            paths = [path for path in paths if is_graph_file(path)] or paths[:1]
        if len(paths) > 1:
            raise InputError(f"{show(name)} may be {paths[0]} or {paths[1]}; write the file's whole name")
        return self.load(paths[0])

    def candidates(self, name: str) -> list[Path]:
        """The files that a name may mean, whatever they hold."""
        if not name:
            raise InputError("it names no graph")
        if "\0" in name:
            return []
        relative = PurePath(name.replace("\\", "/"))
        if given := [path for path in self.given if _ends_with(path, relative)]:
            return given
        beside = self.folder / relative
        try:
            if beside.is_file():
                return [beside]
            return sorted(path for path in beside.parent.iterdir() if path.stem == beside.name and path.is_file())
        except OSError:  # no such folder, or no name that a file can have
            return []

    def load(self, path: Path) -> Graph:
        key = path.resolve()
        if key not in self._graphs:
            graph = _bound(read_file(path), path, self.dims)
            self._graphs[key] = replace(graph, name=self._name_of(path))
        return self._graphs[key]

    def _name_of(self, path: Path) -> str:
        """It decides the family. The name inside a file would not do: an exporter gives one name to all graphs."""
        folder = self.folder.absolute()
        if path.absolute().is_relative_to(folder):
            parts = path.absolute().relative_to(folder).with_suffix("").parts
            return "/".join(part for part in parts if part != "..")
        is_shared = sum(other.stem == path.stem for other in self.given) > 1
        return f"{path.absolute().parent.name}/{path.stem}" if is_shared else path.stem


def is_graph_file(path: Path) -> bool:
    try:
        read_file(path)
    except InputError:
        return False
    return True


def _ends_with(path: Path, name: PurePath) -> bool:
    count = len(name.parts)
    return name.parts in (path.parts[-count:], path.with_name(path.stem).parts[-count:])


def _bound(source: GraphSource, path: Path, dims: Dims) -> Graph:
    try:
        return source.bind(dims)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
