"""The page and the exports that `plan` can write beside printing."""

from argparse import Namespace
from pathlib import Path

from fusecost.report.forms import Form, PlannedFile
from fusecost.support.files import write_whole


def write_views(planned: PlannedFile, args: Namespace) -> None:
    paths: dict[Form, Path | None] = {"page": args.html, "dot": args.dot, "model-explorer": args.model_explorer}
    for form, path in paths.items():
        if path:
            write_whole(path, planned.written_as(form))
