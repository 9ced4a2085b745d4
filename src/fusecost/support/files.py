"""Writing files, and what differs between systems in reading them."""

import io
import os
import select
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from time import sleep
from typing import IO, Any, BinaryIO

STANDARD_INPUT = Path("/dev/stdin")  # what stands for it, even on a system that has no such file
_READERS_SECONDS, _RETRY_SECONDS = 2, 0.02

_drafts: set[Path] = set()  # being written now


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """The system names no file when a write fails, and the user does not know the draft's name."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, f"cannot write it: {error.strerror}", str(path)) from None


class _Output(io.FileIO):
    def __init__(self, opened: Path, mode: str, shown: Path) -> None:
        self._shown = shown
        with _naming(shown):
            super().__init__(opened, mode)

    def write(self, data: Any) -> int:
        with _naming(self._shown):
            return super().write(data)

    def close(self) -> None:
        with _naming(self._shown):
            super().close()


def is_stream(path: Path) -> bool:
    """A pipe, a device or whatever is behind /dev/stdout, which is not ours to replace."""
    return (path.exists() and not path.is_file()) or path.parent.as_posix() in ("/dev", "/dev/fd", "/proc/self/fd")


def has_input(stream: IO[bytes], seconds: float) -> bool:
    """Whether more is sure to be there within that time. Windows can tell that only of a socket."""
    return sys.platform != "win32" and bool(select.select([stream], [], [], seconds)[0])


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """What is written replaces the file in one step at the end, so that a failure leaves what was there."""
    if is_stream(path):
        with io.BufferedWriter(_Output(path, "ab", path)) as file:
            yield file
        return
    real = Path(os.path.realpath(path))
    draft = real.with_name(f".{real.name[:50]}.{os.urandom(4).hex()}")
    with _naming(path), suppress(FileExistsError):  # for a file in the folder's place, opening gives the better cause
        real.parent.mkdir(parents=True, exist_ok=True)
    _drafts.add(draft)
    try:
        with io.BufferedWriter(_Output(draft, "xb", path)) as file:
            yield file
        with _naming(path):
            if real.exists():
                shutil.copymode(real, draft)
            _replace(draft, real)
    finally:
        _remove(draft)


def _replace(draft: Path, real: Path) -> None:
    """Windows refuses while a process has the file open, and our readers have one open only for a moment."""
    for _ in range(int(_READERS_SECONDS / _RETRY_SECONDS) if sys.platform == "win32" else 0):
        with suppress(PermissionError):
            draft.replace(real)
            return
        sleep(_RETRY_SECONDS)
    draft.replace(real)


def write_whole(path: Path, content: bytes) -> None:
    with whole_file(path) as file:
        file.write(content)


@contextmanager
def whole_folder(folder: Path) -> Iterator[Path]:
    """A draft, which at the end takes the place of the folder and of all in it. A failure leaves what was there."""
    real = Path(os.path.realpath(folder))
    real.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{real.name[:50]}.", dir=real.parent) as drafts:
        draft = Path(drafts, "draft")  # a folder of its own, since only its owner may read a temporary one
        draft.mkdir()
        with _naming(folder):
            yield draft
            if real.exists():
                real.replace(Path(drafts, "old"))
            draft.replace(real)


def remove_drafts() -> None:
    """For a process that is about to end without unwinding."""
    for draft in list(_drafts):
        _remove(draft)


def _remove(draft: Path) -> None:
    with suppress(OSError):
        draft.unlink()
    _drafts.discard(draft)
