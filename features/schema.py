"""The named columns of a feature row; docs/features.md explains each family.

Models and row files store the names, so columns may be added. Changing what a column means takes a new version.
"""

from fusecost.graph.dtypes import ITEM_BYTES
from fusecost.graph.ops.kinds import Category, Form, Work
from fusecost.graph.ops.table import OPS

NAME = "fusecost"
VERSION = 4
VERSIONS = (1, 2, 3, 4)  # that can still be computed

FORMATS = ("ND", "NCHW", "NHWC", "HWCN", "NC1HWC0", "FRACTAL_Z", "FRACTAL_NZ")
# Sizes at which bandwidth may fall. A device moves the nearest of them to each of its own caches.
CACHE_TIERS = {"256K": 2**18, "2M": 2**21, "8M": 2**23, "16M": 2**24, "24M": 24 << 20, "32M": 2**25, "48M": 48 << 20}
# What a probe measures of a CPU, each in nanoseconds for a unit of such work.
RATES = ("call", "barrier", "cache", "outer_cache", "memory", "vector", "vector_function", "scalar", "scalar_function")
_PATTERNS = ("contiguous", "broadcast", "transposed", "strided", "gathered")
_CONVOLUTIONS = ("convolution", "depthwise", "convolution_backward", "depthwise_backward")
_PRODUCTS = ("matmul", "matmul_dots", "attention", *_CONVOLUTIONS)
_REDUCTIONS = ("along_rows", "short_rows", "across_rows", "mixed")
# What the kernels of a `while` loop do. Only where they run apart does it matter how they are dispatched.
LOOP_DISPATCH = ("operands", "scheduled", "concurrent", "forks")
LOOP_WORK = (
    "kernels",
    "copied",
    "scalar",
    "plain",
    "short_rows",
    "folded",
    "branching",
    "indexed",
    "functions",
    "shared",
)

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
    "code.in_sequence",
    *(f"kernels.{kind}" for kind in ("tiled", "tuned", "split_missed", "unsplit", "beside_split")),
    *(f"kernels.{kind}" for kind in ("matmul", "convolution", "attention")),
    *(f"kernels.{kind}_stage" for kind in ("second", "third")),
    *(f"steps.{kind}" for kind in (*_REDUCTIONS, "second_stage", "work")),
    "threads.forks",
    "threads.barriers",
    "kernels.library_fusion",
    "library_fusion.ops",
)
MEMORY_TERMS = (
    *(f"bytes.{kind}" for kind in ("read", "written", "reread", "overfetched", "transposed", "outer", "unaligned")),
    "bytes.transposed_in_reduction",
    "bytes.narrow_beyond_32M",
    "bytes.relabelled",
    "bytes.overwritten",
    *(f"bytes.{kind}" for kind in ("beside_split", "partial", "uncoalesced", "narrow_blocks", "mixed")),
    *(f"bytes.beyond_{tier}" for tier in CACHE_TIERS),
)
COMPUTE_TERMS = (
    *(f"work.{work}.{mode}" for work in Work for mode in ("vector", "scalar", "uniform")),
    *(f"work.{work}.repeated" for work in Work),
    *(f"load.{pattern}" for pattern in _PATTERNS),
    *(f"store.{pattern}" for pattern in _PATTERNS if pattern != "broadcast"),
    *(f"{move}.{kind}" for move in ("load", "store") for kind in ("scalar", "scalar_half", "half", "bool", "wide")),
    *(
        f"load.{kind}"
        for kind in ("masked", "masked_half", "masked_scalar", "irregular", "indexed", "strided_half", "many")
    ),
    *(f"fold.{kind}" for kind in ("inner", "outer", "scalar", "variance", "scan", "rows", "variance_rows", "cascade")),
    *(f"masks.{mode}" for mode in ("vector", "scalar", "uniform")),
    "fold.short_rows",
    *(f"fold.{kind}" for kind in ("windows", "positions", "positions_half", "extremum", "tail")),
    *(f"{move}.{kind}" for move in ("load", "store") for kind in ("tail", "partial", "runs", "far", "aliased")),
    *(f"{move}.bfloat16_{mode}" for move in ("load", "store") for mode in ("vector", "scalar")),
    *("work.branch.scalar", "work.wide.vector", "work.wide_division.vector"),
    "load.own_line",
    "load.stalled",
    "lanes.idle",
    "iterations",
    "iterations.outer",
    "iterations.tiled",
    "iterations.tail",
    "iterations.tail_half",
    "library.operations",
    "library.matrix",
    "library.matrix_half",
    *(f"cube.{kind}.{precision}" for kind in _PRODUCTS for precision in ("single", "half")),
    *(f"library_fusion.{kind}" for kind in ("rows", "spread_rows", "folded_rows", "added_rows", "short_rows_work")),
    *(f"library_fusion.{kind}" for kind in ("elements", "work", "folded", "strided", "passed_bytes")),
    *(f"while_apart.{kind}" for kind in (*LOOP_DISPATCH, *LOOP_WORK)),
    *(f"while_whole.{kind}" for kind in LOOP_WORK),
)
LATENCY_TERMS = (
    *(f"serial.{kind}" for kind in ("inner", "outer", "work", "loads", "variance", "scan")),
    *(f"programs.{kind}" for kind in ("flat", "tiled", "tiled_rows", *_REDUCTIONS)),
    "steps.in_waves",
    "chain.vector",
    "chain.scalar",
)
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
    *(f"launch.{name}" for name in ("kind", "programs", "steps", "splits", "fill")),
    *(f"cube.{name}" for name in ("rows", "columns", "depth", "first_plain", "second_plain")),
    *(f"main.{name}" for name in ("rows", "strided", "gathers", "irregular", "invariant", "calls", "folds")),
    *(f"branches.{name}" for name in ("inner", "outer", "depth", "loads", "cost", "pieces")),
    "evaluations.shared",
    *(f"main.{name}" for name in ("scattered", "masking", "scalar_tail", "own_inner", "chain", "tiny_folds")),
    "launch.parts",
    "release.early",
    "threads.parts",
    "device.wide_vectors",
    "device.probed",
    "reduction.broadcast",
    "reduction.repeated",
    "bodies",
)
# These scale the prices of terms. They are zero where a device states no rates.
RATE_COLUMNS = tuple(f"device.{rate}" for rate in RATES)

# The first and the last column are never zero, so that every libsvm reader finds the same width and numbering.
COLUMNS = (*TERMS, *HISTOGRAMS, *DESCRIPTORS, *RATE_COLUMNS, "schema_version")
COLUMN_INDEX = {name: index for index, name in enumerate(COLUMNS)}
# These follow from the others, whichever compiler counted those.
DERIVED = frozenset({"calls", "schema_version", *(name for name in MEMORY_TERMS if "beyond" in name)})


def describe(version: int) -> dict[str, object]:
    """As files name the schema."""
    return {"name": NAME, "version": version}


def version_of(description: object) -> int | None:
    return next((version for version in VERSIONS if description == describe(version)), None)
