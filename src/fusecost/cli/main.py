"""Runs one command, and turns bad input into one line and status 2."""

import atexit
import errno
import gc
import io
import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import ExitStack
from importlib import import_module

from fusecost.cli import interrupts
from fusecost.cli.arguments import build_parser
from fusecost.cli.output import note, showing_logged_warnings
from fusecost.cli.overwrites import check_outputs
from fusecost.support.errors import InputError

# A graph is many small objects that these keep to the end, so collecting garbage would only rescan them.
_SHORT_LIVED = ("plan", "explain", "convert", "inspect", "featurize", "train", "evaluate")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def main(argv: Sequence[str] | None = None) -> int:
    """With no `argv` the process is the command, and its signals are ours to handle."""
    if argv is None:
        interrupts.end_at_once()
        _escape_what_cannot_be_printed()
    try:
        return _run(argv)
    except InputError as error:
        note(f"fusecost: {error}")
    except BrokenPipeError:  # as under `| head`
        _discard_standard_output()
        return 141
    except OSError as error:
        _report(error)
    except KeyboardInterrupt:
        return interrupts.INTERRUPTED
    return 2


def _escape_what_cannot_be_printed() -> None:
    """A user's names may hold characters that the output's encoding lacks, as that of a pipe on Windows does."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _report(error: OSError) -> None:
    if error.filename:
        note(f"fusecost: {error.filename}: {error.strerror}")
    elif error.errno in _NO_ROOM:  # every other file that we write is named in its errors
        _discard_standard_output()
        note(f"fusecost: standard output: cannot write it: {error.strerror}")
    else:
        note(f"fusecost: {error}")


def _discard_standard_output() -> None:
    """Or Python would fail again when it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _run(argv: Sequence[str] | None) -> int:
    parser = build_parser()
    args = parser.parse_args(argv)
    if args.version:
        from importlib.metadata import version

        print(f"fusecost {version('fusecost')}")
        return 0
    if args.command is None:
        parser.error("give a command")
    if args.command in _SHORT_LIVED:
        gc.disable()
        atexit.register(gc.freeze)  # or the interpreter takes the graph apart, object by object, on its way out
    check_outputs(args)
    status = _run_command(args)
    sys.stdout.flush()
    return status


def _run_command(args: Namespace) -> int:
    # Each command loads only what it needs: training's libraries take longer to import than most plans take.
    command = getattr(import_module(args.module), args.command)
    with ExitStack() as stack:
        if args.command != "serve":  # which has a log of its own
            stack.enter_context(showing_logged_warnings())
        if args.command in ("profile", "tune"):
            stack.enter_context(interrupts.unwinding())
        status: int = command(args)
    return status
