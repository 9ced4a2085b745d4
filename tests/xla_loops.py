"""Checks that random loops in place of library fusions are as accurate: `python tests/xla_loops.py FIRST_SEED COUNT`.

Programs of reductions are held to their results in float64. Those with control flow and updates in place are held to
stock XLA's, to within rounding.
"""

import json
import sys
from collections import Counter
from copy import copy
from unittest.mock import patch

import jax
import numpy as np
from random_jax import RandomProgram
from random_reductions import RandomReductions
from xla_equivalence import IS_EARLY, RandomSplits, run

import fusecost
from fusecost.compilers.decision import Decision
from fusecost.compilers.xla import lowering
from fusecost.compilers.xla.hook import Pass
from fusecost.search.own_plan import own_plan

TARGET = fusecost.load_model("xla-cpu").target


class RandomLoops(RandomSplits):
    def __call__(self, graph):
        """Other fusions are left whole. Some round floats to indices, which a fused multiply and add can move."""
        plan, share = own_plan(graph, TARGET), self._rng.choice([0, 0.3, 0.7])
        loops = [edit for place in plan.at for edit in plan.edits_in(place) if edit.name == "loop"]
        plan.make_all(loops := [edit for edit in loops if self._rng.random() < 0.9])
        cuts = [edit for loop in loops for edit in plan.edits_in(*plan.holders[loop.node]) if edit.name == "cut"]
        plan.make_all([edit for edit in cuts if self._rng.random() < share])
        self._counts.update(plan.marks.values())
        return Decision(plan.marks, gain_us=1e9)


def error(results, exact):
    """The greatest, as a share of the greatest value in its array. One that is all but 0 holds only rounding errors."""
    pairs = zip(*([np.nan_to_num(np.float64(each)) for each in side] for side in (results, exact)), strict=True)
    return max(np.abs(ours - its).max(initial=0) / np.abs(its).max(initial=0.01) for ours, its in pairs)


def in_float64(program):
    wide = copy(program)
    wide.arrays = [array.astype(np.float64) for array in program.arrays]
    with jax.enable_x64():
        return run(wide, {})[0]


def check(seeds):
    counts, worse = Counter(), {}
    for seed in seeds:
        has_control_flow = seed % 4 == 3
        program = (RandomProgram if has_control_flow else RandomReductions)(seed, 5000 + 1000 * (seed % 3))
        options = {"xla_cpu_use_fusion_emitters": False} if IS_EARLY and seed % 3 == 0 else {}
        program.donated = () if IS_EARLY else program.donated
        loops = RandomLoops(seed, counts)
        stock, stock_text = run(program, options)
        with patch.object(lowering, "parts", loops.parts):
            ours, text = run(program, options, Pass(loops, choose_whiles=loops.whole_loops).rewrite)
        exact = stock if has_control_flow else in_float64(program)
        if text.count("__ynn_fusion") < stock_text.count("__ynn_fusion"):
            kinds = {
                "control flow": has_control_flow,
                "a wide sum": "wide_addition" in text,
                "splits": "_stored" in text,
            }
            counts.update(["rewritten", *(f"with {kind}" for kind in kinds if kinds[kind])])
        if error(ours, exact) > max(4 * error(stock, exact), 1e-4 if has_control_flow else 2e-6):
            worse[seed] = error(ours, exact), error(stock, exact)
        jax.clear_caches()
    return {"jax": jax.__version__, "programs": len(seeds), **counts, "worse": worse}


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    print(json.dumps(check(range(first, first + count))))
