"""The process that compiles and times. It announces what it is about to touch, so that a crash has a culprit.

It reads one batch per line: a list of comparisons, each a list of [id, graph]. It writes a JSON message per line.
"""

import gc
import json
import os
import sys
from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

import torch

from fusecost.compilers.inductor.timing.lowering import generate
from fusecost.compilers.inductor.timing.runnable import input_names, make_input
from fusecost.readers.graph_json import read_json_graph

Say = Callable[..., None]


def time_batch(batch: list[list[tuple[int, Any]]], device: str, backend: ModuleType, say: Say) -> None:
    graphs, sources = {}, {}
    for job, document in (job for comparison in batch for job in comparison):
        say(at=[job])
        try:
            graphs[job] = read_json_graph(document).bind()
            sources[job] = generate(graphs[job], device)
        except Exception as error:  # whatever PyTorch makes of an op that it cannot run
            say(failed=job, why=repr(error))
    say(at=list(sources))
    calls = dict(zip(sources, backend.build(list(sources.values()))))
    for comparison in batch:
        say(waiting=True)
        with backend.exclusive():
            runs = {}
            for job in (job for job, _ in comparison if job in calls):
                say(at=[job])
                try:
                    inputs = [make_input(graphs[job], name, device) for name in input_names(graphs[job])]
                    runs[job] = lambda call=calls[job], inputs=inputs: call(list(inputs))
                    runs[job]()
                    torch.get_device_module(device).synchronize()
                except Exception as error:
                    if device != "cpu" and not isinstance(error, torch.OutOfMemoryError):
                        raise  # any other error on a GPU spoils the whole process
                    runs.pop(job, None)
                    say(failed=job, why=repr(error))
            say(at=list(runs))
            say(times=list(zip(runs, backend.race(list(runs.values())))))


def main(device: str, threads: int) -> None:
    messages = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what libraries print must not be taken for a message

    def say(**message: Any) -> None:
        print(json.dumps(message), file=messages, flush=True)

    torch.set_num_threads(threads)
    backend = import_module(f"fusecost.compilers.inductor.timing.{device}")
    say(target=backend.describe())
    gc.freeze()
    for line in sys.stdin:
        time_batch(json.loads(line), device, backend, say)
        say(finished=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
