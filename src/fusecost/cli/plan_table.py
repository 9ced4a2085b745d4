"""A plan as the commands print it."""

import re
from collections.abc import Iterable

from fusecost.cli.output import print_table
from fusecost.model.scorer import ModelInfo
from fusecost.model.targets.device import Device
from fusecost.search.plan import Plan, PlannedGroup
from fusecost.search.warnings import backed_text, share_text
from fusecost.support.prose import counted, printable


def _members(group: PlannedGroup) -> str:
    words = list(group.nodes)
    if group.recomputed:
        words.append(f"(recomputes {' '.join(group.recomputed)})")
    if group.lifted:
        words.append("(lifted)")
    words += [f"[{mark} {tensor}]" for tensor, mark in group.marks.items()]
    if group.block:
        words.append(f"(runs {group.runs:,.12g}x in {group.block})")
    if group.sources:
        words.append(f"(from {_lines_by_file(group.sources)})")
    return " ".join(words)


def _lines_by_file(places: Iterable[str]) -> str:
    """Without their folders: `model.py:3,7 layers.py:40`."""
    lines: dict[str, list[str]] = {}
    for place in places:
        file, _, line = re.split(r"[/\\]", place)[-1].partition(":")
        lines.setdefault(file, []).append(line)
    return " ".join([f"{file}:{','.join(numbers)}".rstrip(":") for file, numbers in lines.items()])


def device_text(model: ModelInfo, found: Plan) -> str:
    own, is_stated = model.target, "device" in found.options
    if own and model.digest == found.model_digest and not is_stated:
        shape = f"; {own.device}" if own.compiler.scalings else ""
        return f"the model's own: {printable(own.description.get('device', 'unnamed'))}{shape}"
    if not found.device:
        return "not recorded"
    return f"as {'stated' if is_stated else 'recorded'}: {Device().with_stated(found.device, 'device')}"


def print_plan(found: Plan, device: str, basis: str = "as predicted") -> None:
    rows = [("group", "time us", "unfused us", "basis", "nodes")]
    rows += [
        (str(number), f"{group.time_us:,.1f}", f"{group.baseline_us:,.1f}", group.basis, _members(group))
        for number, group in enumerate(found.groups, start=1)
    ]
    print_table(rows, ">>><<")
    nodes = sum(len(group.nodes) for group in found.groups)
    label, against = "unfused", f"{found.unfused_us:,.1f} us unfused"
    if found.baseline == "compiler":
        label, against = "compiled", f"{found.baseline_us:,.1f} us as compiled and {against}"
    peak = "" if found.peak_bytes is None else f"; at most {found.peak_bytes:,} bytes are live"
    print(
        f"\n{nodes} nodes in {len(found.groups)} groups: {found.time_us:,.1f} us, against {against},"
        f" {basis} by {printable(found.model_name)}{peak}"
    )
    print(f"timings back {backed_text(found.backed_share)} of that time")
    if found.unplanned_share:
        print(f"{share_text(found.unplanned_share)} of it is in bodies that are not planned")
    print(f"the device is {device}")
    if found.folded:
        print(f"folded away: {counted(len(found.folded), 'node')}, which --json lists")
    if found.sizes:
        sizes = [("time us", f"{label} us", "peak bytes", "at")]
        for size in found.sizes:
            at = " ".join(f"{symbol}={value}" for symbol, value in size.dims.items())
            sizes.append((f"{size.time_us:,.1f}", f"{size.baseline_us:,.1f}", f"{size.peak_bytes:,}", at))
        print()
        print_table(sizes, ">>><")
