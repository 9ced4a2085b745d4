"""Reads the files of any profiler, each of which is told by its content."""

import gzip
import os
import re
import zlib
from collections.abc import Sequence
from pathlib import Path

from fusecost.readers.ge.profiles.exports import exported_tables, is_exported_table
from fusecost.readers.loading import is_json
from fusecost.readers.onnx.runtime.joining import join_sessions
from fusecost.readers.onnx.runtime.sessions import Session, is_session, read_session
from fusecost.readers.timings.kernel_tables import is_fusion_table, profile_of, read_kernel_table
from fusecost.readers.timings.launches import Join, Joined, Profile
from fusecost.readers.timings.tables import Table
from fusecost.readers.torch.traces import codegen_of, read_trace
from fusecost.support.errors import InputError
from fusecost.support.json_text import parse_json

MAX_TRACE_BYTES = 2**31  # once unpacked
_SLICE = re.compile(r"_slice_\d+(_\d+)?")


def profile_files(folder: Path, planned: Sequence[Path] = ()) -> list[Path]:
    """All that a profiler wrote there. Those that are `planned` count if they would be taken for such."""
    inside = [path for path in planned if Path(os.path.realpath(path)).is_relative_to(folder.resolve())]
    return list(filter(is_exported_table, [*folder.rglob("*"), *inside]))


def read_runs(paths: Sequence[Path]) -> tuple[list[Profile], list[Table]]:
    """With any tables of what was fused. A large table comes in slices, which are one run."""
    runs: dict[Path, Profile] = {}
    tables = []
    for path in dict.fromkeys(file for each in paths for file in (exported_tables(each) if each.is_dir() else [each])):
        if isinstance(read := _read_file(path), Table):
            tables.append(read)
        elif (run := runs.setdefault(path.with_name(_SLICE.sub("", path.name)), read)) is not read:
            run.extend(read)
    return list(runs.values()), tables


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


def joined_by_content(profiles: Sequence[Profile], tables: Sequence[Table], how: Join) -> Joined | None:
    """None for profiles whose kernels are joined to a graph by their names."""
    sessions = [profile for profile in profiles if isinstance(profile, Session)]
    if not sessions:
        return None
    if len(sessions) < len(profiles) or tables:
        raise InputError(f"{sessions[0].path} is ONNX Runtime's profile and others are not; train a model for each")
    return join_sessions(sessions, how)


def codegen_in(profiles: Sequence[Profile], how: Join) -> str | None:
    """What a profiler states outranks what the user does, and that outranks the kernels' names."""
    stated = next((profile.compiler for profile in profiles if profile.compiler), how.codegen)
    return stated or codegen_of(launch.name for profile in profiles for launch in profile.launches)
