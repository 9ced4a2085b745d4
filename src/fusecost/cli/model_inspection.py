"""What `inspect` says of a model."""

from pathlib import Path
from typing import Any

from fusecost.cli.output import print_json, print_table
from fusecost.model.cost_model import CostModel
from fusecost.model.shipped import SUFFIX, shipped_names
from fusecost.model.storage import load_model
from fusecost.support.prose import listed

_UNKNOWN = "not recorded"
_SCORES = {"mape": ("MAPE", ".1%"), "tau": ("tau", ".3f"), "balanced_accuracy": ("balanced accuracy", ".1%")}
_MOST_FAMILIES = 12


def is_model(path: Path) -> bool:
    """No graph file is gzipped, but one named so has been by mistake."""
    if not path.is_file():
        return str(path) in shipped_names() or path.suffix == SUFFIX
    with path.open("rb") as file:
        return (file.read(2) == b"\x1f\x8b" and path.suffix != ".gz") or path.suffix == SUFFIX


def inspect_model(path: Path, as_json: bool) -> None:
    summary = _summary(load_model(str(path)))
    if as_json:
        print_json(summary)
    else:
        print_table(_lines(summary), "<<")


def _summary(model: CostModel) -> dict[str, Any]:
    data, target, parent = model.data, model.target, model.data.get("parent", {})
    about_parent = {
        "name": parent.get("name"),
        "digest": data.get("base"),
        "same_machine": "timings" in parent if parent else None,
    }
    return {
        "name": model.info.name,
        "digest": model.info.digest,
        "date": model.date and model.date.isoformat(),
        "codegen": target.compiler.name,
        "compiler": target.description.get("compiler"),
        "device": target.description.get("device"),
        "device_spec": target.device.to_json(),
        "rules": target.rules,
        "data": {key: data[key] for key in ("digest", "timings", "families", "split", "ops")},
        "parent": about_parent if "base" in data else None,
        "scores": model.scores,
        "has_odds": model.odds is not None,
    }


def _lines(summary: dict[str, Any]) -> list[tuple[str, str]]:
    data, scores = summary["data"], summary["scores"]
    plain = ("name", "digest", "date", "codegen", "compiler", "device", "rules")
    measures = [
        f"{label} {scores[key]:{form}}" for key, (label, form) in _SCORES.items() if scores.get(key) is not None
    ]
    return [
        *((key, summary[key] or _UNKNOWN) for key in plain),
        ("parent", _parent_in_words(summary["parent"])),
        ("timings", f"{data['timings']:,}, with the digest {data['digest'][:12]}"),
        ("families", f"{len(data['families']):,}: {listed(data['families'], _MOST_FAMILIES)}"),
        ("scores", f"{', '.join(measures) or 'none'}, cross-validated by {data['split']}"),
    ]


def _parent_in_words(parent: dict[str, Any] | None) -> str:
    if parent is None:
        return "none"
    if parent["name"] is None:
        return f"{parent['digest']}, whose name is {_UNKNOWN}"
    return f"{parent['name']} ({parent['digest']}), of {'the same' if parent['same_machine'] else 'another'} machine"
