"""What some columns count in XLA's rows, where that is narrower than their descriptions."""

COLUMN_WORDS = {
    "kernels.split": "kernels that must start other threads",
    "load.contiguous": "contiguous vector loads",
    "store.contiguous": "contiguous vector stores",
    "load.indexed": "scalar loads through an index",
    "iterations": "iterations of scalar loops",
    "fold.cascade": "elements in reductions that were a library's",
}
