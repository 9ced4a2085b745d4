"""The form of `featurize` that takes a graph and its candidates."""

import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from fusecost.cli.batch.chunks import arriving_chunks
from fusecost.cli.graph_inputs import bind, search_options
from fusecost.cli.output import warn
from fusecost.features import schema
from fusecost.model.shipped import default_model
from fusecost.model.storage import load_model
from fusecost.readers.loading import read_file
from fusecost.search.candidates import Candidate
from fusecost.search.warnings import graph_warnings
from fusecost.support.errors import InputError
from fusecost.support.files import STANDARD_INPUT, is_stream
from fusecost.support.prose import counted
from fusecost.training.libsvm import write_untimed_rows

# Among the timings, only a trace is JSON too, and its first line has none of these fields.
_OPENS_A_CANDIDATE = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{[^\n]*?"(?:nodes|left|right|groups)"\s*:\s*\[')
_FLAGS_FOR_TIMINGS = ("graph", "fused", "model_id", "codegen", "report", "skip_unencodable")


def are_graph_and_candidates(paths: Sequence[Path]) -> bool:
    if len(paths) != 2 or any(path.is_dir() for path in paths):
        return False
    if paths[1].suffix.lower() == ".jsonl" or is_stream(paths[1]):  # timings are never read from a pipe
        return True
    if not paths[1].is_file():
        return False
    with paths[1].open("rb") as file:
        return bool(_OPENS_A_CANDIDATE.match(file.read(4096)))


def write_candidate_rows(args: Namespace, format_: str) -> int:
    """Returns how many."""
    from fusecost.training.frames.rows import featurize
    from fusecost.training.frames.tables import write_table

    _check_flags(args)
    graph_path, candidates_path = args.datasets
    graph = bind(read_file(graph_path), args)
    model = load_model(args.model or default_model(graph.compiled_for))
    by_line = _read_candidates(candidates_path)
    featurized = featurize(graph, list(by_line.values()), model, search_options(args))
    warn(graph_warnings(graph))
    if refusals := featurized.refusals:
        first = min(refusals)
        rows = counted(len(refusals), "illegal candidate")
        warn([f"rows of NaN stand for {rows}; the first is on line {list(by_line)[first]}: {refusals[first].message}"])
    if format_ == "libsvm":
        ids = featurized.ids.tolist() if featurized.ids.name else None
        write_untimed_rows(featurized.rows, featurized.target, ids, args.output)
    else:
        write_table(featurized.to_frame(), args.output, format_)
    return len(by_line)


def _check_flags(args: Namespace) -> None:
    if args.schema != schema.NAME:
        raise InputError(f"--schema {args.schema} is for timings; candidates get the columns that their model reads")
    for name in _FLAGS_FOR_TIMINGS:
        if getattr(args, name):
            raise InputError(f"--{name.replace('_', '-')} is for timings, and a graph with its candidates was given")


def _read_candidates(path: Path) -> dict[int, Candidate]:
    """By line. A table has no place for an error, so a bad line ends the command."""
    candidates = {}
    with open(0, "rb", closefd=False) if path == STANDARD_INPUT else path.open("rb") as file:
        for chunk in arriving_chunks(file, str(path)):
            for number, candidate, error in chunk.candidates():
                if error:
                    raise InputError(f"{path}, line {number}: {error}")
                candidates[number] = candidate
    return candidates
