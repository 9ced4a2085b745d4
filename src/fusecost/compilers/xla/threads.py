"""How many threads XLA has."""

import os

from fusecost.support.host import usable_cores


def available_threads() -> int:
    """As XLA counts them."""
    stated = os.environ.get("PJRT_NPROC") or os.environ.get("NPROC") or ""
    return max(int(stated) if stated.isdecimal() else usable_cores(), 1)
