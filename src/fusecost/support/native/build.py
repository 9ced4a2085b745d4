"""Compiles the core into one shared library. The package's build runs this file, so it imports nothing of ours."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

FOLDER = Path(__file__).resolve().parent
_PACKAGE = FOLDER.parents[1]
# The package, and the checkout around it, since a source archive has no link to the parts that lie at the top.
_ROOTS = [_PACKAGE] if (_PACKAGE / "features").is_dir() else [_PACKAGE, _PACKAGE.parents[1]]
FLAGS_VARIABLE = "FUSECOST_CORE_FLAGS"  # more flags for the compiler, such as a sanitizer's

# Without contraction, every machine rounds alike, and so gives the same plans.
_FLAGS = ("-std=c++17", "-O3", "-ffp-contract=off", "-fvisibility=hidden", "-fPIC", "-shared")
_SUFFIX = ".dll" if sys.platform == "win32" else ".so"
_UNITS = ("support/native/api.cpp", "*/core/api.cpp", "*/*/core/api.cpp")
_INCLUDE = re.compile(rb'^#include "([^"]+)"', re.MULTILINE)


def units() -> list[Path]:
    """In the same order wherever they lie."""
    found = {path.relative_to(root): path for root in _ROOTS for pattern in _UNITS for path in root.glob(pattern)}
    return [found[name] for name in sorted(found)]


def sources_digest() -> str:
    """Of what the compiler reads. It follows the includes, so that it misses no file wherever that is moved."""
    digest = hashlib.sha256(" ".join(_FLAGS).encode())
    paths = list(map(str, units()))
    for path in paths:  # grows as it goes
        with open(path, "rb") as file:
            text = file.read()
        digest.update(text)
        for name in _INCLUDE.findall(text):
            places = [folder / name.decode() for folder in (Path(path).parent, *_ROOTS)]
            included = os.path.normpath(next(filter(os.path.exists, places)))
            if included not in paths:
                paths.append(included)
    return digest.hexdigest()[:16]


def system_compiler() -> list[str]:
    if stated := os.environ.get("CXX"):
        return shlex.split(stated)
    if sys.platform == "win32":  # MSVC lacks the extensions that the core uses, and Python misses MinGW's libraries
        return []
    return [name for name in ("c++", "g++", "clang++") if shutil.which(name)][:1]


def compiler() -> list[str]:
    """With none on the machine, the package's build installs Zig's from PyPI.

    Left to itself, that one would use instructions which only this machine's processor may have.
    """
    command = system_compiler() or [sys.executable, "-m", "ziglang", "c++", "-mcpu=baseline"]
    return [*command, *(f"-I{root}" for root in _ROOTS)]


def build() -> Path:
    """The library's name has a digest of its sources, so one that an edit has outdated is never loaded."""
    stem, more_flags = f"core-{sources_digest()}", os.environ.get(FLAGS_VARIABLE, "")
    variant = f"-{hashlib.sha256(more_flags.encode()).hexdigest()[:8]}" if more_flags else ""
    path = FOLDER / f"{stem}{variant}{_SUFFIX}"
    if path.exists():
        return path
    with TemporaryDirectory(prefix="core-", dir=FOLDER) as drafts:  # a linker may write more files beside its output
        draft = Path(drafts, path.name)
        command = [*compiler(), *_FLAGS, *shlex.split(more_flags), *map(str, units()), "-o", str(draft)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        if not path.exists():  # another process may have built and loaded it meanwhile
            draft.replace(path)
    for library in FOLDER.glob(f"core-*{_SUFFIX}"):
        if not library.name.startswith(stem):
            with suppress(OSError):  # it is gone already, or Windows keeps it while it is loaded
                library.unlink()
    return path
