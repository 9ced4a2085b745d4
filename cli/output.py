"""Results go to standard output, and everything else to standard error."""

import json
import sys
from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """Users' text, with nothing in it that a terminal would act on."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def note(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        note(f"warning: {warning}")


def print_json(document: object) -> None:
    print(json.dumps(document))


def print_table(rows: Sequence[Sequence[str]], alignments: str) -> None:
    """`alignments` has a `<` or a `>` per column."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    if alignments.endswith("<"):
        widths[-1] = 0
    for row in cells:
        print("  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, alignments, widths)).rstrip())
