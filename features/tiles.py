"""Counts what a group costs as one Ascend kernel.

Such a kernel moves a tile of each input into a core's own buffer, runs its ops on the tile one after another, and moves
the results out. So fusion saves launches and the traffic between ops, and every op's work stays what it was alone.
"""

from collections.abc import Sequence
from math import inf

from fusecost.features.access import along
from fusecost.features.steps import Step, Value
from fusecost.features.traffic import count_cache_misses
from fusecost.features.vectorization import Row
from fusecost.graph.ops import Category, Compute, Form

_SHUFFLING = ("permute", "relayout", "depth_to_space", "space_to_depth")


def count_tiled_kernel(row: Row, steps: Sequence[Step], written: Sequence[Value]) -> dict[Value, float]:
    """Returns the bytes that it touches of each value in memory."""
    if all([step.op.compute is Compute.RESHAPE for step in steps]):
        return {}  # the compiler only relabels the memory
    made = {value for step in steps for value in step.outputs}
    loads: dict[Value, float] = {}
    stores = {value: value.size * value.item_bytes for value in written}
    for step in steps:
        most = _most_touched(step)
        for value, access, _ in step.pieces or step.reads:
            if value not in made and not value.is_immediate:
                move = value.move(access)
                used = min(move.used_bytes, most * value.item_bytes)
                loads[value] = min(loads.get(value, 0) + used, move.whole.used_bytes)
        if step.op.name == "scatter":
            stores.update({v: min(stores[v], most * v.item_bytes) for v in step.outputs if v in stores})
        _count_step(row, step)
    row["kernels"] = max(row["kernels.library"], 1)
    row["arguments"] = len(loads) + len(stores)
    row["bytes.read"], row["bytes.written"] = sum(loads.values()), sum(stores.values())
    count_cache_misses(row, row["bytes.read"] + row["bytes.written"])
    main = max(steps, key=lambda step: (step.size, step.extent))
    row["main.size"], row["main.item_bytes"] = main.size, max([value.item_bytes for value in main.outputs], default=0)
    return loads | stores


def _most_touched(step: Step) -> float:
    """Elements of any one tensor. A lookup reads only what it finds, and a scatter works in place on its updates."""
    if step.op.name == "scatter":
        return max([read.value.size for read in step.reads if read.value.size != step.size], default=step.size)
    return step.size * step.own.copies if step.op.form is Form.LOOKUP else inf


def _count_step(row: Row, step: Step) -> None:
    op, elements = step.op, step.size * step.own.copies
    if op.name in _SHUFFLING:
        row["bytes.transposed"] += sum([value.size * value.item_bytes for value in step.outputs])
        row["code.gathers"] += 1
    elif op.form is Form.LOOKUP or op.name == "scatter":
        row["load.gathered"] += _most_touched(step)
        row["code.gathers"] += 1
    elif op.form is Form.LIBRARY:
        _count_call(row, step)
    elif op.form in (Form.WINDOW, Form.SPREAD):
        row["fold.windows"] += elements
        row["code.gathers"] += 1
    elif step.extent > 1:
        is_inner = step.to_result is None or along(step.to_result.axes, 1)[0] == 0
        row["fold.inner" if is_inner else "fold.outer"] += elements * step.cost
        row["kernels.reduction"] = 1  # its cores wait for each other
        row["fold.rows"] += elements // step.extent * is_inner
        if step.extent > row["reduction.extent"]:
            row["reduction.extent"], row["reduction.rows"] = step.extent, elements // step.extent
            row["reduction.inner"] = is_inner
    elif op.compute is not Compute.RESHAPE:
        row["iterations"] += elements
        row[f"work.{step.work}.vector"] += elements * step.cost
        row["work.wide.vector"] += elements * step.is_wide
        row["load.broadcast"] += elements * sum([1 < read.value.size < step.size for read in step.reads])
    row["code.ops"] += op.compute is not Compute.RESHAPE


def _count_call(row: Row, step: Step) -> None:
    row["kernels.library"] += 1
    if step.op.category is not Category.CUBE:
        row["library.operations"] += step.operations
        return
    is_half = step.reads and min([read.value.item_bytes for read in step.reads[:2]]) < 4
    row["library.matrix_half" if is_half else "library.matrix"] += step.operations
    if product := step.product:
        row[f"cube.{product.kind}.{'half' if is_half else 'single'}"] += step.operations
        row[f"kernels.{product.kind.removesuffix('_backward').replace('depthwise', 'convolution')}"] += 1
        row["cube.rows"], row["cube.columns"], row["cube.depth"] = product[1:]
