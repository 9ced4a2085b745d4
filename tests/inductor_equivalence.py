"""Checks that random marks change no result: `python tests/inductor_equivalence.py FIRST_SEED COUNT [DEVICE]`.

In float32 a result must be eager's, or else stock Inductor's where that is wrong too. In half precision it must be
stock Inductor's, or no further than that from eager's in float32.
"""

import json
import logging
import random
import sys
from collections import Counter
from functools import cache, partial
from unittest import mock

import torch
from random_torch import RandomProgram

from fusecost.compilers.inductor import steering
from fusecost.compilers.inductor.backend import compile_with_marks
from fusecost.readers.torch.fx import tensor_name

UPDATES = (torch.ops.aten.slice_scatter.default, torch.ops.aten.select_scatter.default)


class RandomMarks:
    """On any node at all, since the backend must ignore those that are unsafe."""

    cache_key = None

    def __init__(self, seed):
        self._rng = random.Random(seed)

    def marks(self, graph):
        share, in_place = self._rng.choice([0.05, 0.15, 0.4, 1]), self._rng.choice([0, 0.6, 1, 1])
        marks = {node.name: self._rng.choice(["cut", "store"]) for node in graph.nodes if self._rng.random() < share}
        updates = {n.name: "cut" for n in graph.nodes if n.target in UPDATES and self._rng.random() < in_place}
        to_aten = self._rng.choice([0, 0.2, 0.5])
        calls = {tensor_name(node): "library" for node in graph.nodes if self._rng.random() < to_aten}
        return marks | calls | updates


class Warnings(logging.Handler):
    def __init__(self):
        super().__init__()
        self.messages = []

    def emit(self, record):
        self.messages.append(record.getMessage())


def run(program, device, function, dtype=None):
    """Of two calls: the results, what is left in the arguments, and the gradients."""
    found = []
    for call in range(2):
        arguments = program.arguments(call, device, dtype)
        results = function(*arguments)
        found += [*results, *arguments]
        if program.has_gradients:
            weights = [torch.linspace(-1, 1, each.shape[2], device=device).expand_as(each) for each in results]
            found += torch.autograd.grad(results, arguments, weights, materialize_grads=True)
    return [each.detach().float() for each in found]


def compiled(program, **how):
    torch.compiler.reset()
    return torch.compile(program.function(), dynamic=program.is_dynamic, **how)


def error(result, right):
    """As a share of the right one's size. What is not finite counts, unless both have it."""
    finite = right.isfinite()
    difference = (result - right).abs().nan_to_num(torch.inf, torch.inf) / (1 + right.abs())
    return difference[finite].max().item() if finite.any() else 0


def are_right(program, ours, eager, stock):
    if program.dtype is torch.float32:
        return all(
            error(own, eager[place]) < 1e-4 or error(own, stock()[place]) < 1e-4 for place, own in enumerate(ours)
        )
    rounding = 2 * torch.finfo(program.dtype).eps
    return all(
        error(own, theirs) <= rounding or error(own, exact) <= 2 * error(theirs, exact) + rounding
        for own, exact, theirs in zip(ours, eager, stock(), strict=True)
    )


def check_one(program, device, warnings):
    """The kinds that it is of, and whether it is right."""
    try:
        eager = run(program, device, program.function(), torch.float32)
    except RuntimeError:  # it overwrites what its gradient needs, or reads and writes one part at once
        return ["refused by PyTorch"], True
    stock, marks = cache(lambda: run(program, device, compiled(program))), RandomMarks(program.seed)
    backend = partial(compile_with_marks, marker=marks, settings={})
    try:
        with mock.patch.object(steering, "apply_marks", wraps=steering.apply_marks) as applied:
            ours = run(program, device, compiled(program, backend=backend))
    except Exception:
        try:
            stock()
        except Exception:
            return ["refused by PyTorch"], True
        return ["failed"], False
    ops = {str(node.target) for call in applied.call_args_list for node in call.args[0].nodes}
    kinds = {
        "compared": True,
        "marked": "fusecost.mark.default" in ops,
        "with updates in place": "fusecost.update.default" in ops,
        "with calls of ATen": "fusecost.library.default" in ops,
        "with aliased arguments": program.aliasing != "never",
        "in half precision": program.dtype is not torch.float32,
        "with gradients": program.has_gradients,
        "left for their roundings": any("could round" in each for each in warnings),
        "left for their order": any("wrong side" in each for each in warnings),
        "fell back": any("as stock Inductor" in each for each in warnings),
    }
    return [kind for kind, holds in kinds.items() if holds], are_right(program, ours, eager, stock)


def check(seeds, device="cpu"):
    counts, wrong, log, warnings = Counter(), [], logging.getLogger("fusecost"), Warnings()
    log.setLevel(logging.INFO)
    log.addHandler(warnings)
    for seed in seeds:
        warnings.messages.clear()
        kinds, is_right = check_one(RandomProgram(seed), device, warnings.messages)
        counts.update(kinds)
        wrong += [] if is_right else [seed]
        print(seed, "right" if is_right else "WRONG", kinds, *warnings.messages, file=sys.stderr, flush=True)
    log.removeHandler(warnings)
    log.setLevel(logging.NOTSET)
    return {"torch": torch.__version__, "device": device, "programs": len(seeds), **counts, "wrong": wrong}


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    torch.set_num_threads(1)
    print(json.dumps(check(range(first, first + count), *sys.argv[3:])))
