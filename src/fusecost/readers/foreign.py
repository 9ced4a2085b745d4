"""Knows files that users bring but that we cannot read, so that a refusal can say what to bring instead."""

import codecs
import re

HEAD_BYTES = 2**16  # of a file, by which it is known

_FROM_ONNX = "export the model to ONNX"
_FROM_PYTORCH = "save the model with torch.export.save, or compile it with backend='fusecost'"
_FROM_MINDSPORE = "bring a composite (.info), a ge_proto_*.txt dump or an ONNX export"
_ANY_GRAPH = "bring a graph: ONNX, HLO, StableHLO, a GE dump or graph JSON"
_ITS_GRAPH = "bring the graph that it was made from"
_FROM_NSIGHT = "kernel times go to `train`, as the CSV of `nsys stats --report cuda_gpu_trace` or `cuda_gpu_kern_sum`"

# A mark in the file's head, what the file then is, and what to do. The first that fits counts.
_KINDS = (
    (rb"\A(?:\xff\xfe\0\0|\0\0\xfe\xff)", "UTF-32 text", "save it as UTF-8"),
    (rb"\A(?:\xff\xfe|\xfe\xff|(?:[\t-~]\0){6}|(?:\0[\t-~]){6})", "UTF-16 text", "save it as UTF-8"),
    (rb"\A\x1f\x8b", "compressed with gzip", "unpack it first"),
    (rb"\Aversion https://git-lfs", "a Git LFS pointer", "fetch the file itself with `git lfs pull`"),
    (rb"\AIMOD", "a compiled Ascend model (.om)", "bring the JSON that `atc --mode=1` makes of it"),
    (rb"\A[\0-\xff]{4}TFL3", "a TensorFlow Lite model", _FROM_ONNX),
    (rb'\A(?:GGUF|\x89HDF|[\0-\xff]{4}\0{4}\{")', "a file of weights (GGUF, HDF5 or safetensors)", _FROM_ONNX),
    (rb"\A\x80[\x02-\x05]", "a Python pickle", _FROM_PYTORCH),
    (
        rb'^[ \t]*+op_type: *+"ge:',
        "GE's dump for viewers (ge_onnx_*.pbtxt)",
        "bring the ge_proto_*.txt of the same stage, which GE writes beside it",
    ),
    (rb"^# ?IR entry *+:|^subgraph @", "MindSpore IR text (.ir)", _FROM_MINDSPORE),
    (rb"^class \S+\(torch\.nn\.Module\):", "an FX graph as Python source (fx_graph_*.py)", _FROM_PYTORCH),
    (rb"^async_compile = AsyncCompile\(", "Inductor's generated code (output_code.py)", _FROM_PYTORCH),
    (rb"^(?:op|buf)\d++: \w*SchedulerNode\(", "Inductor's scheduler dump (ir_*_fusion.txt)", _FROM_PYTORCH),
    (
        rb'^==PROF== |Metric Name"?[,;\t]"?Metric Unit|gpu__time_duration\.sum|^"?ID\W+Process ID\W',
        "a table from Nsight Compute, which replays each kernel alone",
        _FROM_NSIGHT,
    ),
    (
        rb"\A(?:BufferAssignment:|Memory Space: |Total bytes|HloLiveRange|; ModuleID = )",
        "a report or LLVM IR from a compiler's dump",
        "from XLA's, bring the file that ends in _optimizations.txt",
    ),
    (rb"\A(?:let .*\n)*+\{ lambda ", "a jaxpr", "bring the text of jax.jit(f).lower(...).compile().as_text()"),
    (rb'\Anode \{\s++name: .*+\s++op: "', "a TensorFlow GraphDef as text", _FROM_ONNX),
    (rb"\A%PDF-", "a PDF document", _ANY_GRAPH),
    (rb"\A<!doctype html>[^\0]{0,600}<title>fusecost<", "a page that fusecost saved", "open it in a browser"),
    (rb"\A\s*+(?i:<!doctype html|<html)", "a web page", "if it shows a graph's file, download the file itself"),
    (rb"\A\s*+digraph\b", "a drawing for Graphviz", _ITS_GRAPH),
)
# The same for JSON, by its keys.
_DOCUMENTS = (
    ({"groups", "model"}, "a plan", f"{_ITS_GRAPH}. `fusecost plan GRAPH --stored PLAN --html PAGE` shows both"),
    ({"groups"}, "a partition", f"{_ITS_GRAPH}. `fusecost plan GRAPH --compare PARTITION` prices it"),
    ({"graphs", "label"}, "a drawing for Model Explorer", _ITS_GRAPH),
)
# The same for a zip archive, by the name of any member.
_ARCHIVES = (
    (r"/data/aotinductor/", "a package that AOTInductor compiled", "bring the archive that torch.export.save writes"),
    (r"/constants\.pkl$", "a TorchScript model", _FROM_PYTORCH),
    (r"/data\.pkl$", "a checkpoint from torch.save, which holds no graph", _FROM_PYTORCH),
    (r"\.weights\.h5$", "a Keras model", _FROM_ONNX),
    (r"\.npy$", "an archive of NumPy arrays (.npz), which holds no graph", _FROM_ONNX),
    (r"^(?:\[Content_Types\]\.xml|mimetype)$|^(?:word|xl|ppt)/", "an office document", _ANY_GRAPH),
)
# The header of a zip archive's member, before its content or in the index at the end: the name's length, and the name.
_MEMBER = rb"(?s)PK(?:\x03\x04.{22}(..).{2}|\x01\x02.{24}(..).{16})"


def refusal_of_archive(members: list[str]) -> str:
    return _archive_kind(members) or "it is a zip archive, but not one from torch.export.save; unpack it first"


def refusal_of_unopened_archive(content: bytes) -> str:
    """Its two ends are enough to tell, so it need not be whole."""
    ends = content[:HEAD_BYTES] + content[-HEAD_BYTES:]
    names = (ends[at.end() : at.end() + int.from_bytes(at[1] or at[2], "little")] for at in re.finditer(_MEMBER, ends))
    known = _archive_kind([name[:200].decode(errors="replace") for name in names])
    return known or "it is an archive, such as a .pt2, and only the command line opens it: fusecost plan FILE"


def _archive_kind(members: list[str]) -> str | None:
    for mark, kind, advice in _ARCHIVES:
        if any(re.search(mark, name) for name in members):
            return f"it is {kind}; {advice}"
    return None


def foreign_document(document: object) -> str | None:
    """What parsed JSON is and what to do about it, if we know it and it is no graph."""
    keys = document.keys() if isinstance(document, dict) and "nodes" not in document else set()
    return next((f"it is {kind}, not a graph; {advice}" for its, kind, advice in _DOCUMENTS if its <= keys), None)


def refusal_of(content: bytes) -> str:
    """For content that no reader recognises."""
    if known := foreign_kind(content):
        return known
    return "not a graph: it is neither JSON nor an ONNX model, nor HLO, StableHLO or GE's protobuf text"


def foreign_kind(content: bytes) -> str | None:
    """What the file is and what to do about it, if it is of a kind that we know and do not read."""
    head = content[:HEAD_BYTES].removeprefix(codecs.BOM_UTF8)
    for mark, kind, advice in _KINDS:
        if re.search(mark, head, re.MULTILINE):
            return f"it is {kind}; {advice}"
    return None
