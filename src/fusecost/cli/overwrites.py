"""Refuses, before any work, a command that would write over what it reads, or write one file twice."""

import os
import stat
from argparse import Namespace
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from fusecost.model.shipped import shipped_names
from fusecost.model.storage import model_path
from fusecost.support.errors import InputError
from fusecost.support.files import is_stream

_STANDARD_INPUT, _STANDARD_OUTPUT = 0, 1


class _File(NamedTuple):
    where: Path | int  # or a descriptor
    label: str  # as a message has it


def check_outputs(args: Namespace) -> None:
    outputs: dict[Hashable, _File] = {}
    for output in (*_named_outputs(args), _File(_STANDARD_OUTPUT, "standard output")):
        if (identity := _identity(output.where)) is None:
            continue
        if identity in outputs and not (_is_appended_to(outputs[identity]) and _is_appended_to(output)):
            raise InputError(f"{outputs[identity].label} and {output.label} are one file; give each its own")
        outputs.setdefault(identity, output)
    if not outputs:
        return
    for read in _inputs(args, list(outputs.values())):
        if (identity := _identity(read.where)) in outputs:
            raise InputError(f"{outputs[identity].label} would overwrite an input, {read.label}; write to another file")


def _identity(where: Path | int) -> Hashable | None:
    """Equal for all names of one file, be it there yet or not. None for a pipe or a device, which holds nothing."""
    # Missing folders get made, so `missing/../file` is that file.
    real = where if isinstance(where, int) or os.path.exists(where) else os.path.realpath(where)
    try:
        status = os.stat(real)
    except OSError:
        return real
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _is_appended_to(output: _File) -> bool:
    return isinstance(output.where, int) or is_stream(output.where)


def _has_content(output: _File) -> bool:
    try:
        return os.stat(output.where if isinstance(output.where, int) else os.path.realpath(output.where)).st_size > 0
    except OSError:
        return False


def _named_outputs(args: Namespace) -> Iterator[_File]:
    for name, flag in getattr(args, "output_flags", {}).items():
        path: Path = getattr(args, name)
        yield _File(path, f"{flag} {path}")
        if args.command in ("profile", "tune", "collect") and name == "output":
            from fusecost.training.dataset import FILES

            yield from (_File(path / file, f"{path / file}, which {flag} writes,") for file in FILES)
        elif args.command == "pull" and not args.is_model:
            continue  # it sees to its folder itself
        elif path.is_dir():
            raise InputError(f"{path} is a folder; {flag} takes a file's name")
        elif (args.command, name) == ("featurize", "output"):
            from fusecost.training.libsvm import sidecar

            yield _File(sidecar(path), f"{sidecar(path)}, which goes with {flag} {path},")
        elif name == "onnx":
            from fusecost.readers.onnx import external_data

            weights = external_data.sidecar(path)
            yield _File(weights, f"{weights}, which {flag} {path} may write its weights to,")


def _inputs(args: Namespace, outputs: list[_File]) -> Iterator[_File]:
    paths = [
        path for name in vars(args) if name not in getattr(args, "output_flags", {}) for path in _paths(args, name)
    ]
    yield from (_File(path, str(path)) for path in paths)
    if getattr(args, "candidates", None) == "-":
        yield _File(_STANDARD_INPUT, "the file on standard input")
    for source in _values(args, "datasets") + _values(args, "dataset"):
        from fusecost.training.sources import files_of

        written = [output.where for output in outputs if isinstance(output.where, Path)]
        yield from (_File(path, f"{path}, which is read with {source}") for path in files_of(source, written))
    if any(map(_has_content, outputs)):  # or there are no weights to lose, and no graph need be opened
        from fusecost.readers.onnx.external_data import external_data_files

        for graph in paths:
            yield from (_File(path, f"{path}, with the weights of {graph}") for path in external_data_files(graph))


def _paths(args: Namespace, name: str) -> list[Path]:
    """Of the files that one argument has read. A few arguments are text, since they also take a name."""
    values = _values(args, name)
    if name == "model":
        return list(map(model_path, values or shipped_names()))
    if name in ("base", "against"):
        return list(map(model_path, values))
    if name in ("rules", "candidates"):
        return [Path(value) for value in values if value != "-" and os.path.exists(value)]
    return [value for value in values if isinstance(value, Path)]


def _values(args: Namespace, name: str) -> list[Any]:
    value = getattr(args, name, None)
    if value is None:
        return []
    return value if isinstance(value, list) else [value]
