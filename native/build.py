"""Compiles the core into one shared library. The package's build runs this file, so it imports nothing of ours."""

import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

FOLDER = Path(__file__).resolve().parent
# Without contraction, every machine rounds alike, and so gives the same plans.
_FLAGS = ("-std=c++17", "-O3", "-ffp-contract=off", "-fvisibility=hidden", "-fPIC", "-shared")


def library_path() -> Path:
    """Its name has a digest of the sources, so one that an edit has outdated is never loaded."""
    sources = sorted(
        path for part in ("native", "features", "model", "compilers") for path in (FOLDER.parent / part).rglob("*.?pp")
    )
    return FOLDER / f"core-{hashlib.sha256(b''.join(map(Path.read_bytes, sources))).hexdigest()[:16]}.so"


def system_compiler() -> list[str]:
    return (
        shlex.split(os.environ.get("CXX", "")) or [name for name in ("c++", "g++", "clang++") if shutil.which(name)][:1]
    )


def compiler() -> list[str]:
    """With none on the machine, the package's build installs Zig's from PyPI."""
    return system_compiler() or [sys.executable, "-m", "ziglang", "c++"]


def build() -> Path:
    if not (path := library_path()).exists():
        draft = path.with_suffix(f".{os.getpid()}.tmp")
        subprocess.run([*compiler(), *_FLAGS, FOLDER / "api.cpp", "-o", draft], check=True, stdout=subprocess.DEVNULL)
        draft.replace(path)
        for outdated in set(FOLDER.glob("core-*.so")) - {path}:
            outdated.unlink(missing_ok=True)
    return path
