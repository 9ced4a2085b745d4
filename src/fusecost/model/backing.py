"""Whether a model's timings back the estimate of a row, and how the row is priced where they do not.

They do if they were taken on the model's own machine, hold every kind of work that the row has, and none of that work
is emulated.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from fusecost.features import schema
from fusecost.features.featurizer import Rows
from fusecost.graph.dtypes import HALF, ITEM_BYTES
from fusecost.graph.ops.kinds import Category, Form
from fusecost.graph.ops.table import OPS
from fusecost.model.analytical import Roofline, Vector
from fusecost.model.kinds import PATTERNS, Kinds, in_float32, product_name, widest_operand
from fusecost.model.notes import NoteReason
from fusecost.support.diagnostics import Diagnostic

# A narrow product that costs this many times a float32 one runs a library's fallback, whose speed is erratic.
EMULATION_SLOWDOWN = 3

_WIDE_TERMS = ("library.matrix", *(term for term in schema.TERMS if term.endswith(".single")))
_NARROW_TERMS = ("library.matrix_half", *(term.replace(".single", ".half") for term in _WIDE_TERMS[1:]))
WIDE_TERM_OF = dict(zip(_NARROW_TERMS, _WIDE_TERMS))
_WIDE, _NARROW = ([schema.COLUMN_INDEX[term] for term in terms] for terms in (_WIDE_TERMS, _NARROW_TERMS))
_USUAL_DTYPES = frozenset({"bool", "int64", *HALF, "float32"})


class Gap(NamedTuple):
    """What keeps timings from backing a row."""

    note: Diagnostic
    keeps_trees: bool = False  # they know a loop by its work, so their guess is kept. Of a library they know nothing
    # For a product that was never timed in its dtype: what its arithmetic costs, at most, over that in float32.
    float32_factor: float | None = None


@dataclass(frozen=True)
class Backing:
    timed: Kinds  # on the model's own machine
    inherited: Kinds  # by the models that it was adapted from
    prices: Mapping[str, float]
    inherited_reason: NoteReason = NoteReason.INHERITED

    @classmethod
    def stored(cls, data: Mapping[str, Any], limits: Mapping[str, float], prices: Mapping[str, float]) -> "Backing":
        if "timed" in data:
            inherited = Kinds.from_json(data["inherited"]) if "inherited" in data else Kinds()
            return cls(Kinds.from_json(data["timed"]), inherited, prices)
        timed = _inferred_kinds(data["ops"], limits)
        if "base" not in data:
            return cls(timed, Kinds(), prices)
        # It pooled its own timings' ops with its base's. Any profile has loops, but it may well lack library calls.
        in_loops = frozenset(name for name in timed.ops if OPS[name].form is not Form.LIBRARY)
        return cls(replace(timed, ops=in_loops, products=frozenset()), timed, prices, NoteReason.UNRECORDED)

    @property
    def known(self) -> Kinds:
        return Kinds.union([self.timed, self.inherited])

    def doubtful_columns(self) -> list[str]:
        """A row in which all of these are zero is backed."""
        ops = [op for op in OPS.values() if op.form is not Form.COMPOSITE]
        return [
            *(f"op.{op.name}" for op in ops if op.category is Category.CUBE or not self.timed.has_op(op.name)),
            *(f"dtype.{dtype}" for dtype in ITEM_BYTES if not self.timed.has_dtype(dtype)),
            *(column for column in PATTERNS if column not in self.timed.patterns),
        ]

    def gap(self, present: Collection[str]) -> Gap | None:
        """For a row in which these columns are not zero."""
        kinds, known = Kinds.of_row(present), self.known
        is_loop = all(OPS[name].form is not Form.LIBRARY for name in kinds.ops)
        if never_timed := known.lacks(kinds):
            factor = None if kinds.products <= known.products else _float32_factor(kinds.dtypes)
            return Gap(NoteReason.UNTIMED.about(never_timed), is_loop, factor)
        if not_timed_here := self.timed.lacks(kinds):
            return Gap(self.inherited_reason.about(not_timed_here), is_loop)
        if self._is_emulated(present, kinds):
            return Gap(NoteReason.EMULATED.about(sorted(kinds.products)))
        if patterns := self.timed.lacks_patterns(kinds):  # all the work in it was timed, though not run in this way
            return Gap(NoteReason.UNTIMED.about(patterns), keeps_trees=True)
        return None

    def _is_emulated(self, present: Collection[str], kinds: Kinds) -> bool:
        if not self.timed.products.issuperset(map(in_float32, kinds.products)):  # there is nothing to compare with
            return False
        terms = [term for term in WIDE_TERM_OF if term in present]
        narrow = sum(self.prices.get(term, 0) for term in terms)
        wide = sum(self.prices.get(WIDE_TERM_OF[term], 0) for term in terms)
        return narrow > EMULATION_SLOWDOWN * wide


def time_by_float32(roofline: Roofline, rows: Rows, factor: float) -> Vector:
    """With the rows' products priced from float32's. Narrow ones can always be widened, so they cost no more."""
    widened = rows.copy()
    widened[:, _WIDE] = factor * rows[:, _WIDE] + rows[:, _NARROW]
    widened[:, _NARROW] = 0
    times = roofline.break_down(widened).total
    is_narrow = rows[:, _NARROW[0]] > 0
    times[is_narrow] = times[is_narrow].clip(max=roofline.break_down(rows[is_narrow]).total)
    return times


def _float32_factor(dtypes: Collection[str]) -> float:
    """Vectors hold fewer of a wider number, and a complex multiplication is four real ones."""
    dtype = widest_operand(dtypes)
    by_width = max(ITEM_BYTES[dtype] / ITEM_BYTES["float32"], 1)
    return 2 * by_width if "complex" in dtype else by_width


def _inferred_kinds(stored_ops: Collection[str], limits: Mapping[str, float]) -> Kinds:
    """For a model that stored only its ops and its limits. Products are taken to have been timed in floats alone."""
    ops, dtypes = frozenset(stored_ops).intersection(OPS), _USUAL_DTYPES
    if limits:  # they list the dtypes that were never timed, of those that there were
        dtypes = frozenset(name for name, size in ITEM_BYTES.items() if f"dtype.{name}" not in limits and size >= 1)
    operands: set[str] = set()
    if limits.get("library.matrix", 1):
        operands.add("float32")
    if limits.get("library.matrix_half", 1):
        operands.update(HALF)
    products = [
        product_name(name, dtype, is_depthwise)
        for name in ops
        if OPS[name].category is Category.CUBE
        for dtype in operands & dtypes
        for is_depthwise in (False, True)
    ]
    return Kinds(ops, dtypes, frozenset(products))
