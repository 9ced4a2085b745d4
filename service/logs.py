"""Writes the log as JSON lines on standard error, from a thread, so that a slow reader never holds up a request."""

import atexit
import logging
import os
import time
from contextlib import suppress
from logging.handlers import QueueHandler, QueueListener
from queue import Full, Queue
from typing import Any

from fusecost.support.json_text import json_bytes

MAX_UNWRITTEN = 20_000  # beyond this, new lines are lost
_FLUSH_SECONDS = 1

logger = logging.getLogger("fusecost.service")
_lines: Queue[Any] = Queue(MAX_UNWRITTEN)


def log(level: int, event: str, **fields: Any) -> None:
    if logger.isEnabledFor(level):  # `logger.log` would also walk the stack for a file and line, which no line shows
        logger.handle(logger.makeRecord(logger.name, level, "", 0, event, (), None, extra={"fields": fields}))


class _Queueing(QueueHandler):
    def prepare(self, record: logging.LogRecord) -> dict[str, Any]:
        line = {"time": record.created, "level": record.levelname.lower()}
        if hasattr(record, "fields"):
            return {**line, "event": record.msg, **record.fields}
        return {**line, "event": record.name, "message": self.format(record)}  # a library's

    def enqueue(self, line: Any) -> None:
        with suppress(Full):
            super().enqueue(line)


class _Writing(QueueListener):
    def handle(self, line: Any) -> None:
        """One write a line, so that those of several workers never mix; and no lock that an exit would wait for."""
        with suppress(OSError):
            os.write(2, json_bytes(line | {"worker": os.getpid()}) + b"\n")


def start_logging(level: str) -> None:
    root = logging.getLogger()
    root.setLevel(level.upper())
    if not any(isinstance(handler, _Queueing) for handler in root.handlers):
        root.addHandler(_Queueing(_lines))
        _Writing(_lines).start()
        atexit.register(flush_log)


def flush_log() -> None:
    """Stopping the listener instead would wait for ever on a reader that has stalled."""
    deadline = time.monotonic() + _FLUSH_SECONDS
    while _lines.unfinished_tasks and time.monotonic() < deadline:
        time.sleep(0.01)
