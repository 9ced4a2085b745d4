"""Tells which kernels a model, or one that it was adapted from, was trained on.

Names would not do: two teams may both have a family `model`, and one network may come under two names. So a model
records a fingerprint of each kernel. Only for one that does not are names compared.
"""

import base64
import zlib
from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusecost.features import schema
from fusecost.features.featurizer import Rows
from fusecost.model.cost_model import CostModel
from fusecost.support.prose import counted, quoted
from fusecost.training.samples import Mask, Samples

# Stored models rest on this list. None of its columns follows the device, and a new op changes no fingerprint.
_SIZES = ("bytes.read", "bytes.written", "footprint", "arguments", "main.size", "main.rank", "main.stride")
_EXTENTS = ("reduction.rows", "reduction.extent", "cube.rows", "cube.columns", "cube.depth")
_NAMES = sorted([*_SIZES, *_EXTENTS, *(name for name in schema.HISTOGRAMS if name.startswith(("op.", "dtype.")))])
_COLUMNS = [schema.COLUMN_INDEX[name] for name in _NAMES]
_STORED = np.dtype("<u4")
_MOST_SHARED = 0.5  # of a family's timings; any two networks have a few kernels in common


def kernel_record(rows: Rows, base: CostModel | None) -> dict[str, Any]:
    """For a model's `data`. Its `parent` stands for all the models before it."""
    record: dict[str, Any] = {"kernels": _packed(_fingerprints(rows))}
    if base:
        lines = [base.data, base.data.get("parent", {})]
        kernels = np.concatenate([_unpacked(each) for each in lines])
        families = sorted({name for each in (_by_name(base.data), lines[1].get("families", ())) for name in each})
        record["parent"] = {"name": base.info.name, "kernels": _packed(kernels), "families": families}
    return record


def trained_on(model: CostModel, samples: Samples) -> Mask:
    """The rows that it or a parent may have been trained on."""
    parent = model.data.get("parent", {})
    known = np.concatenate([_unpacked(model.data), _unpacked(parent)])
    by_name = samples.in_families([*_by_name(model.data), *parent.get("families", ())])
    return np.isin(_fingerprints(samples.rows), known) | by_name | _is_all_its_data(model, samples)


def overlap_warnings(model: CostModel, samples: Samples, subject: str = "the model", own: bool = True) -> list[str]:
    """`own` is False where the figures are of kernels that were held out, so that only a parent can have seen them."""
    prints, parent = _fingerprints(samples.rows), model.data.get("parent", {})
    ours = np.isin(prints, _unpacked(model.data)) | _is_all_its_data(model, samples)
    lines = [(subject, ours, _by_name(model.data))] if own else []
    lines.append((f"{subject}'s parent", np.isin(prints, _unpacked(parent)), parent.get("families", [])))
    names, family_of, sizes = np.unique(samples.families, return_inverse=True, return_counts=True)
    noun = "signatures" if samples.target.is_split_by_signature else "families"
    warnings, told = [], set[str]()
    for who, is_seen, by_name in lines:
        seen = set(compress(names.tolist(), np.bincount(family_of, is_seen) > _MOST_SHARED * sizes)) - told
        if seen:
            warnings.append(
                f"{who} was trained on the kernels of {len(seen)} of these {len(names)} {noun} "
                f"({quoted(sorted(seen), 3)}; {counted(int(is_seen.sum()), 'timing')} in all), "
                f"so the figures flatter {subject}"
            )
        if named := set(by_name).intersection(names.tolist()) - told - seen:
            warnings.append(
                f"{who} was trained on {noun} with the names of {len(named)} of these {len(names)} "
                f"({quoted(sorted(named), 3)}), and does not record its kernels; "
                f"if they are the same, the figures flatter {subject}"
            )
        told |= seen | named
    return warnings


def _by_name(data: Mapping[str, Any]) -> list[str]:
    return [] if "kernels" in data else list(data["families"])


def _is_all_its_data(model: CostModel, samples: Samples) -> bool:
    """Which even a model without fingerprints can tell, under any names."""
    return bool(model.data["timings"] == len(samples.times) and model.data["digest"] == samples.digest())


def _fingerprints(rows: Rows) -> NDArray[np.uint32]:
    sizes, names = rows[:, _COLUMNS].astype("<f4"), [name.encode() for name in _NAMES]
    prints = (
        zlib.crc32(b" ".join([names[at] for at in row.nonzero()[0].tolist()]) + row[row != 0].tobytes())
        for row in sizes
    )
    return np.fromiter(prints, np.uint32, len(rows))


def _packed(prints: NDArray[np.uint32]) -> str:
    return base64.b64encode(np.unique(prints).astype(_STORED).tobytes()).decode()


def _unpacked(record: Mapping[str, Any]) -> NDArray[np.uint32]:
    return np.frombuffer(base64.b64decode(record.get("kernels", "")), _STORED)
