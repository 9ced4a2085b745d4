"""The commands that take data sets or profiles."""

import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from fusecost.cli.candidate_rows import are_graph_and_candidates, write_candidate_rows
from fusecost.cli.option_flags import given_by_flags
from fusecost.cli.output import note, print_json, print_table, warn
from fusecost.features import schema
from fusecost.model.cost_model import CostModel
from fusecost.model.shipped import default_model
from fusecost.model.storage import load_model, save_model
from fusecost.readers.timings.launches import Join
from fusecost.report.evaluation_view import evaluation_view
from fusecost.report.pages import page
from fusecost.search.options import Options
from fusecost.support.errors import InputError, show
from fusecost.support.files import is_stream, write_whole
from fusecost.support.json_text import json_text
from fusecost.support.plugins import require_extra
from fusecost.support.prose import counted, printable, quoted
from fusecost.training import evaluation, fitting
from fusecost.training.fitness import Verdict
from fusecost.training.libsvm import check_sidecar_is_free, sidecar, write_rows
from fusecost.training.profiles import Profiled
from fusecost.training.row_formats import RowFormat, row_formats
from fusecost.training.source_rules import with_rules_of
from fusecost.training.sources import TimingSource, as_samples, notes_on, only_one, read_sources, with_graphs

_FORMATS = {
    "mape": ("MAPE", ".1%"),
    "tau": ("tau", ".3f"),
    "balanced_accuracy": ("balanced accuracy", ".1%"),
    "over_optimum": ("over optimum", ".3f"),
    "slower": ("slower", ".1%"),
    "coverage": ("coverage", ".1%"),
    "captured": ("of the gain", ".0%"),
    "speedup": ("speedup", ".2f"),
    "worst": ("worst", ".2f"),
    "changes": ("changes", "d"),
    "changes_losing": ("lose 10%", ".1%"),
    "unrecorded": ("not recorded", "d"),
}
_COUNTS = "\non {timings} timings, {merges} merges and {regions} regions"


def featurize(args: Namespace) -> int:
    formats = row_formats()
    if args.schema not in (schema.NAME, *formats):
        raise InputError(f"--schema must be one of {', '.join((schema.NAME, *formats))}, not {show(args.schema)}")
    format_ = _row_file_format(args)
    if format_ == "libsvm":
        check_sidecar_is_free(args.output)
    if are_graph_and_candidates(args.datasets):
        count = write_candidate_rows(args, format_)
    elif args.model or given_by_flags(args, Options):
        raise InputError("--model, --device and the flags for rules are for candidates; timings have their own target")
    elif args.schema == schema.NAME:
        count = _write_timed_rows(args, format_)
    else:
        count = _write_compilers_rows(args, formats[args.schema])
    has_sidecar = format_ == "libsvm" and args.schema == schema.NAME and not is_stream(args.output)
    beside = f", and their column names to {sidecar(args.output)}" if has_sidecar else ""
    note(f"wrote {count} rows to {args.output}{beside}")
    return 0


def _row_file_format(args: Namespace) -> str:
    suffix = args.output.suffix[1:].lower()
    format_: str = args.format or (suffix if suffix in ("csv", "parquet") else "libsvm")
    if args.schema != schema.NAME and format_ != "libsvm":
        if args.format:
            raise InputError(f"--schema {args.schema} has no column names, so it is written only as libsvm")
        warn([f"{args.output} will hold libsvm rows, whatever its suffix; --schema {args.schema} has no other format"])
        return "libsvm"
    if format_ == "parquet":
        require_extra("parquet", "pyarrow")
    return format_


def _write_timed_rows(args: Namespace, format_: str) -> int:
    sources = _read(args, args.datasets)
    samples = as_samples(sources)
    target, warnings = with_rules_of(samples.target, sources)
    warn(warnings)
    samples = replace(samples, target=target)
    if format_ == "libsvm":
        write_rows(samples, args.output)
    else:
        from fusecost.training.frames.tables import timed_rows, write_table

        write_table(timed_rows(samples, sources), args.output, format_)
    return len(samples.times)


def _write_compilers_rows(args: Namespace, row_format: RowFormat) -> int:
    timings = [timing for source in _read(args, args.datasets) for timing in with_graphs(source).timings()]
    skipped = row_format.write(timings, args.output, args.skip_unencodable)
    warn(skipped)
    sidecar(args.output).unlink(missing_ok=True)  # one left by the other schema would misname the columns
    return len(timings) - len(skipped)


def collect(args: Namespace) -> int:
    from fusecost.training import collecting  # which needs pandas

    source, *others = _read(args, args.profiles)
    if others or not isinstance(source, Profiled):
        raise InputError("collect takes profiles; `train` takes data sets, plain tables and rows as they are")
    added = collecting.collect(source, args.output)
    if added.unstorable:
        warn([f"left out {counted(added.unstorable, 'timing')} of groups that a list of nodes does not describe"])
    whose = f" of {quoted(sorted(set(added.families)))}" if added.families else ""
    known = f"; it already had {added.known:,} of these" if added.known else ""
    note(f"added {counted(len(added.families), 'timing')}{whose} to {args.output}{known}")
    return 0


def train(args: Namespace) -> int:
    base, live = (load_model(name) if name else None for name in (args.base, args.against))
    verdicts: list[Verdict] = []
    note("reading the timings")
    sources = _read(args, args.datasets, base)
    layout = "training: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(total=1, bar_format=layout, smoothing=0, mininterval=0, miniters=0, disable=None) as bar:

        def tell(message: str) -> None:
            with bar.external_write_mode(sys.stderr):
                note(message)

        def advance(share: float) -> None:
            bar.update(share - bar.n)

        model = fitting.train(
            sources,
            args.name,
            args.hold_out,
            base,
            tell,
            advance,
            lambda why: tell(f"warning: {why}"),
            live,
            verdicts.append,
        )
    save_model(model, args.output)
    note(f"wrote {args.output}")
    verdict = verdicts[0].to_json()
    if args.json:
        named = {"name": model.info.name, "digest": model.info.digest}
        print_json({"model": named, "split": model.data["split"], **model.scores, "verdict": verdict})
    else:
        _print_measures({f"cross-validated by {model.data['split']}": model.scores})
        _print_verdict(verdict)
    warn(verdict["warnings"])
    return _status(args, [verdict])


def _print_verdict(verdict: Mapping[str, Any], whose: str = "") -> None:
    print(f"\nverdict{printable(whose)}: {verdict['status']}")
    for sentence in verdict["sentences"]:
        print(f"  {printable(sentence)}")


def _status(args: Namespace, verdicts: Sequence[Mapping[str, Any]]) -> int:
    return int(args.check and not all(verdict["is_fit"] for verdict in verdicts))


def evaluate(args: Namespace) -> int:
    """Several models go by how they were given, since those of one data set share a name."""
    names = list(dict.fromkeys(args.model))
    models, is_one = list(map(load_model, names)), len(names) <= 1
    live = load_model(args.against) if args.against else None
    if args.html and not is_one:
        raise InputError("--html shows one model; give --model once")
    dataset = only_one(_read(args, args.dataset, evaluation.representative(models)))
    models = models or [load_model(default_model(dataset.target))]
    cases, reports = evaluation.evaluate(dataset, models, args.families, live)
    by_name = dict(zip([models[0].info.name] if is_one else names, reports))
    if args.html:
        model = models[0].for_timings_of(dataset.target)
        view = evaluation_view(dataset, cases, model, reports[0], args.dataset[0].resolve().name)
        write_whole(args.html, page("evaluation", view))
    if args.json:
        print_json(reports[0] if is_one else {"models": reports})
    else:
        _print_measures({f"model {name}": report for name, report in by_name.items()} | _baselines(by_name))
        print(_COUNTS.format(**reports[0]["counts"]))
        _print_replays({name: report["replay"] for name, report in by_name.items() if report["replay"]})
        for name, report in by_name.items():
            _print_verdict(report["verdict"], "" if is_one else f" on {name}")
    warn(_warnings(by_name))
    return _status(args, [report["verdict"] for report in reports])


def _print_replays(replays: Mapping[str, Mapping[str, Any]]) -> None:
    for name, replay in replays.items():
        print(f"\nthe search, replayed on {counted(replay['programs'], 'program')}, when it decides by")
        labels = {"model": f"model {name}", "analytical": "its analytical estimate", "timings": "the timings"}
        _print_measures({label: replay["searches"][key] for key, label in labels.items()})


def _baselines(reports: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """A baseline follows its model's prices or rules. Where that makes no difference, it is shown once."""
    rows: dict[str, Any] = {}
    for baseline, first in next(iter(reports.values()))["baselines"].items():
        label = baseline.replace("_", " ")
        by_model = {f"{label}, of {name}": report["baselines"][baseline] for name, report in reports.items()}
        rows |= {label: first} if all(measures == first for measures in by_model.values()) else by_model
    return rows


def _warnings(reports: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Each names its model, unless it is of them all."""
    shared = set.intersection(*(set(report["warnings"]) for report in reports.values()))
    lines = [
        warning if warning in shared else f"{name}: {warning}"
        for name, report in reports.items()
        for warning in report["warnings"]
    ]
    return list(dict.fromkeys(lines))


def _read(args: Namespace, paths: Sequence[Path], model: CostModel | None = None) -> list[TimingSource]:
    codegen = args.codegen or (model.target.compiler.name if model else None)
    sources = read_sources(paths, Join(args.graph, tuple(args.fused), dict(args.dim), args.model_id, codegen))
    for line in notes_on(sources):
        note(line)
    if args.report:
        report = next((source.report() for source in sources if isinstance(source, Profiled)), {})
        report["dropped"] = [entry for source in sources for entry in source.dropped]
        write_whole(args.report, json_text(report).encode() + b"\n")
    return sources


def _print_measures(rows: Mapping[str, Mapping[str, float | None]]) -> None:
    names = [name for name in _FORMATS if all(name in measures for measures in rows.values())]
    table = [["", *(_FORMATS[name][0] for name in names)]]
    for label, measures in rows.items():
        table.append([label, *("-" if measures[n] is None else format(measures[n], _FORMATS[n][1]) for n in names)])
    print_table(table, "<" + ">" * len(names))
