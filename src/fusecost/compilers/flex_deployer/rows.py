"""Reads and writes libsvm rows in the 93 columns of the flex-deployer cost model. Columns count from 1."""

import hashlib
import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.datasets import load_svmlight_file

from fusecost.compilers.flex_deployer import FlexDeployer, outlines
from fusecost.features.featurizer import as_rows
from fusecost.graph.dataflow import dataflow_of
from fusecost.model.targets.target import Target
from fusecost.support.errors import InputError, show
from fusecost.support.files import write_whole
from fusecost.training.dataset import Timing
from fusecost.training.row_formats import RowFormat
from fusecost.training.samples import Samples

_NAME = FlexDeployer.name
TARGET = Target({"name": _NAME, "codegen": _NAME, "rules": FlexDeployer.rules_name, "split": "signature"})


def write_flex_rows(timings: Sequence[Timing], path: Path, skip_unencodable: bool) -> list[str]:
    """Returns why each row that it skipped could not be encoded."""
    lines, refusals = [], []
    for timing in timings:
        try:
            values = outlines.encode(outlines.outline(timing.graph, timing.group))
            lines.append(" ".join([repr(timing.time_us), *(f"{at}:{v}" for at, v in enumerate(values, start=1) if v)]))
        except InputError as error:
            nodes = dataflow_of(timing.graph).show(timing.group.nodes)
            refusals.append(f"cannot encode {nodes} of graph {show(timing.signature or timing.graph.name)}: {error}")
    if refusals and not (skip_unencodable and lines):
        hint = "; --skip-unencodable leaves them out" if lines else ""
        raise InputError(f"{refusals[0]} ({len(refusals)} of {len(timings)} groups cannot be encoded{hint})")
    write_whole(path, "".join(f"{line}\n" for line in lines).encode())
    return refusals


def read_flex_rows(path: Path) -> Samples:
    try:
        text = io.BytesIO(path.read_text(encoding="utf-8-sig").encode())
        sparse, times = load_svmlight_file(text, n_features=outlines.WIDTH, zero_based=False)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{path} has neither the {path.name}.json that `featurize` writes beside its rows, "
            f"nor rows of the flex-deployer's columns 1 to {outlines.WIDTH}: {show(str(error))}"
        ) from None
    described, signatures = [], []
    for number, (values, time_us) in enumerate(zip(sparse.toarray(), times), start=1):
        try:
            if not 0 < time_us < np.inf:
                raise InputError("its label must be a positive time, in microseconds")
            outline = outlines.decode(values.tolist())
        except InputError as error:
            raise InputError(f"{path}, row {number}: {error}") from None
        described.append(outlines.describe(outline))
        signatures.append(f"{outline.members[0].spelling}-{hashlib.sha256(values.tobytes()).hexdigest()[:8]}")
    none = np.zeros(len(times), np.intp)
    rows, merges = as_rows(described, TARGET.handle), np.empty((0, 3), np.intp)
    return Samples(TARGET, rows, times, np.array(signatures), merges, batches=none - 1, sources=none)


FORMAT = RowFormat(read_flex_rows, write_flex_rows)
