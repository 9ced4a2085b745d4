"""Files of libsvm rows in a compiler's own columns, which have no file beside them to name those."""

from collections.abc import Callable, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from fusecost.model.targets.registry import built_in_compilers
from fusecost.training.dataset import Timing
from fusecost.training.samples import Samples


class RowFormat(NamedTuple):
    read: Callable[[Path], Samples]
    # Also takes whether to skip what the columns cannot hold, and returns why it skipped each such row.
    write: Callable[[Sequence[Timing], Path, bool], list[str]]


def row_formats() -> dict[str, RowFormat]:
    return {each.name: resolve_name(each.row_format) for each in built_in_compilers() if each.row_format}
