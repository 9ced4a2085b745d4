from pathlib import Path

ROOT = Path(__file__).parents[2]


def table(header, rows):
    return "\n".join("| " + " | ".join(map(str, cells)) + " |" for cells in (header, ["---"] * len(header), *rows))
