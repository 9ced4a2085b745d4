"""The kinds of work in a feature row, and in a model's timings. Timings of one kind tell little of another."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from fusecost.features import schema
from fusecost.graph.dtypes import HALF, ITEM_BYTES, is_floating
from fusecost.graph.ops.kinds import Category, Form, Work
from fusecost.graph.ops.table import OPS, UNKNOWN

# Ways to run ops that timings of those ops tell nothing of: the column that shows each, and what a note calls it.
PATTERNS = {
    "bodies": "control flow or library fusions",
    "kernels.library_fusion": "the fusions that XLA hands to its library",
    "while_apart.kernels": "the dispatch of kernels in a loop",
    "while_whole.kernels": "a whole loop as one kernel",
    "reduction.broadcast": "a reduction inlined into a loop that broadcasts it",
}
_OPS_IN_WORDS = {UNKNOWN.name: "unknown ops", "control_flow": PATTERNS["bodies"]}
_FOLDS_WITH_POSITIONS = ("argmax", "extremum_with_index")

# A row's kinds follow from which of these are not zero.
TELLING_COLUMNS = (
    *(name for name in schema.HISTOGRAMS if name.startswith(("op.", "dtype."))),
    *(name for name in schema.TERMS if name.startswith(("library.matrix", "cube."))),
    *PATTERNS,
)


@dataclass(frozen=True)
class Kinds:
    ops: frozenset[str] = frozenset()
    dtypes: frozenset[str] = frozenset()  # of the tensors in memory
    products: frozenset[str] = frozenset()  # matmuls, convolutions and the like, as `matmul in float16`
    patterns: frozenset[str] = frozenset()  # by their columns

    @classmethod
    def of_row(cls, present: Collection[str]) -> "Kinds":
        """From the names of its columns that are not zero."""
        ops, dtypes = _named(present, "op."), _named(present, "dtype.")
        operands = _operands(dtypes, is_narrow="library.matrix_half" in present)
        is_depthwise = any(name.startswith("cube.depthwise") for name in present)
        routines = [name for name in ops if OPS[name].category is Category.CUBE]
        products = frozenset(product_name(name, operands, is_depthwise) for name in routines)
        return cls(ops, dtypes, products, frozenset(PATTERNS).intersection(present))

    @classmethod
    def union(cls, several: Iterable["Kinds"]) -> "Kinds":
        parts = zip(*((each.ops, each.dtypes, each.products, each.patterns) for each in several))
        return cls(*(frozenset().union(*sets) for sets in parts))

    @classmethod
    def from_json(cls, document: Any) -> "Kinds":
        """Ops and dtypes that only a later release knows are left out. A model that lists no patterns timed none."""
        lists = [document["ops"], document["dtypes"], document["products"], document.get("patterns", [])]
        if not all(type(names) is list and set(map(type, names)) <= {str} for names in lists):
            raise ValueError("the kinds of work that were timed must be lists of names")
        ops, dtypes, products, patterns = map(frozenset, lists)
        return cls(ops.intersection(OPS), dtypes.intersection(ITEM_BYTES), products, patterns)

    def to_json(self) -> dict[str, list[str]]:
        return {field.name: sorted(getattr(self, field.name)) for field in fields(self)}

    def lacks(self, other: "Kinds") -> list[str]:
        """In words, the products, ops and dtypes of the other that timings of these do not back."""
        products = sorted(other.products - self.products)
        ops = sorted(name for name in other.ops if OPS[name].category is not Category.CUBE and not self.has_op(name))
        dtypes = sorted(dtype for dtype in other.dtypes if not self.has_dtype(dtype))
        if products:  # their names tell the dtype already
            dtypes = []
        ops = [_OPS_IN_WORDS.get(name, name) for name in ops]
        return [*products, *ops, *(f"{dtype} tensors" for dtype in dtypes)]

    def lacks_patterns(self, other: "Kinds") -> list[str]:
        return [PATTERNS[column] for column in sorted(other.patterns - self.patterns)]

    def has_op(self, name: str) -> bool:
        return name != UNKNOWN.name and _op_kind(name) in self._op_kinds

    def has_dtype(self, dtype: str) -> bool:
        """A loop's cost goes by its numbers' class and width, so any width between timed ones will do."""
        widths = [ITEM_BYTES[timed] for timed in self.dtypes if _number_class(timed) == _number_class(dtype)]
        return bool(widths) and min(widths) <= ITEM_BYTES[dtype] <= max(widths)

    @cached_property
    def _op_kinds(self) -> set[object]:
        return set(map(_op_kind, self.ops))


def product_name(op: str, operands: str, is_depthwise: bool = False) -> str:
    routine = f"depthwise {op}" if is_depthwise and op.startswith("convolution") else op
    return f"{routine} in {operands}"


def in_float32(product: str) -> str:
    return product_name(product.rpartition(" in ")[0], "float32")


def widest_operand(dtypes: Collection[str]) -> str:
    """Integers beside floats are indices or shapes."""
    numbers = [dtype for dtype in dtypes if is_floating(dtype)] or dtypes
    return max(sorted(numbers), key=ITEM_BYTES.__getitem__, default="bool")


def _named(columns: Iterable[str], prefix: str) -> frozenset[str]:
    return frozenset(name.removeprefix(prefix) for name in columns if name.startswith(prefix))


def _operands(dtypes: Collection[str], is_narrow: bool) -> str:
    """A product's dtype, and that of any quantized weights. A row tells only whether it is under 4 bytes wide."""
    numbers = {dtype.removeprefix("u") for dtype in dtypes if dtype != "bool"}  # the sign costs nothing
    narrow = {dtype for dtype in numbers if ITEM_BYTES[dtype] < 4}
    main = widest_operand(narrow if is_narrow else numbers - narrow or numbers)
    quantized = sorted(dtype for dtype in narrow - {main} if dtype not in HALF)
    return " with ".join([main, *quantized])


def _op_kind(name: str) -> object:
    """A library has a routine for each op. A generated loop is known by its form, and by any slow function in it."""
    op = OPS[name]
    if op.form is Form.LIBRARY:
        return name
    if name in _FOLDS_WITH_POSITIONS:  # they carry two values and branch, unlike any other reduction
        return _FOLDS_WITH_POSITIONS
    if op.form in (Form.FILL, Form.VIEW):
        return Form.POINTWISE, Work.SIMPLE
    return op.form, op.work if op.category is Category.COMPLEX else Work.SIMPLE


def _number_class(dtype: str) -> tuple[bool, bool]:
    return is_floating(dtype), "complex" in dtype
