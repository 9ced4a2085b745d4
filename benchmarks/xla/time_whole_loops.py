"""Times random programs' loops kernel by kernel and as whole kernels, into a data set of pairs.

    time_whole_loops.py DATASET THREADS MINUTES

It needs jax before 0.12. A program is all loop, so its time is taken for that of its loops. Running it again goes on
with other programs.
"""

import random
import sys
from dataclasses import replace
from functools import partial
from math import inf
from pathlib import Path
from time import monotonic

import jax
from variants import Variants

from fusecost.compilers.decision import Decision
from fusecost.compilers.xla.changes.whole import WHOLE, every_loop_whole
from fusecost.compilers.xla.hook import Pass
from fusecost.compilers.xla.timer import METHOD, XlaTimer
from fusecost.graph.types import Graph
from fusecost.measure.recording import Recording
from fusecost.measure.tuning.trials import named
from fusecost.measure.turns import Run, seconds_of, take_turns
from fusecost.training.dataset import TimedPair, whole_timing

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from random_whiles import RandomWhiles

RANDOM_FAMILIES = 8
ROUNDS = 9


def finished(function, arguments: list) -> None:
    jax.block_until_ready(function(*arguments))


def pair_of(seed: int) -> TimedPair | None:
    """None for a program with a loop that cannot be whole."""
    dtype = "float64" if random.Random(-seed).random() < 0.25 else "float32"
    jax.config.update("jax_enable_x64", dtype == "float64")
    program, graphs = RandomWhiles(seed, dtype), []
    arguments = jax.device_put(program.arrays)

    def every_loop(graph: Graph) -> Decision:
        marks = every_loop_whole(graph)
        graphs.extend([graph, replace(graph, marks=marks)])
        return Decision(marks, inf)

    variants = Variants(program.function, arguments, "xla-cpu")
    whole = variants.under(Pass(lambda _: Decision({}, 0), choose_whiles=every_loop)).function
    if not graphs or whole.as_text().count(" while(") != len(graphs[0].nodes):
        return None
    calls = [variants.stock().function, whole, jax.jit(lambda *given: given[-1].ravel()[0])]
    *timed, idle = (partial(seconds_of, partial(finished, each, arguments)) for each in calls)
    runs = [Run(each, idle) for each in timed]
    take_turns(runs, replace(METHOD, least_rounds=ROUNDS, most_rounds=ROUNDS))
    before, after = (named(graph, f"random{seed % RANDOM_FAMILIES}") for graph in graphs)
    times = [run.time_us(METHOD) for run in runs]
    edits = tuple((WHOLE, name) for name in after.marks)
    return TimedPair(*map(whole_timing, (before, after), times), before, edits, 1.0) if min(times) > 1 else None


def main(dataset: Path, threads: int, minutes: float) -> None:
    end, machine = monotonic() + 60 * minutes, XlaTimer(threads).machine()
    dataset.mkdir(parents=True, exist_ok=True)
    recording = Recording(dataset, {**machine, "codegen": "xla"})
    rng = random.Random(f"{dataset.name} {len(recording.stored)}")
    while monotonic() < end:
        if pair := pair_of(seed := rng.getrandbits(30)):
            recording.add_pairs([pair])
            print(f"{seed}: {pair.before.time_us:.1f} us become {pair.after.time_us:.1f}", flush=True)
        jax.clear_caches()


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]))
