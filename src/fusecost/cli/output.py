"""Results go to standard output, and everything else to standard error."""

import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from fusecost.support.json_text import json_text
from fusecost.support.prose import printable, table


def note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        note(f"warning: {warning}")


class _Warning(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn([record.getMessage()])


@contextmanager
def showing_logged_warnings() -> Iterator[None]:
    """What the library logs, the command prints like its own warnings."""
    logger, handler = logging.getLogger("fusecost"), _Warning(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def print_json(document: object) -> None:
    print(json_text(document))


def print_table(rows: Sequence[Sequence[str]], alignments: str) -> None:
    for line in table(rows, alignments):
        print(line)
