"""The one featurizer, for training and for serving."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from fusecost.features import flex_deployer, schema
from fusecost.features.codegen import Codegen
from fusecost.features.launches import Launch, count_launches
from fusecost.features.library_calls import count_library_call
from fusecost.features.loop_costs import Outline, count_loop
from fusecost.features.lowering import Buffer, lower
from fusecost.features.program import Program, program_of
from fusecost.features.scheduling import Kernel, schedule
from fusecost.features.steps import Step, Value
from fusecost.features.tiles import count_tiled_kernel
from fusecost.features.traffic import count_cache_misses, count_kernel_traffic
from fusecost.features.vectorization import Loop, Row
from fusecost.graph.dataflow import Group
from fusecost.graph.dtypes import ITEM_BYTES
from fusecost.graph.ops import OPS, Form
from fusecost.graph.types import Graph

Rows = NDArray[np.float32]  # single precision, which every libsvm reader keeps exactly

_MAIN_COLUMNS = [f"main.{name}" for name in Outline._fields[1:]]
_LAUNCH_COLUMNS = [f"launch.{name}" for name in Launch._fields[1:]]
_OP_COLUMNS = {op: (f"op.{op.name}", f"category.{op.category}") for op in OPS.values()}
_DTYPE_COLUMNS = {dtype: f"dtype.{dtype}" for dtype in ITEM_BYTES}
_FORMAT_COLUMNS = {name: f"format.{name}" for name in schema.FORMATS}
_LARGEST = 1e30


def featurize(graph: Graph, groups: Sequence[Group], codegen: Codegen) -> Rows:
    """One row per group, with the columns of `schema.COLUMNS`."""
    if codegen.name == flex_deployer.NAME:
        return as_rows(flex_deployer.describe(flex_deployer.outline(graph, group)) for group in groups)
    program, describe = program_of(graph), _describe_tiled if codegen.name == "ascend" else _describe
    return as_rows(describe(program, group, codegen) for group in groups)


def as_rows(described: Iterable[Row]) -> Rows:
    lengths: list[int] = []
    columns: list[int] = []
    values: list[float] = []
    for row in described:
        lengths.append(len(row))
        columns += map(schema.COLUMN_INDEX.__getitem__, row)
        values += row.values()
    rows = np.zeros((len(lengths), len(schema.COLUMNS)), np.float32)
    places = np.repeat(np.arange(len(lengths)), lengths), np.fromiter(columns, np.intp)
    rows[places] = np.fromiter(values, np.float64).clip(max=_LARGEST)
    return rows


def _describe_tiled(program: Program, group: Group, codegen: Codegen) -> Row:
    row: Row = defaultdict(float, calls=1, schema_version=codegen.version, loops=len(group.nodes))
    steps = [step for number in group.nodes for step in program.steps[number]]
    _count_histograms(row, steps, count_tiled_kernel(row, steps, program.written(group)))
    return row


def _describe(program: Program, group: Group, codegen: Codegen) -> Row:
    row: Row = defaultdict(float, calls=1, schema_version=codegen.version)
    steps = [step for number in group.nodes for step in program.steps[number]]
    written = set(program.written(group))
    buffers = lower(steps, written, program.marked(group), codegen)
    kernels = schedule(buffers, codegen)
    footprint: dict[Value, float] = {}
    outlines: list[Outline] = []
    launches: list[Launch] = []
    evaluations: dict[Step, int] = defaultdict(int)
    for kernel, loops in zip(kernels, _loops(kernels, written)):
        count_kernel_traffic(row, loops, kernel.reduction, footprint)
        if kernel.reduction:
            row["kernels.reduction"] += 1
            row["kernels.split"] += kernel.reduction.is_split
        first = loops[0].buffers[0]
        if first.stands_alone and first.step.op.form is Form.LIBRARY:
            count_library_call(row, first, codegen)
            continue
        if codegen.is_gpu and codegen.version > 1:
            launches += count_launches(row, loops, kernel.reduction)
        for loop in loops:
            outlines.append(count_loop(row, loop, kernel.reduction, codegen))
            for op in loop.ops:
                evaluations[op.step] += loop.buffers[0].size * op.copies
    count_cache_misses(row, sum(footprint.values()))
    row["kernels"], row["arguments"] = len(kernels), len(footprint)
    row["allocations"] = len(footprint.keys() & [value for buffer in buffers for value in buffer.values])
    _count_histograms(row, steps, footprint)
    _describe_evaluations(row, evaluations)
    _describe_loops(row, kernels, outlines)
    row.update(zip(_LAUNCH_COLUMNS, max(launches, default=())[1:]))
    return row


def _loops(kernels: list[Kernel], written: set[Value]) -> list[list[Loop]]:
    """What is used only in the loop that makes it stays in registers."""
    result = [[_merge_bodies(buffers) for buffers in kernel.loops] for kernel in kernels]
    everywhere = [loop for loops in result for loop in loops]
    if len(everywhere) > 1:
        written = written.union([move.value for loop in everywhere for move in loop.loads])
    for loop in everywhere:
        loop.stores = [value.move(b.place) for b in loop.buffers for value in b.values if value in written]
    return result


def _merge_bodies(buffers: list[Buffer]) -> Loop:
    if len(buffers) == 1:
        return Loop(buffers, buffers[0].body.ops, buffers[0].body.loads, [])
    made = {value for buffer in buffers for value in buffer.values}
    loads = {move for buffer in buffers for move in buffer.body.loads if move.value not in made}
    return Loop(buffers, {op for buffer in buffers for op in buffer.body.ops}, loads, [])


def _count_histograms(row: Row, steps: list[Step], in_memory: dict[Value, float]) -> None:
    for step in steps:
        op, category = _OP_COLUMNS[step.op]
        row[op] += 1
        row[category] += 1
    for value in in_memory:
        row[_DTYPE_COLUMNS[value.dtype]] += 1
        row[_FORMAT_COLUMNS.get(value.format, "format.other")] += 1


def _describe_evaluations(row: Row, evaluations: dict[Step, int]) -> None:
    """How many times each op is evaluated per element, once inlined."""
    needed = done = most = most_heavy = 0.0
    for step, count in evaluations.items():
        once = step.size * step.own.copies
        needed += once * step.cost
        done += count * step.cost
        times = count / once
        if times > most:
            most = times
        if times > most_heavy and step.cost > 3:
            most_heavy = times
    row["evaluations.max"], row["evaluations.heavy"] = most, most_heavy
    row["evaluations.mean"] = done / needed if needed else 1


def _describe_loops(row: Row, kernels: list[Kernel], outlines: list[Outline]) -> None:
    if not outlines:
        return
    main = max(outlines)
    row.update(zip(_MAIN_COLUMNS, main[1:]))
    row["main.share"] = main.work / (sum([outline.work for outline in outlines]) or 1)
    row["spaces"] = len({outline.size for outline in outlines})
    reductions = [
        (r.rows * r.extent, r.extent, r.is_inner, r.is_persistent, len(kernel.loops))
        for kernel in kernels
        if (r := kernel.reduction)
    ]
    if reductions:
        size, extent, row["reduction.inner"], row["reduction.persistent"], row["reduction.loops"] = max(reductions)
        row["reduction.rows"], row["reduction.extent"] = size // extent, extent
        row["reduction.fill"] = extent / (1 << (extent - 1).bit_length())  # of the next power of two
