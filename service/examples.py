"""The graphs that the front page offers. They are among those that the shipped models were timed on."""

import gzip
from functools import cache

from fusecost.model.storage import DEFAULT_MODEL, SHIPPED

EXAMPLES = {  # a label, and the graph's name
    "gpt2": ("GPT-2", "gpt2.b3s200.bfloat16.infer"),
    "resnet": ("ResNet-18", "resnet18.b16r224cl.bfloat16.infer"),
    "convnext": ("ConvNeXt", "convnext_atto.b1r224cl.bfloat16.infer"),
    "rotary": ("A rotary embedding", "rotary.16.float32.pattern"),
}


@cache
def read_example(key: str) -> bytes:
    with gzip.open(SHIPPED.parent / "timings" / DEFAULT_MODEL / "graphs.jsonl.gz") as lines:
        return next(line for line in lines if f'"name":"{EXAMPLES[key][1]}"'.encode() in line[:200])
