"""The commands that take data sets or profiles."""

import json
from argparse import Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path

from fusecost.cli.output import note, print_json, print_table, warn
from fusecost.features import schema
from fusecost.model.cost_model import CostModel
from fusecost.model.shipped import default_model
from fusecost.model.storage import load_model, save_model
from fusecost.report.evaluation_view import evaluation_view
from fusecost.report.pages import page
from fusecost.support.errors import InputError, show
from fusecost.support.files import is_stream, write_whole
from fusecost.training import evaluation, fitting
from fusecost.training.libsvm import check_sidecar_is_free, sidecar, write_rows
from fusecost.training.profiles.reading import Join, Profiled
from fusecost.training.row_formats import row_formats
from fusecost.training.sources import Source, as_samples, notes_on, only_one, read_sources, with_graphs

_FORMATS = {
    "mape": ("MAPE", ".1%"),
    "tau": ("tau", ".3f"),
    "balanced_accuracy": ("balanced accuracy", ".1%"),
    "over_optimum": ("over optimum", ".3f"),
    "slower": ("slower", ".1%"),
    "coverage": ("coverage", ".1%"),
}


def featurize(args: Namespace) -> int:
    formats = row_formats()
    if args.schema not in (schema.NAME, *formats):
        raise InputError(f"--schema must be one of {', '.join((schema.NAME, *formats))}, not {show(args.schema)}")
    check_sidecar_is_free(args.output)
    sources = _read(args, args.datasets)
    if args.schema != schema.NAME:
        timings = [timing for source in sources for timing in with_graphs(source).timings()]
        skipped = formats[args.schema].write(timings, args.output, args.skip_unencodable)
        warn(skipped)
        sidecar(args.output).unlink(missing_ok=True)  # one left by the other schema would misname the columns
        note(f"wrote {len(timings) - len(skipped)} rows to {args.output}")
        return 0
    samples = as_samples(sources)
    write_rows(samples, args.output)
    beside = "" if is_stream(args.output) else f", and their column names to {sidecar(args.output)}"
    note(f"wrote {len(samples.times)} rows to {args.output}{beside}")
    return 0


def train(args: Namespace) -> int:
    base = load_model(args.base) if args.base else None
    note("reading the timings")
    model = fitting.train(_read(args, args.datasets, base), args.name, args.hold_out, base, note)
    save_model(model, args.output)
    note(f"wrote {args.output}")
    _print_measures({f"cross-validated by {model.data['split']}": model.scores})
    return 0


def evaluate(args: Namespace) -> int:
    model = load_model(args.model) if args.model else None
    dataset = only_one(_read(args, args.dataset, model))
    model = evaluation.on_its_device(model or load_model(default_model(dataset.target)), dataset)
    trial, report = evaluation.tried(dataset, model, args.families)
    if args.html:
        write_whole(
            args.html, page("evaluation", evaluation_view(trial, model, report, args.dataset[0].resolve().name))
        )
    if args.json:
        print_json(report)
    else:
        baselines = {name.replace("_", " "): measures for name, measures in report["baselines"].items()}
        _print_measures({f"model {model.info.name}": report} | baselines)
        print("\non {timings} timings, {merges} merges and {regions} regions".format(**report["counts"]))
    warn(report["warnings"])
    return 0


def _read(args: Namespace, paths: Sequence[Path], model: CostModel | None = None) -> list[Source]:
    codegen = args.codegen or (model.target.compiler.name if model else None)
    sources = read_sources(paths, Join(args.graph, tuple(args.fused), dict(args.dim), args.model_id, codegen))
    for line in notes_on(sources):
        note(line)
    if args.report:
        report = next((source.report() for source in sources if isinstance(source, Profiled)), {})
        report["dropped"] = [entry for source in sources for entry in source.dropped]
        write_whole(args.report, json.dumps(report).encode() + b"\n")
    return sources


def _print_measures(rows: Mapping[str, Mapping[str, float | None]]) -> None:
    names = [name for name in _FORMATS if all(name in measures for measures in rows.values())]
    table = [["", *(_FORMATS[name][0] for name in names)]]
    for label, measures in rows.items():
        table.append([label, *("-" if measures[n] is None else format(measures[n], _FORMATS[n][1]) for n in names)])
    print_table(table, "<" + ">" * len(names))
