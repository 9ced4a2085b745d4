"""Small kernel tables, as a vendor's profiler writes them."""

import csv
import io

from fusecost.graph.dataflow import dataflow_of
from fusecost.readers.timings.launches import Join
from fusecost.training.profiles import read_profiles

TENSORS = [f"{side} {what}" for side in ("Input", "Output") for what in ("Shapes", "Data Types", "Formats")]


HEADER = ["Name", "Type", "Accelerator Core", "Start Time(us)", "Duration(us)", *TENSORS, "aiv_vec_ratio"]


def mul(size, time_us, engine="AI_VECTOR_CORE", counter=0.5):
    cells = [f'"{size},8;"', "FLOAT;FLOAT", "FORMAT_ND;ND", f'"{size},8"', "FLOAT", "NC1HWC0:1"]
    return ["aclnnMul_Mul", "Mul", engine, "1736408883704643.212\t", time_us, *cells, counter]


def table(path, header, *rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([header, *rows])
    path.write_text(text.getvalue())
    return path


def times(*paths, **how):
    return {
        " ".join(dataflow_of(each.graph).nodes[number].name for number in each.group.nodes): each.time_us
        for each in read_profiles(paths, Join(**how)).measured
    }


def dropped(*paths, **how):
    return {entry["reason"]: entry["lines"] for entry in read_profiles(paths, Join(**how)).dropped}
