"""Runs one command, and turns bad input into one line and status 2."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from fusecost.cli.arguments import build_parser
from fusecost.cli.output import note
from fusecost.support.errors import InputError

# A graph is many small objects that these keep to the end, so collecting garbage would only rescan them.
_SHORT_LIVED = ("plan", "explain", "convert", "inspect", "featurize", "train", "evaluate")


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _run(argv)
    except InputError as error:
        note(f"fusecost: {error}")
    except BrokenPipeError:  # as under `| head`; Python would fail again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        note(f"fusecost: {error.filename}: {error.strerror}" if error.filename else f"fusecost: {error}")
    except KeyboardInterrupt:
        return 130
    return 2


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
    # Each command loads only what it needs: training's libraries take longer to import than most plans take.
    status: int = getattr(import_module(args.module), args.command)(args)
    sys.stdout.flush()
    return status
