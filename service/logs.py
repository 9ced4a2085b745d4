"""Writes the log as JSON lines on standard error, from a thread, so that a slow reader never holds up a request."""

import atexit
import logging
import os
import time
from collections import deque
from contextlib import suppress
from threading import Thread
from typing import Any

from fusecost.support.json_text import json_bytes

MAX_UNWRITTEN = 20_000  # beyond this, the oldest lines are lost
_PAUSE_SECONDS = 0.05
_lines: deque[dict[str, Any]] = deque(maxlen=MAX_UNWRITTEN)
logger = logging.getLogger("fusecost.service")


def log(level: int, event: str, **fields: Any) -> None:
    if logger.isEnabledFor(level):
        _lines.append({"time": time.time(), "level": logging.getLevelName(level).lower(), "event": event, **fields})


class _Handler(logging.Handler):
    """For what libraries log."""

    def emit(self, record: logging.LogRecord) -> None:
        log(record.levelno, record.name, message=self.format(record))


def start_logging(level: str) -> None:
    root = logging.getLogger()
    root.setLevel(level.upper())
    if not any(isinstance(handler, _Handler) for handler in root.handlers):
        root.addHandler(_Handler())
        Thread(target=_keep_writing, daemon=True).start()
        atexit.register(flush_log)


def flush_log() -> None:
    deadline = time.monotonic() + 1
    while _lines and time.monotonic() < deadline:
        time.sleep(_PAUSE_SECONDS)


def _keep_writing() -> None:
    while True:
        while _lines:
            with suppress(OSError):  # a line at a time, so that those of several workers never mix
                os.write(2, json_bytes(_lines.popleft() | {"worker": os.getpid()}) + b"\n")
        time.sleep(_PAUSE_SECONDS)
