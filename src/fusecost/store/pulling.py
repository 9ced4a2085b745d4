"""Writes a store's data set as an ordinary folder."""

import csv
import gzip
import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median
from typing import Any

from fusecost.store.batches import read_batches, read_graph, target_of
from fusecost.store.database import Database
from fusecost.support.errors import InputError
from fusecost.support.files import whole_folder
from fusecost.support.json_text import json_digest, json_text, parse_json
from fusecost.training import dataset as files
from fusecost.training.node_tables import nodes_cell
from fusecost.training.unions import unions

PULLED = ".pulled"  # has a digest of each file, so that a later pull replaces only what it wrote itself
_MOST_SPLITS = 4  # of one group. A graph whose every run of nodes was timed has cubically many

_Times = defaultdict[frozenset[str], list[float]]


def pull(database: Database, name: str, folder: Path) -> Counter[str]:
    """Returns how many timings, refusals and pairs it has written."""
    target = target_of(database, name) | {"name": name, "version": files.VERSION}
    if folder.exists() and not _may_be_replaced(folder):
        raise InputError(f"{folder} is in the way: it is not as `pull` left it. Pull into a new or an empty folder")
    with whole_folder(folder) as draft:
        (draft / files.TARGET).write_text(json_text(target))
        counts = _write_rows(database, name, draft)
        (draft / PULLED).write_text(json_text(_digests(draft)))
    return counts


def _may_be_replaced(folder: Path) -> bool:
    with suppress(OSError, InputError):
        return not any(folder.iterdir()) or parse_json((folder / PULLED).read_bytes()) == _digests(folder)
    return False


def _digests(folder: Path) -> dict[str, str]:
    digests = {}
    for path in (path for path in folder.iterdir() if path.name != PULLED):
        with path.open("rb") as file:
            digests[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests


def _write_rows(database: Database, name: str, folder: Path) -> Counter[str]:
    counts, names, times = Counter[str](), dict[str, str](), defaultdict[str, _Times](lambda: defaultdict(list))
    with (
        gzip.open(folder / files.GRAPHS, "wt", 6, encoding="utf-8") as graphs,
        gzip.open(folder / f"{files.PAIRS}.gz", "wt", 6, encoding="utf-8") as pairs,
        (folder / files.REFUSALS).open("w", encoding="utf-8") as refusals,
        (folder / files.TIMINGS).open("w", encoding="utf-8", newline="") as table,
    ):
        timings = csv.writer(table, lineterminator="\n")
        timings.writerow((*files.TIMING_COLUMNS, "batch"))
        for number, digest, rows in read_batches(database, name):
            if digest not in names:
                document = read_graph(database, digest)
                names[digest] = f"{files.family_name(document['name'])}.{digest[:16]}"
                print(json_text(document | {"name": names[digest]}), file=graphs)
            graph = names[digest]
            for row in rows["timings"]:
                if "refused" in row:
                    print(json_text({"graph": graph, "nodes": row["nodes"], "why": row["refused"]}), file=refusals)
                else:
                    timings.writerow((graph, nodes_cell(row["nodes"]), row["time_us"], _label(row.get("batch", ""))))
                    times[graph][frozenset(row["nodes"])].append(row["time_us"])
                counts["refusal" if "refused" in row else "timing"] += 1
            for pair in rows["pairs"]:
                place = {"version": files.PAIR_VERSION, "program": graph, "batch": f"pairs {number}"}
                print(json_text(place | {key: pair[key] for key in pair if key != "id"}), file=pairs)
                counts["pair"] += 1
    with (folder / files.MERGES).open("w", encoding="utf-8", newline="") as table:
        csv.writer(table, lineterminator="\n").writerows([files.MERGE_COLUMNS, *_merges(times)])
    return counts


def _label(batch: str | int) -> str:
    """A sender's own words might be taken for a formula."""
    return f"b{json_digest(str(batch))[:12]}" if batch != "" else ""


def _merges(times: dict[str, _Times]) -> Iterator[tuple[Any, ...]]:
    for graph, its in times.items():
        for groups in unions(its, _MOST_SPLITS):
            yield graph, *(nodes_cell(sorted(side)) for side in groups[:2]), *(median(its[group]) for group in groups)
