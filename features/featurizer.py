"""The one featurizer, for training and for serving."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fusecost.features import schema
from fusecost.features.access import INDIRECT
from fusecost.features.codegen import Codegen
from fusecost.features.loop_costs import Loop, Outline, Row, count_library_call, count_loop
from fusecost.features.lowering import Body, lower
from fusecost.features.program import Program, program_of
from fusecost.features.scheduling import Kernel, schedule
from fusecost.features.steps import Step, Value
from fusecost.features.traffic import Touched, count_cache_misses, count_kernel_traffic
from fusecost.graph.dataflow import Group
from fusecost.graph.ops import Form
from fusecost.graph.types import Graph

Rows = NDArray[np.float32]  # single precision, which every libsvm reader keeps exactly

_MAIN_COLUMNS = [f"main.{name}" for name in Outline._fields[1:]]
_FORMAT_COLUMNS = {name: f"format.{name}" for name in schema.FORMATS}
_LARGEST = 1e30


def featurize(graph: Graph, groups: Sequence[Group], codegen: Codegen) -> Rows:
    """One row per group, with the columns of `schema.COLUMNS`."""
    program = program_of(graph)
    rows = np.zeros((len(groups), len(schema.COLUMNS)))
    for dense, group in zip(rows, groups):
        row = _describe(program, group, codegen)
        dense[[schema.COLUMN_INDEX[name] for name in row]] = list(row.values())
    return np.minimum(rows, _LARGEST).astype(np.float32)


def _describe(program: Program, group: Group, codegen: Codegen) -> Row:
    row: Row = defaultdict(float, calls=1, schema_version=schema.VERSION)
    steps = [step for number in group.nodes for step in program.steps[number]]
    written = set(program.written(group))
    kernels = schedule(lower(steps, written, codegen), codegen)
    touched: Touched = {}
    outlines: list[Outline] = []
    evaluations: dict[Step, int] = defaultdict(int)
    for kernel, loops in zip(kernels, _loops(kernels, written)):
        for value, amount in count_kernel_traffic(row, loops, kernel.reduction).items():
            touched[value] = max(touched.get(value, 0), amount)
        row["kernels"] += 1
        if kernel.reduction:
            row["kernels.reduction"] += 1
            row["kernels.split"] += kernel.reduction.is_split
        for loop in loops:
            if loop.buffers[0].step.op.form is Form.LIBRARY:
                count_library_call(row, loop.buffers[0])
                continue
            outlines.append(count_loop(row, loop, kernel.reduction, codegen))
            row["code.gathers"] += any(stride == INDIRECT for _, at in loop.body.loads for _, stride in at.axes)
            for step, access in loop.body.ops:
                evaluations[step] += loop.buffers[0].size * access.copies
    count_cache_misses(row, sum(touched.values()))
    row["arguments"] = len(touched)
    row["allocations"] = len(touched.keys() & {value for step in steps for value in step.outputs})
    _count_histograms(row, steps, touched)
    _describe_evaluations(row, evaluations)
    _describe_loops(row, kernels, outlines)
    return row


def _loops(kernels: list[Kernel], written: set[Value]) -> list[list[Loop]]:
    """Merges the bodies of each loop. What is used only in the loop that makes it stays in registers."""
    bodies = []
    for kernel in kernels:
        for buffers in kernel.loops:
            if len(buffers) == 1:
                bodies.append(buffers[0].body)
            else:
                made = {value for buffer in buffers for value in buffer.values}
                loads = {load for buffer in buffers for load in buffer.body.loads if load[0] not in made}
                bodies.append(Body(set().union(*[buffer.body.ops for buffer in buffers]), loads))
    needed = written.union([value for body in bodies for value, _ in body.loads]) if len(bodies) > 1 else written
    body_of = iter(bodies)
    return [
        [
            Loop(buffers, next(body_of), [(v, b.place) for b in buffers for v in b.values if v in needed])
            for buffers in kernel.loops
        ]
        for kernel in kernels
    ]


def _count_histograms(row: Row, steps: list[Step], touched: Touched) -> None:
    for step in steps:
        row[f"op.{step.op.name}"] += 1
        row[f"category.{step.op.category}"] += 1
    for value in touched:
        row[f"dtype.{value.dtype}"] += 1
        row[_FORMAT_COLUMNS.get(value.format, "format.other")] += 1


def _describe_evaluations(row: Row, evaluations: dict[Step, int]) -> None:
    """How many times each op is evaluated per element, once inlined."""
    needed = done = 0.0
    for step, count in evaluations.items():
        once = step.size * step.own.copies
        needed += once * step.cost
        done += count * step.cost
        row["evaluations.max"] = max(row["evaluations.max"], count / once)
        if step.cost > 3:
            row["evaluations.heavy"] = max(row["evaluations.heavy"], count / once)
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
