"""Counts the arithmetic of a matmul, convolution, attention or other op that a library runs."""

from fusecost.features.access import unit_span
from fusecost.features.codegen import Codegen
from fusecost.features.lowering import Buffer
from fusecost.features.vectorization import Row
from fusecost.graph.ops import Category


def count_library_call(row: Row, buffer: Buffer, codegen: Codegen) -> None:
    step = buffer.step
    is_half = step.reads and step.reads[0].value.item_bytes < 4
    kind = "operations" if step.op.category is not Category.CUBE else "matrix_half" if is_half else "matrix"
    row["kernels.library"] += 1
    row[f"library.{kind}"] += step.operations
    if (product := step.product) is None or codegen.version < 2:
        return
    # Whether each operand is laid out as its shape says: libraries have a routine for each combination.
    is_plain = [unit_span(read.value.move(read.access).address.axes) in (1, None) for read in step.reads]
    first, second = is_plain[-2:] if step.op.name == "matmul" else is_plain[:2]
    name = "matmul_dots" if product.kind == "matmul" and first and not second else product.kind
    row[f"cube.{name}.{'half' if is_half else 'single'}"] += step.operations
    row[f"kernels.{product.kind.removesuffix('_backward').replace('depthwise', 'convolution')}"] += 1
    row["cube.rows"], row["cube.columns"], row["cube.depth"] = product[1:]
    row["cube.first_plain"], row["cube.second_plain"] = first, second
