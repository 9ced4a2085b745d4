"""The named columns of a feature row; docs/features.md explains each family.

Models and row files store the names, so columns may be added. Changing what a column means takes a new version.
"""

from fusecost.features.walk import Pattern
from fusecost.graph.dtypes import ITEM_BYTES
from fusecost.graph.ops import OPS, Category, Form, Work

NAME = "fusecost"
VERSION = 1

FORMATS = ("ND", "NCHW", "NHWC", "HWCN", "NC1HWC0", "FRACTAL_Z", "FRACTAL_NZ")
CACHE_TIERS = {"256K": 2**18, "2M": 2**21, "8M": 2**23, "16M": 2**24, "24M": 24 << 20, "32M": 2**25, "48M": 48 << 20}

# Terms: amounts that add up over a group's loops. The analytical estimate puts a price on each.
OVERHEAD_TERMS = (
    "calls",
    "kernels",
    "kernels.reduction",
    "kernels.split",
    "kernels.library",
    "loops",
    "arguments",
    "allocations",
    "code.ops",
    "code.heavy",
    "code.loads",
    "code.reductions",
    "code.gathers",
)
MEMORY_TERMS = (
    *(f"bytes.{kind}" for kind in ("read", "written", "reread", "overfetched", "transposed", "outer", "unaligned")),
    "bytes.transposed_in_reduction",
    "bytes.narrow_beyond_32M",
    *(f"bytes.beyond_{tier}" for tier in CACHE_TIERS),
)
COMPUTE_TERMS = (
    *(f"work.{work}.{mode}" for work in Work for mode in ("vector", "scalar", "uniform")),
    *(f"load.{pattern}" for pattern in Pattern),
    *(f"store.{pattern}" for pattern in Pattern if pattern is not Pattern.BROADCAST),
    *(f"{move}.{kind}" for move in ("load", "store") for kind in ("scalar", "scalar_half", "half", "bool", "wide")),
    *(
        f"load.{kind}"
        for kind in ("masked", "masked_half", "masked_scalar", "irregular", "indexed", "strided_half", "many")
    ),
    *(f"fold.{kind}" for kind in ("inner", "outer", "scalar", "variance", "scan", "rows", "variance_rows", "cascade")),
    *(f"masks.{mode}" for mode in ("vector", "scalar", "uniform")),
    "fold.short_rows",
    "iterations",
    "iterations.outer",
    "iterations.tiled",
    "iterations.tail",
    "iterations.tail_half",
    "library.operations",
    "library.matrix",
    "library.matrix_half",
)
LATENCY_TERMS = tuple(f"serial.{kind}" for kind in ("inner", "outer", "work", "loads", "variance", "scan"))
TERMS = OVERHEAD_TERMS + MEMORY_TERMS + COMPUTE_TERMS + LATENCY_TERMS

HISTOGRAMS = (
    *(f"op.{op.name}" for op in OPS.values() if op.form is not Form.COMPOSITE),
    *(f"category.{category}" for category in Category),
    *(f"format.{name}" for name in (*FORMATS, "other")),
    *(f"dtype.{dtype}" for dtype in ITEM_BYTES),
)
# The shape of the work. "main" is the loop that does the most of it.
DESCRIPTORS = (
    "spaces",
    "footprint",
    "evaluations.max",
    "evaluations.mean",
    "evaluations.heavy",
    *(f"main.{name}" for name in ("size", "inner", "alignment", "rank", "tiled", "scalar", "stride", "cost")),
    *(f"main.{name}" for name in ("loads", "stores", "copies", "item_bytes", "share")),
    *(f"reduction.{name}" for name in ("rows", "extent", "inner", "persistent", "fill", "loops")),
)

# The first and the last column are never zero, so that every libsvm reader finds the same width and numbering.
COLUMNS = (*TERMS, *HISTOGRAMS, *DESCRIPTORS, "schema_version")
COLUMN_INDEX = {name: index for index, name in enumerate(COLUMNS)}
