"""Lists and counts as a sentence has them."""

from collections.abc import Iterable, Sequence

from fusecost.support.errors import show


def listed(words: Iterable[str], most: int | None = None) -> str:
    """`a, b and c`; or, with `most` at 2, `a, b and 3 more`."""
    shown = list(words)
    if most is not None and len(shown) > most + 1:
        shown[most:] = [f"{len(shown) - most:,} more"]
    if len(shown) < 2:
        return "".join(shown)
    return f"{', '.join(shown[:-1])} and {shown[-1]}"


def quoted(names: Iterable[object], most: int | None = 5) -> str:
    """A user's names, each as `show` gives it: `'a', 'b' and 'c'`."""
    return listed(map(show, names), most)


def printable(text: str) -> str:
    """Users' text, with nothing in it that a terminal would act on."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def table(rows: Sequence[Sequence[str]], alignments: str) -> list[str]:
    """Its lines. `alignments` has a `<` or a `>` per column."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    if alignments.endswith("<"):
        widths[-1] = 0
    columns = list(zip(alignments, widths))
    return ["  ".join(f"{cell:{side}{width}}" for cell, (side, width) in zip(row, columns)).rstrip() for row in cells]


def counted(count: int, noun: str) -> str:
    """`1 node`, `1,200 nodes`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
