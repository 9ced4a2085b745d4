"""What the steps that write a data set share: their arguments, and their workers."""

import argparse
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from fusecost.measure.runner import Command, Runner
from fusecost.model.targets.registry import compiler_for_device
from fusecost.support.errors import InputError


def run_step(work: Callable[[argparse.Namespace, list[Runner]], None], description: str | None) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--keep-going", action="store_true", help="past a candidate that fails")
    args = parser.parse_args()
    args.compiler = compiler_for_device(args.device)
    command = Command.built_in(args.compiler, threads=1)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the workers end too
    try:
        with ExitStack() as stack:
            work(args, [stack.enter_context(closing(Runner(command, worker))) for worker in range(args.workers)])
    except InputError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
