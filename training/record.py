"""What a model records of the timings behind it, and which rows those back."""

import os
from datetime import UTC, date, datetime
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusecost.features import schema
from fusecost.features.featurizer import Rows
from fusecost.graph.ops.table import UNKNOWN
from fusecost.model.backing import Backing
from fusecost.model.cost_model import CostModel
from fusecost.model.kinds import TELLING_COLUMNS, Kinds
from fusecost.model.timed_range import TimedRange
from fusecost.training.overlap import kernel_record
from fusecost.training.roofline_fit import LIBRARY_TERMS
from fusecost.training.samples import Mask, Samples

ENOUGH_NODES = 8  # in a timed group, for the timings to back larger groups too


def record(
    samples: Samples, by_family: bool, base: CostModel | None, is_same_machine: bool
) -> tuple[dict[str, Any], TimedRange]:
    """A model's `data`, and its timed range. On the same machine, the base's timings count as its own."""
    timed = Kinds.union(map(Kinds.of_row, _present_columns(samples.rows)[0]))
    split = "signature" if samples.target.is_split_by_signature else "family"
    ops = timed.ops - {UNKNOWN.name}  # one unknown op tells nothing of another
    data: dict[str, Any] = {
        "digest": samples.digest(),
        "timings": len(samples.times),
        "families": np.unique(samples.families).tolist(),
        "split": split if by_family else "kernel",
        "ops": sorted(ops.union(base.data["ops"] if base else ())),
        **kernel_record(samples.rows, base),
    }
    most, devices, limits = (
        int(samples.node_counts().max()),
        samples.timed_devices(),
        TimedRange.of(samples.rows).limits,
    )
    terms = terms_in(samples.rows)
    if base:
        data |= {"base": base.info.digest, "inherited": base.backing.known.to_json()}
    if base and is_same_machine:
        data["parent"]["timings"] = timings_behind(base)
        terms |= timed_terms(base)
        timed, earlier = Kinds.union([timed, base.backing.timed]), base.timed_range.limits
        most, devices = max(most, base.data.get("max_nodes", ENOUGH_NODES)), [*devices, *base.timed_devices]
        limits = {name: max(limit, earlier[name]) for name, limit in limits.items() if name in earlier}
    data |= {"timed": timed.to_json(), "terms": sorted(terms)}
    if most < ENOUGH_NODES:
        data["max_nodes"] = most
    if (devices := list(dict.fromkeys(devices))) != [samples.target.device]:
        data["devices"] = [device.to_json() for device in devices]
    return data, TimedRange(limits)


def today() -> date:
    """Or the day that SOURCE_DATE_EPOCH names, as builds that must give the same bytes set it."""
    stated = os.environ.get("SOURCE_DATE_EPOCH", "")
    is_stated = stated.isdecimal() and int(stated) < 2**32  # which is all that gzip's header holds
    return (datetime.fromtimestamp(int(stated), UTC) if is_stated else datetime.now(UTC)).date()


def timings_behind(model: CostModel) -> int:
    """Its own, and those of its parents on the same machine."""
    return int(model.data["timings"] + model.data.get("parent", {}).get("timings", 0))


def terms_in(rows: Rows) -> set[str]:
    return set(compress(schema.TERMS, np.count_nonzero(rows[:, : len(schema.TERMS)], axis=0).tolist()))


def timed_terms(model: CostModel) -> set[str]:
    """Those whose prices were fitted. A model that does not list them tells only whether it has timed a library."""
    if "terms" in model.data:
        return set(model.data["terms"])
    return set(schema.TERMS).difference(() if model.backing.timed.products else LIBRARY_TERMS)


def is_learned(rows: Rows, backing: Backing) -> Mask:
    present, which = _present_columns(rows)
    return np.array([backing.gap(columns) is None for columns in present])[which]


def _present_columns(rows: Rows) -> tuple[list[tuple[str, ...]], NDArray[np.intp]]:
    """The different sets of telling columns that the rows have, and which of those each row has."""
    is_present = (rows != 0)[:, [schema.COLUMN_INDEX[name] for name in TELLING_COLUMNS]]
    _, firsts, which = np.unique(np.packbits(is_present, axis=1), axis=0, return_index=True, return_inverse=True)
    return [tuple(compress(TELLING_COLUMNS, flags)) for flags in is_present[firsts].tolist()], which.ravel()
