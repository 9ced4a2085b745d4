"""The commands that take a data set."""

from argparse import Namespace
from collections.abc import Mapping

from fusecost.cli.output import note, print_json, print_table, warn
from fusecost.graph.errors import InputError
from fusecost.model.storage import DEFAULT_MODEL, load_model, save_model, shipped_names
from fusecost.training import evaluation, fitting
from fusecost.training.dataset import read_dataset
from fusecost.training.libsvm import sidecar, write_rows

_FORMATS = {
    "mape": ("MAPE", ".1%"),
    "tau": ("tau", ".3f"),
    "balanced_accuracy": ("balanced accuracy", ".1%"),
    "over_optimum": ("over optimum", ".3f"),
    "slower": ("slower", ".1%"),
    "coverage": ("coverage", ".1%"),
}


def featurize(args: Namespace) -> int:
    samples = fitting.read_samples(args.datasets)
    write_rows(samples, args.output)
    note(f"wrote {len(samples.times)} rows to {args.output}, and their column names to {sidecar(args.output)}")
    return 0


def train(args: Namespace) -> int:
    if args.output.is_dir():
        raise InputError(f"{args.output} is a folder; -o takes the model file's name")
    model = fitting.train(args.datasets, args.name, args.hold_out, args.base and load_model(args.base), note)
    save_model(model, args.output)
    note(f"wrote {args.output}")
    _print_measures({f"cross-validated by {model.data['split']}": model.scores})
    return 0


def evaluate(args: Namespace) -> int:
    model = args.model and load_model(args.model)
    dataset = read_dataset(args.dataset)
    model = model or load_model(dataset.target.name if dataset.target.name in shipped_names() else DEFAULT_MODEL)
    report = evaluation.evaluate(dataset, model, args.families)
    if args.json:
        print_json(report)
    else:
        baselines = {name.replace("_", " "): measures for name, measures in report["baselines"].items()}
        _print_measures({f"model {model.info.name}": report} | baselines)
        print("\non {timings} timings, {merges} merges and {regions} regions".format(**report["counts"]))
    warn(report["warnings"])
    return 0


def _print_measures(rows: Mapping[str, Mapping[str, float | None]]) -> None:
    names = [name for name in _FORMATS if all(name in measures for measures in rows.values())]
    table = [["", *(_FORMATS[name][0] for name in names)]]
    for label, measures in rows.items():
        table.append([label, *("-" if measures[n] is None else format(measures[n], _FORMATS[n][1]) for n in names)])
    print_table(table, "<" + ">" * len(names))
