"""For `fusecost profile --runner`: builds each candidate as one TVM kernel, and times it."""

import json
import sys

import tvm
from relax_kernels import as_one_kernel
from schedules import build, random_inputs


def time_us(machine, inputs):
    def best(repeat, **settings):
        return machine.time_evaluator("main", tvm.cpu(), number=1, repeat=repeat, **settings)(*inputs).min * 1e6

    first_us = best(1)  # TVM makes a warm call before it
    return first_us if first_us > 5000 else best(5, min_repeat_ms=1)


for line in sys.stdin:
    request = json.loads(line)
    try:
        module = as_one_kernel(request["graph"])
        answer = {"time_us": time_us(build(module), random_inputs(module))}
    except Exception as error:
        answer = {"refused": str(error)}
    print(json.dumps({"id": request["id"], **answer}), flush=True)
