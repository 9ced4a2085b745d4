"""Checks that random splits and whole loops change no result: `python tests/xla_equivalence.py FIRST_SEED COUNT`.

XLA is held to AVX, which cannot fuse a multiply with an add, so results must be the same bit for bit.
New kernels are shared out in random numbers of parts, and half of the programs use the old emitter, where JAX has it.
"""

import json
import os
import random
import re
import sys
from collections import Counter
from unittest.mock import patch

import jax
import numpy as np
from jax.extend import xla
from random_jax import RandomProgram

from fusecost.compilers.decision import Decision
from fusecost.compilers.xla import lowering
from fusecost.compilers.xla.changes.whole import every_loop_whole
from fusecost.compilers.xla.hook import Pass
from fusecost.graph.changes.splitting import may_store
from fusecost.graph.dataflow import dataflow_of
from fusecost.graph.types import BY_LIBRARY

IS_EARLY = jax.__version_info__ < (0, 11)


class RandomSplits:
    def __init__(self, seed, counts):
        self._seed, self._rng, self._counts = seed, random.Random(seed), counts

    def __call__(self, graph):
        flow, share = dataflow_of(graph), self._rng.choice([0.1, 0.3, 0.6, 1])
        roots = [node.name for node in flow.nodes if BY_LIBRARY in node.attrs]
        kept = flow.results.union(*(graph.fused[root] for root in roots))
        inlined = [number for number, node in enumerate(flow.nodes) if node.outputs[0] not in kept]
        chosen = [number for number in inlined if may_store(flow, number) and self._rng.random() < share]
        self._counts["stored values"] += len(chosen)
        return Decision({flow.nodes[number].outputs[0]: "cut" for number in chosen}, gain_us=1e9)

    def whole_loops(self, graph):
        share = self._rng.choice([0, 0.5, 1])
        return Decision(
            {name: mark for name, mark in every_loop_whole(graph).items() if self._rng.random() < share}, 1e9
        )

    def parts(self, graph, kernel):
        [tensor] = kernel.writes
        return {tensor: random.Random(f"{self._seed} {tensor}").choice([1, 1, 2, 3, 7, 64])}


def run(program, options, transformation=None):
    """Its results, the arguments that it must leave alone, and which arguments it took."""
    arguments = [jax.device_put(array, may_alias=False) for array in program.arrays]
    lowered = jax.jit(lambda *arrays: program.function(*arrays), donate_argnums=program.donated).lower(*arguments)
    if transformation:
        xla.register_hlo_module_transformation(transformation, name="random", platforms="cpu")
    try:
        compiled = lowered.compile(options)
    finally:
        xla.clear_hlo_module_transformation("random", platforms="cpu")
    results = compiled(*arguments)
    kept = [array for place, array in enumerate(arguments) if place not in program.donated]
    return list(map(np.array, [*results, *kept, [array.is_deleted() for array in arguments]])), compiled.as_text()


def check(seeds):
    counts, different = Counter(), []
    for seed in seeds:
        program = RandomProgram(seed, elements=random.Random(seed).choice([5000, 5000, 9000, 150_000]))
        options = {"xla_cpu_use_fusion_emitters": False} if IS_EARLY and seed % 2 else {}
        if IS_EARLY and seed % 5:  # the pass leaves the others alone
            program.donated = ()
        splits = RandomSplits(seed, counts)
        stock, _ = run(program, options)
        with patch.object(lowering, "parts", splits.parts):
            ours, text = run(program, options, Pass(splits, choose_whiles=splits.whole_loops).rewrite)
        if "_stored" in text or "%whole_loop" in text:
            kinds = {"loops": " while(", "branches": " conditional(", "updates": " dynamic-update-slice("}
            kinds |= {"control edges": "control-predecessors", "whole loops": "%whole_loop"}
            counts["with donation"] += bool(program.donated)
            counts["with the old emitter"] += bool(options)
            counts["with several parts"] += bool(re.search(r"_stored = .*outer_dimension_partitions", text))
            counts.update(["rewritten", *(f"with {kind}" for kind, mark in kinds.items() if mark in text)])
        if not all(np.array_equal(*pair, equal_nan=True) for pair in zip(stock, ours, strict=True)):
            different.append(seed)
        jax.clear_caches()
    return {"jax": jax.__version__, "programs": len(seeds), **counts, "different": different}


if __name__ == "__main__":
    os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_cpu_max_isa=AVX"
    first, count = map(int, sys.argv[1:])
    print(json.dumps(check(range(first, first + count))))
