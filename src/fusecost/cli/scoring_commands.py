"""The command that scores candidates."""

import os
import stat
import sys
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from io import BufferedIOBase
from typing import Any, cast

from tqdm import tqdm

from fusecost.cli.batch.chunks import ChunkScorer, Numbered, Scored, arriving_chunks, best
from fusecost.cli.batch.outputs import FORMATS, format_of
from fusecost.cli.batch.pools import ALONE_BYTES, in_order, local_pool
from fusecost.cli.graph_inputs import bind, model_or_service, search_options
from fusecost.cli.interrupts import unwinding
from fusecost.cli.other_partitions import compilers_groups
from fusecost.cli.output import note, print_json, warn
from fusecost.graph.types import Graph
from fusecost.model.cost_model import CostModel
from fusecost.model.scorer import ModelInfo
from fusecost.model.shipped import default_model
from fusecost.model.storage import read_model
from fusecost.readers.loading import read_file
from fusecost.readers.source import GraphSource
from fusecost.search import planning
from fusecost.search.options import Options
from fusecost.search.scoring import CandidateScorer
from fusecost.search.warnings import graph_warnings, model_mismatch
from fusecost.support.errors import InputError
from fusecost.support.files import has_input, whole_file
from fusecost.support.host import cores_at_once
from fusecost.support.plugins import require_extra


def score(args: Namespace) -> int:
    _check_arguments(args, format_ := args.format or format_of(args.output))
    source = read_file(args.graph)
    graph, options = bind(source, args), search_options(args)
    if args.fused:
        return _score_beside_plan(source, graph, options, args)
    if args.url is None:
        model = read_model(args.model or default_model(graph.compiled_for))
        scorer = ChunkScorer(graph, model, options, format_, args.top)
        _introduce(scorer.scorer.model, graph, options)  # making it refuses bad options, before any input is read
        return _score_lines(scorer, args)
    from fusecost.cli.remote import ServedScorer, served_model

    with served_model(args, graph, options) as client:
        served = ServedScorer(graph, client, options)
        _introduce(served.model, graph, options, client.preamble(graph, options)["warnings"])
        return _score_lines(ChunkScorer(graph, served, options, format_, args.top), args)


def _introduce(model: ModelInfo, graph: Graph, options: Options, from_service: Iterable[str] = ()) -> list[str]:
    """Returns the warnings that it gave."""
    if options.device is not None and model.target:
        note(f"the device is as stated: {model.target.device}")
    of_model = filter(None, [model_mismatch(graph, model), model.device_warning])
    warn(said := list(dict.fromkeys([*from_service, *of_model, *graph_warnings(graph)])))
    return said


def _check_arguments(args: Namespace, format_: str) -> None:
    if (args.candidates is None) == (args.fused is None):
        raise InputError("give a file of candidates, or the compiled graph with --fused; see `fusecost score --help`")
    if args.fused and any((args.output, args.format, args.top, args.ray)):
        raise InputError("--fused prints two scores; -o, --format, --top and --ray are for a file of candidates")
    if args.url is not None and (args.workers or args.ray):
        raise InputError("--workers and --ray score here, so they cannot go with --url")
    if format_ == "parquet":
        require_extra("parquet", "pyarrow")
    if args.ray:
        require_extra("ray")


class _Tally:
    """Reports on chunks as they pass."""

    def __init__(self, name: str, are_errors_written: bool) -> None:
        self._name, self._are_errors_written, self._notes = name, are_errors_written, set[str]()
        self.lines, self.bad_lines, self.first_error = 0, 0, ""

    def passing(self, chunks: Iterable[Scored], bar: "tqdm[Any]") -> Iterator[Any]:
        for chunk in chunks:
            errors = [f"{self._name}, line {number}: {error}" for number, error in chunk.errors]
            notes = [*(chunk.notes - self._notes), *([] if self._are_errors_written else errors)]
            if notes:
                with bar.external_write_mode(sys.stderr):
                    warn(notes)
            self._notes |= chunk.notes
            self.first_error = self.first_error or next(iter(errors), "")
            self.lines, self.bad_lines = self.lines + chunk.lines, self.bad_lines + len(errors)
            bar.update(chunk.size)
            yield chunk.rendered


def _score_lines(scorer: ChunkScorer, args: Namespace) -> int:
    tally, format_ = _Tally(args.candidates, are_errors_written=not args.top), FORMATS[scorer.format]
    with unwinding(), ExitStack() as stack:
        file = sys.stdin.buffer if args.candidates == "-" else stack.enter_context(open(args.candidates, "rb"))
        output = stack.enter_context(whole_file(args.output)) if args.output else sys.stdout.buffer
        size = status.st_size if stat.S_ISREG((status := os.fstat(file.fileno())).st_mode) else None
        if args.ray:
            from fusecost.cli.batch.cluster import ray_pool

            pool = stack.enter_context(ray_pool(scorer, args.ray, args.workers))
        else:
            alone_bytes = 0 if args.workers or (size or 0) > 4 * ALONE_BYTES else ALONE_BYTES
            workers = 1 if args.url else args.workers or cores_at_once()
            pool = stack.enter_context(local_pool(scorer, workers, alone_bytes))
        is_on_screen = not args.output and not args.top and sys.stdout.isatty()  # a bar would mix with the scores
        hidden = not args.progress if args.progress is not None else is_on_screen or None
        bar = stack.enter_context(tqdm(total=size, unit="B", unit_scale=True, desc="scoring", disable=hidden))
        chunks = arriving_chunks(cast(BufferedIOBase, file), args.candidates)
        rendered = tally.passing(in_order(chunks, pool, lambda: bool(size) or has_input(file, 0.01)), bar)
        format_.write([format_.render(_ranked(rendered, args.top))] if args.top else rendered, output)
    if args.output:
        note(f"scored {tally.lines - tally.bad_lines:,} candidates into {args.output}")
    if tally.bad_lines:
        count = f" ({tally.bad_lines:,} lines are bad)" if tally.bad_lines > 1 else ""
        raise InputError(tally.first_error + count)
    return 0


def _ranked(chunks: Iterable[list[Numbered]], count: int) -> list[Numbered]:
    leaders: list[Numbered] = []
    for chunk in chunks:
        leaders += chunk
        leaders = best(leaders, count) if len(leaders) > 2 * count else leaders
    return [(line, {"rank": rank, "line": line, **each}) for rank, (line, each) in enumerate(best(leaders, count), 1)]


def _score_beside_plan(source: GraphSource, graph: Graph, options: Options, args: Namespace) -> int:
    theirs = compilers_groups(args.fused, source, graph)
    anything = Options(rules="none", device=options.device)  # what the compiler did is legal, whatever our rules
    with model_or_service(args, graph, options) as model:
        scorer = CandidateScorer(graph, model, anything)
        said = _introduce(scorer.model, graph, options)
        found = planning.plan(graph, model, options) if isinstance(model, CostModel) else model.plan(graph, options)
        ours = [[*group.nodes, *group.recomputed] for group in found.groups]
        for name, groups in (("compiler", theirs), ("fusecost", ours)):
            print_json({"partition": name, **scorer.documents([{"groups": groups}])[0], "groups": groups})
    warn(warning for warning in found.warnings if warning not in said)
    return 0
