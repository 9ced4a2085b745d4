"""Work that takes long, and waiting for what it does."""

import time

from helpers import shaped_document


def long_plan(seconds):
    return {"graph": shaped_document(0, 3000), "options": {"beam": 64, "budget_seconds": seconds}}


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result
