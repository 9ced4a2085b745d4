"""The graphs that the front page offers. They are among those that the shipped models were timed on."""

import gzip
from functools import cache

from fusecost.model.shipped import DEFAULT_MODEL, SHIPPED

EXAMPLES = {  # a label, and the graph's name
    "olmo2": ("OLMo 2", "olmo2.b32s64.float32.infer"),
    "vit": ("ViT", "vit_small_patch16_224.b8r224.float32.infer"),
    "vovnet": ("VoVNet", "ese_vovnet19b_dw.b8r224cl.float32.infer"),
    "rotary": ("A rotary embedding", "rotary.16.float32.pattern"),
}


@cache
def read_example(key: str) -> bytes:
    with gzip.open(SHIPPED.parent / "timings" / DEFAULT_MODEL / "graphs.jsonl.gz") as lines:
        return next(line for line in lines if f'"name":"{EXAMPLES[key][1]}"'.encode() in line[:200])
